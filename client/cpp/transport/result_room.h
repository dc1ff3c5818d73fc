// The part of a ring that a daemon writes one batch's results to. Not installed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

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

  ResultRoom(Buffer buffer, uint64_t offset) : buffer_(std::move(buffer)), offset_(offset) {}
  ResultRoom(const ResultRoom&) = delete;
  ResultRoom& operator=(const ResultRoom&) = delete;
  ~ResultRoom();

  const Buffer& buffer() const { return buffer_; }
  uint64_t offset() const { return offset_; }

  // The bytes of `span`, if they lie here.
  std::optional<SharedBytes> Find(const v1::RingSpan& span) const;
  // For when every frame is answered.
  void Vacate() { buffer_ = {}; }

 private:
  Buffer buffer_;
  const uint64_t offset_;  // In the ring.
};

}  // namespace powderd::client::internal
