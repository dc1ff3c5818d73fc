#include "client/formats/result/row_encoder.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

using Content = Column::Content;

// What is encoded stays in the processor's cache until it is written.
constexpr size_t kPieceBytes = size_t{512} << 10;
// Less is quicker to copy than to write by itself.
constexpr size_t kLeastDirectBytes = size_t{32} << 10;

template <typename T>
void Put(uint8_t* bytes, T value) {
  std::memcpy(bytes, &value, sizeof(value));
}

template <typename Stored, typename Given>
void PutAll(uint8_t* bytes, std::span<const Given> values) {
  if constexpr (std::is_same_v<Stored, Given>) {
    std::memcpy(bytes, values.data(), values.size_bytes());
  } else {
    for (size_t i = 0; i < values.size(); ++i) {
      Put(bytes + i * sizeof(Stored), static_cast<Stored>(values[i]));
    }
  }
}

template <typename Stored>
void PutPattern(const Column& column, const RowView& row, uint8_t* bytes) {
  const size_t bins = column.table.row_bytes() / sizeof(Stored);
  if (!row.good()) {
    for (size_t bin = 0; bin < bins; ++bin) {
      Put(bytes + bin * sizeof(Stored), std::numeric_limits<Stored>::quiet_NaN());
    }
    return;
  }
  const client::ResultArray& array = *row.results->patterns[column.item].Find(column.output->name);
  if (array.float_type() == client::FloatType::kFloat32) {
    PutAll<Stored>(bytes, array.float32().subspan(row.index * bins, bins));
  } else {
    PutAll<Stored>(bytes, array.float64().subspan(row.index * bins, bins));
  }
}

// The patterns of the first of `rows`, as far as they lie in memory just as the column stores them.
std::span<const uint8_t> AsStored(const Column& column, std::span<const RowView> rows) {
  const RowView& first = rows.front();
  if (column.content != Content::kPattern || !first.good()) return {};
  const client::ResultArray& array =
      *first.results->patterns[column.item].Find(column.output->name);
  const std::span<const std::byte> values = column.table.type == kFloat32
                                                ? std::as_bytes(array.float32())
                                                : std::as_bytes(array.float64());
  if (values.empty()) return {};
  size_t count = 1;
  while (count < rows.size() && rows[count].results == first.results &&
         rows[count].index == first.index + count && rows[count].good()) {
    ++count;
  }
  const size_t row_bytes = column.table.row_bytes();
  return {reinterpret_cast<const uint8_t*>(&values[first.index * row_bytes]), count * row_bytes};
}

void PutMetadata(const Column& column, double value, uint8_t* bytes) {
  if (column.texts.empty()) return Put(bytes, value);
  std::fill_n(bytes, column.table.row_bytes(), 0);
  std::ranges::copy(column.Text(value), bytes);
}

}  // namespace

RowEncoder::RowEncoder(const ResultDescription& description, const std::vector<Column>& columns,
                       ResultStore& store)
    : description_(description), columns_(columns), store_(store) {
  for (const ListKind kind : ListsOf(description)) {
    lists_.try_emplace(kind, description, columns, kind, store);
  }
}

absl::Status RowEncoder::Resume(uint64_t rows, const LockedFile& file) {
  if (lists_.empty()) return absl::OkStatus();
  // Later rows that are done will lose their entries. In a growing file there is none.
  if (!description_.growing) {
    std::vector<uint8_t> status(description_.rows());
    POWDERD_RETURN_IF_ERROR(store_.Read(columns_.size() - 1, 0, status));
    for (uint64_t row = rows; row < status.size(); ++row) {
      status[description_.StoredRow(row)] = kPendingStatus;
    }
    POWDERD_RETURN_IF_ERROR(store_.Overwrite(columns_.size() - 1, 0, status));
    POWDERD_RETURN_IF_ERROR(file.Sync());
  }
  for (auto& [kind, list] : lists_) POWDERD_RETURN_IF_ERROR(list.Resume(rows));
  return absl::OkStatus();
}

bool RowEncoder::lists_sorted() const {
  return std::ranges::all_of(lists_, [](const auto& list) { return list.second.sorted(); });
}

absl::Status RowEncoder::SortListsInto(ResultStore& copy) const {
  for (const auto& [kind, list] : lists_) {
    if (!list.sorted()) POWDERD_RETURN_IF_ERROR(list.SortInto(copy));
  }
  return absl::OkStatus();
}

uint64_t RowEncoder::FramesOf(const RowView& row) const {
  const uint64_t most = description_.Start(row.position + 1) - description_.Start(row.position);
  if (!description_.growing) return most;
  uint64_t frames = row.row().good_frames + row.errors().size();
  for (const client::FrameError& error : row.errors()) {
    frames = std::max(frames, (error.frame_id - row.row().frame_id) / description_.frame_step + 1);
  }
  return std::clamp<uint64_t>(frames, 1, most);
}

uint64_t RowEncoder::IndexAt(const Column& column, uint64_t k) const {
  if (column.content == Content::kInputRow) {
    return description_.StoredRow(description_.RowsFor(k + 1) - 1);
  }
  return description_.FrameId(column.by_frame() ? k : description_.Start(k));
}

void RowEncoder::EncodeFrames(const Column& column, const RowView& row, uint8_t* bytes) const {
  const uint64_t frames = FramesOf(row);
  if (!column.is_status()) {
    const uint64_t start = description_.Start(row.position);
    for (uint64_t k = 0; k < frames; ++k) {
      Put(bytes + k * sizeof(uint64_t), IndexAt(column, start + k));
    }
    return;
  }
  std::fill_n(bytes, frames, static_cast<uint8_t>(row.row().status));
  for (const client::FrameError& error : row.errors()) {
    const uint64_t k = PlaceInRow(description_, row.position, error.frame_id).value_or(frames);
    if (k < frames) Put(bytes + k, error.status);
  }
}

void RowEncoder::Encode(const Column& column, const RowView& row, uint8_t* bytes) const {
  const client::Row& values = row.row();
  switch (column.content) {
    case Content::kIndex:
      return Put(bytes, values.frame_id);
    case Content::kStatus:
      return Put(bytes, values.status);
    case Content::kMerged:
      return Put(bytes, values.good_frames);
    case Content::kMonitor:
      return Put(bytes, row.good() ? values.monitor : std::numeric_limits<double>::quiet_NaN());
    case Content::kStartTime:
      return Put(bytes, row.times.start);
    case Content::kStopTime:
      return Put(bytes, row.times.stop);
    case Content::kExposureTime:
      return Put(bytes, row.times.exposure);
    case Content::kInvalidPixels:
      return Put<uint64_t>(
          bytes, row.good() ? row.results->patterns[column.item].invalid_pixels[row.index] : 0);
    case Content::kPattern:
      return column.table.type == kFloat32 ? PutPattern<float>(column, row, bytes)
                                           : PutPattern<double>(column, row, bytes);
    case Content::kMetadata:
      return PutMetadata(column, row.kept(description_, column.item), bytes);
    case Content::kPeak:
      return Put(bytes, row.peak(column.item).*column.part);
    case Content::kListStart:
      return Put(bytes, lists_.at(*column.list).Start(row));
    case Content::kListLength:
      return Put(bytes, lists_.at(*column.list).Length(row));
    case Content::kListFound:
      return Put(bytes, lists_.at(*column.list).Found(row));
    case Content::kEntryRow:
    case Content::kEntryColumn:
    case Content::kEntryValue:
      return;  // They have no runs.
    case Content::kInputIndex:
    case Content::kInputRow:
    case Content::kInputStatus:
      return EncodeFrames(column, row, bytes);
  }
}

std::vector<RowEncoder::Run> RowEncoder::FindRuns(std::span<const RowView> rows,
                                                  bool by_frame) const {
  std::vector<Run> runs;
  for (const RowView& row : rows) {
    const uint64_t first =
        by_frame ? description_.Start(row.position) : description_.StoredRow(row.position);
    if (runs.empty() || runs.back().first + runs.back().count != first) {
      runs.push_back({.first = first, .rows = {&row, size_t{0}}});
    }
    Run& run = runs.back();
    run.count += by_frame ? FramesOf(row) : 1;
    run.rows = {run.rows.data(), run.rows.size() + 1};
  }
  return runs;
}

absl::Status RowEncoder::WriteRun(size_t column, const Run& run) {
  const Column& target = columns_[column];
  const size_t row_bytes = target.table.row_bytes();
  const bool by_frame = target.by_frame();
  uint64_t first = run.first;
  const auto write = [&](std::span<const uint8_t> bytes) {
    return store_.Write(column, std::exchange(first, first + bytes.size() / row_bytes), bytes);
  };
  size_t size = 0;
  const auto flush = [&] { return write({buffer_.data(), std::exchange(size, 0)}); };
  for (std::span<const RowView> rest = run.rows; !rest.empty();) {
    const std::span<const uint8_t> stored = AsStored(target, rest);
    const std::span<const RowView> rows =
        rest.first(stored.empty() ? 1 : stored.size() / row_bytes);
    rest = rest.subspan(rows.size());
    if (stored.size() >= kLeastDirectBytes) {
      POWDERD_RETURN_IF_ERROR(flush());
      POWDERD_RETURN_IF_ERROR(write(stored));
      continue;
    }
    for (const RowView& row : rows) {
      const size_t start = size;
      size += by_frame ? FramesOf(row) * row_bytes : row_bytes;
      if (buffer_.size() < size) buffer_.resize(size);
      Encode(target, row, buffer_.data() + start);
    }
    if (size >= kPieceBytes) POWDERD_RETURN_IF_ERROR(flush());
  }
  return flush();
}

absl::Status RowEncoder::Write(std::span<RowView> rows) {
  const auto place = [this](const RowView& row) {
    return std::pair(description_.StoredRow(row.position), row.arrival);
  };
  if (!std::ranges::is_sorted(rows, {}, place)) std::ranges::sort(rows, {}, place);
  const std::vector<Run> of_rows = FindRuns(rows, /*by_frame=*/false);
  const std::vector<Run> of_frames = FindRuns(rows, /*by_frame=*/true);
  const auto runs = [&](size_t column) -> std::span<const Run> {
    if (columns_[column].by_entry()) return {};
    return columns_[column].by_frame() ? of_frames : of_rows;
  };
  std::vector<ResultStore::Rows> needed;
  for (auto& [kind, list] : lists_) list.Plan(rows, needed);
  for (size_t column = 0; description_.growing && column < columns_.size(); ++column) {
    for (const Run& run : runs(column)) needed.push_back({column, run.first, run.count});
  }
  if (!needed.empty()) {
    uint64_t frames = 0;
    for (const Run& run : of_frames) frames = std::max(frames, run.first + run.count);
    POWDERD_RETURN_IF_ERROR(store_.Grow(frames, needed, /*last=*/false));
  }
  for (auto& [kind, list] : lists_) POWDERD_RETURN_IF_ERROR(list.Write(rows));
  for (size_t column = 0; column < columns_.size(); ++column) {
    for (const Run& run : runs(column)) POWDERD_RETURN_IF_ERROR(WriteRun(column, run));
  }
  POWDERD_RETURN_IF_ERROR(store_.Flush());
  for (auto& [kind, list] : lists_) list.Accept();
  return absl::OkStatus();
}

absl::Status RowEncoder::Finish(uint64_t frames) {
  frames = std::max(frames, store_.frames());
  std::vector<ResultStore::Rows> indexes;
  for (size_t column = 0; column < columns_.size(); ++column) {
    const Content content = columns_[column].content;
    if (content == Content::kIndex) indexes.push_back({column, 0, description_.RowsFor(frames)});
    if (content == Content::kInputIndex || content == Content::kInputRow) {
      indexes.push_back({column, 0, frames});
    }
  }
  POWDERD_RETURN_IF_ERROR(store_.Grow(frames, indexes, /*last=*/true));
  for (const auto& [column, start, rows] : indexes) {
    for (uint64_t first = start; first < rows;) {
      const uint64_t count = std::min<uint64_t>(rows - first, kPieceBytes / sizeof(uint64_t));
      buffer_.resize(count * sizeof(uint64_t));
      for (uint64_t i = 0; i < count; ++i) {
        Put(&buffer_[i * sizeof(uint64_t)], IndexAt(columns_[column], first + i));
      }
      POWDERD_RETURN_IF_ERROR(store_.Write(column, first, buffer_));
      first += count;
    }
  }
  return store_.Flush();
}

}  // namespace powderd::formats
