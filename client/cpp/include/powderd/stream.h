// Frames in, patterns out, in order.
//
//   absl::StatusOr<Stream> stream = client.OpenStream(
//       {.geometries = {geometry.name}, .pixel_type = PixelType::kUint32}, Save);
//   if (!stream.ok()) return stream.status();
//   for (uint64_t id = 0; id < chunks.size(); ++id) {
//     if (!stream->Send({.id = id}, chunks[id]).ok()) break;
//   }
//   return stream->Finish();
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "powderd/geometry.h"
#include "powderd/reduction.h"
#include "powderd/results.h"
#include "powderd/types.h"

namespace powderd::client {

// The variance of a pixel.
enum class ErrorModel : uint8_t {
  kNone,
  kPoisson,        // max(pixel, 1), as in pyFAI. It overstates sigma when most pixels are empty.
  kPoissonCounts,  // max(pixel, 0).
  kAzimuthal,      // The scatter along the ring: (pixel - dark - intensity * normalization)^2.
  kHybrid,         // As kPoisson, but SigmaClip goes by the scatter.
};

// Whose frames go first when the devices are busy.
enum class Priority : uint8_t {
  kLive,
  kBulk,  // Takes what live streams leave, and a small share in any case.
};

// Learns that a stream has begun to use the node at `address` (OK), or why it has lost the node or
// cannot use it. It runs on a thread of the stream, one call at a time, from within OpenStream() on
// and until Finish() returns. It must not throw, nor call the stream.
using NodeHandler = std::function<void(const std::string& address, const absl::Status& status)>;

struct StreamOptions {
  // Geometry names, all for the same frame shape. Each frame is integrated with each of them.
  std::vector<std::string> geometries{};
  std::optional<PixelType> pixel_type{};  // Required.
  // What comes back, each at most once. Default: intensity, and sigma with an error model.
  std::vector<Quantity> outputs{};
  FloatType float_type = FloatType::kFloat32;
  ErrorModel error_model = ErrorModel::kNone;
  // Invalid pixels are left out of every sum, frame by frame, and a frame with no other fails. NaN
  // is always invalid. So are the markers: an integer type's maximum, a signed type's minimum, 2^32
  // - 2, those of the 32-bit and 64-bit types in float pixels, and the geometry's.
  std::optional<Dummy> dummy{};       // More markers. They take the place of Geometry::dummy alone.
  bool no_dummy = false;              // No markers.
  std::optional<double> max_valid{};  // Pixels above this are invalid too.
  // So are those below this. It takes the place of Geometry::negative_markers.
  std::optional<double> min_valid{};
  std::vector<double> invalid_values{};  // So are pixels of these values, four at most.
  std::optional<Image<uint8_t>> mask{};  // So are the pixels where this is not 0, in every frame.
  // The intensity and sigma of a bin with no valid pixel. Default: NaN where invalid pixels have
  // emptied it, and 0 where no unmasked pixel reaches it.
  std::optional<double> empty{};
  // Makes one row of every `merge` frames, and of those left at the end: summed signal over summed
  // normalization. Failed frames count towards the group's size, and are left out of its sums.
  uint32_t merge = 1;
  std::string name{};  // Names the job in the daemon's log.
  // Sending blocks while the chunks and results of unanswered frames take this much. One frame is
  // always let through.
  size_t max_bytes_in_flight = size_t{320} << 20;
  NodeHandler on_node{};
  Priority priority = Priority::kLive;
  bool shared = false;  // Lets other users list and watch the stream.
  // In the order of `geometries`. Those past the end give the plain mean. Name a geometry twice to
  // have two reductions of one upload.
  std::vector<Reduction> reductions{};
};

// What goes with a chunk.
struct Frame {
  uint64_t id = 0;  // Any number; it comes back with the answer.
  // With none it is kBitshuffleLz4, and the frame fails unless its blocks are of 8192 bytes.
  std::optional<Encoding> encoding{};
  // Multiplies the frame's normalization. The frame fails unless it is positive and finite.
  std::optional<double> monitor{};
  // The decoded size of a block, for the encodings that have no header. 0 means 8192.
  uint32_t block_bytes = 0;
  // The chunk decodes to this many frames, padding included, of which one is wanted.
  uint32_t frames_in_chunk = 1;
  uint32_t index_in_chunk = 0;

  Encoding EncodingOrDefault() const { return encoding.value_or(Encoding::kBitshuffleLz4); }
};

// One of several frames that are sent together.
struct FrameChunk {
  Frame frame{};
  SharedBytes chunk{};
};

// Takes the results of a stream in the order of sending. It runs on a thread of the stream, one
// call at a time, and slows the sender if it is slow. An error or an exception ends the stream. Of
// the stream's methods it may call only Cancel() and those that are const.
using ResultHandler = std::function<absl::Status(Results)>;

namespace internal {
class StreamImpl;
}  // namespace internal

// Made by Client::OpenStream. Every frame gets exactly one answer, or else Finish() fails. A bad
// frame is an answer, not a failure of the stream. Thread-safe; frames from several threads are
// ordered as their calls take effect. It may outlive its Client.
class Stream {
 public:
  explicit Stream(std::unique_ptr<internal::StreamImpl> impl);
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  // Cancels the stream unless it is finished.
  ~Stream();

  // In the order of StreamOptions::geometries.
  const std::vector<Geometry>& geometries() const;

  // Whether a daemon on this machine now reads the stream's chunks from shared memory.
  bool uses_ring() const;
  // Memory with unspecified content, aligned to 16 bytes. If it lies in the ring, a chunk in it
  // reaches the device with no copy at all. It never waits: without a ring, or while that is full,
  // the memory is ordinary. So the caller must bound what it holds.
  Buffer Allocate(size_t bytes) const;

  // Queues a copy of `chunk`, waiting for room if need be. Fails once the stream has ended.
  absl::Status Send(const Frame& frame, std::span<const uint8_t> chunk);
  // The same without a copy on this thread, which is what rates of several GB/s need. The stream
  // holds the owner until the frame is answered, and lets go on any thread, possibly just after
  // Finish() has returned.
  absl::Status Send(const Frame& frame, SharedBytes chunk);
  // The same for many frames, with none of another thread between them. Consecutive frames of one
  // multi-frame chunk that have the very same span share their bytes on the way. After a failure,
  // some of the frames may have been queued. With no frames, it tells whether the stream has
  // failed.
  absl::Status SendMany(std::vector<FrameChunk> frames);
  // Answers a frame that cannot be sent, in its place in the order. `status` is not kGood.
  absl::Status Skip(uint64_t frame_id, FrameStatus status, std::string message);

  // Waits until the handler has had every answer, or the stream has failed. After a failure, the
  // results that the handler has had stand. The handler is not called again afterwards.
  absl::Status Finish();
  // Drops the unanswered frames, and makes Send() and Finish() return Cancelled. Does not wait.
  void Cancel();

 private:
  std::unique_ptr<internal::StreamImpl> impl_;
};

}  // namespace powderd::client
