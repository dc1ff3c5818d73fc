// Chooses the frames of a round that the GPU unpacks, and lists their blocks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "kernels/chunk/chunk.h"
#include "kernels/chunk/framing.h"
#include "kernels/chunk/route.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/unpack_block.h"

namespace powderd {

class UnpackList {
 public:
  // What a round's frames may unpack to: a batch that is full by BatchWeight.
  static constexpr size_t kMostBytes = size_t{128} << 20;

  // The chunk's layout, if a GPU should unpack it in a batch of `frames` like it.
  static std::optional<ChunkLayout> Choose(const Chunk& chunk, Route route, uint32_t pixels,
                                           uint32_t pixel_bytes, size_t frames);

  void Clear();
  bool HasRoom(const ChunkLayout& layout) const;
  // `chunk` is the bytes of the round's frame number `frame`, which `ref` places in the input. It
  // is made to name the unpacked frame, unless the framing is bad.
  absl::Status Add(ByteSpan chunk, Encoding encoding, const ChunkLayout& layout, size_t frame,
                   FrameRef& ref);

  size_t frames() const { return frames_; }
  std::span<const PackedBlock> blocks() const { return blocks_; }

 private:
  std::vector<PackedBlock> blocks_;
  std::vector<uint32_t> starts_;
  uint32_t bytes_ = 0;
  size_t frames_ = 0;
};

}  // namespace powderd
