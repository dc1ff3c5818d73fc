#include "client/cpp/transport/ring_memory.h"

#include <pthread.h>
#include <sys/mman.h>

#include <utility>

namespace powderd::client::internal {
namespace {

// How often this process has forked since the first call.
uint64_t Forks() {
  static std::atomic<uint64_t> forks = 0;
  [[maybe_unused]] static const int counting = pthread_atfork([] { ++forks; }, nullptr, nullptr);
  return forks;
}

}  // namespace

struct RingMemory::Release {
  void operator()(void* /*bytes*/) const {
    if (forfeited || (kept && forks != Forks())) return;
    const Lock lock(memory->mutex_);
    if (kept) memory->kept_bytes_ -= capacity;
    memory->free_.Return(offset, capacity);
    if (memory->retired_) memory->Discard(offset, capacity);
  }

  std::shared_ptr<RingMemory> memory;
  size_t offset = 0;
  size_t capacity = 0;
  bool forfeited = false;
  bool kept = false;
  uint64_t forks = 0;  // When a user got it.
};

RingMemory::~RingMemory() { munmap(bytes_.data(), bytes_.size()); }

std::optional<Buffer> RingMemory::Allocate(size_t size, bool from_end) {
  if (size == 0 || size > bytes_.size()) return std::nullopt;
  const size_t capacity = Aligned(size);
  Lock lock(mutex_);
  const std::optional<size_t> offset = from_end ? free_.TakeLast(capacity) : free_.Take(capacity);
  lock.unlock();
  if (!offset) return std::nullopt;
  const std::span<uint8_t> bytes = bytes_.subspan(*offset, size);
  Release release{.memory = shared_from_this(), .offset = *offset, .capacity = capacity};
  return Buffer{.owner = std::shared_ptr<void>(bytes.data(), std::move(release)), .bytes = bytes};
}

void RingMemory::Forfeit(const Buffer& buffer) {
  Release& release = *std::get_deleter<Release>(buffer.owner);
  release.forfeited = true;
  release.memory->forfeited_bytes_ += release.capacity;
}

bool RingMemory::Keep(const Buffer& buffer) {
  Release& release = *std::get_deleter<Release>(buffer.owner);
  if (release.kept) return true;
  RingMemory& memory = *release.memory;
  const Lock lock(memory.mutex_);
  if (memory.kept_bytes_ + release.capacity > memory.bytes_.size() / 4) return false;
  memory.kept_bytes_ += release.capacity;
  release.kept = true;
  release.forks = Forks();
  return true;
}

void RingMemory::Retire() {
  if (forked()) return;
  const Lock lock(mutex_);
  retired_ = true;
  for (const auto& [offset, size] : free_.gaps()) Discard(offset, size);
}

void RingMemory::Discard(size_t offset, size_t size) const {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t first = offset + (-offset % page);
  const size_t end = (offset + size) / page * page;
  if (first < end && !forked()) madvise(&bytes_[first], end - first, MADV_REMOVE);
}

}  // namespace powderd::client::internal
