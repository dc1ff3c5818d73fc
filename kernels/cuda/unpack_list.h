// Chooses the frames of a round that the GPU unpacks, and lists the blocks that they need.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/chunk/chunk.h"
#include "kernels/chunk/framing.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/unpack_block.h"

namespace powderd {

class UnpackList {
 public:
  // What a round's frames may unpack to: a batch that is full by BatchWeight, or half a batch of
  // zstd. A single frame's blocks may take up to kMaxSharedBlockBytes.
  static constexpr size_t kRoundBytes = size_t{128} << 20;

  // The blocks that hold a frame. A chunk's tail counts as one more block.
  struct Part {
    uint64_t start;  // Of the frame, in the decoded chunk.
    uint32_t first_block;
    uint32_t end_block;
    bool shares_first;  // With the frame before it, which has listed that block.
    ByteSpan bytes;     // Those of the other blocks, which are to be uploaded.
  };

  // Lets a round with zstd take a whole batch.
  void AllowLargeRounds() { zstd_round_bytes_ = 2 * kRoundBytes; }

  // Starts a round of some of `chunks`, which must stay where they are until it is listed.
  void Start(std::span<const Chunk> chunks, uint32_t pixels, uint32_t pixel_bytes);

  // The layout of one of those chunks, if a GPU should unpack it.
  std::optional<ChunkLayout> Choose(const Chunk& chunk);

  // Checks the framing of the chunk of the round's frame number `frame`, and finds the frame in it.
  // `copy` is empty, or the chunk's bytes in one piece.
  absl::StatusOr<Part> Find(size_t frame, const ChunkLayout& layout, ByteSpan copy);
  // These two are for the part that was found last.
  bool HasRoom(const Part& part) const;
  // `offset` is where part.bytes go in the input. Makes `ref` name the unpacked frame.
  void Add(const Part& part, size_t offset, FrameRef& ref);

  // Writes the blocks for UnpackBlocks, and then those for UnpackWideBlocks.
  void Finish(PackedBlock* blocks);

  size_t blocks() const { return blocks_.size() + wide_blocks_.size(); }
  size_t wide_blocks() const { return wide_blocks_.size(); }
  // The memory to unpack into. It is the same for most rounds, so that it need not grow.
  size_t NeededBytes() const;

 private:
  absl::Status Open(const Chunk& chunk, const ChunkLayout& layout, ByteSpan copy);
  size_t RoundBytes() const { return zstd_frames_ ? zstd_round_bytes_ : kRoundBytes; }
  uint32_t BlockAt(uint64_t decoded_byte) const;
  uint64_t DecodedStart(uint32_t block) const;
  void AddBlock(uint32_t block, size_t offset);
  std::vector<PackedBlock>& LastList() { return last_is_wide_ ? wide_blocks_ : blocks_; }

  size_t zstd_round_bytes_ = kRoundBytes;
  std::span<const Chunk> chunks_;
  uint32_t pixels_ = 0;
  uint32_t pixel_bytes_ = 0;
  std::optional<size_t> zstd_frames_;
  std::vector<PackedBlock> blocks_;
  std::vector<PackedBlock> wide_blocks_;
  size_t unpacked_bytes_ = 0;
  // The frame that was found last, and its chunk:
  std::optional<size_t> frame_;
  std::optional<uint32_t> last_block_;  // That it has listed, which ends LastList().
  bool last_is_wide_ = false;
  ChunkLayout layout_;
  absl::Status framing_;
  ByteSpan bytes_;
  std::vector<uint32_t> starts_;  // Of each block in bytes_, then of the tail, then its end.
  std::vector<uint8_t> joined_;
};

}  // namespace powderd
