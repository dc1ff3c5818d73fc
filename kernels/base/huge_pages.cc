#include "kernels/base/huge_pages.h"

#include <algorithm>
#include <memory>

#include "kernels/base/parallel.h"

namespace powderd {
namespace {

// MADV_POPULATE_WRITE and MADV_COLLAPSE, which glibc 2.28 does not name.
constexpr int kPopulateWrite = 23;
constexpr int kCollapse = 25;

}  // namespace

void Prefault(void* memory, size_t bytes) {
  if (std::align(kHugePageBytes, kHugePageBytes, memory, bytes) == nullptr) return;
  const size_t pages = bytes / kHugePageBytes;
  madvise(memory, pages * kHugePageBytes, MADV_HUGEPAGE);
  ParallelFor(pages, [&](size_t page) {
    char* const start = static_cast<char*>(memory) + page * kHugePageBytes;
    // The write brings in a huge page without the lock that madvise holds, for which every mmap and
    // every new thread would wait.
    *start = 0;
    madvise(start, kHugePageBytes, kPopulateWrite);
  });
  // The pages stay huge. The advice would outlive the allocation and spread over malloc's heaps,
  // whose unused ends would then be resident, out of reach of any trimming.
  madvise(memory, pages * kHugePageBytes, MADV_NOHUGEPAGE);
}

void PrefaultShared(std::span<uint8_t> memory) {
  // Each collapse first disturbs all cores, so it is given several pages.
  constexpr size_t kPartBytes = 4 * kHugePageBytes;
  void* first = memory.data();
  size_t bytes = memory.size();
  if (std::align(kHugePageBytes, kHugePageBytes, first, bytes) == nullptr) return;
  bytes -= bytes % kHugePageBytes;
  ParallelFor((bytes + kPartBytes - 1) / kPartBytes, [&](size_t part) {
    uint8_t* const start = static_cast<uint8_t*>(first) + part * kPartBytes;
    const size_t size = std::min(kPartBytes, bytes - part * kPartBytes);
    // Shared memory ignores MADV_HUGEPAGE by default. A collapse makes a huge page of any small
    // one.
    for (size_t at = 0; at < size; at += kHugePageBytes) madvise(start + at, 1, kPopulateWrite);
    madvise(start, size, kCollapse);
    madvise(start, size, kPopulateWrite);
  });
}

}  // namespace powderd
