#include "client/formats/result/list_encoder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

using Content = Column::Content;

constexpr uint64_t kBlockRows = 1 << 14;
constexpr size_t kPieceBytes = size_t{512} << 10;

template <typename T>
std::span<uint8_t> BytesOf(std::vector<T>& values) {
  return {reinterpret_cast<uint8_t*>(values.data()), values.size() * sizeof(T)};
}

// Stores the low `width` bytes of what `part` gives for each entry.
template <typename Entry, typename Part>
void PutParts(std::span<const Entry> entries, size_t width, uint8_t* bytes, Part part) {
  const auto put = [&]<size_t kWidth>() {
    for (size_t i = 0; i < entries.size(); ++i) {
      const auto value = part(entries[i]);
      static_assert(sizeof value == 4);
      std::memcpy(bytes + i * kWidth, &value, kWidth);
    }
  };
  if (width == 1) put.template operator()<1>();
  if (width == 2) put.template operator()<2>();
  if (width == 4) put.template operator()<4>();
}

}  // namespace

ListEncoder::ListEncoder(const ResultDescription& description, const std::vector<Column>& columns,
                         ListKind kind, ResultStore& store)
    : description_(description), columns_(columns), kind_(kind), store_(store) {
  for (size_t column = 0; column < columns.size(); ++column) {
    if (columns[column].by_entry() && columns[column].list == kind)
      entry_columns_.push_back(column);
  }
}

size_t ListEncoder::ColumnOf(Content content) const {
  const auto is_it = [&](const Column& c) { return c.content == content && c.list == kind_; };
  return std::ranges::find_if(columns_, is_it) - columns_.begin();
}

uint32_t ListEncoder::Length(const RowView& row) const {
  if (!row.good()) return 0;
  const client::Patterns& patterns = row.results->patterns[0];
  return kind_ == ListKind::kPixels ? (*patterns.pixels)[row.index].size()
                                    : (*patterns.peaks)[row.index].size();
}

uint32_t ListEncoder::Found(const RowView& row) const {
  if (!row.good()) return 0;
  const client::Patterns& patterns = row.results->patterns[0];
  return (kind_ == ListKind::kPixels ? patterns.pixels->found : patterns.peaks->found)[row.index];
}

void ListEncoder::Plan(std::span<const RowView> rows, std::vector<ResultStore::Rows>& needed) {
  planned_ = stored_;
  starts_.resize(rows.size());
  for (const RowView& row : rows) {
    const uint64_t place = description_.StoredRow(row.position);
    planned_.in_order = planned_.in_order && place >= planned_.rows;
    planned_.rows = place + 1;
    starts_[row.arrival] = planned_.entries;
    planned_.entries += Length(row);
  }
  if (planned_.entries == stored_.entries) return;
  for (const size_t column : entry_columns_) {
    needed.push_back({column, stored_.entries, planned_.entries - stored_.entries});
  }
}

void ListEncoder::Encode(const Column& column, const RowView& row, uint8_t* bytes) const {
  const client::Patterns& patterns = row.results->patterns[0];
  const size_t width = column.table.row_bytes();
  if (kind_ == ListKind::kPeaks) {
    return PutParts((*patterns.peaks)[row.index], width, bytes,
                    [part = column.peak_part](const client::Peak& peak) { return peak.*part; });
  }
  const uint32_t columns = description_.geometries[0].shape.columns;
  PutParts((*patterns.pixels)[row.index], width, bytes,
           [content = column.content, columns](const client::ListedPixel& pixel) {
             if (content == Content::kEntryValue) return pixel.bits;
             return content == Content::kEntryRow ? pixel.index / columns : pixel.index % columns;
           });
}

absl::Status ListEncoder::Write(std::span<const RowView> rows) {
  for (const size_t column : entry_columns_) {
    const size_t width = columns_[column].table.row_bytes();
    uint64_t first = stored_.entries;
    size_t size = 0;
    for (const RowView& row : rows) {
      if (const size_t bytes = Length(row) * width; bytes > 0) {
        if (buffer_.size() < size + bytes) buffer_.resize(size + bytes);
        Encode(columns_[column], row, &buffer_[std::exchange(size, size + bytes)]);
      }
      if (size < kPieceBytes && &row != &rows.back()) continue;
      POWDERD_RETURN_IF_ERROR(store_.Write(column, first, {buffer_.data(), size}));
      first += std::exchange(size, 0) / width;
    }
  }
  return absl::OkStatus();
}

absl::Status ListEncoder::ForEachBlock(absl::FunctionRef<absl::Status(Block&)> use) const {
  const uint64_t rows = store_.Length(ColumnOf(Content::kListLength));
  for (Block block; block.first < rows; block.first += kBlockRows) {
    const auto read = [&](size_t column, auto& values) {
      values.resize(std::min(kBlockRows, rows - block.first));
      return store_.Read(column, block.first, BytesOf(values));
    };
    POWDERD_RETURN_IF_ERROR(read(columns_.size() - 1, block.status));
    POWDERD_RETURN_IF_ERROR(read(ColumnOf(Content::kListStart), block.starts));
    POWDERD_RETURN_IF_ERROR(read(ColumnOf(Content::kListLength), block.lengths));
    POWDERD_RETURN_IF_ERROR(read(ColumnOf(Content::kListFound), block.found));
    POWDERD_RETURN_IF_ERROR(use(block));
  }
  return absl::OkStatus();
}

absl::Status ListEncoder::Resume(uint64_t rows) {
  uint64_t room = UINT64_MAX;
  for (const size_t column : entry_columns_) room = std::min(room, store_.Length(column));
  return ForEachBlock([&](Block& block) {
    for (size_t i = 0; i < block.status.size(); ++i) {
      const uint64_t place = block.first + i;
      const bool kept = description_.StoredRow(place) < rows;
      if (kept) stored_.rows = place + 1;
      if (!kept || block.status[i] != static_cast<uint8_t>(client::FrameStatus::kGood)) {
        block.lengths[i] = block.found[i] = 0;
        continue;
      }
      if (block.starts[i] > room || block.lengths[i] > room - block.starts[i]) {
        return absl::DataLossError(columns_[entry_columns_[0]].table.path +
                                   " lacks entries that its rows have");
      }
      stored_.in_order = stored_.in_order && block.starts[i] == stored_.entries;
      stored_.entries = std::max(stored_.entries, block.starts[i] + block.lengths[i]);
    }
    POWDERD_RETURN_IF_ERROR(
        store_.Overwrite(ColumnOf(Content::kListLength), block.first, BytesOf(block.lengths)));
    return store_.Overwrite(ColumnOf(Content::kListFound), block.first, BytesOf(block.found));
  });
}

bool ListEncoder::sorted() const {
  // An earlier run may have left more.
  const auto fits = [this](size_t column) { return store_.Length(column) == stored_.entries; };
  return stored_.in_order && std::ranges::all_of(entry_columns_, fits);
}

absl::Status ListEncoder::CopyInOrder(size_t column, ResultStore& copy) const {
  const size_t width = columns_[column].table.row_bytes();
  uint64_t copied = 0;
  std::vector<uint8_t> piece;
  const auto flush = [&] {
    const absl::Status status = copy.Overwrite(column, copied, piece);
    copied += piece.size() / width;
    piece.clear();
    return status;
  };
  POWDERD_RETURN_IF_ERROR(ForEachBlock([&](const Block& block) {
    for (size_t i = 0; i < block.lengths.size(); ++i) {
      const size_t bytes = block.lengths[i] * width;
      piece.resize(piece.size() + bytes);
      POWDERD_RETURN_IF_ERROR(store_.Read(column, block.starts[i], std::span(piece).last(bytes)));
      if (piece.size() >= kPieceBytes) POWDERD_RETURN_IF_ERROR(flush());
    }
    return absl::OkStatus();
  }));
  POWDERD_RETURN_IF_ERROR(flush());
  return copy.Shorten(column, copied);
}

absl::Status ListEncoder::SortInto(ResultStore& copy) const {
  for (const size_t column : entry_columns_) POWDERD_RETURN_IF_ERROR(CopyInOrder(column, copy));
  uint64_t entries = 0;
  return ForEachBlock([&](Block& block) {
    for (size_t i = 0; i < block.starts.size(); ++i) {
      block.starts[i] = std::exchange(entries, entries + block.lengths[i]);
    }
    return copy.Overwrite(ColumnOf(Content::kListStart), block.first, BytesOf(block.starts));
  });
}

}  // namespace powderd::formats
