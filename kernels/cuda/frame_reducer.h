// Runs the reductions of a round that work on decoded frames: clipping, quantiles and the lists.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "kernels/cuda/frame_pass.h"
#include "kernels/cuda/resources.h"
#include "kernels/exact/result_layout.h"

namespace powderd {

// It takes no memory until a plan needs it. Use under a DeviceGuard, from one thread at a time.
class FrameReducer {
 public:
  // Lets more frames go through the kernels together.
  void AllowLargePasses() { most_bytes_ = 6 * kSmallBytes; }

  // Readies it for a batch of `frames`. The plans must outlive the batch.
  absl::Status Prepare(std::span<const ReductionPlan* const> plans, const ResultLayout& layout,
                       size_t frames);

  // Writes the rows of `round`, which starts at frame `first` of the batch, to `results`, and its
  // lists to host_lists().
  absl::Status Enqueue(const RoundView& round, const ResultLayout& layout, uint8_t* results,
                       size_t first, cudaStream_t stream);

  uint8_t* host_lists() const { return host_lists_.data(); }

 private:
  static constexpr size_t kSmallBytes = size_t{80} << 20;

  // One plan's way through the scratch memory.
  struct Work {
    size_t plan;
    size_t frames;  // In a pass.
  };

  absl::Status ReserveScratch(size_t frames);
  // Returns the bytes that the pass takes from `scratch`, which may be null.
  size_t LayOut(size_t frames, uint8_t* scratch, FramePass& pass) const;

  std::span<const ReductionPlan* const> plans_;
  std::vector<Work> work_;
  size_t most_bytes_ = kSmallBytes;  // Of the frames in the scratch memory, unless one needs more.
  int multiprocessors_ = 0;
  DeviceBuffer scratch_;
  PinnedBuffer host_lists_;
};

}  // namespace powderd
