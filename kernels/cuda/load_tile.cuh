// Brings one tile of one frame into shared memory as bit planes, whatever form the frame has.
#pragma once

#include <cstdint>

#include "kernels/cuda/decode_block.cuh"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/plain_pixels.cuh"
#include "kernels/cuda/tile.h"
#include "kernels/cuda/unpacked_planes.cuh"
#include "kernels/cuda/warp.cuh"

namespace powderd {

// A frame's last tile is a short block, whose planes are short too, and up to 7 pixels of tail.
// This moves the planes apart, last first, and appends the tail to each.
template <uint32_t kPixelBytes>
__device__ void CompleteLastTile(uint32_t pixels, const uint8_t* tail, uint8_t* tile) {
  using T = Tile<kPixelBytes>;
  const uint32_t short_bytes = pixels / 8;
  uint32_t tail_pixel = 0;
  if (Lane() < pixels % 8) {
    for (uint32_t i = 0; i < kPixelBytes; ++i) {
      tail_pixel |= uint32_t{tail[Lane() * kPixelBytes + i]} << 8 * i;
    }
  }
#pragma unroll 1
  for (uint32_t plane = T::kPlanes; plane-- > 0;) {
    const uint32_t tail_bits = __ballot_sync(kAllLanes, tail_pixel >> plane & 1);
    uint8_t bytes[T::kPlaneBytes / kLanes];
#pragma unroll
    for (uint32_t i = 0; i < sizeof bytes; ++i) {
      const uint32_t at = i * kLanes + Lane();
      bytes[i] = at < short_bytes    ? tile[plane * short_bytes + at]
                 : at == short_bytes ? tail_bits
                                     : 0;
    }
    __syncwarp();
#pragma unroll
    for (uint32_t i = 0; i < sizeof bytes; ++i) {
      tile[plane * T::kPlaneBytes + i * kLanes + Lane()] = bytes[i];
    }
  }
}

// A frame that has failed, or lies past the end of the round, leaves zeros. Returns whether the
// frame is to be summed. `scratch` is as for DecodeBlock. Without kAnyForm, the frame must be
// blocks.
template <uint32_t kPixelBytes, bool kAnyForm = true>
__device__ __forceinline__ bool LoadTile(const RoundView& round, uint32_t frame, uint32_t index,
                                         uint32_t frame_pixels, uint8_t* tile, Match* scratch) {
  using T = Tile<kPixelBytes>;
  // These loads do not depend on each other, and the zeroing hides some of their time.
  const uint32_t row = min(frame, round.frame_count - 1);
  const FrameRef ref = round.frames[row];
  const uint32_t fault = round.faults[row];
  const uint32_t* starts = round.starts + row * (round.blocks + 1);
  const uint32_t prefix = ref.offset + starts[index];
  const ParsedBlock block =
      index < round.blocks ? round.parsed[row * round.blocks + index] : ParsedBlock{};
#pragma unroll
  for (uint32_t i = 0; i < kTileBytes / sizeof(uint4); i += kLanes) {
    reinterpret_cast<uint4*>(tile)[i + Lane()] = {};
  }
  __syncwarp();
  if (frame != row || ref.form == FrameForm::kFailed || fault != 0) return false;

  const uint32_t pixels = min(T::kPixels, frame_pixels - index * T::kPixels);
  if (!kAnyForm || ref.form == FrameForm::kBlocks) {
    DecodeBlock(round.input + prefix + kBlockPrefixBytes,
                round.records + prefix / kLeastRecordBytes, block, tile, scratch);
    if (pixels < T::kPixels) {
      CompleteLastTile<kPixelBytes>(pixels, round.input + ref.offset + starts[round.blocks], tile);
    }
  } else if (ref.form == FrameForm::kUnpackedPlanes) {
    UnpackedPlanes<kPixelBytes>(round, ref, frame_pixels).LoadTile(index, tile);
  } else {
    ShufflePlainPixels<kPixelBytes>(round.PlainPixels(ref) + index * kTileBytes, pixels, tile);
  }
  __syncwarp();
  return true;
}

}  // namespace powderd
