#include "client/cpp/transport/result_room.h"

#include <utility>

#include "client/cpp/transport/ring_memory.h"

namespace powderd::client::internal {

std::unique_ptr<ResultRoom> ResultRoom::Reserve(RingMemory& memory, size_t bytes) {
  std::optional<Buffer> buffer = memory.Allocate(bytes, /*from_end=*/true);
  if (!buffer) return nullptr;
  const uint64_t offset = buffer->bytes.data() - memory.bytes().data();
  return std::make_unique<ResultRoom>(*std::move(buffer), offset);
}

ResultRoom::~ResultRoom() {
  if (buffer_.owner != nullptr) RingMemory::Forfeit(buffer_);
}

std::optional<SharedBytes> ResultRoom::Find(const v1::RingSpan& span) const {
  const size_t size = buffer_.bytes.size();
  const uint64_t start = span.offset() - offset();
  if (start > size || span.size() > size - start) return std::nullopt;
  return buffer_.Share(start, span.size());
}

}  // namespace powderd::client::internal
