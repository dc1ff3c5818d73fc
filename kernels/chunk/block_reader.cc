#include "kernels/chunk/block_reader.h"

#include <endian.h>
#include <lz4.h>
#include <zstd.h>

#include <cstring>
#include <new>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"
#include "kernels/chunk/route.h"

namespace powderd {
namespace {

// Larger buffers are given back after each batch.
constexpr size_t kKeptBytes = size_t{80} << 20;

template <typename T>
void Trim(std::vector<T>& buffer) {
  if (buffer.capacity() * sizeof(T) > kKeptBytes) buffer = std::vector<T>();
}

}  // namespace

void BlockReader::FreeZstd::operator()(ZSTD_DCtx_s* context) const { ZSTD_freeDCtx(context); }

absl::Status BlockReader::Open(const Chunk& chunk, uint64_t pixels, uint32_t pixel_bytes) {
  const Identity identity{.address = chunk.pieces.empty() ? nullptr : chunk.pieces.front().data(),
                          .size = chunk.size(),
                          .pixels = pixels,
                          .pixel_bytes = pixel_bytes,
                          .block_bytes = chunk.block_bytes,
                          .frames = chunk.frames_in_chunk,
                          .encoding = chunk.encoding};
  if (open_ != identity) {
    open_.reset();
    decoded_block_.reset();
    framing_ = Frame(chunk, pixels, pixel_bytes);
    open_ = identity;
  }
  return framing_;
}

void BlockReader::Close() {
  open_.reset();
  Trim(joined_);
  Trim(starts_);
  Trim(decoded_);
}

absl::Status BlockReader::Frame(const Chunk& chunk, uint64_t pixels, uint32_t pixel_bytes) {
  encoding_ = chunk.encoding;
  POWDERD_ASSIGN_OR_RETURN(layout_, ReadLayout(chunk, pixels, pixel_bytes));
  if (chunk.pinned && IsCompressed(encoding_)) {
    joined_.resize(std::max(joined_.size(), chunk.size()));
    bytes_ = GatherChunk(chunk, joined_);
  } else {
    bytes_ = JoinChunk(chunk, joined_);
  }
  if (!IsCompressed(encoding_) || encoding_ == Encoding::kLz4Block) return absl::OkStatus();
  starts_.resize(size_t{layout_.blocks} + 1);
  absl::Status status;
  const BlockWalk walk{bytes_, starts_.data(), &status};
  FindBlocks(layout_, {&walk, 1});
  return status;
}

absl::StatusOr<ByteSpan> BlockReader::Read(uint32_t block) {
  const uint32_t size = layout_.DecodedBytes(block);
  if (!IsCompressed(encoding_)) return bytes_.subspan(size_t{block} * layout_.block_bytes, size);
  const ByteSpan in =
      encoding_ == Encoding::kLz4Block ? bytes_ : BlockBytes(bytes_, starts_.data(), block);
  if (encoding_ == Encoding::kLz4 && in.size() == size) return in;  // Stored as it is.
  if (decoded_block_ != block) {
    decoded_block_.reset();
    decoded_.resize(size);
    POWDERD_RETURN_IF_ERROR(encoding_ == Encoding::kBitshuffleZstd ? DecodeZstd(block, in)
                                                                   : DecodeLz4(block, in));
    decoded_block_ = block;
  }
  return ByteSpan(decoded_);
}

absl::Status BlockReader::DecodeLz4(uint32_t block, ByteSpan in) {
  // liblz4 turns an offset of 0 into zeros, and does not say what is wrong with a block.
  POWDERD_RETURN_IF_ERROR(BlockError(
      block, ParseLz4Block(in.data(), in.size(), decoded_.size(), [](const Lz4Sequence&) {})));
  const int size = static_cast<int>(decoded_.size());
  if (LZ4_decompress_safe(reinterpret_cast<const char*>(in.data()),
                          reinterpret_cast<char*>(decoded_.data()), static_cast<int>(in.size()),
                          size) == size) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("block ", block, " has an LZ4 match too close to its end"));
}

absl::Status BlockReader::DecodeZstd(uint32_t block, ByteSpan in) {
  // This keeps strangers' bytes away from libzstd's decoders for formats older than 1.0.
  uint32_t magic = 0;
  if (in.size() >= sizeof magic) std::memcpy(&magic, in.data(), sizeof magic);
  if (le32toh(magic) != ZSTD_MAGICNUMBER ||
      ZSTD_findFrameCompressedSize(in.data(), in.size()) != in.size()) {
    return absl::InvalidArgumentError(absl::StrCat("block ", block, " is not one zstd frame"));
  }
  if (zstd_ == nullptr) zstd_.reset(ZSTD_createDCtx());
  if (zstd_ == nullptr) throw std::bad_alloc();  // As the vectors would.
  const size_t size =
      ZSTD_decompressDCtx(zstd_.get(), decoded_.data(), decoded_.size(), in.data(), in.size());
  if (ZSTD_isError(size) != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("block ", block, " has damaged zstd data: ", ZSTD_getErrorName(size)));
  }
  return BlockError(block, size == decoded_.size() ? Lz4Fault::kNone : Lz4Fault::kShort);
}

}  // namespace powderd
