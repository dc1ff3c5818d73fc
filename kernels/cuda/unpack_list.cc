#include "kernels/cuda/unpack_list.h"

#include <algorithm>

#include "absl/status/statusor.h"
#include "kernels/base/status_macros.h"

namespace powderd {
namespace {

constexpr uint32_t kAlignment = 16;
// This bounds the list.
constexpr uint32_t kLeastBlockBytes = 1024;

// A GPU decodes all blocks at once, but each of them slowly. The times are in nanoseconds, from an
// H200 and its host. Anything that the GPU does in a millisecond is worth sparing the host.
bool IsFasterOnGpu(size_t packed_bytes, size_t frame_bytes, size_t blocks, size_t frames) {
  const size_t gpu_time = 250 * (packed_bytes / blocks);
  const size_t host_time = frames * (4 * packed_bytes + frame_bytes / 4);
  return gpu_time <= std::max<size_t>(host_time, 1'000'000);
}

}  // namespace

std::optional<ChunkLayout> UnpackList::Choose(const Chunk& chunk, Route route, uint32_t pixels,
                                              uint32_t pixel_bytes, size_t frames) {
  const size_t frame_bytes = size_t{pixels} * pixel_bytes;
  if (route == Route::kFused || !IsCompressed(chunk.encoding) || chunk.frames_in_chunk != 1 ||
      frame_bytes > kMostBytes) {
    return std::nullopt;
  }
  const absl::StatusOr<ChunkLayout> layout = ReadLayout(chunk, pixels, pixel_bytes);
  if (!layout.ok()) return std::nullopt;
  const bool lacks_only_header = route == Route::kRetiled &&
                                 chunk.encoding == Encoding::kBitshuffleLz4Headerless &&
                                 layout->block_bytes == kStandardBlockBytes;
  if (lacks_only_header || layout->block_bytes < kLeastBlockBytes || layout->blocks == 0 ||
      chunk.size() / layout->blocks > kMostPackedBytes ||
      !IsFasterOnGpu(chunk.size(), frame_bytes, layout->blocks,
                     std::min(frames, kMostBytes / frame_bytes))) {
    return std::nullopt;
  }
  return *layout;
}

void UnpackList::Clear() {
  blocks_.clear();
  bytes_ = 0;
  frames_ = 0;
}

bool UnpackList::HasRoom(const ChunkLayout& layout) const {
  return bytes_ + layout.shuffled_bytes + layout.tail_bytes <= kMostBytes;
}

absl::Status UnpackList::Add(ByteSpan chunk, Encoding encoding, const ChunkLayout& layout,
                             size_t frame, FrameRef& ref) {
  const uint32_t first = bytes_;
  const auto add = [&](ByteSpan in, uint32_t size, BlockCodec codec) {
    blocks_.push_back({.in_offset = ref.offset + static_cast<uint32_t>(in.data() - chunk.data()),
                       .in_size = static_cast<uint32_t>(in.size()),
                       .out_offset = bytes_,
                       .out_size = size,
                       .frame = static_cast<uint16_t>(frame),
                       .codec = codec});
    bytes_ += size;
  };
  if (encoding == Encoding::kLz4Block) {
    add(chunk, layout.DecodedBytes(0), BlockCodec::kLz4);
  } else {
    starts_.resize(size_t{layout.blocks} + 1);
    absl::Status framing;
    const BlockWalk walk{chunk, starts_.data(), &framing};
    FindBlocks(layout, {&walk, 1});
    POWDERD_RETURN_IF_ERROR(framing);
    const auto codec = encoding == Encoding::kBitshuffleZstd ? BlockCodec::kZstd : BlockCodec::kLz4;
    for (uint32_t block = 0; block < layout.blocks; ++block) {
      const ByteSpan in = BlockBytes(chunk, starts_.data(), block);
      const uint32_t size = layout.DecodedBytes(block);
      add(in, size, encoding == Encoding::kLz4 && in.size() == size ? BlockCodec::kStored : codec);
    }
  }
  if (const uint32_t tail = layout.tail_bytes; tail != 0) {
    add(chunk.last(tail), tail, BlockCodec::kStored);
  }
  bytes_ += -bytes_ % kAlignment;
  ++frames_;
  ref.offset = first;
  ref.block_bytes = layout.block_bytes;
  ref.form = IsShuffled(encoding) ? FrameForm::kUnpackedPlanes : FrameForm::kUnpackedPixels;
  return absl::OkStatus();
}

}  // namespace powderd
