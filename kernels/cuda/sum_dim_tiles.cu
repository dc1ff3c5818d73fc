// Sums dim tiles straight from the parser's lists of bytes, without filling them. Sums are linear,
// so each bit that is set can be added by itself, with the worth of its plane. Without tiles in
// shared memory, more warps wait for the matrix together.
#include <algorithm>

#include "kernels/cuda/parsed_block.h"
#include "kernels/cuda/scatter.cuh"
#include "kernels/cuda/sum_frames.h"
#include "kernels/cuda/warp.cuh"

namespace powderd {
namespace {

constexpr uint32_t kWarps = 4;
// A warp takes a stack, and this many lanes read each of its frames.
constexpr uint32_t kTeam = kLanes / kFramesTogether;
// A tile with more bits than this is filled.
constexpr uint32_t kMostBits = 128;

// Squares are not linear, but in two planes a bit's worth follows from whether it is the lowest.
constexpr uint32_t kSquaredPlanes = 2;

// The lanes that share a column of a matrix, and the columns that each has in flight.
constexpr uint32_t kShare = 4;
constexpr uint32_t kTogether = 4;

// A bit that is set in a pixel.
struct LitBit {
  uint32_t pixel : 16;  // In the tile.
  uint32_t plane : 8;
  uint32_t frame : 7;   // In the stack.
  uint32_t lowest : 1;  // It is the pixel's lowest, which bears the variance floor.
};

// The bytes that the parser has listed for one tile of one frame.
template <uint32_t kPixelBytes>
struct ByteList {
  using T = Tile<kPixelBytes>;

  static __device__ uint32_t Plane(LitByte byte) { return (byte >> 8) / T::kPlaneBytes; }
  static __device__ uint32_t Column(LitByte byte) { return (byte >> 8) % T::kPlaneBytes; }

  __device__ LitByte operator[](uint32_t i) const { return __ldg(bytes + i); }
  __device__ uint32_t KeptBits(LitByte byte) const { return byte & keep[Column(byte)]; }

  // The bits that the lower planes have in the column of byte `i`.
  __device__ uint32_t BitsBelow(uint32_t i) const {
    const LitByte byte = (*this)[i];
    uint32_t bits = 0;
#pragma unroll 4
    for (uint32_t j = 0; j < i; ++j) bits |= Column((*this)[j]) == Column(byte) ? (*this)[j] : 0;
    return bits;
  }

  const uint8_t* keep;
  const LitByte* bytes = nullptr;
  uint32_t count = 0;
};

// Points `list` at a block's bytes, and returns how many bits are kept in this lane's share of
// them. The count is beyond kMostBits if the tile must be filled.
//
// The list will do if it has every bit that is kept, and all of those lie in the lowest `planes`.
// Module gaps that hold the largest value end a block with one match that repeats whole planes, and
// a few literals. Such a match moves no bit to another pixel, so it adds none that is kept if its
// source has none.
template <uint32_t kPixelBytes>
__device__ __forceinline__ uint32_t ReadList(const RoundView& round, uint32_t frame, uint32_t index,
                                             const Plan& plan, uint32_t planes,
                                             ByteList<kPixelBytes>& list) {
  using T = Tile<kPixelBytes>;
  constexpr uint32_t kMustFill = kMostBits + 1;
  if (frame >= round.frame_count) return 0;
  if ((index + 1) * T::kPixels > plan.geometry.pixels) return kMustFill;
  const FrameForm form = round.frames[frame].form;
  const uint32_t offset = round.frames[frame].offset;
  const uint32_t fault = round.faults[frame];
  const uint32_t* starts = round.starts + frame * (round.blocks + 1) + index;
  const uint32_t begin = offset + starts[0];
  const uint32_t end = offset + starts[1];
  const ParsedBlock block = round.parsed[frame * round.blocks + index];
  if (form != FrameForm::kBlocks || fault != 0 || (block.sequences != 0 && block.sequences != 2) ||
      plan.rule.Invalid(int64_t{0})) {
    return kMustFill;
  }

  const BlockRecord* records = round.records + begin / kLeastRecordBytes;
  const uint32_t member = Lane() % kTeam;
  uint32_t masked_from = planes * T::kPlaneBytes;
  uint32_t count = 0;
  if (block.sequences != 0) {
    const ParsedSequence match = records[block.first_sequence()].sequence;
    const uint32_t position = kTileBytes - 1 - member;
    const LitByte literal = position << 8 | *(round.input + end - 1 - member);
    if (match.literals != 0 || match.offset % T::kPlaneBytes != 0 ||
        match.end < kTileBytes - kTeam || (position >= match.end && list.KeptBits(literal) != 0)) {
      count = kMustFill;
    }
    masked_from = min(masked_from, block.listed - match.offset);
  }
  list.bytes = reinterpret_cast<const LitByte*>(records);
  list.count = block.lit_bytes;
#pragma unroll 4
  for (uint32_t i = member; i < list.count; i += kTeam) {
    const LitByte byte = list[i];
    count += __popc(list.KeptBits(byte)) * (byte >> 8 < masked_from ? 1 : kMustFill);
  }
  return count;
}

// Adds `worth(bit)` for each of the listed bits to the sums of a stack's frames. A column's
// entries are mostly for neighbouring rows. Lanes take them side by side, so that one request to
// the cache carries several additions.
template <typename Worth>
__device__ __forceinline__ void ScatterBits(const MatrixView& matrix, uint32_t first_pixel,
                                            const LitBit* bits, uint32_t count, Worth worth,
                                            int64_t* sums, uint32_t frame_words) {
  // Of two neighbouring lanes, one loads the start of their column, and the other its end.
  const uint32_t* starts = matrix.column_starts + first_pixel + Lane() % 2;
  const auto* entries = reinterpret_cast<const int2*>(matrix.entries);
#pragma unroll 1
  for (uint32_t first = 0; first < count; first += kTogether * kLanes / kShare) {
    int32_t values[kTogether];
    uint32_t frames[kTogether];
    uint32_t next[kTogether];
    uint32_t ends[kTogether];
#pragma unroll
    for (uint32_t k = 0; k < kTogether; ++k) {
      const uint32_t i = first + (k * kLanes + Lane()) / kShare;
      const LitBit bit = bits[min(i, count - 1)];
      values[k] = i < count ? worth(bit) : 0;
      frames[k] = bit.frame;
      next[k] = values[k] != 0 ? __ldg(starts + bit.pixel) : 0;
    }
#pragma unroll
    for (uint32_t k = 0; k < kTogether; ++k) {
      const uint32_t other = __shfl_xor_sync(kAllLanes, next[k], 1);
      ends[k] = max(next[k], other);
      next[k] = min(next[k], other) + Lane() % kShare;
    }
    for (bool more = true; more;) {
      int2 loaded[kTogether];
#pragma unroll
      for (uint32_t k = 0; k < kTogether; ++k) {
        loaded[k] = next[k] < ends[k] ? __ldg(entries + next[k]) : int2{};
      }
      more = false;
#pragma unroll
      for (uint32_t k = 0; k < kTogether; ++k) {
        const auto [row, weight] = loaded[k];
        if (weight != 0) {
          AtomicAdd{}(sums + size_t{frames[k]} * frame_words + row, int64_t{weight} * values[k]);
        }
        next[k] += kShare;
        more |= next[k] < ends[k];
      }
    }
  }
}

// Frames run fastest in the grid, and all warps go through the plans in the same order, so that a
// tile's part of a matrix stays in cache.
template <uint32_t kPixelBytes>
__global__ void __launch_bounds__(kLanes* kWarps)
    DimKernel(const __grid_constant__ RoundView round, const __grid_constant__ PlanGroup group,
              const Stacks stacks, uint32_t planes, bool needs_lowest) {
  using T = Tile<kPixelBytes>;
  __shared__ LaneBits<kPixelBytes> keeps[kWarps][kLanes];
  __shared__ LitBit lists[kWarps][kFramesTogether * kMostBits];
  const uint32_t warp = Warp();
  const uint32_t stack = blockIdx.x * kWarps + warp;
  if (stack >= stacks.count()) return;
  const uint32_t index = stack / stacks.per_tile;
  const uint32_t first_frame = stack % stacks.per_tile * kFramesTogether;
  const auto keep = KeptPixels<kPixelBytes>(group, index);
  if (!__any_sync(kAllLanes, keep.AnyOf(keep) != 0)) {
    if (Lane() == 0) stacks.frames_left[stack] = 0;
    return;
  }
  keeps[warp][Lane()] = keep;
  __syncwarp();

  const uint32_t team = Lane() / kTeam;
  ByteList<kPixelBytes> list{reinterpret_cast<const uint8_t*>(keeps[warp])};
  uint32_t count =
      ReadList(round, first_frame + team, index, group.members[0].gpu.plan, planes, list);
  uint32_t team_count = count;
#pragma unroll
  for (uint32_t step = 1; step < kTeam; step *= 2) {
    team_count += __shfl_xor_sync(kAllLanes, team_count, step);
  }
  const bool left = team_count > kMostBits;
  if (left) count = list.count = 0;
  const uint32_t frames_left = WarpOr(left ? 1U << team : 0);
  if (Lane() == 0) stacks.frames_left[stack] = frames_left;

  const uint32_t running_count = WarpRunningSum(count);
  const uint32_t total = __shfl_sync(kAllLanes, running_count, kLanes - 1);
  if (total == 0) return;
  LitBit* next = lists[warp] + running_count - count;
#pragma unroll 1
  for (uint32_t i = Lane() % kTeam; i < list.count; i += kTeam) {
    const LitByte byte = list[i];
    uint32_t bits = list.KeptBits(byte);
    const uint32_t below =
        needs_lowest && bits != 0 && list.Plane(byte) != 0 ? list.BitsBelow(i) : 0;
    for (; bits != 0; bits &= bits - 1) {
      const uint32_t bit = __ffs(bits) - 1;
      *next++ = {list.Column(byte) * 8 + bit, list.Plane(byte), team, ~below >> bit & 1};
    }
  }
  __syncwarp();

#pragma unroll 1
  for (uint32_t m = 0; m < group.count; ++m) {
    const Plan& plan = group.members[m].gpu.plan;
    const auto scatter = [&](const MatrixView& matrix, uint32_t word, auto worth) {
      ScatterBits(matrix, index * T::kPixels, lists[warp], total, worth,
                  group.members[m].Sums(first_frame) + word, plan.frame_words);
    };
    const auto value = [](LitBit bit) { return 1 << bit.plane; };
    scatter(plan.signal, 0, value);
    if (plan.variance.rows == 0) continue;
    scatter(plan.variance, plan.variance_word, [&](LitBit bit) -> int32_t {
      if (plan.azimuthal) return bit.plane == 0 ? 1 : bit.lowest != 0 ? 2 * 2 : 3 * 3 - 1;
      return value(bit) - (bit.lowest & plan.variance_floor);
    });
#pragma unroll 1
    for (uint32_t i = 0; plan.azimuthal && i < plan.moments->matrix_count; ++i) {
      const MatrixView matrix = plan.moments->matrices[i];
      scatter(matrix, plan.moments->matrix_words[i], value);
    }
  }
}

}  // namespace

void SumDimTiles(const RoundView& round, const PlanGroup& group, const Stacks& stacks,
                 cudaStream_t stream) {
  uint32_t planes = group.members[0].gpu.plan.rule.ordinary_bits;
  bool needs_lowest = false;
  for (uint32_t m = 0; m < group.count; ++m) {
    const Plan& plan = group.members[m].gpu.plan;
    if (plan.azimuthal) planes = std::min(planes, kSquaredPlanes);
    needs_lowest |= plan.azimuthal || plan.variance_floor != 0;
  }
  const uint32_t bytes = PixelBytes(group.members[0].gpu.plan.pixel_type);
  const auto kernel = bytes == 1 ? DimKernel<1> : bytes == 2 ? DimKernel<2> : DimKernel<4>;
  kernel<<<(stacks.count() - 1) / kWarps + 1, dim3(kLanes, kWarps), 0, stream>>>(
      round, group, stacks, planes, needs_lowest);
}

}  // namespace powderd
