// Turns a tile of plain pixels into bit planes. Each lane transposes 32 pixels at a time.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/tile.h"
#include "kernels/cuda/warp.cuh"

namespace powderd {

// Transposes each square of bits that kRows words hold side by side.
template <uint32_t kRows>
__device__ __forceinline__ void TransposeSquares(uint32_t (&rows)[kRows]) {
#pragma unroll
  for (uint32_t distance = kRows / 2; distance != 0; distance /= 2) {
    const uint32_t low = ~0U / ((1U << distance) + 1);  // Of each two fields of `distance` bits.
#pragma unroll
    for (uint32_t i = 0; i < kRows; ++i) {
      if ((i & distance) != 0) continue;
      const uint32_t upper = rows[i];
      const uint32_t lower = rows[i + distance];
      rows[i] = (upper & low) | (lower << distance & ~low);
      rows[i + distance] = (upper >> distance & low) | (lower & ~low);
    }
  }
}

// All lanes call this. The tile is zero past `count` pixels.
template <uint32_t kPixelBytes>
__device__ __forceinline__ void ShufflePlainPixels(const uint8_t* pixels, uint32_t count,
                                                   uint8_t* tile) {
  using T = Tile<kPixelBytes>;
  using Pixel = std::conditional_t<kPixelBytes == 1, uint8_t,
                                   std::conditional_t<kPixelBytes == 2, uint16_t, uint32_t>>;
  constexpr uint32_t kInWord = 4 / kPixelBytes;
  constexpr uint32_t kPixelMask = ~0U >> (32 - T::kPlanes);
  const bool is_usual = count == T::kPixels && reinterpret_cast<uintptr_t>(pixels) % 16 == 0;
#pragma unroll 1
  for (uint32_t word = Lane(); word < T::kPlaneWords; word += kLanes) {
    const Pixel* own = reinterpret_cast<const Pixel*>(pixels) + 32 * word;
    uint32_t loaded[T::kPlanes] = {};
    if (is_usual) {
#pragma unroll
      for (uint32_t i = 0; i < T::kPlanes; i += 4) {
        const uint4 four = __ldg(reinterpret_cast<const uint4*>(own) + i / 4);
        loaded[i] = four.x;
        loaded[i + 1] = four.y;
        loaded[i + 2] = four.z;
        loaded[i + 3] = four.w;
      }
    } else {
#pragma unroll
      for (uint32_t i = 0; i < 32; ++i) {
        const uint32_t value = 32 * word + i < count ? __ldg(own + i) : 0;
        loaded[i / kInWord] |= value << i % kInWord * T::kPlanes;
      }
    }
    uint32_t rows[T::kPlanes] = {};
#pragma unroll
    for (uint32_t i = 0; i < 32; ++i) {
      const uint32_t value = loaded[i / kInWord] >> i % kInWord * T::kPlanes & kPixelMask;
      rows[i % T::kPlanes] |= value << i / T::kPlanes * T::kPlanes;
    }
    TransposeSquares(rows);
#pragma unroll
    for (uint32_t plane = 0; plane < T::kPlanes; ++plane) {
      reinterpret_cast<uint32_t*>(tile)[plane * T::kPlaneWords + word] = rows[plane];
    }
  }
}

}  // namespace powderd
