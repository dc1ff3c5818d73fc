// Clipping and quantiles. A warp takes each bin of a dim frame, and a block those that are left.
#include <math_constants.h>

#include "kernels/cuda/bin_teams.cuh"
#include "kernels/cuda/frame_pass.h"
#include "kernels/reduce/clip.h"
#include "kernels/reduce/quantiles.h"

namespace powderd {
namespace {

constexpr uint32_t kWarps = 4;

__device__ __forceinline__ void Store(const FramePass& pass, uint32_t frame, uint32_t bin,
                                      double monitor, const BinResult& result) {
  const Plan& plan = pass.reduction.plan;
  const size_t row_bytes =
      size_t{plan.geometry.bins} *
      (plan.float_type == FloatType::kFloat32 ? sizeof(float) : sizeof(double));
  StoreBin(plan, bin, monitor, result, {pass.rows.first + frame * row_bytes, pass.rows.stride});
}

template <Average kAverage, typename Team>
__device__ __forceinline__ void Reduce(const FramePass& pass, uint32_t frame, uint32_t bin,
                                       Team& team, bool leader) {
  BinResult result;
  if constexpr (kAverage == Average::kQuantiles) {
    result = QuantileBin(pass.reduction, bin, team);
  } else {
    const ClippedBin clipped = ClipBin(pass.reduction, bin, team);
    if (leader)
      pass.backgrounds[frame * pass.reduction.plan.geometry.bins + bin] = clipped.background;
    result = clipped.result;
  }
  if (leader) Store(pass, frame, bin, pass.round.frames[frame].monitor, result);
}

// Frames run fastest, so that a bin's tables are read from memory once for all of them.
template <Average kAverage>
__global__ void __launch_bounds__(kLanes* kWarps)
    WarpKernel(const __grid_constant__ FramePass pass) {
  __shared__ WarpTeam::Memory memory[kWarps];
  __shared__ uint64_t buckets[kWarps][kAverage == Average::kQuantiles ? kBuckets : 1];
  const uint32_t warp = Warp();
  const uint32_t job = blockIdx.x * kWarps + warp;
  const uint32_t frame = job % pass.round.frame_count;
  const uint32_t bin = job / pass.round.frame_count;
  if (bin >= pass.reduction.plan.geometry.bins) return;
  if (pass.Failed(frame)) {
    if (Lane() == 0) Store(pass, frame, bin, CUDART_NAN, {});
    return;
  }
  const DecodedFrame decoded = pass.Frame(frame);
  WarpTeam team(pass, decoded, bin, memory[warp], buckets[warp]);
  if (decoded.dim && team.Collect(pass.Marks(frame))) {
    Reduce<kAverage>(pass, frame, bin, team, Lane() == 0);
  } else if (Lane() == 0) {
    pass.queue[atomicAdd(pass.queue_ends, 1)] = job;
  }
}

template <Average kAverage>
__global__ void __launch_bounds__(kStrands, kBinBlocksPerMultiprocessor)
    BlockKernel(const __grid_constant__ FramePass pass) {
  __shared__ BlockTeam::Memory memory;
  __shared__ uint32_t next;
  const bool leader = BlockTeam::Strand() == 0;
  const uint32_t jobs = pass.queue_ends[0];
  while (jobs != 0) {
    __syncthreads();
    if (leader) next = atomicAdd(pass.queue_ends + 1, 1);
    __syncthreads();
    if (next >= jobs) return;
    const uint32_t frame = pass.queue[next] % pass.round.frame_count;
    const uint32_t bin = pass.queue[next] / pass.round.frame_count;
    BlockTeam team(pass, pass.Frame(frame), bin, memory);
    Reduce<kAverage>(pass, frame, bin, team, leader);
  }
}

template <Average kAverage>
void Launch(const FramePass& pass, cudaStream_t stream) {
  const uint32_t jobs = pass.round.frame_count * pass.reduction.plan.geometry.bins;
  WarpKernel<kAverage><<<(jobs - 1) / kWarps + 1, dim3(kLanes, kWarps), 0, stream>>>(pass);
  if (cudaPeekAtLastError() != cudaSuccess) return;
  BlockKernel<kAverage><<<pass.blocks, dim3(kLanes, kStrandWarps), 0, stream>>>(pass);
}

}  // namespace

void ReduceBins(const FramePass& pass, cudaStream_t stream) {
  if (pass.reduction.average == Average::kQuantiles) {
    Launch<Average::kQuantiles>(pass, stream);
  } else {
    Launch<Average::kClipped>(pass, stream);
  }
}

}  // namespace powderd
