// What ResultWriter asks of a file format.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "client/io/result_writer.h"

namespace powderd::io {

// One row of some Results that are known to fit the description.
struct RowView {
  uint64_t position = 0;  // Among the rows of the stream.
  size_t arrival = 0;     // Among the rows of one Write().
  const client::Results* results = nullptr;
  size_t index = 0;  // In `results`.
  FrameTimes times{};

  const client::Row& row() const { return results->rows[index]; }
  bool good() const { return row().status == client::FrameStatus::kGood; }
  std::span<const client::FrameError> errors() const {
    const auto found =
        std::ranges::equal_range(results->errors, index, {}, &client::FrameError::row);
    return {found.begin(), found.end()};
  }
};

// One thread at a time. The methods are ResultWriter's.
class ResultSink {
 public:
  virtual ~ResultSink() = default;

  virtual FrameCounts resumed() const = 0;
  virtual std::string name() const = 0;
  virtual std::string warning() const { return ""; }
  // May reorder `rows`.
  virtual absl::Status Write(std::span<RowView> rows) = 0;
  virtual absl::Status Commit(uint64_t frames) = 0;
  // Called once, unless Commit() has succeeded.
  virtual std::string Suspend() = 0;
};

}  // namespace powderd::io
