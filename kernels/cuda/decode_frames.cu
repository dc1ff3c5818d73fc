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
// With more pixels than this to write, it is quicker to write all of the tile.
constexpr uint32_t kMostListed = 128;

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
#pragma unroll 1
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

  // Writes the `wanted` pixels, and perhaps the others. Unless it writes `all`, it calls
  // `visit(pixel)` for each that is wanted.
  template <typename Visit>
  __device__ __forceinline__ void Write(const Bits& wanted, bool all, uint8_t* frame,
                                        uint16_t* list, Visit visit) const {
    frame += size_t{index} * kTileBytes;
    const uint32_t total = all ? T::kPixels : WarpSum(wanted.Count());
    if (total == 0) return;
    const uint32_t first = index * T::kPixels;
    if (total > kMostListed) {
      WriteAll<kPixelBytes>(planes, frame);
      if (all) return;
      return ForEachPixel(wanted,
                          [&](uint32_t word, uint32_t bit) { visit(first + Number(word, bit)); });
    }
    // Pixels cluster, so the lanes first list theirs and then share the list out evenly.
    uint16_t* next = list + WarpRunningSum(wanted.Count()) - wanted.Count();
    ForEachPixel(wanted, [&](uint32_t word, uint32_t bit) { *next++ = Number(word, bit); });
    __syncwarp();
#pragma unroll 1
    for (uint32_t i = Lane(); i < total; i += kLanes) {
      reinterpret_cast<Pixel<kPixelBytes>*>(frame)[list[i]] =
          ReadPixel<kPixelBytes>(planes, survey.planes, list[i]);
      visit(first + list[i]);
    }
  }

  const uint8_t* planes;
  uint32_t index;
  Survey<kPixelBytes> survey;
};

template <uint32_t kPixelBytes>
__device__ __forceinline__ LaneBits<kPixelBytes> PixelsAboveCut(
    const ReductionPlan& reduction, const FilledTile<kPixelBytes>& tile) {
  using T = Tile<kPixelBytes>;
  using Bits = LaneBits<kPixelBytes>;
  Bits above = tile.survey.lit &
               AboveCut<Bits>(reduction, 32 - __clz(tile.survey.planes), [&](uint32_t plane) {
                 return Bits::Load(tile.planes + plane * T::kPlaneBytes);
               });
  const Bits doubtful = above & tile.survey.special;
  if (doubtful.AnyOf(doubtful) == 0) return above;
  ForEachPixel(doubtful, [&](uint32_t word, uint32_t bit) {
    if (IsInvalid(reduction.plan, tile.Read(word, bit))) above.words[word] &= ~(1U << bit);
  });
  return above;
}

__device__ __forceinline__ void MarkEntries(const ReductionPlan& reduction, uint32_t pixel,
                                            uint32_t* marks) {
  const uint32_t* starts = reduction.plan.geometry.column_starts + pixel;
  const uint32_t end = __ldg(starts + 1);
#pragma unroll 1
  for (uint32_t entry = __ldg(starts); entry < end; ++entry) {
    const uint32_t place = __ldg(reduction.table.places + entry);
    if (place != BinView::kLeftOut) atomicOr(marks + place / 32, 1U << place % 32);
  }
}

// Whether the parser's list of a tile's bytes shows that no pixel is above the cut.
template <uint32_t kPixelBytes>
__device__ __forceinline__ bool IsBelowCut(const FramePass& pass, uint32_t frame, uint32_t index) {
  const RoundView& round = pass.round;
  const FrameRef ref = round.frames[frame];
  if (ref.form != FrameForm::kBlocks || round.faults[frame] != 0 ||
      (index + 1) * Tile<kPixelBytes>::kPixels > pass.reduction.plan.geometry.pixels) {
    return false;
  }
  const ParsedBlock block = round.parsed[frame * round.blocks + index];
  const uint32_t prefix = ref.offset + round.starts[frame * (round.blocks + 1) + index];
  if (block.sequences != 0) return false;
  if (block.lit_bytes == 0) return true;
  const auto* bytes = reinterpret_cast<const LitByte*>(round.records + prefix / kLeastRecordBytes);
  const uint32_t last = bytes[block.lit_bytes - 1] >> 8;
  return !MayPassCut(pass.reduction, last / Tile<kPixelBytes>::kPlaneBytes + 1);
}

// With `picking` it does the work of PickPixels. Both are one kernel, since most of it is LoadTile.
template <uint32_t kPixelBytes>
__global__ void __launch_bounds__(kLanes* kWarps, kBlocksPerMultiprocessor)
    DecodeKernel(const __grid_constant__ FramePass pass, bool picking) {
  using T = Tile<kPixelBytes>;
  __shared__ __align__(16) uint8_t tiles[kWarps][kTileBytes];
  __shared__ union {
    Match matches[kLanes];
    uint16_t list[kMostListed];
  } scratch[kWarps];
  const Plan& plan = pass.reduction.plan;
  const uint32_t warp = Warp();
  const uint32_t frame = blockIdx.y;
  FilledTile<kPixelBytes> tile{tiles[warp], blockIdx.x * kWarps + warp};
  if (tile.index * T::kPixels >= pass.padded_pixels) return;
  uint32_t* counts = pass.counts + frame * pass.units() + tile.index * T::kLaneWords;
  if (picking && IsBelowCut<kPixelBytes>(pass, frame, tile.index)) {
    if (Lane() < T::kLaneWords) counts[Lane()] = 0;
    return;
  }
  const auto keep = LaneBits<kPixelBytes>::Load(plan.geometry.keep + tile.index * T::kPlaneWords);
  const DecodedFrame decoded = pass.Frame(frame);
  const bool all = !picking && !decoded.dim;
  const bool used = (all || __any_sync(kAllLanes, keep.AnyOf(keep) != 0)) &&
                    LoadTile<kPixelBytes>(pass.round, frame, tile.index, plan.geometry.pixels,
                                          tiles[warp], scratch[warp].matches);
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
    if (Lane() % kUnitLanes == 0) counts[Lane() / kUnitLanes] = count;
    if (count != 0) tile.WriteBits(wanted, pass.picked + size_t{frame} * pass.words());
  } else {
    uint32_t invalid = 0;
    ForEachPixel(tile.survey.special, [&](uint32_t word, uint32_t bit) {
      invalid += IsInvalid(plan, tile.Read(word, bit)) ? 1 : 0;
    });
    if (invalid != 0) atomicAdd(pass.invalid_pixels + frame, invalid);
    if (decoded.dim) tile.WriteBits(wanted, decoded.lit);
  }
  if (!used) return;
  tile.Write(wanted, all, decoded.pixels, scratch[warp].list, [&](uint32_t pixel) {
    if (!picking) MarkEntries(pass.reduction, pixel, pass.Marks(frame));
  });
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
