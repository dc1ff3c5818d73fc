// Merges every N frames of a stream into one row. Not installed.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "powderd/results.h"
#include "powderd/stream.h"

namespace powderd::client::internal {

// By quantity, row after row. Those that are not needed are empty.
using SumArrays = std::array<std::vector<double>, kOutputNames.size()>;

// One row of float64 sums.
struct SumTerms {
  const Patterns& patterns;
  size_t row = 0;
  size_t bins = 0;
  double scale = 1;  // Multiplies its normalization.
};

// Adds the terms to a row of `sums`. If those have kSumProduct, the azimuthal variance becomes the
// scatter of all pixels about their common mean.
void AddSums(const SumTerms& terms, SumArrays& sums, size_t row);

// Adds sums in float64 and in frame order, so that the bits do not depend on how the frames were
// batched. Any output but intensity, sigma and std is taken for a sum. Not thread-safe.
class Merger {
 public:
  // `options` has its outputs filled in. Both arguments must outlive it. The azimuthal variance of
  // frames that are `pooled` is about their common mean, and otherwise about each one's own.
  Merger(const StreamOptions& options, const std::vector<Geometry>& geometries,
         bool pooled = false);

  // The stream whose results Add() takes: the sums behind the outputs, unmerged and in float64.
  static StreamOptions SingleFrames(StreamOptions options, bool pooled = false);

  // Takes the next frames, and returns the groups that they complete: perhaps none.
  Results Add(const Results& frames);
  // Takes one of the frames, and leaves its group open. `error` is null for a good frame.
  void AddFrame(const Results& frames, size_t row, const FrameError* error);
  // Returns the short group that is left, if there is one.
  Results Flush();

 private:
  struct Accumulator {
    const Geometry* geometry = nullptr;
    SumArrays sums{};
    uint64_t invalid_pixels = 0;
    // Closed groups that are not yet handed out.
    std::vector<std::vector<double>> closed_values{};  // By output.
    std::vector<uint64_t> closed_invalid_pixels{};
  };

  void AddGoodFrame(const Results& frames, size_t row);
  void CloseGroup();
  double Value(const Accumulator& accumulator, Quantity quantity, size_t bin) const;
  Results TakeClosed();

  const StreamOptions& options_;
  std::vector<Accumulator> accumulators_;
  uint32_t group_frames_ = 0;
  Row group_;
  std::vector<FrameError> group_errors_;
  Results closed_;  // Without patterns.
};

}  // namespace powderd::client::internal
