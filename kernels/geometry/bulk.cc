#include "kernels/geometry/bulk.h"

#include <sys/mman.h>

#include <memory>

namespace powderd {

void Prefault(void* memory, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which glibc 2.28 does not name.
  if (std::align(kHugePage, kHugePage, memory, bytes) == nullptr) return;
  const size_t pages = bytes / kHugePage;
  madvise(memory, pages * kHugePage, MADV_HUGEPAGE);
  ParallelFor(pages, [&](size_t page) {
    char* const start = static_cast<char*>(memory) + page * kHugePage;
    // Before Linux 5.14, only a write brings a page in.
    if (madvise(start, kHugePage, kPopulateWrite) != 0) *start = 0;
  });
  // The pages stay huge. The advice would outlive the allocation and spread over malloc's heaps,
  // whose unused ends would then be resident, out of reach of any trimming.
  madvise(memory, pages * kHugePage, MADV_NOHUGEPAGE);
}

}  // namespace powderd
