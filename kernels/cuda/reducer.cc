#include "kernels/cuda/reducer.h"

#include <algorithm>

#include "kernels/base/status_macros.h"
#include "kernels/cuda/tile.h"

namespace powderd {
namespace {

constexpr size_t kRoundFrames = 1024;

}  // namespace

absl::Status Reducer::Reserve(size_t bytes, cudaStream_t stream) {
  if (bytes <= sums_.size()) return absl::OkStatus();
  POWDERD_RETURN_IF_ERROR(sums_.Reserve(bytes));
  POWDERD_RETURN_IF_ERROR(Zero(sums_.data(), sums_.size(), stream));
  // The next to use them may be another stream.
  return CudaStatus(cudaStreamSynchronize(stream), "clearing memory");
}

absl::StatusOr<size_t> Reducer::Prepare(std::span<const GpuPlan* const> plans, size_t frames,
                                        cudaStream_t stream) {
  plans_ = plans;
  size_t sum_bytes = 0;
  for (const GpuPlan* gpu : plans) {
    sum_bytes = std::max(sum_bytes, gpu->plan.frame_words * sizeof(int64_t));
  }
  // Whole groups of frames, since the kernel takes as long over a part of one.
  const size_t round_frames = std::clamp<size_t>(
      kBytes / sum_bytes / kFramesTogether * kFramesTogether, kFramesTogether, kRoundFrames);
  POWDERD_RETURN_IF_ERROR(Reserve(std::min(round_frames, frames) * sum_bytes, stream));
  return round_frames;
}

absl::Status Reducer::Enqueue(const RoundView& round, const ResultLayout& layout, uint8_t* results,
                              size_t first, cudaStream_t stream) {
  for (size_t i = 0; i < plans_.size(); ++i) {
    uint32_t* invalid_pixels = layout.InvalidPixels(results, i) + first;
    SumFrames(round, *plans_[i], sums_.data<int64_t>(), invalid_pixels, stream);
    FinishFrames(round, plans_[i]->plan, sums_.data<int64_t>(), invalid_pixels,
                 layout.Rows(results, i, first), stream);
  }
  absl::Status status = CudaStatus(cudaGetLastError(), "launching a kernel");
  if (!status.ok()) sums_ = DeviceBuffer();  // They may not be zero any more.
  return status;
}

}  // namespace powderd
