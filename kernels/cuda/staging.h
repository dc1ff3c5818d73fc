// The host's part of a round on a GPU: checks the chunks' headers, brings them into pinned memory,
// and lists what to upload.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/base/frame.h"
#include "kernels/chunk/chunk.h"
#include "kernels/chunk/framing.h"
#include "kernels/chunk/route.h"
#include "kernels/chunk/transcoder.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/resources.h"
#include "kernels/cuda/unpack_list.h"

namespace powderd {

// Use under a DeviceGuard, from one thread at a time.
class Staging {
 public:
  // Pinned chunks that lie in one page of this size go up in one copy, with what is between them.
  static constexpr size_t kPageBytes = 4096;

  // Pinned bytes, and where they go in the device's input.
  struct Upload {
    const uint8_t* source;
    size_t offset;
    size_t bytes;
  };

  // A round takes up to `round_bytes` of input, or one frame. It usually has up to `frames`.
  absl::Status Allocate(size_t round_bytes, size_t frames);

  // Stages as many of `chunks` as fit in a round, and sets the status of those that are bad.
  // Without `unpack`, the host decodes all but the standard chunks.
  absl::Status Stage(std::span<const Chunk> chunks, uint32_t pixels, PixelType type, bool unpack,
                     std::span<absl::Status> statuses);

  // What the last Stage made.
  size_t frames() const { return frames_; }
  const ChunkLayout& layout() const { return layout_; }
  std::span<const Upload> uploads() const { return uploads_; }
  size_t input_bytes() const { return input_bytes_; }
  size_t blocks_end() const { return blocks_end_; }  // No compressed block lies past this offset.
  ByteSpan table() const { return {table_.data(), frames_ * sizeof(FrameRef)}; }  // FrameRefs.
  bool AnyDim() const;
  // Not counting those that it only copied, with or without a new header.
  size_t host_decoded_frames() const { return host_decoded_frames_; }
  ByteSpan packed_blocks() const {  // PackedBlocks, with the wide ones last.
    return {packed_blocks_.data(), unpack_list_.blocks() * sizeof(PackedBlock)};
  }
  UnpackList& unpack_list() { return unpack_list_; }

  // Why the GPU found that the blocks of a chunk do not fill it.
  absl::Status ExplainFraming(const Chunk& chunk);

 private:
  // These stage frame number frames_, or set its status. They return false if the round is full.
  absl::StatusOr<bool> StageReady(const Chunk& chunk, Route route, absl::Status& status);
  absl::StatusOr<bool> StagePacked(const Chunk& chunk, const ChunkLayout& layout,
                                   absl::Status& status);
  // Where the next bytes go, if they are uploaded from `pinned`, or from input_ if that is null.
  size_t NextOffset(const uint8_t* pinned) const;
  // Whether they fit in the round. If they do, input_ has room for those that are not pinned.
  absl::StatusOr<bool> MakeRoom(const uint8_t* pinned, size_t offset, size_t bytes);
  // Brings a frame into `staged` in a form that the kernels take, and returns its size.
  absl::StatusOr<size_t> Convert(const Chunk& chunk, Route route, std::span<uint8_t> staged);
  void AddUpload(const uint8_t* pinned, size_t offset, size_t bytes);

  size_t round_bytes_ = 0;
  PinnedBuffer input_;  // Has the same offsets as the device's input.
  PinnedBuffer table_;
  PinnedBuffer packed_blocks_;
  uint32_t pixels_ = 0;
  uint32_t pixel_bytes_ = 0;
  ChunkLayout layout_;
  size_t frames_ = 0;
  size_t host_decoded_frames_ = 0;
  size_t input_bytes_ = 0;
  size_t blocks_end_ = 0;
  std::vector<Upload> uploads_;
  UnpackList unpack_list_;
  Transcoder transcoder_;
};

}  // namespace powderd
