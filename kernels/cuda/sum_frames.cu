// The fused kernel: decodes a tile into shared memory and integrates it there. No dense frame is
// written for a standard chunk.
#include <algorithm>

#include "kernels/cuda/gather.cuh"
#include "kernels/cuda/load_tile.cuh"
#include "kernels/cuda/scatter.cuh"
#include "kernels/cuda/sum_frames.h"

namespace powderd {
namespace {

// Gathering costs about as much as scattering one pixel in this many.
constexpr uint32_t kGatherOneIn = 12;
// What shared memory allows on an H100. Saying so holds the registers down to match.
constexpr uint32_t kBlocksPerMultiprocessor = 6;
// Enough to fill any GPU several times. More would mostly start only to find nothing to do.
constexpr uint32_t kWantedBlocks = 8192;
constexpr uint32_t kFloatThreads = 256;

union Scratch {
  Match matches[kLanes];
  uint16_t list[kListLength];
};

template <uint32_t kPixelBytes, bool kWide, bool kMoments>
__device__ __forceinline__ void GatherTile(const GpuPlan& gpu, uint32_t index, uint8_t* tiles,
                                           int64_t* sums) {
  const Plan& plan = gpu.plan;
  const uint32_t words = plan.frame_words;
  GatherRows<kPixelBytes, kWide, Term::kValue>(gpu.signal, index, tiles, sums, words);
  if (plan.variance.rows == 0) return;
  int64_t* variance = sums + plan.variance_word;
  if (kMoments && plan.azimuthal) {
    GatherRows<kPixelBytes, kWide, Term::kLowerSquare>(gpu.variance, index, tiles, variance, words);
    if (kWide) {
      GatherRows<kPixelBytes, kWide, Term::kUpperSquare>(gpu.variance, index, tiles,
                                                         variance + plan.high_word, words);
    }
#pragma unroll 1
    for (uint32_t i = 0; i < plan.moments->matrix_count; ++i) {
      const GatherView matrix = gpu.moments[i];
      GatherRows<kPixelBytes, kWide, Term::kValue>(matrix, index, tiles,
                                                   sums + plan.moments->matrix_words[i], words);
    }
  } else if (plan.variance_floor != 0) {
    GatherRows<kPixelBytes, kWide, Term::kLessOne>(gpu.variance, index, tiles, variance, words);
  } else {
    GatherRows<kPixelBytes, kWide, Term::kValue>(gpu.variance, index, tiles, variance, words);
  }
}

// Sums tile `index` of the four frames from `first_frame` on, of those that have a bit in `wanted`.
template <uint32_t kPixelBytes, bool kMoments>
__device__ __forceinline__ void SumTile(const RoundView& round, const PlanGroup& group,
                                        uint32_t index, uint32_t first_frame, uint32_t wanted) {
  using T = Tile<kPixelBytes>;
  __shared__ __align__(16) uint8_t tiles[kFramesTogether * kTileBytes];
  __shared__ Scratch scratch[kFramesTogether];
  const Plan& any_plan = group.members[0].gpu.plan;
  const auto keep = KeptPixels<kPixelBytes>(group, index);

  const uint32_t warp = Warp();
  const uint32_t frame = wanted >> warp & 1 ? first_frame + warp : round.frame_count;
  uint8_t* tile = tiles + warp * kTileBytes;
  Survey<kPixelBytes> survey;
  if (LoadTile<kPixelBytes>(round, frame, index, any_plan.geometry.pixels, tile,
                            scratch[warp].matches)) {
    survey = SurveyTile(tile, keep, any_plan.rule);
  }
  uint32_t running_count = WarpRunningSum(survey.lit.Count());
  const bool gather = __syncthreads_or(running_count > T::kPixels / kGatherOneIn);

  const bool any_special = __any_sync(kAllLanes, survey.special.AnyOf(keep) != 0);
  if (!gather || any_special) {
    if (gather) running_count = WarpRunningSum(survey.special.Count());
    ScatterTile<kPixelBytes, kMoments>(group, frame, tile, index * T::kPixels, survey.planes,
                                       gather ? survey.special : survey.lit, running_count,
                                       scratch[warp].list);
  }
  if (!gather) return;

  if (any_special) ClearPixels(tile, survey.special);
  if (group.members[0].gpu.stream_mask != nullptr) {
    ClearPixels(tile, ~KeptPixels<kPixelBytes>(group, index));
  }
  const uint32_t ordinary_planes = survey.planes & ((1U << any_plan.rule.ordinary_bits) - 1);
  const bool wide = __syncthreads_or(ordinary_planes > 0xFF) && kPixelBytes > 1;
  InterleaveFrames<kPixelBytes>(tiles, wide ? 2 : 1);
  __syncthreads();
#pragma unroll 1
  for (uint32_t m = 0; m < group.count; ++m) {
    const PlanGroup::Member& member = group.members[m];
    if (wide) {
      GatherTile<kPixelBytes, kPixelBytes != 1, kMoments>(member.gpu, index, tiles,
                                                          member.Sums(first_frame));
    } else {
      GatherTile<kPixelBytes, false, kMoments>(member.gpu, index, tiles, member.Sums(first_frame));
    }
  }
  __syncthreads();  // The next tile may follow.
}

// A block takes up to 32 stacks. Frames run fastest in the grid, so that a tile's part of the
// matrix stays in cache.
template <uint32_t kPixelBytes, bool kMoments>
__global__ void __launch_bounds__(kLanes* kFramesTogether, kBlocksPerMultiprocessor)
    FusedKernel(const __grid_constant__ RoundView round, const __grid_constant__ PlanGroup group,
                const Stacks stacks) {
  const uint32_t mine = blockIdx.x + Lane() * gridDim.x;
  const uint32_t left = mine < stacks.count() ? stacks.frames_left[mine] : 0;
#pragma unroll 1
  for (uint32_t lanes = __ballot_sync(kAllLanes, left != 0); lanes != 0; lanes &= lanes - 1) {
    const uint32_t stack = blockIdx.x + (__ffs(lanes) - 1) * gridDim.x;
    SumTile<kPixelBytes, kMoments>(round, group, stack / stacks.per_tile,
                                   stack % stacks.per_tile * kFramesTogether,
                                   stacks.frames_left[stack]);
  }
}

// Scatters the tiles of dim frames that are left, which are mostly those with a spot. A warp takes
// a stack. In the fused kernel, three warps would often have only to wait for the fourth.
template <uint32_t kPixelBytes, bool kMoments>
__global__ void __launch_bounds__(kLanes* kFramesTogether, kBlocksPerMultiprocessor)
    LoneKernel(const __grid_constant__ RoundView round, const __grid_constant__ PlanGroup group,
               const Stacks stacks) {
  using T = Tile<kPixelBytes>;
  __shared__ __align__(16) uint8_t tiles[kFramesTogether][kTileBytes];
  __shared__ Scratch scratch[kFramesTogether];
  const Plan& any_plan = group.members[0].gpu.plan;
  const uint32_t warp = Warp();
  const uint32_t stack = blockIdx.x * kFramesTogether + warp;
  if (stack >= stacks.count()) return;
  uint32_t left = stacks.frames_left[stack];
  const uint32_t index = stack / stacks.per_tile;
#pragma unroll 1
  for (uint32_t frames = left; frames != 0; frames &= frames - 1) {
    const uint32_t frame = stack % stacks.per_tile * kFramesTogether + __ffs(frames) - 1;
    if (frame >= round.frame_count || !round.frames[frame].IsDim(any_plan.geometry.pixels))
      continue;
    const auto keep = KeptPixels<kPixelBytes>(group, index);
    __syncwarp();
    if (!LoadTile<kPixelBytes, /*kAnyForm=*/false>(round, frame, index, any_plan.geometry.pixels,
                                                   tiles[warp], scratch[warp].matches)) {
      continue;
    }
    const Survey<kPixelBytes> survey = SurveyTile(tiles[warp], keep, any_plan.rule);
    const uint32_t running_count = WarpRunningSum(survey.lit.Count());
    if (__any_sync(kAllLanes, running_count > T::kPixels / kGatherOneIn)) continue;
    ScatterTile<kPixelBytes, kMoments>(group, frame, tiles[warp], index * T::kPixels, survey.planes,
                                       survey.lit, running_count, scratch[warp].list);
    left &= ~(frames & -frames);
    if (Lane() == 0) stacks.frames_left[stack] = left;
  }
}

// Float pixels hardly compress, and the link bounds their rate, so one thread a pixel will do.
__global__ void __launch_bounds__(kFloatThreads)
    FloatKernel(const __grid_constant__ RoundView round, const __grid_constant__ PlanGroup group) {
  const PlanGroup::Member& member = group.members[blockIdx.z];
  const Plan& plan = member.gpu.plan;
  const uint32_t frame = blockIdx.y;
  const uint32_t pixel = blockIdx.x * kFloatThreads + threadIdx.x;
  const FrameRef ref = round.frames[frame];
  if (ref.form == FrameForm::kFailed || round.faults[frame] != 0) return;
  if (pixel >= plan.geometry.pixels || !IsSet(plan.geometry.keep, pixel)) return;
  const float value =
      ref.form == FrameForm::kUnpackedPlanes
          ? __uint_as_float(UnpackedPlanes<4>(round, ref, plan.geometry.pixels).Pixel(pixel))
          : reinterpret_cast<const float*>(round.PlainPixels(ref))[pixel];
  if (value == 0 && !plan.rule.Invalid(value)) return;
  if (AddPixel(plan, pixel, value, member.Sums(frame), AtomicAdd{})) {
    atomicAdd(member.invalid_pixels + frame, 1);
  }
}

template <uint32_t kPixelBytes, bool kMoments>
void FillTiles(const RoundView& round, const PlanGroup& group, const Stacks& stacks,
               cudaStream_t stream) {
  const dim3 block(kLanes, kFramesTogether);
  const uint32_t lone_blocks = (stacks.count() - 1) / kFramesTogether + 1;
  if (round.any_dim) {
    LoneKernel<kPixelBytes, kMoments><<<lone_blocks, block, 0, stream>>>(round, group, stacks);
  }
  const uint32_t each = std::min((stacks.count() - 1) / kWantedBlocks + 1, kLanes);
  FusedKernel<kPixelBytes, kMoments>
      <<<(stacks.count() - 1) / each + 1, block, 0, stream>>>(round, group, stacks);
}

template <bool kMoments>
auto FillTilesFor(uint32_t pixel_bytes) {
  if (pixel_bytes == 1) return FillTiles<1, kMoments>;
  return pixel_bytes == 2 ? FillTiles<2, kMoments> : FillTiles<4, kMoments>;
}

}  // namespace

void SumFrames(const RoundView& round, const PlanGroup& group, const Stacks& stacks,
               cudaStream_t stream) {
  const Plan& plan = group.members[0].gpu.plan;
  if (plan.pixel_type == PixelType::kFloat32) {
    const dim3 grid((plan.geometry.pixels - 1) / kFloatThreads + 1, round.frame_count, group.count);
    FloatKernel<<<grid, kFloatThreads, 0, stream>>>(round, group);
    return;
  }
  SumDimTiles(round, group, stacks, stream);
  const uint32_t bytes = PixelBytes(plan.pixel_type);
  const auto fill = group.HasMoments() ? FillTilesFor<true>(bytes) : FillTilesFor<false>(bytes);
  fill(round, group, stacks, stream);
}

}  // namespace powderd
