// What a writer of results asks of a file format.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/result/result_writer.h"

namespace powderd::formats {

// Keeps a wild frame number from filling the disk.
inline constexpr uint64_t kMaxGrowingFrames = uint64_t{1} << 30;

// One row of some Results that are known to fit the description.
struct RowView {
  uint64_t position = 0;  // Among the rows of the stream.
  size_t arrival = 0;     // Among the rows of one Write().
  const client::Results* results = nullptr;
  size_t index = 0;  // In `results`.
  FrameTimes times{};
  const RowBatch* batch = nullptr;  // That of `results`.

  const client::Row& row() const { return results->rows[index]; }
  bool good() const { return row().status == client::FrameStatus::kGood; }
  std::span<const client::FrameError> errors() const {
    const auto found =
        std::ranges::equal_range(results->errors, index, {}, &client::FrameError::row);
    return {found.begin(), found.end()};
  }
  // By the place among the description's metadata, constant or not. It is NaN, a number, or a place
  // in the field's texts.
  double kept(const ResultDescription& description, size_t field) const {
    const std::optional<double>& constant = description.metadata[field].constant;
    return constant ? *constant : batch->metadata[field][index];
  }
  const Peak& peak(size_t region) const { return batch->peaks[region][index]; }
};

// One thread at a time. The methods are as ResultWriter's, but Write() waits for the disk. If the
// result is a growing one, Write() and Commit() may be tried again after a failure.
class ResultFile {
 public:
  virtual ~ResultFile() = default;

  virtual FrameCounts resumed() const = 0;
  virtual std::string name() const = 0;
  virtual std::string warning() const { return ""; }
  // May reorder `rows`.
  virtual absl::Status Write(std::span<RowView> rows) = 0;
  // A growing result gets at least `frames` frames, of which those never written are missing.
  virtual absl::Status Commit(uint64_t frames) = 0;
  // Has Commit() give a NeXus result this name instead.
  virtual void Redirect(const std::string& /*path*/) {}
  // Called once, unless Commit() has succeeded.
  virtual std::string Suspend() = 0;
};

// As CheckOutput(), for each kind of file.
absl::Status CheckNexusOutput(const Output& output);
absl::Status CheckTextOutput(const Output& output);
// `output` has passed that check, and `description` outlives the file.
absl::StatusOr<std::unique_ptr<ResultFile>> OpenNexusFile(const Output& output,
                                                          const ResultDescription& description);
absl::StatusOr<std::unique_ptr<ResultFile>> OpenTextFiles(const Output& output,
                                                          const ResultDescription& description);

// Where a frame is among those of a row, if it is one of them.
std::optional<uint64_t> PlaceInRow(const ResultDescription& description, uint64_t row, uint64_t id);

// Places the rows as ResultWriter::Append() says. Fails with Internal for rows that do not fit.
absl::Status WriteRows(std::span<const RowBatch> batches, const ResultDescription& description,
                       ResultFile& file);

}  // namespace powderd::formats
