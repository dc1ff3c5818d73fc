#include "kernels/cuda/unpack_list.h"

#include <algorithm>
#include <utility>

#include "kernels/base/status_macros.h"
#include "kernels/chunk/route.h"

namespace powderd {
namespace {

constexpr uint32_t kAlignment = 16;
// This bounds the list.
constexpr uint32_t kLeastBlockBytes = 1024;
// Larger buffers are given back after each round.
constexpr size_t kKeptBytes = size_t{64} << 20;
// Stored bytes are copied in parts of this size, each by one warp.
constexpr uint32_t kStoredBytes = 64 << 10;

// Whether a thread block is faster than a warp. Plain pixels make several times as many sequences
// as bit planes of the same packed size. No standard block is wide.
bool IsWide(const PackedBlock& block, Encoding encoding) {
  return block.codec == BlockCodec::kLz4 && block.in_size > (IsShuffled(encoding) ? 9000 : 2000);
}

// A GPU decodes all blocks of zstd at once, but each of them slowly. The times are in nanoseconds,
// from an H200 and its host. Anything that the GPU does in a millisecond is worth sparing the host.
bool IsZstdFasterOnGpu(const Chunk& chunk, size_t blocks, size_t frame_bytes, size_t frames) {
  const size_t packed_block_bytes = chunk.size() / std::max<size_t>(blocks, 1);
  const size_t gpu_time = 100 * packed_block_bytes;
  const size_t host_time = frames * (4 * chunk.share() + frame_bytes / 4);
  return packed_block_bytes <= kMostPackedBytes &&
         gpu_time <= std::max<size_t>(host_time, 1'000'000);
}

bool HasPrefixes(Encoding encoding) {
  return IsCompressed(encoding) && encoding != Encoding::kLz4Block;
}

// Whether two frames are of one chunk, which has several.
bool ShareBytes(const Chunk& a, const Chunk& b) {
  return a.frames_in_chunk > 1 && a.frames_in_chunk == b.frames_in_chunk &&
         a.encoding == b.encoding && a.block_bytes == b.block_bytes && a.pinned == b.pinned &&
         !a.pieces.empty() && a.size() == b.size() && !b.pieces.empty() &&
         a.pieces.front().data() == b.pieces.front().data();
}

}  // namespace

void UnpackList::Start(std::span<const Chunk> chunks, uint32_t pixels, uint32_t pixel_bytes) {
  chunks_ = chunks;
  pixels_ = pixels;
  pixel_bytes_ = pixel_bytes;
  zstd_frames_.reset();
  blocks_.clear();
  wide_blocks_.clear();
  unpacked_bytes_ = 0;
  frame_.reset();
}

std::optional<ChunkLayout> UnpackList::Choose(const Chunk& chunk) {
  const absl::StatusOr<ChunkLayout> layout = ReadLayout(chunk, pixels_, pixel_bytes_);
  if (!layout.ok() || layout->block_bytes < kLeastBlockBytes) return std::nullopt;
  const size_t frame_bytes = size_t{pixels_} * pixel_bytes_;
  // A frame may begin at the end of one block, and end at the start of another.
  const size_t most_bytes =
      std::min(frame_bytes * chunk.frames_in_chunk, frame_bytes + 2 * size_t{layout->block_bytes});
  if (most_bytes > kMaxSharedBlockBytes) return std::nullopt;
  if (chunk.encoding != Encoding::kBitshuffleZstd) return *layout;
  if (!zstd_frames_) zstd_frames_ = std::ranges::count(chunks_, chunk.encoding, &Chunk::encoding);
  const size_t frames = std::min(*zstd_frames_, RoundBytes() / frame_bytes + 1);
  if (!IsZstdFasterOnGpu(chunk, layout->blocks, frame_bytes, frames)) return std::nullopt;
  return *layout;
}

absl::Status UnpackList::Open(const Chunk& chunk, const ChunkLayout& layout, ByteSpan copy) {
  layout_ = layout;
  bytes_ = copy.empty() ? JoinChunk(chunk, joined_) : copy;
  starts_.resize(size_t{layout.blocks} + 2);
  starts_.back() = bytes_.size();
  absl::Status status;
  if (HasPrefixes(chunk.encoding)) {
    const BlockWalk walk{bytes_, starts_.data(), &status};
    FindBlocks(layout, {&walk, 1});
  } else {
    for (uint32_t block = 0; block < layout.blocks; ++block) starts_[block] = DecodedStart(block);
    starts_[layout.blocks] = bytes_.size() - layout.tail_bytes;
  }
  return status;
}

uint32_t UnpackList::BlockAt(uint64_t decoded_byte) const {
  return decoded_byte < layout_.shuffled_bytes ? decoded_byte / layout_.block_bytes
                                               : layout_.blocks;
}

uint64_t UnpackList::DecodedStart(uint32_t block) const {
  if (block > layout_.blocks) return layout_.shuffled_bytes + layout_.tail_bytes;
  return std::min(uint64_t{block} * layout_.block_bytes, layout_.shuffled_bytes);
}

absl::StatusOr<UnpackList::Part> UnpackList::Find(size_t frame, const ChunkLayout& layout,
                                                  ByteSpan copy) {
  const Chunk& chunk = chunks_[frame];
  const std::optional<size_t> before = std::exchange(frame_, frame);
  const bool is_open = before && ShareBytes(chunks_[*before], chunk);
  if (!is_open) framing_ = Open(chunk, layout, copy);
  if (!is_open || *before + 1 != frame) last_block_.reset();
  POWDERD_RETURN_IF_ERROR(framing_);

  const uint64_t frame_bytes = uint64_t{pixels_} * pixel_bytes_;
  const uint64_t start = chunk.index_in_chunk * frame_bytes;
  const uint32_t first = BlockAt(start);
  const uint32_t end = BlockAt(start + frame_bytes - 1) + 1;
  const bool shares = last_block_ == first;
  const uint32_t from = starts_[shares ? first + 1 : first];
  return Part{start, first, end, shares, bytes_.subspan(from, starts_[end] - from)};
}

bool UnpackList::HasRoom(const Part& part) const {
  const uint64_t bytes =
      DecodedStart(part.end_block) - DecodedStart(part.first_block + (part.shares_first ? 1 : 0));
  return unpacked_bytes_ == 0 || bytes == 0 || unpacked_bytes_ + bytes <= RoundBytes();
}

size_t UnpackList::NeededBytes() const {
  // The alignment of a round's last frame may take it just past its limit.
  return std::max(unpacked_bytes_, RoundBytes() + kAlignment) + kInputPadding;
}

void UnpackList::AddBlock(uint32_t block, size_t offset) {
  const Encoding encoding = chunks_[*frame_].encoding;
  const bool is_tail = block == layout_.blocks;
  const uint32_t prefix = HasPrefixes(encoding) && !is_tail ? kBlockPrefixBytes : 0;
  const uint32_t size = DecodedStart(block + 1) - DecodedStart(block);
  PackedBlock packed{
      .in_offset = static_cast<uint32_t>(offset + prefix),
      .in_size = starts_[block + 1] - starts_[block] - prefix,
      .out_offset = static_cast<uint32_t>(unpacked_bytes_),
      .out_size = size,
      .frame = static_cast<uint16_t>(*frame_),
      .codec = encoding == Encoding::kBitshuffleZstd ? BlockCodec::kZstd : BlockCodec::kLz4};
  unpacked_bytes_ += size;
  const bool is_stored =
      is_tail || !IsCompressed(encoding) || (encoding == Encoding::kLz4 && packed.in_size == size);
  last_is_wide_ = !is_stored && IsWide(packed, encoding);
  if (!is_stored) {
    LastList().push_back(packed);
    return;
  }
  packed.codec = BlockCodec::kStored;
  for (uint32_t done = 0; done < size; done += kStoredBytes) {
    packed.in_size = packed.out_size = std::min(size - done, kStoredBytes);
    blocks_.push_back(packed);
    packed.in_offset += kStoredBytes;
    packed.out_offset += kStoredBytes;
  }
}

void UnpackList::Add(const Part& part, size_t offset, FrameRef& ref) {
  const bool is_shuffled = IsShuffled(chunks_[*frame_].encoding);
  const uint64_t first_byte = DecodedStart(part.first_block);
  const uint32_t skipped = part.start - first_byte;
  uint32_t block = part.first_block;
  if (part.shares_first) {
    ++LastList().back().more_frames;
    ++block;
  } else {
    unpacked_bytes_ += -(unpacked_bytes_ + (is_shuffled ? 0 : skipped)) % kAlignment;
  }
  for (const uint32_t from = starts_[block]; block < part.end_block; ++block) {
    AddBlock(block, offset + starts_[block] - from);
  }
  last_block_ = part.end_block - 1;

  ref.size = DecodedStart(part.end_block) - first_byte;
  ref.offset = unpacked_bytes_ - ref.size;
  if (is_shuffled) {
    ref.form = FrameForm::kUnpackedPlanes;
    ref.block_bytes = layout_.block_bytes;
    ref.first_pixel = skipped / pixel_bytes_;
  } else {
    ref.form = FrameForm::kUnpackedPixels;
    ref.offset += skipped;
  }
}

void UnpackList::Finish(PackedBlock* blocks) {
  std::ranges::copy(wide_blocks_, std::ranges::copy(blocks_, blocks).out);
  if (joined_.capacity() + starts_.capacity() * sizeof(uint32_t) > kKeptBytes) {
    joined_ = std::vector<uint8_t>();
    starts_ = std::vector<uint32_t>();
  }
}

}  // namespace powderd
