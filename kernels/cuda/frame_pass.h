// The kernels that decode frames to global memory, and reduce them from there. Each function
// enqueues its work on `stream`; cudaGetLastError tells if that failed.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/cuda/launch.h"
#include "kernels/exact/finish.h"
#include "kernels/reduce/clip.h"
#include "kernels/reduce/reduction_plan.h"
#include "kernels/reduce/team.h"

namespace powderd {

// A list is counted and written in units of this many pixels: a word for each lane of a warp.
inline constexpr uint32_t kUnitPixels = 1024;

// One decoded frame. Of a dim one only the lit pixels are written, which are few.
struct DecodedFrame {
  uint8_t* pixels;
  uint32_t* lit;  // A bit for each pixel that is unmasked and not 0. Only for a dim frame.
  uint32_t pixel_bytes;
  bool dim;

  POWDERD_HOST_DEVICE uint32_t Written(uint32_t pixel) const {
    if (pixel_bytes == 2) return reinterpret_cast<const uint16_t*>(pixels)[pixel];
    return pixel_bytes == 4 ? reinterpret_cast<const uint32_t*>(pixels)[pixel] : pixels[pixel];
  }
  POWDERD_HOST_DEVICE uint32_t Bits(uint32_t pixel) const {
    return dim && !IsSet(lit, pixel) ? 0 : Written(pixel);
  }
  // Bits() of several pixels, with the branches outside the loops.
  template <uint32_t kCount>
  POWDERD_HOST_DEVICE void Read(const uint32_t (&at)[kCount], uint32_t (&bits)[kCount]) const {
    if (dim || pixel_bytes == 1) {
      for (uint32_t i = 0; i < kCount; ++i) bits[i] = Bits(at[i]);
    } else if (pixel_bytes == 2) {
      for (uint32_t i = 0; i < kCount; ++i) bits[i] = reinterpret_cast<uint16_t*>(pixels)[at[i]];
    } else {
      for (uint32_t i = 0; i < kCount; ++i) bits[i] = reinterpret_cast<uint32_t*>(pixels)[at[i]];
    }
  }
};

// Some frames of a round, with one plan. The arrays start at the first of those frames.
struct FramePass {
  RoundView round;
  ReductionPlan reduction;
  uint32_t padded_pixels = 0;  // Whole tiles.

  uint8_t* pixels = nullptr;   // [frames, padded_pixels]
  uint32_t* lit = nullptr;     // [frames, words()]
  uint32_t* picked = nullptr;  // Likewise: a bit for each pixel that goes into a list.
  uint32_t* counts = nullptr;  // [frames, units()]: of those bits.
  uint32_t* marks = nullptr;   // [frames, table.entries / 32]: the lit entries. Zero at first.
  Background* backgrounds = nullptr;  // [frames, bins]
  float* least_strong = nullptr;      // Likewise, by LeastStrongValue.
  uint32_t* listed = nullptr;  // [frames, ListLength()]: the pixels that were picked, in order.

  // The bins that a warp has left to a block: each is bin * frames + frame.
  uint32_t* queue = nullptr;
  uint32_t* queue_ends = nullptr;  // How many have been added, and taken. Zero at first.
  Item* spill = nullptr;           // [blocks, SpillItems()]
  uint32_t blocks = 0;

  uint32_t* invalid_pixels = nullptr;
  PatternRows rows = {};

  POWDERD_HOST_DEVICE uint32_t words() const { return padded_pixels / 32; }
  POWDERD_HOST_DEVICE uint32_t units() const { return padded_pixels / kUnitPixels; }
  POWDERD_HOST_DEVICE uint32_t ListLength() const {
    const uint32_t* limits = reduction.plan.list_limits;
    return limits[kPixelList] > limits[kPeakList] ? limits[kPixelList] : limits[kPeakList];
  }
  POWDERD_HOST_DEVICE uint32_t SpillItems() const { return reduction.table.longest + kStrands; }
  POWDERD_HOST_DEVICE uint32_t* Marks(uint32_t frame) const {
    return marks + size_t{frame} * (reduction.table.entries / 32);
  }

  POWDERD_HOST_DEVICE bool Failed(uint32_t frame) const {
    return round.frames[frame].form == FrameForm::kFailed || round.faults[frame] != 0;
  }

  POWDERD_HOST_DEVICE DecodedFrame Frame(uint32_t frame) const {
    const PixelType type = reduction.plan.pixel_type;
    const uint32_t bytes = type >= PixelType::kUint32 ? 4 : type >= PixelType::kUint16 ? 2 : 1;
    return {pixels + size_t{frame} * padded_pixels * bytes, lit + size_t{frame} * words(), bytes,
            reduction.plain_zeros && round.frames[frame].IsDim(padded_pixels)};
  }
};

// Where the lists of a pass go.
struct ListTarget {
  uint32_t* found;
  uint8_t* entries;  // In pinned memory.
  size_t stride;
};

// Writes `pixels`, for dim frames `lit` and `marks`, and counts the invalid pixels.
void DecodeFrames(const FramePass& pass, cudaStream_t stream);
// Writes `picked` and `counts` for the pixels above the cut, and those in `pixels`.
void PickPixels(const FramePass& pass, cudaStream_t stream);

// Follows DecodeFrames. Writes `rows`, and `backgrounds` when it clips.
void ReduceBins(const FramePass& pass, cudaStream_t stream);
// How many of its blocks a multiprocessor runs at once.
inline constexpr uint32_t kBinBlocksPerMultiprocessor = 4;

// Follows ReduceBins. Writes `picked` and `counts` for the peaks.
void PickPeaks(const FramePass& pass, cudaStream_t stream);

// Lists what has been picked, in order, straight into the host's memory.
void WriteLists(const FramePass& pass, ListKind kind, const ListTarget& target,
                cudaStream_t stream);

}  // namespace powderd
