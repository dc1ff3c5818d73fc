#include "kernels/chunk/route.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"

namespace powderd {
namespace {

// Plain pixels are read in blocks too, of a size that makes no difference.
constexpr uint32_t kRawBlockBytes = uint32_t{1} << 24;

absl::Status CheckUncompressedSize(const Chunk& chunk, uint64_t pixels, uint32_t pixel_bytes) {
  if (chunk.size() == pixels * pixel_bytes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the uncompressed chunk has ", chunk.size(), " bytes, but ", pixels,
                   " pixels of ", 8 * pixel_bytes, " bits are ", pixels * pixel_bytes));
}

// `pixels` counts all frames.
absl::StatusOr<ChunkLayout> LayoutOf(const Chunk& chunk, uint64_t pixels, uint32_t pixel_bytes) {
  const uint64_t bytes = pixels * pixel_bytes;
  std::array<uint8_t, kChunkHeaderBytes> head;
  switch (chunk.encoding) {
    case Encoding::kRaw:
      POWDERD_RETURN_IF_ERROR(CheckUncompressedSize(chunk, pixels, pixel_bytes));
      return ChunkLayout::Unshuffled(bytes, kRawBlockBytes);
    case Encoding::kBitshuffle:
      POWDERD_RETURN_IF_ERROR(CheckUncompressedSize(chunk, pixels, pixel_bytes));
      [[fallthrough]];
    case Encoding::kBitshuffleLz4Headerless:
      return HeaderlessLayout(chunk.block_bytes, chunk.size(), pixels, pixel_bytes);
    case Encoding::kLz4Block:
      return ChunkLayout::Unshuffled(bytes, std::min<uint64_t>(bytes, kMaxLz4BlockBytes));
    case Encoding::kLz4:
      return ReadLz4ChunkHeader(GatherChunk(chunk, head), chunk.size(), pixels, pixel_bytes);
    case Encoding::kBitshuffleLz4:
    case Encoding::kBitshuffleZstd:
      break;
  }
  return ReadChunkHeader(GatherChunk(chunk, head), chunk.size(), pixels, pixel_bytes);
}

}  // namespace

bool IsShuffled(Encoding encoding) {
  return encoding != Encoding::kRaw && encoding != Encoding::kLz4 &&
         encoding != Encoding::kLz4Block;
}

bool IsCompressed(Encoding encoding) {
  return encoding != Encoding::kRaw && encoding != Encoding::kBitshuffle;
}

bool LacksOnlyHeader(const Chunk& chunk) {
  return chunk.encoding == Encoding::kBitshuffleLz4Headerless && chunk.frames_in_chunk == 1 &&
         (chunk.block_bytes == 0 || chunk.block_bytes == kStandardBlockBytes);
}

absl::Status CheckFrameIndex(const Chunk& chunk) {
  if (chunk.index_in_chunk < chunk.frames_in_chunk) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("index_in_chunk is ", chunk.index_in_chunk,
                                                 ", but frames_in_chunk is ",
                                                 chunk.frames_in_chunk));
}

absl::StatusOr<ChunkLayout> ReadLayout(const Chunk& chunk, uint64_t pixels, uint32_t pixel_bytes) {
  if (chunk.size() > kMaxLz4BlockBytes || pixels * pixel_bytes > kMaxLz4BlockBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the chunk or its frame is larger than ", kMaxLz4BlockBytes, " bytes"));
  }
  POWDERD_ASSIGN_OR_RETURN(const ChunkLayout layout,
                           LayoutOf(chunk, pixels * chunk.frames_in_chunk, pixel_bytes));
  const bool one_block = chunk.encoding == Encoding::kLz4Block;
  const uint64_t block_bytes = one_block ? layout.shuffled_bytes : layout.DecodedBytes(0);
  if (block_bytes > std::max<uint64_t>(pixels * pixel_bytes, kMaxSharedBlockBytes)) {
    return absl::InvalidArgumentError(absl::StrCat("a block holds ", block_bytes,
                                                   " bytes of several frames; the limit is ",
                                                   kMaxSharedBlockBytes));
  }
  return layout;
}

absl::StatusOr<Route> ChooseRoute(const Chunk& chunk, uint64_t pixels, PixelType type) {
  POWDERD_RETURN_IF_ERROR(CheckFrameIndex(chunk));
  POWDERD_ASSIGN_OR_RETURN(const ChunkLayout layout, ReadLayout(chunk, pixels, PixelBytes(type)));
  const bool alone = chunk.frames_in_chunk == 1;
  if (chunk.encoding == Encoding::kRaw && alone) return Route::kPlain;
  // Planes can be cut only between their bytes.
  if (!IsShuffled(chunk.encoding) || type == PixelType::kFloat32 || (!alone && pixels % 8 != 0)) {
    return Route::kDecoded;
  }
  const bool standard =
      chunk.encoding == Encoding::kBitshuffleLz4 && layout.block_bytes == kStandardBlockBytes;
  return standard && alone ? Route::kFused : Route::kRetiled;
}

size_t BatchWeight(const Chunk& chunk, uint64_t pixels, PixelType type) {
  uint32_t block_bytes = chunk.block_bytes;
  if (chunk.encoding == Encoding::kBitshuffleLz4) {
    std::array<uint8_t, kChunkHeaderBytes> head{};
    GatherChunk(chunk, head);
    block_bytes = HeaderBlockBytes(head);
  }
  const bool standard = (chunk.encoding == Encoding::kBitshuffleLz4 ||
                         chunk.encoding == Encoding::kBitshuffleLz4Headerless) &&
                        (block_bytes == 0 || block_bytes == kStandardBlockBytes) &&
                        chunk.frames_in_chunk == 1 && type != PixelType::kFloat32;
  if (standard) return chunk.share();
  // A quarter leaves the frames of one chunk enough company to share its blocks with. A GPU needs
  // more frames of zstd at once to be busy.
  const size_t part = chunk.encoding == Encoding::kBitshuffleZstd ? 8 : 4;
  return std::max<size_t>(chunk.share(), pixels * PixelBytes(type) / part);
}

ByteSpan GatherChunk(const Chunk& chunk, std::span<uint8_t> out, size_t first) {
  size_t filled = 0;
  for (ByteSpan piece : chunk.pieces) {
    const size_t skipped = std::min(piece.size(), first);
    piece = piece.subspan(skipped);
    first -= skipped;
    const size_t bytes = std::min(piece.size(), out.size() - filled);
    std::copy_n(piece.data(), bytes, out.data() + filled);
    filled += bytes;
    if (filled == out.size()) break;
  }
  return out.first(filled);
}

ByteSpan JoinChunk(const Chunk& chunk, std::vector<uint8_t>& scratch) {
  if (chunk.pieces.size() == 1) return chunk.pieces.front();
  scratch.resize(std::max(scratch.size(), chunk.size()));
  return GatherChunk(chunk, scratch);
}

}  // namespace powderd
