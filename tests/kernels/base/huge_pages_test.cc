#include "kernels/base/huge_pages.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <vector>

#include "kernels/base/descriptor.h"

namespace powderd {
namespace {

Descriptor MemoryFile(size_t bytes) {
  Descriptor file(memfd_create("test", MFD_CLOEXEC));
  EXPECT_EQ(ftruncate(file.get(), static_cast<off_t>(bytes)), 0);
  return file;
}

size_t MappedPages() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages;
}

TEST(MapAlignedTest, MapsTheFileAndNothingElse) {
  for (const size_t bytes : {size_t{1}, size_t{1} << 16, kHugePageBytes, 2 * kHugePageBytes + 5}) {
    const Descriptor file = MemoryFile(bytes);
    ASSERT_EQ(pwrite(file.get(), "x", 1, static_cast<off_t>(bytes - 1)), 1);
    const size_t before = MappedPages();
    EXPECT_EQ(MapAligned(-1, bytes), MAP_FAILED);
    void* start = MapAligned(file.get(), bytes);
    ASSERT_EQ(reinterpret_cast<uintptr_t>(start) % kHugePageBytes, 0);
    EXPECT_EQ(static_cast<char*>(start)[bytes - 1], 'x');
    munmap(start, bytes);
    EXPECT_EQ(MappedPages(), before);
  }
}

TEST(PrefaultSharedTest, KeepsTheContentAndStaysInside) {
  constexpr size_t kBytes = 7 * kHugePageBytes;
  const Descriptor file = MemoryFile(kBytes);
  const std::span memory(static_cast<uint8_t*>(MapAligned(file.get(), kBytes)), kBytes);
  std::vector<uint8_t> expected(kBytes);
  std::mt19937 random(1);
  for (int i = 0; i < 20; ++i) {
    const size_t at = kHugePageBytes + random() % (2 * kHugePageBytes);
    memory[at] = expected[at] = random();
  }
  PrefaultShared(memory.subspan(1, kBytes - 2));
  struct stat facts{};
  fstat(file.get(), &facts);
  EXPECT_TRUE(std::ranges::equal(memory, expected));
  const bool can_populate = madvise(memory.data(), 1, /*MADV_POPULATE_WRITE*/ 23) == 0;
  munmap(memory.data(), kBytes);
  if (!can_populate) GTEST_SKIP() << "it takes Linux 5.14";
  EXPECT_EQ(facts.st_blocks * 512, 5 * kHugePageBytes);
}

}  // namespace
}  // namespace powderd
