#include "server/rpc/landing.h"

#include <optional>
#include <utility>
#include <vector>

#include "kernels/base/extents.h"
#include "kernels/base/mutex.h"
#include "kernels/base/stream_copy.h"

namespace powderd::server {
namespace {

// A cache line, so that threads which fill neighbouring parts share none.
size_t Aligned(size_t size) { return size + (-size % 64); }

bool SharesBytes(const Frame& frame, std::span<const ByteSpan> previous) {
  return frame.chunk.pieces.data() == previous.data() &&
         frame.chunk.pieces.size() == previous.size();
}

}  // namespace

struct Landing::Space {
  std::unique_ptr<HostBuffer> buffer;
  Mutex mutex;
  Extents free ABSL_GUARDED_BY(mutex){kBytes};
};

void Landing::Prepare() {
  std::call_once(prepared_, [this] {
    for (Device* device : engine_.devices()) {
      if (device->traits().name == "cpu") continue;
      auto buffer = device->NewHostBuffer(kBytes);
      if (!buffer.ok()) return;  // If the device is lost, its next batch will show that.
      space_ = std::make_shared<Space>();
      space_->buffer = *std::move(buffer);
      return;
    }
  });
}

void Landing::Take(Request& request) const {
  if (space_ == nullptr) return;
  size_t bytes = 0;
  std::span<const ByteSpan> previous;
  for (const Frame& frame : request.frames) {
    if (!SharesBytes(frame, previous)) bytes += Aligned(frame.chunk.size());
    previous = frame.chunk.pieces;
  }
  // Padding could let tiny chunks take more here than the request is charged for.
  if (bytes == 0 || bytes > 2 * request.owned_bytes) return;
  std::vector<ByteSpan> pieces;
  pieces.reserve(request.frames.size());

  Lock lock(space_->mutex);
  const std::optional<size_t> offset = space_->free.Take(bytes);
  lock.unlock();
  if (!offset) return;
  uint8_t* next = space_->buffer->bytes().data() + *offset;
  std::shared_ptr<void> owner(next, [space = space_, offset = *offset, bytes](void* /*start*/) {
    const Lock held(space->mutex);
    space->free.Return(offset, bytes);
  });

  previous = {};
  for (Frame& frame : request.frames) {
    const bool shares = SharesBytes(frame, previous);
    previous = frame.chunk.pieces;
    const size_t size = frame.chunk.size();
    frame.chunk.pieces = {};
    if (size == 0) continue;
    if (!shares) {
      pieces.emplace_back(next, size);
      for (uint8_t* to = std::exchange(next, next + Aligned(size));
           const ByteSpan piece : previous) {
        StreamCopy(piece, std::exchange(to, to + piece.size()));
      }
    }
    frame.chunk.pieces = {&pieces.back(), 1};
    frame.chunk.pinned = true;
  }
  request.pieces = std::move(pieces);
  request.owner = std::move(owner);
}

}  // namespace powderd::server
