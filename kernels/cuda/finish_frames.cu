#include <math_constants.h>

#include "kernels/cuda/sum_frames.h"
#include "kernels/exact/finish.h"

namespace powderd {
namespace {

constexpr uint32_t kThreads = 256;

__global__ void __launch_bounds__(kThreads)
    FinishKernel(const __grid_constant__ RoundView round, const __grid_constant__ Plan plan,
                 int64_t* sums, const uint32_t* invalid_pixels, PatternRows rows,
                 size_t row_bytes) {
  const uint32_t frame = blockIdx.y;
  const uint32_t bin = blockIdx.x * kThreads + threadIdx.x;
  if (bin >= plan.geometry.bins) return;
  const FrameRef ref = round.frames[frame];
  const bool failed = ref.form == FrameForm::kFailed || round.faults[frame] != 0;
  rows.first += frame * row_bytes;
  FinishBin(plan, bin, failed ? CUDART_NAN : ref.monitor, invalid_pixels[frame] != 0,
            sums + size_t{frame} * plan.frame_words, rows);
}

}  // namespace

void FinishFrames(const RoundView& round, const Plan& plan, int64_t* sums,
                  const uint32_t* invalid_pixels, PatternRows rows, cudaStream_t stream) {
  const dim3 grid((plan.geometry.bins - 1) / kThreads + 1, round.frame_count);
  FinishKernel<<<grid, kThreads, 0, stream>>>(round, plan, sums, invalid_pixels, rows,
                                              plan.geometry.bins * FloatBytes(plan.float_type));
}

}  // namespace powderd
