// The kernels. Each function enqueues its work on `stream`; cudaGetLastError tells if that failed.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/chunk/lz4_sequences.h"
#include "kernels/cuda/parsed_block.h"

namespace powderd {

struct PackedBlock;

enum class FrameForm : uint8_t {
  kFailed,
  // In the input:
  kBlocks,
  kPlain,
  // Where UnpackBlocks or UnpackWideBlocks has put them:
  kUnpackedPixels,
  kUnpackedPlanes,
};

struct FrameRef {
  double monitor = 1;
  uint32_t offset = 0;  // Plain pixels are aligned to their size.
  uint32_t size = 0;
  // Unpacked planes are the blocks that hold the frame, and perhaps parts of other frames.
  uint32_t block_bytes = 0;
  uint32_t first_pixel = 0;
  FrameForm form = FrameForm::kFailed;

  // Whether few of its pixels can be lit, to go by its size. That decides only which kernels take
  // it.
  POWDERD_HOST_DEVICE bool IsDim(uint32_t pixels) const {
    return form == FrameForm::kBlocks && size < pixels / 10;
  }
};

// The kernels may read this many bytes past the input or the unpacked frames, to load whole words.
inline constexpr uint32_t kInputPadding = 16;

// A frame's fault word is 0, or names its first bad block. Earlier blocks give larger words.
POWDERD_HOST_DEVICE uint32_t FaultWord(uint32_t block, Lz4Fault fault) {
  return ~block << 4 | static_cast<uint32_t>(fault);
}
// The fault word of a chunk whose blocks do not fill it.
inline constexpr uint32_t kBadFraming = 15;
// That of a frame which either kernel for unpacking leaves to the host.
inline constexpr uint32_t kDeclined = 14;
inline uint32_t FaultyBlock(uint32_t word) { return ~word >> 4; }
inline Lz4Fault FaultOf(uint32_t word) { return static_cast<Lz4Fault>(word & 15); }

// The frames that are on the GPU together. All pointers are device pointers.
struct RoundView {
  uint32_t frame_count;
  uint32_t blocks;          // In each chunk.
  uint32_t shuffled_bytes;  // What they decode to.
  const uint8_t* input;
  uint8_t* unpacked;
  FrameRef* frames;
  uint32_t* starts;  // [frames, blocks + 1], from WalkBlocks.
  // Written by ParseBlocks:
  BlockRecord* records;
  ParsedBlock* parsed;  // [frames, blocks]
  uint32_t* faults;     // One a frame, zero at first.
  bool any_dim;         // By FrameRef::IsDim.

  // Up to `most_frames` of the frames from `first` on.
  RoundView Part(size_t first, size_t most_frames) const {
    RoundView part = *this;
    part.frame_count = std::min(most_frames, frame_count - first);
    part.frames += first;
    part.starts += first * (blocks + 1);
    part.parsed += first * blocks;
    part.faults += first;
    return part;
  }

  // Null unless the frame is plain pixels.
  POWDERD_HOST_DEVICE const uint8_t* PlainPixels(const FrameRef& ref) const {
    if (ref.form == FrameForm::kUnpackedPixels) return unpacked + ref.offset;
    return ref.form == FrameForm::kPlain ? input + ref.offset : nullptr;
  }
};

// A batch of up to this many frames is small, unless they are large. Someone probably waits for it.
inline constexpr uint32_t kSmallBatchFrames = 16;

// Copies from pinned memory to the GPU. A source is as far from a multiple of 16 as its target, or
// null for zeros.
struct Fetches {
  struct Fetch {
    const uint8_t* source;
    uint8_t* target;
    uint32_t bytes;
  };
  Fetch each[kSmallBatchFrames + 3];  // The frames, their two tables and their counters.
  uint32_t count = 0;
};

// Whether this build has code that the current device can run.
cudaError_t ProbeKernels();

void FetchAll(const Fetches& fetches, cudaStream_t stream);

// Does what FindBlocks does on the host. The frames that it refuses become FrameForm::kFailed.
void WalkBlocks(const RoundView& round, uint32_t tail_bytes, cudaStream_t stream);

// Checks every block, masked or not, and records it as parsed_block.h describes.
void ParseBlocks(const RoundView& round, size_t input_bytes, cudaStream_t stream);

// Decodes `blocks` from the input, as unpack_block.h describes.
void UnpackBlocks(const RoundView& round, const PackedBlock* blocks, uint32_t count,
                  cudaStream_t stream);

}  // namespace powderd
