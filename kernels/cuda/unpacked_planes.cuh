// Reads a frame of FrameForm::kUnpackedPlanes: its blocks of bit planes, then its tail.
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
        pixels_(pixels) {}

  // All lanes call this.
  __device__ __forceinline__ void LoadTile(uint32_t index, uint8_t* tile) const {
#pragma unroll 2
    for (uint32_t at = Lane() * sizeof(uint4); at < kTileBytes; at += kLanes * sizeof(uint4)) {
      const uint32_t plane = at / T::kPlaneBytes;
      const uint32_t group = index * T::kPlaneBytes + at % T::kPlaneBytes;
      const Run run = RunAt(plane, group);
      if (run.bytes >= sizeof(uint4) && run.offset % sizeof(uint4) == 0) {
        *reinterpret_cast<uint4*>(tile + at) = *reinterpret_cast<const uint4*>(bytes_ + run.offset);
        continue;
      }
#pragma unroll 1
      for (uint32_t i = 0; i < sizeof(uint4); ++i) {
        tile[at + i] = i < run.bytes ? bytes_[run.offset + i] : Byte(plane, group + i);
      }
    }
  }

  __device__ __forceinline__ uint32_t Pixel(uint32_t pixel) const {
    uint32_t bits = 0;
#pragma unroll 8
    for (uint32_t plane = 0; plane < T::kPlanes; ++plane) {
      bits |= (Byte(plane, pixel / 8) >> pixel % 8 & 1) << plane;
    }
    return bits;
  }

 private:
  using T = Tile<kPixelBytes>;

  // The rest of a plane in one block. It is empty past the last block.
  struct Run {
    uint32_t offset;
    uint32_t bytes;
  };

  __device__ __forceinline__ Run RunAt(uint32_t plane, uint32_t group) const {
    if (group >= pixels_ / 8) return {};
    const uint32_t skipped = group % block_groups_;
    const uint32_t first = group - skipped;
    const uint32_t groups = min(block_groups_, pixels_ / 8 - first);
    return {first * T::kPlanes + plane * groups + skipped, groups - skipped};
  }

  __device__ __forceinline__ uint32_t Byte(uint32_t plane, uint32_t group) const {
    if (const Run run = RunAt(plane, group); run.bytes != 0) return bytes_[run.offset];
    uint32_t byte = 0;
#pragma unroll 1
    for (uint32_t pixel = 8 * group; pixel < pixels_; ++pixel) {
      byte |= (bytes_[pixel * kPixelBytes + plane / 8] >> plane % 8 & 1) << pixel % 8;
    }
    return byte;
  }

  const uint8_t* bytes_;
  uint32_t block_groups_;
  uint32_t pixels_;
};

}  // namespace powderd
