// A made-up sysfs, and the kernel's real affinities and policies.
#include "kernels/base/numa.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"

namespace powderd {
namespace {

using testing::ElementsAre;

std::vector<int> OwnCores() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

class SysfsTest : public testing::Test {
 protected:
  ~SysfsTest() override { std::filesystem::remove_all(sysfs_); }

  void Write(const std::string& name, const std::string& line) const {
    const std::filesystem::path path = sysfs_ + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << line << "\n";
  }

  const std::string sysfs_ = absl::StrCat(testing::TempDir(), "sysfs-", getpid());
};

TEST_F(SysfsTest, ADeviceHasANodeOnlyWhereThereAreSeveral) {
  Write("/bus/pci/devices/0000:3b:00.0/numa_node", "8");
  Write("/bus/pci/devices/0000:af:00.0/numa_node", "-1");
  EXPECT_EQ(NodeOfPciDevice("0000:3B:00.0", sysfs_), std::nullopt);
  Write("/devices/system/node/online", "8");
  EXPECT_EQ(NodeOfPciDevice("0000:3B:00.0", sysfs_), std::nullopt);
  for (const char* online : {"0,8", "7-8"}) {
    Write("/devices/system/node/online", online);
    EXPECT_EQ(NodeOfPciDevice("0000:3B:00.0", sysfs_), 8);
    EXPECT_EQ(NodeOfPciDevice("0000:AF:00.0", sysfs_), std::nullopt);
    EXPECT_EQ(NodeOfPciDevice("0000:00:00.0", sysfs_), std::nullopt);
  }
}

TEST_F(SysfsTest, AThreadsCoresOnlyGetFewer) {
  const std::vector<int> cores = OwnCores();
  if (cores.size() < 2) GTEST_SKIP() << "it takes two cores";
  Write("/devices/system/node/node0/cpulist", absl::StrCat("0-", cores[0]));
  Write("/devices/system/node/node1/cpulist", absl::StrCat("5000-5015,", cores[1]));
  Write("/devices/system/node/node2/cpulist", "");  // Only memory.
  Write("/devices/system/node/node3/cpulist", "0-4095");
  std::thread([&] {
    EXPECT_FALSE(RunOnNode(1, /*least_cores=*/2, sysfs_));
    EXPECT_FALSE(RunOnNode(2, 1, sysfs_));
    EXPECT_FALSE(RunOnNode(4, 1, sysfs_));
    EXPECT_EQ(OwnCores(), cores);
    EXPECT_TRUE(RunOnNode(1, 1, sysfs_));
    EXPECT_THAT(OwnCores(), ElementsAre(cores[1]));
    EXPECT_FALSE(RunOnNode(0, 1, sysfs_));
    EXPECT_TRUE(RunOnNode(3, 1, sysfs_));
    EXPECT_THAT(OwnCores(), ElementsAre(cores[1]));
  }).join();
  EXPECT_EQ(OwnCores(), cores);
}

TEST(PreferNodeTest, YieldsToTheOperatorsPolicy) {
  constexpr size_t kBytes = 1 << 16;
  void* start = mmap(nullptr, kBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const std::span memory(static_cast<uint8_t*>(start), kBytes);
  const auto policy = [&] {
    int mode = -1;
    syscall(SYS_get_mempolicy, &mode, nullptr, 0UL, start, uint64_t{MPOL_F_ADDR});
    return mode;
  };
  int own = -1;
  syscall(SYS_get_mempolicy, &own, nullptr, 0UL, nullptr, 0UL);
  if (own != MPOL_DEFAULT) {
    EXPECT_FALSE(PreferNode(0, memory));
    GTEST_SKIP() << "memory policies are refused here, or one is set";
  }
  std::thread([&] {
    ASSERT_EQ(syscall(SYS_set_mempolicy, MPOL_LOCAL, nullptr, 0UL), 0);
    EXPECT_FALSE(PreferNode(0, memory));
  }).join();
  for (const int absent : {-1, 1023, 1024}) EXPECT_FALSE(PreferNode(absent, memory));
  EXPECT_EQ(policy(), MPOL_DEFAULT);
  EXPECT_TRUE(PreferNode(0, memory));
  EXPECT_EQ(policy(), MPOL_PREFERRED);
  munmap(start, kBytes);
}

}  // namespace
}  // namespace powderd
