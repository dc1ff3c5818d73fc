#include "kernels/chunk/framing.h"

#include <endian.h>

#include <array>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"

namespace powderd {
namespace {

uint8_t* PutBigEndian32(uint32_t value, uint8_t* out) {
  value = htobe32(value);
  std::memcpy(out, &value, sizeof value);
  return out + sizeof value;
}

uint64_t BlockCount(uint64_t bytes, uint32_t block_bytes) {
  return bytes == 0 ? 0 : (bytes - 1) / block_bytes + 1;
}

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Moves `position` past one block, or returns false having set the walk's status.
bool Step(const BlockWalk& walk, uint32_t block, uint64_t& position) {
  const uint64_t size = walk.chunk.size();
  if (position + kBlockPrefixBytes > size) [[unlikely]] {
    *walk.status = Invalid("the chunk ends at byte ", size, ", before block ", block);
    return false;
  }
  walk.starts[block] = position;
  const uint32_t length = BigEndian32(walk.chunk.data() + position);
  position += uint64_t{kBlockPrefixBytes} + length;
  if (length == 0 || position > size) [[unlikely]] {
    *walk.status =
        length == 0 ? Invalid("block ", block, " has length 0")
                    : Invalid("block ", block, " ends ", position - size, " bytes past the chunk");
    return false;
  }
  __builtin_prefetch(walk.chunk.data() + position, 0, 2);  // While the other walks take a step.
  return true;
}

// Returns the header's block size.
absl::StatusOr<uint32_t> CheckHeader(ByteSpan head, uint64_t chunk_bytes, uint64_t pixels,
                                     uint32_t pixel_bytes) {
  if (head.size() < kChunkHeaderBytes) {
    return Invalid("the chunk has ", chunk_bytes, " bytes, too few for its 12-byte header");
  }
  const uint64_t decoded = uint64_t{BigEndian32(head.data())} << 32 | BigEndian32(head.data() + 4);
  if (decoded != pixels * pixel_bytes) {
    return Invalid("the chunk's header says ", decoded, " bytes, but ", pixels, " pixels of ",
                   8 * pixel_bytes, " bits are ", pixels * pixel_bytes,
                   "; are the frame shape, pixel type and encoding right?");
  }
  return HeaderBlockBytes(head.first<kChunkHeaderBytes>());
}

// This bounds the table of block positions: by the size of the chunk, or by that of a frame.
absl::StatusOr<ChunkLayout> CheckBlockCount(const ChunkLayout& layout, uint64_t chunk_bytes) {
  if (chunk_bytes > kMaxLz4BlockBytes) {
    return Invalid("the chunk is larger than ", kMaxLz4BlockBytes, " bytes");
  }
  const uint64_t blocks = BlockCount(layout.shuffled_bytes, layout.block_bytes);
  const bool small =
      layout.block_bytes == kStandardBlockBytes && layout.shuffled_bytes <= kMaxLz4BlockBytes;
  if (small || blocks <= chunk_bytes / kBlockPrefixBytes) return layout;
  return Invalid("the chunk has ", chunk_bytes, " bytes, too few for ", blocks, " blocks");
}

}  // namespace

ChunkLayout ChunkLayout::For(uint64_t pixels, uint32_t pixel_bytes, uint32_t block_bytes) {
  ChunkLayout layout = Unshuffled(pixels / 8 * 8 * pixel_bytes, block_bytes);
  layout.tail_bytes = pixels % 8 * pixel_bytes;
  return layout;
}

ChunkLayout ChunkLayout::Unshuffled(uint64_t bytes, uint32_t block_bytes) {
  return {.shuffled_bytes = bytes,
          .block_bytes = block_bytes,
          .blocks = static_cast<uint32_t>(BlockCount(bytes, block_bytes))};
}

absl::StatusOr<ChunkLayout> HeaderlessLayout(uint32_t block_bytes, uint64_t chunk_bytes,
                                             uint64_t pixels, uint32_t pixel_bytes) {
  // Like the HDF5 filter, round down a size that is no whole number of pixels.
  const uint32_t block_pixels = block_bytes / pixel_bytes;
  if (block_pixels % 8 != 0) {
    return Invalid("the block size is ", block_pixels, " pixels, which is not a multiple of 8");
  }
  ChunkLayout layout = ChunkLayout::For(
      pixels, pixel_bytes, block_pixels == 0 ? kStandardBlockBytes : block_pixels * pixel_bytes);
  layout.header_bytes = 0;
  return CheckBlockCount(layout, chunk_bytes);
}

absl::StatusOr<ChunkLayout> ReadChunkHeader(ByteSpan head, uint64_t chunk_bytes, uint64_t pixels,
                                            uint32_t pixel_bytes) {
  POWDERD_ASSIGN_OR_RETURN(const uint32_t block_bytes,
                           CheckHeader(head, chunk_bytes, pixels, pixel_bytes));
  POWDERD_ASSIGN_OR_RETURN(ChunkLayout layout,
                           HeaderlessLayout(block_bytes, chunk_bytes, pixels, pixel_bytes));
  layout.header_bytes = kChunkHeaderBytes;
  return layout;
}

absl::StatusOr<ChunkLayout> ReadLz4ChunkHeader(ByteSpan head, uint64_t chunk_bytes, uint64_t pixels,
                                               uint32_t pixel_bytes) {
  POWDERD_ASSIGN_OR_RETURN(const uint32_t block_bytes,
                           CheckHeader(head, chunk_bytes, pixels, pixel_bytes));
  if (block_bytes == 0) return Invalid("the block size is 0");
  return CheckBlockCount(ChunkLayout::Unshuffled(pixels * pixel_bytes, block_bytes), chunk_bytes);
}

uint32_t HeaderBlockBytes(std::span<const uint8_t, kChunkHeaderBytes> head) {
  return BigEndian32(head.data() + 8);
}

uint8_t* PutChunkHeader(uint64_t decoded_bytes, uint32_t block_bytes, uint8_t* out) {
  out = PutBigEndian32(decoded_bytes >> 32, out);
  return PutBigEndian32(block_bytes, PutBigEndian32(decoded_bytes, out));
}

uint8_t* PutBlockPrefix(uint32_t length, uint8_t* out) { return PutBigEndian32(length, out); }

void FindBlocks(const ChunkLayout& layout, std::span<const BlockWalk> walks) {
  constexpr size_t kTogether = 64;
  constexpr uint64_t kFailed = UINT64_MAX;
  while (!walks.empty()) {
    const auto group = walks.first(std::min(kTogether, walks.size()));
    walks = walks.subspan(group.size());
    std::array<uint64_t, kTogether> positions;
    positions.fill(layout.header_bytes);
    for (uint32_t block = 0; block < layout.blocks; ++block) {
      for (size_t i = 0; i < group.size(); ++i) {
        if (positions[i] != kFailed && !Step(group[i], block, positions[i])) positions[i] = kFailed;
      }
    }
    for (size_t i = 0; i < group.size(); ++i) {
      if (positions[i] == kFailed) continue;
      group[i].starts[layout.blocks] = positions[i];
      const uint64_t left = group[i].chunk.size() - positions[i];
      if (left != layout.tail_bytes) {
        *group[i].status =
            Invalid(left, " bytes follow the last block, where ", layout.tail_bytes, " should");
      }
    }
  }
}

absl::Status BlockError(uint32_t block, Lz4Fault fault) {
  const auto error = [block](const char* what) {
    // Another codec's data fails at once.
    return Invalid("block ", block, " ", what, block == 0 ? "; is the encoding right?" : "");
  };
  switch (fault) {
    case Lz4Fault::kNone:
      break;
    case Lz4Fault::kInputEnds:
      return error("ends in the middle of its LZ4 data");
    case Lz4Fault::kOutputFull:
      return error("decodes to more bytes than it should hold");
    case Lz4Fault::kBadOffset:
      return error("has an LZ4 offset that points outside it");
    case Lz4Fault::kShort:
      return error("decodes to fewer bytes than it should hold");
  }
  return absl::OkStatus();
}

}  // namespace powderd
