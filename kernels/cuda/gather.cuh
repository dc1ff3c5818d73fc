// Sums bright tiles by row. The four frames of a thread block are interleaved first, so that one
// matrix entry and one load from shared memory serve them all.
#pragma once

#include <cstdint>

#include "kernels/cuda/gather_view.h"
#include "kernels/cuda/scatter.cuh"
#include "kernels/cuda/tile.h"
#include "kernels/cuda/warp.cuh"

namespace powderd {

// Zeroes some pixels, in the 16 planes that gathering can read.
template <uint32_t kPixelBytes>
__device__ __forceinline__ void ClearPixels(uint8_t* tile, const LaneBits<kPixelBytes>& pixels) {
  using T = Tile<kPixelBytes>;
#pragma unroll 1
  for (uint32_t plane = 0; plane < min(T::kPlanes, 16U); ++plane) {
    auto* words =
        reinterpret_cast<uint32_t*>(tile + plane * T::kPlaneBytes) + Lane() * T::kLaneWords;
#pragma unroll
    for (uint32_t i = 0; i < T::kLaneWords; ++i) words[i] &= ~pixels.words[i];
  }
}

// One of the five steps that transpose a 32 x 32 matrix of bits: in each square of twice kSize, the
// two quarters off the diagonal change places.
template <uint32_t kSize>
__device__ __forceinline__ void SwapQuarters(uint32_t (&rows)[32]) {
  constexpr uint32_t kLow = 0xFFFFFFFF / ((1U << kSize) + 1);
#pragma unroll
  for (uint32_t i = 0; i < 32; ++i) {
    if ((i & kSize) != 0) continue;
    const uint32_t a = rows[i];
    const uint32_t b = rows[i + kSize];
    if constexpr (kSize >= 8) {
      rows[i] = __byte_perm(a, b, kSize == 16 ? 0x5410 : 0x6240);
      rows[i + kSize] = __byte_perm(a, b, kSize == 16 ? 0x7632 : 0x7351);
    } else {
      rows[i] = (a & kLow) | (b << kSize & ~kLow);
      rows[i + kSize] = (a >> kSize & kLow) | (b & ~kLow);
    }
  }
}

// Brings the pixels' lowest `bytes` bytes to where GatherAddress says. A word from each of 8 planes
// of 4 frames is a 32 x 32 matrix of bits, whose transpose is a word for each of 32 pixels.
template <uint32_t kPixelBytes>
__device__ __forceinline__ void InterleaveFrames(uint8_t* tiles, uint32_t bytes) {
  using T = Tile<kPixelBytes>;
#pragma unroll 1
  for (uint32_t job = threadIdx.y; job < bytes * T::kLaneWords; job += kFramesTogether) {
    uint8_t* planes = tiles + job / T::kLaneWords * 8 * T::kPlaneBytes;
    const uint32_t word = job % T::kLaneWords * kLanes + Lane();
    uint32_t rows[32];
#pragma unroll
    for (uint32_t i = 0; i < 32; ++i) {
      rows[i] =
          reinterpret_cast<uint32_t*>(planes + i / 8 * kTileBytes + i % 8 * T::kPlaneBytes)[word];
    }
    SwapQuarters<16>(rows);
    SwapQuarters<8>(rows);
    SwapQuarters<4>(rows);
    SwapQuarters<2>(rows);
    SwapQuarters<1>(rows);
    __syncwarp();
#pragma unroll
    for (uint32_t i = 0; i < 32; ++i) {
      *reinterpret_cast<uint32_t*>(planes + GatherAddress(word * 32 + i, T::kPlaneBytes)) = rows[i];
    }
  }
}

// a * b + c in one instruction. Left to itself, the compiler multiplies all 64 bits.
__device__ __forceinline__ int64_t MultiplyAdd(int32_t a, int32_t b, int64_t c) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(c) : "r"(a), "r"(b));
  return c;
}

// What is summed of a pixel.
enum class Term : uint8_t {
  kValue,
  kLessOne,      // max(pixel - 1, 0), the excess over the variance floor.
  kLowerSquare,  // The halves of its square.
  kUpperSquare,
};

// Adds tile `index` of four frames to their sums, which are `frame_words` apart. kWide says that
// pixels have two bytes.
template <uint32_t kPixelBytes, bool kWide, Term kTerm>
__device__ __forceinline__ void GatherRows(const GatherView& matrix, uint32_t index,
                                           const uint8_t* tiles, int64_t* sums,
                                           uint32_t frame_words) {
  const uint32_t end = __ldg(matrix.tile_slices + index + 1);
#pragma unroll 1
  for (uint32_t slice = __ldg(matrix.tile_slices + index) + threadIdx.y; slice < end;
       slice += kFramesTogether) {
    const uint32_t first = __ldg(matrix.slice_steps + slice);
    const uint32_t steps = __ldg(matrix.slice_steps + slice + 1) - first;
    const uint32_t row = __ldg(matrix.rows + size_t{slice} * kLanes + Lane());
    const int2* entries =
        reinterpret_cast<const int2*>(matrix.entries) + size_t{first} * kLanes + Lane();
    int64_t totals[kFramesTogether] = {};
#pragma unroll 4
    for (uint32_t step = 0; step < steps; ++step) {
      const auto [address, weight] = __ldg(entries + step * kLanes);
      const auto* words = reinterpret_cast<const uint32_t*>(tiles + address);
      const uint32_t low = words[0];
      const uint32_t high = kWide ? words[8 * Tile<kPixelBytes>::kPlaneWords] : 0;
#pragma unroll
      for (uint32_t i = 0; i < kFramesTogether; ++i) {
        int32_t value = kWide ? __byte_perm(low, high, 0x40 + 0x11 * i) & 0xFFFF
                              : __byte_perm(low, 0, 0x4440 + i);
        const uint32_t square = static_cast<uint32_t>(value) * value;
        if (kTerm == Term::kLessOne) value = max(value - 1, 0);
        if (kTerm == Term::kLowerSquare) value = kWide ? square & 0xFFFF : square;
        if (kTerm == Term::kUpperSquare) value = square >> 16;
        totals[i] = MultiplyAdd(weight, value, totals[i]);
      }
    }
#pragma unroll
    for (uint32_t i = 0; i < kFramesTogether; ++i) {
      if (totals[i] != 0) AtomicAdd{}(sums + size_t{i} * frame_words + row, totals[i]);
    }
  }
}

}  // namespace powderd
