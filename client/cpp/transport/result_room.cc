#include "client/cpp/transport/result_room.h"

#include <utility>

#include "client/cpp/transport/ring_memory.h"

namespace powderd::client::internal {

std::unique_ptr<ResultRoom> ResultRoom::Reserve(RingMemory& memory, size_t bytes) {
  std::optional<Buffer> buffer = memory.Allocate(bytes, /*from_end=*/true);
  if (!buffer) return nullptr;
  return std::make_unique<ResultRoom>(memory, *std::move(buffer));
}

ResultRoom::~ResultRoom() {
  if (buffer_.owner != nullptr) memory_.Forfeit(buffer_);
}

uint64_t ResultRoom::offset() const { return buffer_.bytes.data() - memory_.bytes().data(); }

std::optional<SharedBytes> ResultRoom::Find(const v1::RingSpan& span) const {
  const size_t size = buffer_.bytes.size();
  const uint64_t start = span.offset() - offset();
  if (start > size || span.size() > size - start) return std::nullopt;
  SharedBytes bytes = buffer_.Share(start, span.size());
  if (!memory_.Keep(buffer_)) bytes.owner.reset();
  return bytes;
}

}  // namespace powderd::client::internal
