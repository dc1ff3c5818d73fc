// The fused kernel: decodes a tile into shared memory and integrates it there. No dense frame is
// written for a standard chunk.
#include "kernels/cuda/gather.cuh"
#include "kernels/cuda/sum_frames.h"
#include "kernels/cuda/load_tile.cuh"
#include "kernels/cuda/scatter.cuh"

namespace powderd {
namespace {

// Gathering costs about as much as scattering one pixel in this many.
constexpr uint32_t kGatherOneIn = 12;
// What shared memory allows on an H100. Saying so holds the registers down to match.
constexpr uint32_t kBlocksPerMultiprocessor = 6;
constexpr uint32_t kFloatThreads = 256;

template <uint32_t kPixelBytes, bool kWide>
__device__ __forceinline__ void GatherTile(const GpuPlan& gpu, uint32_t index, uint8_t* tiles,
                                           int64_t* sums) {
  const Plan& plan = gpu.plan;
  GatherRows<kPixelBytes, kWide, false>(gpu.signal, index, tiles, sums, plan.frame_words);
  if (plan.variance.rows == 0) return;
  sums += plan.variance_word;
  if (plan.variance_floor != 0) {
    GatherRows<kPixelBytes, kWide, true>(gpu.variance, index, tiles, sums, plan.frame_words);
  } else {
    GatherRows<kPixelBytes, kWide, false>(gpu.variance, index, tiles, sums, plan.frame_words);
  }
}

// Frames run fastest in the grid, so that a tile's part of the matrix stays in cache.
template <uint32_t kPixelBytes>
__global__ void __launch_bounds__(kLanes* kFramesTogether, kBlocksPerMultiprocessor)
    FusedKernel(const __grid_constant__ RoundView round, const __grid_constant__ GpuPlan gpu,
                int64_t* sums, uint32_t* invalid_pixels) {
  using T = Tile<kPixelBytes>;
  __shared__ __align__(16) uint8_t tiles[kFramesTogether * kTileBytes];
  __shared__ uint16_t lists[kFramesTogether][kListLength];
  const Plan& plan = gpu.plan;
  const uint32_t index = blockIdx.z * gridDim.y + blockIdx.y;
  if (index * T::kPixels >= plan.geometry.pixels) return;
  const auto keep = LaneBits<kPixelBytes>::Load(plan.geometry.keep + index * T::kPlaneWords);
  if (!__any_sync(kAllLanes, keep.AnyOf(keep) != 0)) return;  // All warps agree on this.

  const uint32_t frame = blockIdx.x * kFramesTogether + threadIdx.y;
  uint8_t* tile = tiles + threadIdx.y * kTileBytes;
  Survey<kPixelBytes> survey;
  if (LoadTile<kPixelBytes>(round, frame, index, plan.geometry.pixels, tile)) {
    survey = SurveyTile(tile, keep, plan.rule);
  }
  uint32_t running_count = WarpRunningSum(survey.lit.Count());
  const bool gather = __syncthreads_or(running_count > T::kPixels / kGatherOneIn);

  const bool any_special = __any_sync(kAllLanes, survey.special.AnyOf(keep) != 0);
  if (!gather || any_special) {
    if (gather) running_count = WarpRunningSum(survey.special.Count());
    const uint32_t invalid = ScatterTile(
        plan, tile, index * T::kPixels, survey.planes, gather ? survey.special : survey.lit,
        running_count, lists[threadIdx.y], sums + size_t{frame} * plan.frame_words);
    if (invalid != 0) atomicAdd(invalid_pixels + frame, invalid);
  }
  if (!gather) return;

  if (any_special) ClearPixels(tile, survey.special);
  if (plan.masked_limbs != nullptr) {
    auto masked = LaneBits<kPixelBytes>::Load(plan.geometry.keep + index * T::kPlaneWords);
#pragma unroll
    for (uint32_t i = 0; i < T::kLaneWords; ++i) masked.words[i] = ~masked.words[i];
    ClearPixels(tile, masked);
  }
  const uint32_t ordinary_planes = survey.planes & ((1U << plan.rule.ordinary_bits) - 1);
  const bool wide = __syncthreads_or(ordinary_planes > 0xFF);
  InterleaveFrames<kPixelBytes>(tiles, wide ? 2 : 1);
  __syncthreads();
  sums += size_t{blockIdx.x} * kFramesTogether * plan.frame_words;
  if constexpr (kPixelBytes > 1) {
    if (wide) return GatherTile<kPixelBytes, true>(gpu, index, tiles, sums);
  }
  GatherTile<kPixelBytes, false>(gpu, index, tiles, sums);
}

// Float pixels hardly compress, and the link bounds their rate, so one thread a pixel will do.
__global__ void __launch_bounds__(kFloatThreads)
    FloatKernel(const __grid_constant__ RoundView round, const __grid_constant__ Plan plan,
                int64_t* sums, uint32_t* invalid_pixels) {
  const uint32_t frame = blockIdx.y;
  const uint32_t pixel = blockIdx.x * kFloatThreads + threadIdx.x;
  const FrameRef ref = round.frames[frame];
  if (ref.form == FrameForm::kFailed || round.faults[frame] != 0) return;
  if (pixel >= plan.geometry.pixels) return;
  if ((plan.geometry.keep[pixel / 32] >> pixel % 32 & 1) == 0) return;
  const float value =
      ref.form == FrameForm::kUnpackedPlanes
          ? __uint_as_float(UnpackedPlanes<4>(round, ref, plan.geometry.pixels).Pixel(pixel))
          : reinterpret_cast<const float*>(round.PlainPixels(ref))[pixel];
  if (value == 0 && !plan.rule.Invalid(value)) return;
  if (AddPixel(plan, pixel, value, sums + size_t{frame} * plan.frame_words, AtomicAdd{})) {
    atomicAdd(invalid_pixels + frame, 1);
  }
}

template <uint32_t kPixelBytes>
void LaunchFused(const RoundView& round, const GpuPlan& plan, int64_t* sums,
                 uint32_t* invalid_pixels, cudaStream_t stream) {
  constexpr uint32_t kMostInY = 65535;
  const uint32_t tiles = (plan.plan.geometry.pixels - 1) / Tile<kPixelBytes>::kPixels + 1;
  const dim3 grid((round.frame_count - 1) / kFramesTogether + 1, min(tiles, kMostInY),
                  (tiles - 1) / kMostInY + 1);
  FusedKernel<kPixelBytes>
      <<<grid, dim3(kLanes, kFramesTogether), 0, stream>>>(round, plan, sums, invalid_pixels);
}

}  // namespace

void SumFrames(const RoundView& round, const GpuPlan& plan, int64_t* sums, uint32_t* invalid_pixels,
               cudaStream_t stream) {
  const PixelType type = plan.plan.pixel_type;
  if (type == PixelType::kFloat32) {
    const dim3 grid((plan.plan.geometry.pixels - 1) / kFloatThreads + 1, round.frame_count);
    FloatKernel<<<grid, kFloatThreads, 0, stream>>>(round, plan.plan, sums, invalid_pixels);
  } else if (PixelBytes(type) == 1) {
    LaunchFused<1>(round, plan, sums, invalid_pixels, stream);
  } else if (PixelBytes(type) == 2) {
    LaunchFused<2>(round, plan, sums, invalid_pixels, stream);
  } else {
    LaunchFused<4>(round, plan, sums, invalid_pixels, stream);
  }
}

}  // namespace powderd
