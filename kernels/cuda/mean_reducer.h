// Sums the frames of a round on a GPU, and makes their mean patterns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "kernels/cuda/resources.h"
#include "kernels/cuda/sum_frames.h"
#include "kernels/exact/result_layout.h"

namespace powderd {

// Use under a DeviceGuard, from one thread at a time.
class MeanReducer {
 public:
  static constexpr size_t kRoundFrames = 1024;  // The most that a round may have.
  // The device memory that Allocate() takes.
  static constexpr size_t kBytes = size_t{64} << 20;
  absl::Status Allocate(cudaStream_t stream) { return Reserve(kBytes, stream); }

  // Lets the sums grow to hold a batch of cakes, or of eight patterns a frame. Each pass reads the
  // matrices again.
  void AllowLargePasses() { most_bytes_ = 6 * kBytes; }

  // Readies it for a batch of `frames`. The plans must outlive the batch. Those that are null are
  // left to another reducer.
  absl::Status Prepare(std::span<const GpuPlan* const> plans, size_t frames, cudaStream_t stream);

  // Writes the rows of `round`, which starts at frame `first` of the batch, to `results`.
  absl::Status Enqueue(const RoundView& round, const ResultLayout& layout, uint8_t* results,
                       size_t first, cudaStream_t stream);

 private:
  // The members of a PlanGroup. They go through a round in passes of as many frames as the sums
  // have room for.
  struct Group {
    std::vector<size_t> plans;
    size_t frame_bytes = 0;  // Of their sums.
  };

  void AddToGroup(size_t plan);
  size_t NeededBytes(size_t frames) const;
  absl::Status Reserve(size_t bytes, cudaStream_t stream);

  std::span<const GpuPlan* const> plans_;
  std::vector<Group> groups_;
  size_t most_bytes_ = kBytes;  // Of the sums, unless one stack of frames needs more.
  DeviceBuffer sums_;           // All zero between passes.
  DeviceBuffer frames_left_;
};

}  // namespace powderd
