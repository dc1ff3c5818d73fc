#include "client/bridge/memory_plan.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <string>

namespace powderd::bridge {
namespace {

namespace fs = std::filesystem;

class ControlGroupTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root_.data()), nullptr); }
  void TearDown() override { fs::remove_all(root_); }

  void Put(const std::string& name, const std::string& text) const {
    fs::create_directories((fs::path(root_) / name).parent_path());
    std::ofstream(fs::path(root_) / name) << text << '\n';
  }

  std::string root_ = fs::temp_directory_path() / "powderd-groups-XXXXXX";
};

TEST_F(ControlGroupTest, TheLowestLimitAboveAServiceCounts) {
  Put("proc/self/cgroup", "0::/system.slice/bridge.service");
  Put("sys/fs/cgroup/system.slice/bridge.service/memory.max", "max");
  EXPECT_EQ(ControlGroupLimit(root_), std::nullopt);
  Put("sys/fs/cgroup/system.slice/memory.max", "3000");
  EXPECT_EQ(ControlGroupLimit(root_), 3000);
  Put("sys/fs/cgroup/system.slice/bridge.service/memory.high", "2000");
  EXPECT_EQ(ControlGroupLimit(root_), 2000);
}

TEST_F(ControlGroupTest, AContainerOfVersion1SeesItsGroupAtTheTop) {
  Put("proc/self/cgroup", "5:pids:/docker/a\n4:memory:/docker/a");
  Put("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000");
  EXPECT_EQ(ControlGroupLimit(root_), 5000);
}

TEST(MemoryPlanTest, AllSharesFitWhateverBufferIsAskedFor) {
  for (uint64_t room = 16 << 20; room < uint64_t{1} << 42; room = room * 3 / 2) {
    const MemoryPlan plan = MemoryPlan::Within(room, uint64_t{1} << 48);
    EXPECT_LT(plan.buffer + plan.starts + plan.notes + plan.rows + plan.groups + plan.ring,
              room / 5 * 4);
  }
  EXPECT_EQ(MemoryPlan::Within(uint64_t{64} << 30, std::nullopt).buffer, uint64_t{4} << 30);
}

}  // namespace
}  // namespace powderd::bridge
