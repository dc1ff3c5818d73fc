// Finds the pixels of a tile that matter, and adds them one by one through their columns.
#pragma once

#include <cstdint>

#include "kernels/cuda/sum_frames.h"
#include "kernels/cuda/tile.h"
#include "kernels/cuda/warp.cuh"
#include "kernels/exact/accumulate.h"
#include "kernels/reduce/correct.h"

namespace powderd {

// One lane's part of a bit plane.
template <uint32_t kPixelBytes>
struct alignas(kPixelBytes == 4 ? 8 : 16) LaneBits {
  static constexpr uint32_t kWords = Tile<kPixelBytes>::kLaneWords;
  uint32_t words[kWords];

  static __device__ __forceinline__ LaneBits Load(const void* plane) {
    return static_cast<const LaneBits*>(plane)[Lane()];
  }
  __device__ __forceinline__ uint32_t Count() const {
    uint32_t count = 0;
#pragma unroll
    for (uint32_t i = 0; i < kWords; ++i) count += __popc(words[i]);
    return count;
  }
  __device__ __forceinline__ uint32_t AnyOf(const LaneBits& other) const {
    uint32_t any = 0;
#pragma unroll
    for (uint32_t i = 0; i < kWords; ++i) any |= words[i] & other.words[i];
    return any;
  }
  __device__ __forceinline__ LaneBits operator&(LaneBits other) const {
#pragma unroll
    for (uint32_t i = 0; i < kWords; ++i) other.words[i] &= words[i];
    return other;
  }
  __device__ __forceinline__ LaneBits operator|(LaneBits other) const {
#pragma unroll
    for (uint32_t i = 0; i < kWords; ++i) other.words[i] |= words[i];
    return other;
  }
  __device__ __forceinline__ LaneBits operator~() const {
    LaneBits others;
#pragma unroll
    for (uint32_t i = 0; i < kWords; ++i) others.words[i] = ~words[i];
    return others;
  }
  __device__ __forceinline__ void Include(const LaneBits& bits, const LaneBits& keep) {
#pragma unroll
    for (uint32_t i = 0; i < kWords; ++i) words[i] |= bits.words[i] & keep.words[i];
  }
};

// The pixels of tile `index` that any of the plans keeps.
template <uint32_t kPixelBytes>
__device__ __forceinline__ LaneBits<kPixelBytes> KeptPixels(const PlanGroup& group,
                                                            uint32_t index) {
  const auto load = [&](uint32_t i) {
    return LaneBits<kPixelBytes>::Load(group.members[i].gpu.plan.geometry.keep +
                                       index * Tile<kPixelBytes>::kPlaneWords);
  };
  LaneBits<kPixelBytes> kept = load(0);
#pragma unroll 1
  for (uint32_t i = 1; i < group.count; ++i) {
    const LaneBits<kPixelBytes> more = load(i);
    kept.Include(more, more);
  }
  return kept;
}

// The unmasked pixels of a tile.
template <uint32_t kPixelBytes>
struct Survey {
  LaneBits<kPixelBytes> lit = {};  // Not zero, or special.
  // Negative, beyond 16 bits, or perhaps invalid. They are rare, and always scattered.
  LaneBits<kPixelBytes> special = {};
  uint32_t planes = 0;  // A bit for each plane that holds anything; the same in all lanes.
};

template <uint32_t kPixelBytes>
__device__ __forceinline__ Survey<kPixelBytes> SurveyTile(const uint8_t* tile,
                                                          const LaneBits<kPixelBytes>& keep,
                                                          const PixelRule& rule) {
  using T = Tile<kPixelBytes>;
  Survey<kPixelBytes> survey;
  uint32_t planes = 0;
#pragma unroll
  for (uint32_t plane = 0; plane < T::kPlanes; ++plane) {
    const auto bits = LaneBits<kPixelBytes>::Load(tile + plane * T::kPlaneBytes);
    if (bits.AnyOf(keep) != 0) planes |= 1U << plane;
  }
  survey.planes = WarpOr(planes);
  for (planes = survey.planes; planes != 0; planes &= planes - 1) {
    const uint32_t plane = __ffs(planes) - 1;
    const auto bits = LaneBits<kPixelBytes>::Load(tile + plane * T::kPlaneBytes);
    survey.lit.Include(bits, keep);
    if (plane >= rule.ordinary_bits) survey.special.Include(bits, keep);
  }
  if (rule.Invalid(int64_t{0})) survey.lit = survey.special = keep;
  return survey;
}

// A pixel of a tile. `planes` has a bit for each plane that may hold one of its own.
template <uint32_t kPixelBytes>
__device__ __forceinline__ uint32_t ReadPixel(const uint8_t* tile, uint32_t planes,
                                              uint32_t pixel) {
  uint32_t bits = 0;
  for (; planes != 0; planes &= planes - 1) {
    const uint32_t plane = __ffs(planes) - 1;
    bits |= (tile[plane * Tile<kPixelBytes>::kPlaneBytes + pixel / 8] >> pixel % 8 & 1U) << plane;
  }
  return bits;
}

// Pixels cluster on rings, so the lanes first list theirs and then share the list out evenly.
inline constexpr uint32_t kListLength = 256;

// Adds the `chosen` pixels of a tile to the sums of `frame`. `running_count` is the WarpRunningSum
// of their number.
template <uint32_t kPixelBytes, bool kMoments>
__device__ __forceinline__ void ScatterTile(const PlanGroup& group, uint32_t frame,
                                            const uint8_t* tile, uint32_t first_pixel,
                                            uint32_t planes, LaneBits<kPixelBytes> chosen,
                                            uint32_t running_count, uint16_t* list) {
  using T = Tile<kPixelBytes>;
  const uint32_t total = __shfl_sync(kAllLanes, running_count, kLanes - 1);
  uint32_t next = running_count - chosen.Count();
#pragma unroll 1
  for (uint32_t done = 0; done < total; done += kListLength) {
#pragma unroll
    for (uint32_t i = 0; i < T::kLaneWords; ++i) {
      for (uint32_t& bits = chosen.words[i]; bits != 0 && next < done + kListLength;
           bits &= bits - 1) {
        list[next++ - done] = (Lane() * T::kLaneWords + i) * 32 + __ffs(bits) - 1;
      }
    }
    __syncwarp();
#pragma unroll 1
    for (uint32_t m = 0; m < group.count; ++m) {
      const PlanGroup::Member& member = group.members[m];
      const Plan& plan = member.gpu.plan;
      uint32_t invalid = 0;
#pragma unroll 1
      for (uint32_t i = Lane(); i < min(kListLength, total - done); i += kLanes) {
        const uint32_t pixel = list[i];
        if (group.count > 1 && !IsSet(plan.geometry.keep, first_pixel + pixel)) continue;
        const uint32_t bits = ReadPixel<kPixelBytes>(tile, planes, pixel);
        invalid +=
            AddPixel<kMoments>(plan, first_pixel + pixel, IntegerPixel(bits, plan.pixel_type),
                               member.Sums(frame), AtomicAdd{});
      }
      if (invalid != 0) atomicAdd(member.invalid_pixels + frame, invalid);
    }
    __syncwarp();
  }
}

}  // namespace powderd
