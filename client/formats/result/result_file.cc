#include "client/formats/result/result_file.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

// The frame's position in the stream.
uint64_t PositionOf(const ResultDescription& description, uint64_t id) {
  return (id - description.first_frame) / description.frame_step;
}

bool HasFrame(const ResultDescription& description, uint64_t id) {
  const uint64_t position = PositionOf(description, id);
  return id >= description.first_frame && description.FrameId(position) == id &&
         position < (description.growing ? kMaxGrowingFrames : description.frames);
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
  return true;
}

absl::Status Check(const ResultDescription& description, const RowBatch& batch) {
  const client::Results& results = batch.results;
  const uint32_t merge = description.merge;
  for (const client::Row& row : results.rows) {
    if (!HasFrame(description, row.frame_id) ||
        PositionOf(description, row.frame_id) % merge != 0) {
      return absl::InternalError(absl::StrCat("it has no row for frame ", row.frame_id));
    }
  }
  if (!batch.times.empty() && batch.times.size() != results.rows.size()) {
    return absl::InternalError("the times do not fit the rows");
  }
  const auto misplaced = [&](const client::FrameError& error) {
    return error.row >= results.rows.size() ||
           (merge > 1 && PositionOf(description, error.frame_id) / merge !=
                             PositionOf(description, results.rows[error.row].frame_id) / merge);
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

size_t RowBatch::bytes() const {
  size_t bytes = sizeof(RowBatch) + times.size() * sizeof(FrameTimes) +
                 results.rows.size() * (sizeof(client::Row) + sizeof(RowView));
  for (const client::FrameError& error : results.errors) {
    bytes += sizeof(error) + error.message.size();
  }
  for (const client::Patterns& patterns : results.patterns) {
    for (const client::ResultArray& array : patterns.arrays) {
      bytes += array.float32().size_bytes() + array.float64().size_bytes();
    }
  }
  return bytes;
}

absl::Status WriteRows(std::span<const RowBatch> batches, const ResultDescription& description,
                       ResultFile& file) {
  std::vector<RowView> rows;
  for (const RowBatch& batch : batches) {
    POWDERD_RETURN_IF_ERROR(Check(description, batch));
    for (size_t i = 0; i < batch.results.rows.size(); ++i) {
      rows.push_back(
          {.position = PositionOf(description, batch.results.rows[i].frame_id) / description.merge,
           .arrival = rows.size(),
           .results = &batch.results,
           .index = i,
           .times = batch.times.empty() ? FrameTimes{} : batch.times[i]});
    }
  }
  return rows.empty() ? absl::OkStatus() : file.Write(rows);
}

}  // namespace powderd::formats
