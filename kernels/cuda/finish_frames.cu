#include <math_constants.h>

#include <algorithm>

#include "kernels/cuda/sum_frames.h"
#include "kernels/exact/finish.h"

namespace powderd {
namespace {

// A thread takes one bin of a few frames, and has all their loads in flight together. Frames run
// fastest in the grid. So a cake's tables, which are larger than its sums, are read only once.
constexpr uint32_t kThreads = 128;
constexpr uint32_t kFrames = 4;
constexpr uint32_t kBlocksPerMultiprocessor = 6;  // Holds the registers down.

// One row of the sums of `frames` frames.
struct Row {
  __device__ __forceinline__ Row(const Plan& plan, const MatrixView& matrix, uint32_t row,
                                 int64_t* sums, uint32_t frames)
      : words(sums + row), unit(__ldg(matrix.row_units + row)) {
#pragma unroll
    for (uint32_t i = 0; i < kFrames; ++i) {
      const int64_t* word = words + size_t{i} * plan.frame_words;
      low[i] = i < frames ? *word : 0;
      high[i] = i < frames && plan.high_word != 0 ? word[plan.high_word] : 0;
    }
  }

  // Leaves the words zero, as TakeWord does.
  __device__ __forceinline__ void MoveTo(const Plan& plan, double (&totals)[kFrames]) const {
#pragma unroll
    for (uint32_t i = 0; i < kFrames; ++i) {
      int64_t* word = words + size_t{i} * plan.frame_words;
      if (low[i] != 0) *word = 0;
      if (high[i] != 0) word[plan.high_word] = 0;
      totals[i] += RowValue(low[i], high[i], unit);
    }
  }

  int64_t* words;
  double unit;
  int64_t low[kFrames];
  int64_t high[kFrames];
};

// TakeBin for `frames` frames, in its order of operations. `totals` must be zero.
__device__ __forceinline__ void TakeBins(const Plan& plan, const MatrixView& matrix, uint32_t bin,
                                         int64_t* sums, uint32_t frames,
                                         double (&totals)[kFrames]) {
  if (plan.pixel_type == PixelType::kFloat32) {
#pragma unroll
    for (uint32_t i = 0; i < kFrames; ++i) {
      if (i < frames) totals[i] = TakeBin(plan, matrix, bin, sums + size_t{i} * plan.frame_words);
    }
    return;
  }
  const uint32_t begin = __ldg(matrix.extra_rows + bin);
  const uint32_t end = __ldg(matrix.extra_rows + bin + 1);
  const Row first(plan, matrix, bin, sums, frames);
#pragma unroll 1
  for (uint32_t row = end; row > begin; --row) {
    Row(plan, matrix, row - 1, sums, frames).MoveTo(plan, totals);
  }
  first.MoveTo(plan, totals);
}

template <bool kMoments>
__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    FinishKernel(const __grid_constant__ RoundView round, const __grid_constant__ PlanGroup group,
                 uint32_t frame_blocks) {
  const PlanGroup::Member& member = group.members[blockIdx.y];
  const Plan& plan = member.gpu.plan;
  const uint32_t first = blockIdx.x % frame_blocks * kFrames;
  const uint32_t frames = min(kFrames, round.frame_count - first);
  const uint32_t bin = blockIdx.x / frame_blocks * kThreads + threadIdx.x;
  if (bin >= plan.geometry.bins) return;
  const StaticView& statics = plan.geometry.statics;
  const StaticValues whole = statics.values[bin];
  double signals[kFrames] = {};
  double variances[kFrames] = {};
  TakeBins(plan, plan.signal, bin, member.Sums(first), frames, signals);
  if (plan.variance.rows != 0) {
    TakeBins(plan, plan.variance, bin, member.Sums(first) + plan.variance_word, frames, variances);
  }

  const size_t row_bytes =
      size_t{plan.geometry.bins} *
      (plan.float_type == FloatType::kFloat32 ? sizeof(float) : sizeof(double));
#pragma unroll
  for (uint32_t i = 0; i < kFrames; ++i) {
    if (i == frames) break;
    const uint32_t frame = first + i;
    const FrameRef ref = round.frames[frame];
    const bool failed = (ref.form == FrameForm::kFailed) | (round.faults[frame] != 0);
    const bool any_invalid = member.invalid_pixels[frame] != 0;
    const StaticValues left =
        any_invalid || statics.masked != nullptr
            ? TakeStaticSums(statics, bin, any_invalid, member.Sums(frame) + plan.removed_word)
            : whole;
    BinResult result = MeanOf(plan, left, signals[i], variances[i]);
    if (kMoments && plan.moments != nullptr) {
      TakeMoments(plan, bin, any_invalid, member.Sums(frame), result);
    }
    StoreBin(plan, bin, failed ? CUDART_NAN : ref.monitor, result,
             {member.rows.first + frame * row_bytes, member.rows.stride});
  }
}

}  // namespace

void FinishFrames(const RoundView& round, const PlanGroup& group, cudaStream_t stream) {
  uint32_t bins = 0;
  for (uint32_t i = 0; i < group.count; ++i) {
    bins = std::max(bins, group.members[i].gpu.plan.geometry.bins);
  }
  const uint32_t frame_blocks = (round.frame_count - 1) / kFrames + 1;
  const dim3 grid(((bins - 1) / kThreads + 1) * frame_blocks, group.count);
  const auto kernel = group.HasMoments() ? FinishKernel<true> : FinishKernel<false>;
  kernel<<<grid, kThreads, 0, stream>>>(round, group, frame_blocks);
}

}  // namespace powderd
