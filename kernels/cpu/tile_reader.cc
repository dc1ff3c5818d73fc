#include "kernels/cpu/tile_reader.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/chunk/bitshuffle.h"
#include "kernels/chunk/lz4_sequences.h"

namespace powderd::cpu {
namespace {

// LZ4 needs no more for a standard block of any bytes.
constexpr size_t kLongestBlock = kStandardBlockBytes + kStandardBlockBytes / 255 + 16;

// Slower than the vector kernel, but it touches no byte outside the block, and names the fault.
Lz4Fault DecodeExactly(ByteSpan in, uint8_t* out, uint32_t size) {
  return ParseLz4Block(in.data(), in.size(), size, [&](const Lz4Sequence& sequence) {
    std::memcpy(out + sequence.output, in.data() + sequence.input, sequence.literals);
    uint8_t* target = out + sequence.output + sequence.literals;
    const uint8_t* source = target - sequence.offset;
    // A match that repeats itself has twice as much to copy from after each step.
    for (const uint8_t* end = target + sequence.match; target != end;) {
      const size_t step = std::min(target - source, end - target);
      std::memcpy(target, source, step);
      target += step;
    }
  });
}

}  // namespace

void TileReader::OpenPixels(ByteSpan pixels, uint32_t pixel_bytes) {
  bytes_ = pixels;
  compressed_ = false;
  pixel_bytes_ = pixel_bytes;
  plane_bytes_ = kStandardBlockBytes / 8 / pixel_bytes;
  whole_tiles_ = pixels.size() / kStandardBlockBytes;
}

BlockWalk TileReader::OpenChunk(ByteSpan chunk, uint32_t pixels, uint32_t pixel_bytes,
                                absl::Status* status) {
  OpenPixels(chunk, pixel_bytes);
  compressed_ = true;
  layout_ = ChunkLayout::For(pixels, pixel_bytes, kStandardBlockBytes);
  whole_tiles_ = layout_.shuffled_bytes / kStandardBlockBytes;
  starts_.resize(layout_.blocks + 1);
  return {chunk, starts_.data(), status};
}

bool TileReader::Offer(uint32_t index, size_t lane, TileRow& row) const {
  if (!compressed_ || index >= whole_tiles_) return false;
  const ByteSpan block = BlockBytes(bytes_, starts_.data(), index);
  const size_t readable = bytes_.data() + bytes_.size() - block.data();
  if (block.size() > TileRow::kSmallBlock || readable < TileRow::kSmallBlock) return false;
  row.blocks[lane] = block.data();
  row.block_bytes[lane] = static_cast<int32_t>(block.size());
  return true;
}

Lz4Fault TileReader::Read(uint32_t index, size_t lane, TileRow& row) const {
  Tile& tile = row.tiles[lane];
  if (index >= whole_tiles_) return ReadLastTile(index, tile);
  if (!compressed_) {
    kernels_->shuffle(&bytes_[size_t{index} * kStandardBlockBytes], plane_bytes_, tile);
    return Lz4Fault::kNone;
  }
  const ByteSpan block = BlockBytes(bytes_, starts_.data(), index);
  if (starts_[index + 1] + kVectorBytes <= bytes_.size()) {
    // The frames of a batch take turns, which is more streams than the processor follows.
    // `decode_starts` does this for the blocks that it takes.
    const size_t next_end = row.taken[lane] != 0 ? 0 : starts_[std::min(index + 2, layout_.blocks)];
    for (size_t at = starts_[index + 1]; at < next_end; at += kVectorBytes) {
      __builtin_prefetch(&bytes_[at], 0, 2);
    }
    const ByteSpan rest = block.subspan(row.taken[lane]);
    if (kernels_->decode(rest, row.made[lane], plane_bytes_, tile)) return Lz4Fault::kNone;
  } else if (block.size() <= kLongestBlock) {
    std::array<uint8_t, kLongestBlock + kVectorBytes> padded;
    std::fill_n(std::ranges::copy(block, padded.begin()).out, kVectorBytes, 0);
    const ByteSpan copy(padded.data(), block.size());
    if (kernels_->decode(copy, 0, plane_bytes_, tile)) return Lz4Fault::kNone;
  }
  tile.stored = 8 * pixel_bytes_;
  tile.repeats = false;
  return DecodeExactly(block, tile.planes.data(), kStandardBlockBytes);
}

// It has shorter planes, or ends in plain pixels, so it goes by way of those.
Lz4Fault TileReader::ReadLastTile(uint32_t index, Tile& tile) const {
  std::array<uint8_t, kStandardBlockBytes> pixels = {};
  size_t filled = 0;
  if (compressed_ && index < layout_.blocks) {
    filled = layout_.DecodedBytes(index);
    const Lz4Fault fault =
        DecodeExactly(BlockBytes(bytes_, starts_.data(), index), tile.planes.data(), filled);
    if (fault != Lz4Fault::kNone) return fault;
    Unshuffle({tile.planes.data(), filled}, pixel_bytes_, pixels.data());
  }
  const size_t plain = compressed_ ? layout_.tail_bytes : bytes_.size() % kStandardBlockBytes;
  std::ranges::copy(bytes_.last(plain), pixels.data() + filled);
  kernels_->shuffle(pixels.data(), plane_bytes_, tile);
  return Lz4Fault::kNone;
}

}  // namespace powderd::cpu
