// Decodes frames to global memory: a warp fills a tile, and writes the pixels that matter.
#include <type_traits>

#include "kernels/cuda/frame_pass.h"
#include "kernels/cuda/load_tile.cuh"
#include "kernels/cuda/scatter.cuh"
#include "kernels/reduce/pixels_above.h"

namespace powderd {
namespace {

constexpr uint32_t kWarps = 4;
constexpr uint32_t kBlocksPerMultiprocessor = 6;
// Writing all pixels of a tile costs about as much as picking out one in this many.
constexpr uint32_t kWriteAllOneIn = 16;

template <uint32_t kPixelBytes>
using Pixel = std::conditional_t<kPixelBytes == 1, uint8_t,
                                 std::conditional_t<kPixelBytes == 2, uint16_t, uint32_t>>;

// Undoes ShufflePlainPixels.
template <uint32_t kPixelBytes>
__device__ __forceinline__ void WriteAll(const uint8_t* tile, uint8_t* pixels) {
  using T = Tile<kPixelBytes>;
  constexpr uint32_t kInWord = 4 / kPixelBytes;
  constexpr uint32_t kPixelMask = ~0U >> (32 - T::kPlanes);
#pragma unroll 1
  for (uint32_t word = Lane(); word < T::kPlaneWords; word += kLanes) {
    uint32_t rows[T::kPlanes];
#pragma unroll
    for (uint32_t plane = 0; plane < T::kPlanes; ++plane) {
      rows[plane] = reinterpret_cast<const uint32_t*>(tile)[plane * T::kPlaneWords + word];
    }
    TransposeSquares(rows);
    uint32_t out[T::kPlanes] = {};
#pragma unroll
    for (uint32_t i = 0; i < 32; ++i) {
      const uint32_t value = rows[i % T::kPlanes] >> i / T::kPlanes * T::kPlanes & kPixelMask;
      out[i / kInWord] |= value << i % kInWord * T::kPlanes;
    }
#pragma unroll
    for (uint32_t i = 0; i < T::kPlanes; i += 4) {
      reinterpret_cast<uint4*>(pixels)[(word * T::kPlanes + i) / 4] = {out[i], out[i + 1],
                                                                       out[i + 2], out[i + 3]};
    }
  }
}

// Calls `visit(word, bit)` for each of this lane's pixels in `set`.
template <uint32_t kPixelBytes, typename Visit>
__device__ __forceinline__ void ForEachPixel(const LaneBits<kPixelBytes>& set, Visit visit) {
#pragma unroll
  for (uint32_t i = 0; i < LaneBits<kPixelBytes>::kWords; ++i) {
    for (uint32_t bits = set.words[i]; bits != 0; bits &= bits - 1) visit(i, __ffs(bits) - 1);
  }
}

// One tile of one frame, in shared memory.
template <uint32_t kPixelBytes>
struct FilledTile {
  using T = Tile<kPixelBytes>;
  using Bits = LaneBits<kPixelBytes>;

  __device__ __forceinline__ uint32_t Number(uint32_t word, uint32_t bit) const {
    return (Lane() * T::kLaneWords + word) * 32 + bit;
  }
  __device__ __forceinline__ uint32_t Read(uint32_t word, uint32_t bit) const {
    return ReadPixel<kPixelBytes>(planes, survey.planes, Number(word, bit));
  }
  __device__ __forceinline__ void WriteBits(const Bits& bits, uint32_t* plane) const {
    reinterpret_cast<Bits*>(plane + index * T::kPlaneWords)[Lane()] = bits;
  }

  // Writes the `wanted` pixels, and perhaps the others.
  __device__ __forceinline__ void Write(const Bits& wanted, bool all, uint8_t* frame) const {
    frame += size_t{index} * kTileBytes;
    if (all || WarpSum(wanted.Count()) > T::kPixels / kWriteAllOneIn) {
      return WriteAll<kPixelBytes>(planes, frame);
    }
    ForEachPixel(wanted, [&](uint32_t word, uint32_t bit) {
      reinterpret_cast<Pixel<kPixelBytes>*>(frame)[Number(word, bit)] = Read(word, bit);
    });
  }

  const uint8_t* planes;
  uint32_t index;
  Survey<kPixelBytes> survey;
};

template <uint32_t kPixelBytes>
__device__ __forceinline__ LaneBits<kPixelBytes> PixelsAboveCut(
    const ReductionPlan& reduction, const FilledTile<kPixelBytes>& tile) {
  using T = Tile<kPixelBytes>;
  const auto* words = reinterpret_cast<const uint32_t*>(tile.planes) + Lane() * T::kLaneWords;
  LaneBits<kPixelBytes> above;
  LaneBits<kPixelBytes> doubtful;
#pragma unroll
  for (uint32_t i = 0; i < T::kLaneWords; ++i) {
    above.words[i] =
        tile.survey.lit.words[i] &
        AboveCut<uint32_t>(reduction, 32 - __clz(tile.survey.planes),
                           [&](uint32_t plane) { return words[plane * T::kPlaneWords + i]; });
    doubtful.words[i] = above.words[i] & tile.survey.special.words[i];
  }
  ForEachPixel(doubtful, [&](uint32_t word, uint32_t bit) {
    if (IsInvalid(reduction.plan, tile.Read(word, bit))) above.words[word] &= ~(1U << bit);
  });
  return above;
}

// With `picking` it does the work of PickPixels. Both are one kernel, since most of it is LoadTile.
template <uint32_t kPixelBytes>
__global__ void __launch_bounds__(kLanes* kWarps, kBlocksPerMultiprocessor)
    DecodeKernel(const __grid_constant__ FramePass pass, bool picking) {
  using T = Tile<kPixelBytes>;
  __shared__ __align__(16) uint8_t tiles[kWarps][kTileBytes];
  __shared__ Match scratch[kWarps][kLanes];
  const Plan& plan = pass.reduction.plan;
  const uint32_t warp = Warp();
  const uint32_t frame = blockIdx.y;
  FilledTile<kPixelBytes> tile{tiles[warp], blockIdx.x * kWarps + warp};
  if (tile.index * T::kPixels >= pass.padded_pixels) return;
  const auto keep = LaneBits<kPixelBytes>::Load(plan.geometry.keep + tile.index * T::kPlaneWords);
  const DecodedFrame decoded = pass.Frame(frame);
  const bool all = !picking && !decoded.dim;
  const bool used = (all || __any_sync(kAllLanes, keep.AnyOf(keep) != 0)) &&
                    LoadTile<kPixelBytes>(pass.round, frame, tile.index, plan.geometry.pixels,
                                          tiles[warp], scratch[warp]);
  if (used) tile.survey = SurveyTile(tiles[warp], keep, plan.rule);

  LaneBits<kPixelBytes> wanted = tile.survey.lit;
  if (picking) {
    wanted = PixelsAboveCut(pass.reduction, tile);
    constexpr uint32_t kUnitLanes = kLanes / T::kLaneWords;
    uint32_t count = wanted.Count();
#pragma unroll
    for (uint32_t step = 1; step < kUnitLanes; step *= 2) {
      count += __shfl_xor_sync(kAllLanes, count, step);
    }
    if (Lane() % kUnitLanes == 0) {
      pass.counts[frame * pass.units() + tile.index * T::kLaneWords + Lane() / kUnitLanes] = count;
    }
    if (count != 0) tile.WriteBits(wanted, pass.picked + size_t{frame} * pass.words());
  } else {
    uint32_t invalid = 0;
    ForEachPixel(tile.survey.special, [&](uint32_t word, uint32_t bit) {
      invalid += IsInvalid(plan, tile.Read(word, bit)) ? 1 : 0;
    });
    if (invalid != 0) atomicAdd(pass.invalid_pixels + frame, invalid);
    if (decoded.dim) tile.WriteBits(wanted, decoded.lit);
  }
  if (used) tile.Write(wanted, all, decoded.pixels);
}

void Launch(const FramePass& pass, bool picking, cudaStream_t stream) {
  const uint32_t bytes = PixelBytes(pass.reduction.plan.pixel_type);
  const auto kernel = bytes == 1 ? DecodeKernel<1> : bytes == 2 ? DecodeKernel<2> : DecodeKernel<4>;
  const uint32_t tiles = pass.padded_pixels / (kTileBytes / bytes);
  const dim3 grid((tiles - 1) / kWarps + 1, pass.round.frame_count);
  kernel<<<grid, dim3(kLanes, kWarps), 0, stream>>>(pass, picking);
}

}  // namespace

void DecodeFrames(const FramePass& pass, cudaStream_t stream) { Launch(pass, false, stream); }

void PickPixels(const FramePass& pass, cudaStream_t stream) { Launch(pass, true, stream); }

}  // namespace powderd
