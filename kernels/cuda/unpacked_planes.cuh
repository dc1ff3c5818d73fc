// Reads a frame of FrameForm::kUnpackedPlanes: blocks of bit planes, then perhaps their chunk's
// tail. The frame may start and end at any pixel of those.
#pragma once

#include <cstdint>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/tile.h"
#include "kernels/cuda/warp.cuh"

namespace powderd {

// A group is 8 pixels, and so one byte of each plane.
template <uint32_t kPixelBytes>
class UnpackedPlanes {
 public:
  __device__ UnpackedPlanes(const RoundView& round, const FrameRef& ref, uint32_t pixels)
      : bytes_(round.unpacked + ref.offset),
        block_groups_(ref.block_bytes / T::kPlanes),
        held_groups_(ref.size / T::kPlanes),
        first_(ref.first_pixel),
        pixels_(pixels) {}

  // All lanes call this.
  __device__ __forceinline__ void LoadTile(uint32_t index, uint8_t* tile) const {
    const uint32_t begin = index * T::kPixels;
    if (first_ % 8 == 0 && begin + T::kPixels <= pixels_) {
      const Run run = RunAt((first_ + begin) / 8);
      const auto address = reinterpret_cast<uintptr_t>(bytes_ + run.offset);
      if (run.bytes >= T::kPlaneBytes && (address | run.stride) % sizeof(uint4) == 0) {
        return LoadAligned(run, tile);
      }
    }
#pragma unroll 1
    for (uint32_t word = Lane(); word < T::kPlaneWords; word += kLanes) {
      LoadWords(begin + 32 * word, reinterpret_cast<uint32_t*>(tile) + word);
    }
  }

  __device__ __forceinline__ uint32_t Pixel(uint32_t pixel) const {
    pixel += first_;
    const Run run = RunAt(pixel / 8);
    if (run.bytes == 0) return TailPixel(pixel);
    uint32_t bits = 0;
#pragma unroll 8
    for (uint32_t plane = 0; plane < T::kPlanes; ++plane) {
      bits |= (bytes_[run.offset + plane * run.stride] >> pixel % 8 & 1U) << plane;
    }
    return bits;
  }

 private:
  using T = Tile<kPixelBytes>;

  // The rest of the first plane of one block. It is empty past the last block.
  struct Run {
    uint32_t offset;
    uint32_t bytes;
    uint32_t stride;  // To the next plane's.
  };

  // The usual case, with many loads in flight.
  __device__ __forceinline__ void LoadAligned(const Run& first, uint8_t* tile) const {
    constexpr uint32_t kTogether = 8;
    constexpr uint32_t kStepBytes = kLanes * sizeof(uint4);
#pragma unroll 1
    for (uint32_t base = Lane() * sizeof(uint4); base < kTileBytes;
         base += kTogether * kStepBytes) {
      uint4 loaded[kTogether];
#pragma unroll
      for (uint32_t step = 0; step < kTogether; ++step) {
        const uint32_t at = base + step * kStepBytes;
        const uint32_t offset =
            first.offset + at / T::kPlaneBytes * first.stride + at % T::kPlaneBytes;
        loaded[step] = *reinterpret_cast<const uint4*>(bytes_ + offset);
      }
#pragma unroll
      for (uint32_t step = 0; step < kTogether; ++step) {
        *reinterpret_cast<uint4*>(tile + base + step * kStepBytes) = loaded[step];
      }
    }
  }

  // Fills one word of each plane, with the frame's pixels from `begin` on.
  __device__ __forceinline__ void LoadWords(uint32_t begin, uint32_t* words) const {
#pragma unroll
    for (uint32_t plane = 0; plane < T::kPlanes; ++plane) words[plane * T::kPlaneWords] = 0;
    const uint32_t count = begin < pixels_ ? min(pixels_ - begin, 32U) : 0;
#pragma unroll 1
    for (uint32_t done = 0; done < count;) {
      const uint32_t pixel = first_ + begin + done;
      const Run run = RunAt(pixel / 8);
      if (run.bytes == 0) {
        const uint32_t value = TailPixel(pixel);
#pragma unroll 1
        for (uint32_t plane = 0; plane < T::kPlanes; ++plane) {
          words[plane * T::kPlaneWords] |= (value >> plane & 1) << done;
        }
        ++done;
        continue;
      }
      const uint32_t taken = min(count - done, 8 * run.bytes - pixel % 8);
      const uint32_t mask = ~0U >> (32 - taken);
#pragma unroll 8
      for (uint32_t plane = 0; plane < T::kPlanes; ++plane) {
        const uint8_t* first = bytes_ + run.offset + plane * run.stride;
        const uint32_t skew = reinterpret_cast<uintptr_t>(first) % sizeof(uint32_t);
        const auto* pair = reinterpret_cast<const uint32_t*>(first - skew);
        const uint32_t bits = __funnelshift_r(__ldg(pair), __ldg(pair + 1), 8 * skew + pixel % 8);
        words[plane * T::kPlaneWords] |= (bits & mask) << done;
      }
      done += taken;
    }
  }

  // These two count from the start of the first block.
  __device__ __forceinline__ Run RunAt(uint32_t group) const {
    if (group >= held_groups_) return {};
    const uint32_t skipped = group % block_groups_;
    const uint32_t first = group - skipped;
    const uint32_t groups = min(block_groups_, held_groups_ - first);
    return {first * T::kPlanes + skipped, groups - skipped, groups};
  }

  __device__ __forceinline__ uint32_t TailPixel(uint32_t pixel) const {
    uint32_t value = 0;
    for (uint32_t i = 0; i < kPixelBytes; ++i) {
      value |= uint32_t{bytes_[pixel * kPixelBytes + i]} << 8 * i;
    }
    return value;
  }

  const uint8_t* bytes_;
  uint32_t block_groups_;
  uint32_t held_groups_;
  uint32_t first_;
  uint32_t pixels_;
};

}  // namespace powderd
