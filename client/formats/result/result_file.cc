#include "client/formats/result/result_file.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

// The row that begins with this frame, if the result may have one.
std::optional<uint64_t> FindRow(const ResultDescription& description, uint64_t id) {
  const uint64_t frames = description.growing ? kMaxGrowingFrames : description.frames;
  return description.PlaceOf(id) < frames ? description.RowOf(id) : std::nullopt;
}

bool HasValues(const ResultDescription& description, const RowBatch& batch) {
  const size_t rows = batch.results.rows.size();
  for (size_t field = 0; field < description.metadata.size(); ++field) {
    if (description.metadata[field].constant) continue;
    if (field >= batch.metadata.size() || batch.metadata[field].size() != rows) return false;
    const auto texts = static_cast<double>(description.metadata[field].texts.size());
    const auto no_text = [texts](double place) { return place < 0 || place >= texts; };
    if (texts > 0 && std::ranges::any_of(batch.metadata[field], no_text)) return false;
  }
  return batch.peaks.size() == description.regions.size() &&
         std::ranges::all_of(batch.peaks, [rows](const auto& all) { return all.size() == rows; });
}

template <typename Entry>
bool HasLists(const std::optional<client::Lists<Entry>>& lists, size_t rows) {
  return lists && lists->found.size() == rows && lists->starts.size() == rows + 1 &&
         std::ranges::is_sorted(lists->starts) && lists->starts.back() <= lists->entries.size();
}

template <typename Entry>
size_t BytesOf(const std::optional<client::Lists<Entry>>& lists) {
  if (!lists) return 0;
  return lists->entries.size() * sizeof(Entry) +
         lists->found.size() * (sizeof(uint32_t) + sizeof(size_t));
}

bool HasPatterns(const ResultDescription& description, const client::Results& results) {
  const size_t rows = results.rows.size();
  if (results.patterns.size() != description.geometries.size()) return false;
  for (size_t g = 0; g < results.patterns.size(); ++g) {
    if (results.patterns[g].invalid_pixels.size() != rows) return false;
    for (const client::Quantity quantity : description.outputs) {
      const client::ResultArray* array = results.patterns[g].Find(quantity);
      if (array == nullptr || array->size() != rows * description.geometries[g].bins()) {
        return false;
      }
    }
  }
  return (!description.pixels || HasLists(results.patterns[0].pixels, rows)) &&
         (!description.peaks || HasLists(results.patterns[0].peaks, rows));
}

absl::Status Check(const ResultDescription& description, const RowBatch& batch) {
  const client::Results& results = batch.results;
  if (!batch.times.empty() && batch.times.size() != results.rows.size()) {
    return absl::InternalError("the times do not fit the rows");
  }
  if (!HasValues(description, batch)) {
    return absl::InternalError("the metadata or the peaks do not fit the rows");
  }
  const auto misplaced = [&](const client::FrameError& error) {
    if (error.row >= results.rows.size()) return true;
    if (!description.merges()) return false;
    const std::optional<uint64_t> row = FindRow(description, results.rows[error.row].frame_id);
    return !row || !PlaceInRow(description, *row, error.frame_id);
  };
  if (!std::ranges::is_sorted(results.errors, {}, &client::FrameError::row) ||
      std::ranges::any_of(results.errors, misplaced)) {
    return absl::InternalError("the failed frames do not fit the rows");
  }
  const auto good = [](const client::Row& row) { return row.status == client::FrameStatus::kGood; };
  if (std::ranges::any_of(results.rows, good) && !HasPatterns(description, results)) {
    return absl::InternalError("the results lack an array");
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<uint64_t> PlaceInRow(const ResultDescription& description, uint64_t row,
                                   uint64_t id) {
  const uint64_t start = description.Start(row);
  uint64_t end = description.Start(row + 1);
  for (uint64_t low = start; low < end;) {
    const uint64_t middle = std::midpoint(low, end);
    const uint64_t there = description.FrameId(middle);
    if (there == id) return middle - start;
    if (there < id) {
      low = middle + 1;
    } else {
      end = middle;
    }
  }
  return std::nullopt;
}

size_t RowBatch::bytes() const {
  size_t bytes = sizeof(RowBatch) + times.size() * sizeof(FrameTimes) +
                 results.rows.size() * (sizeof(client::Row) + sizeof(RowView));
  for (const client::FrameError& error : results.errors) {
    bytes += sizeof(error) + error.message.size();
  }
  for (const std::vector<double>& values : metadata) {
    bytes += sizeof(std::vector<double>) + values.size() * sizeof(double);
  }
  for (const std::vector<Peak>& found : peaks) {
    bytes += sizeof(std::vector<Peak>) + found.size() * sizeof(Peak);
  }
  for (const client::Patterns& patterns : results.patterns) {
    for (const client::ResultArray& array : patterns.arrays) {
      bytes += array.float32().size_bytes() + array.float64().size_bytes();
    }
    bytes += BytesOf(patterns.pixels) + BytesOf(patterns.peaks);
  }
  return bytes;
}

absl::Status WriteRows(std::span<const RowBatch> batches, const ResultDescription& description,
                       ResultFile& file) {
  std::vector<RowView> rows;
  for (const RowBatch& batch : batches) {
    if (batch.results.rows.empty()) continue;
    POWDERD_RETURN_IF_ERROR(Check(description, batch));
    for (size_t i = 0; i < batch.results.rows.size(); ++i) {
      const uint64_t id = batch.results.rows[i].frame_id;
      const std::optional<uint64_t> position = FindRow(description, id);
      if (!position) return absl::InternalError(absl::StrCat("it has no row for frame ", id));
      rows.push_back({.position = *position,
                      .arrival = rows.size(),
                      .results = &batch.results,
                      .index = i,
                      .times = batch.times.empty() ? FrameTimes{} : batch.times[i],
                      .batch = &batch});
    }
  }
  return rows.empty() ? absl::OkStatus() : file.Write(rows);
}

}  // namespace powderd::formats
