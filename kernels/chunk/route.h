// The way that a chunk takes through a back end. Both choose alike, so their verdicts agree.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/base/frame.h"
#include "kernels/chunk/chunk.h"
#include "kernels/chunk/framing.h"

namespace powderd {

enum class Route : uint8_t {
  // A standard chunk: one frame of integer pixels, as bitshuffle-LZ4 with a header and standard
  // blocks. Each block is decoded and integrated in one go.
  kFused,
  kRetiled,  // Other bit planes of integer pixels: Transcoder::Retile makes a standard chunk.
  kDecoded,  // Anything else: Transcoder::Decode makes plain pixels.
  kPlain,    // The plain pixels of one frame already.
};

// A block is decoded whole. It may be larger than a frame only up to this size.
inline constexpr uint32_t kMaxSharedBlockBytes = uint32_t{256} << 20;

bool IsShuffled(Encoding encoding);
bool IsCompressed(Encoding encoding);

// Whether a header is all that the chunk needs to be a standard one, if its pixels are integers.
bool LacksOnlyHeader(const Chunk& chunk);

absl::Status CheckFrameIndex(const Chunk& chunk);

// Checks the chunk's size and header against frames of `pixels` pixels. The layout is that of all
// its frames together.
absl::StatusOr<ChunkLayout> ReadLayout(const Chunk& chunk, uint64_t pixels, uint32_t pixel_bytes);

// Makes both of those checks.
absl::StatusOr<Route> ChooseRoute(const Chunk& chunk, uint64_t pixels, PixelType type);

// What a frame counts for in a batch: its share of the chunk, or more if it is decoded as a whole.
// Such frames take milliseconds of a core each, or room on a GPU, and must be spread over the
// slots.
size_t BatchWeight(const Chunk& chunk, uint64_t pixels, PixelType type);

// Copies out.size() of the chunk's bytes from `first` on, or all that there are, and returns those.
ByteSpan GatherChunk(const Chunk& chunk, std::span<uint8_t> out, size_t first = 0);

// The chunk in one piece: where it is if possible, and in `scratch` if not.
ByteSpan JoinChunk(const Chunk& chunk, std::vector<uint8_t>& scratch);

}  // namespace powderd
