// The mapping of a ring, and which parts of it are in use. Not installed.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "kernels/base/extents.h"
#include "kernels/base/mutex.h"
#include "powderd/types.h"

namespace powderd::client::internal {

// Its buffers keep it alive, and keep their content when the daemon dies. Thread-safe.
class RingMemory : public std::enable_shared_from_this<RingMemory> {
 public:
  // A cache line, so that threads which fill neighbouring buffers share none.
  static constexpr size_t Aligned(size_t size) { return size + (-size % 64); }

  // Takes over the shared mapping `bytes`.
  explicit RingMemory(std::span<uint8_t> bytes) : bytes_(bytes), free_(bytes.size()) {}
  ~RingMemory();

  std::span<const uint8_t> bytes() const { return bytes_; }
  // A forked process shares the memory, but not the list of what is free.
  bool forked() const { return getpid() != owner_; }

  // Empty if there is no room. Buffers that may be held for long are taken `from_end`, where they
  // do not cut up the space of the others.
  std::optional<Buffer> Allocate(size_t size, bool from_end = false);

  // These two take a whole buffer from Allocate(). For one buffer, each is called by one thread.
  // Never gives out those bytes again.
  static void Forfeit(const Buffer& buffer);
  // Whether a user may have it, and keep it for any time. No more than a quarter of the ring is
  // kept, and what is kept during a fork is forfeited, since the child may still read it.
  static bool Keep(const Buffer& buffer);

  // Whether so much is forfeited that new streams should borrow another ring.
  bool Worn() const { return forfeited_bytes_ > bytes_.size() / 4; }
  // For when no more is allocated: gives back the pages of all but the buffers that are left.
  void Retire();

 private:
  struct Release;  // The deleter of a buffer.

  void Discard(size_t offset, size_t size) const;

  const pid_t owner_ = getpid();
  const std::span<uint8_t> bytes_;
  Mutex mutex_;
  Extents free_ ABSL_GUARDED_BY(mutex_);
  size_t kept_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool retired_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<size_t> forfeited_bytes_ = 0;
};

}  // namespace powderd::client::internal
