// Huge pages, which are many times quicker to fault in, to pin, to map and to free.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace powderd {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

// Like mmap() of a file's start, shared and writable, with more `flags`. The address is one at
// which the file's huge pages are mapped whole.
inline void* MapAligned(int file, size_t bytes, int flags = 0) {
  const size_t room = bytes + (-bytes % kHugePageBytes) + kHugePageBytes;
  void* const found = mmap(nullptr, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (found == MAP_FAILED) return found;
  const size_t before = -reinterpret_cast<uintptr_t>(found) % kHugePageBytes;
  uint8_t* const start = static_cast<uint8_t*>(found) + before;
  if (mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | flags, file, 0) !=
      start) {
    munmap(found, room);
    return MAP_FAILED;
  }
  const size_t mapped = bytes + (-bytes % static_cast<size_t>(sysconf(_SC_PAGESIZE)));
  if (before != 0) munmap(found, before);
  munmap(start + mapped, room - before - mapped);
  return start;
}

// Backs private memory that holds nothing yet with pages now, on all cores, and huge if it can.
void Prefault(void* memory, size_t bytes);

// Likewise for shared memory, which keeps its content. The pages are huge ones from Linux 6.1 on.
// Before 5.14 it does nothing.
void PrefaultShared(std::span<uint8_t> memory);

}  // namespace powderd
