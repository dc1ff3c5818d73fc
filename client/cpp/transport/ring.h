// Shared memory that a daemon on this machine has lent. Not installed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include "client/cpp/transport/ring_memory.h"
#include "kernels/base/descriptor.h"
#include "powderd/stream.h"

namespace powderd::client::internal {

class Channels;

// The loan, which ends with this object. Thread-safe.
class Ring {
 public:
  // Asks the daemon at the Unix socket `path` for `bytes`, and for less if it is short of them.
  // Null if that comes to nothing, for whatever reason.
  static std::shared_ptr<Ring> Borrow(const Channels& channels, const std::string& path,
                                      size_t bytes, bool populate, const std::stop_token& stop);

  // Takes over the mapping `bytes`.
  Ring(Descriptor socket, std::span<uint8_t> bytes, std::string key);
  ~Ring();

  const std::string& key() const { return key_; }
  RingMemory& memory() const { return *memory_; }
  std::span<const uint8_t> bytes() const { return memory_->bytes(); }
  // False once the daemon has ended the loan, or has died. False too in a forked process, which
  // would overwrite its parent's chunks.
  bool Lent() const;

  // Replaces those of `chunks` that lie elsewhere by copies in the ring, or returns false for lack
  // of room.
  bool Adopt(std::span<const Frame> frames, std::span<SharedBytes> chunks);

 private:
  const Descriptor socket_;
  const std::string key_;
  const std::shared_ptr<RingMemory> memory_;
};

}  // namespace powderd::client::internal
