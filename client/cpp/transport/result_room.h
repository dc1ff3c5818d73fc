// The part of a ring that a daemon writes one batch's results to. Not installed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "powderd/types.h"
#include "powderd/v1/integration.pb.h"

namespace powderd::client::internal {

class RingMemory;

// A daemon may notice late that a call has ended, and write its results after all. So a room that
// goes without Vacate() is never used again. For one thread at a time.
class ResultRoom {
 public:
  // Smaller results keep up with a GPU by gRPC too.
  static bool Suits(size_t bytes) { return bytes >= (size_t{64} << 10) && bytes <= UINT32_MAX; }
  // Null if the ring is full.
  static std::unique_ptr<ResultRoom> Reserve(RingMemory& memory, size_t bytes);

  ResultRoom(RingMemory& memory, Buffer buffer) : memory_(memory), buffer_(std::move(buffer)) {}
  ResultRoom(const ResultRoom&) = delete;
  ResultRoom& operator=(const ResultRoom&) = delete;
  ~ResultRoom();

  uint64_t offset() const;

  // The bytes of `span`, if they lie here. They have an owner if a user may keep them, and must
  // otherwise be copied before Vacate().
  std::optional<SharedBytes> Find(const v1::RingSpan& span) const;
  // For when every frame is answered.
  void Vacate() { buffer_ = {}; }

 private:
  RingMemory& memory_;  // `buffer_` keeps it alive.
  Buffer buffer_;
};

}  // namespace powderd::client::internal
