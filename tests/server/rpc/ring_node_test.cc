// Where a ring's pages come from.
#include <gtest/gtest.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <optional>
#include <vector>

#include "server/ring/ring.h"
#include "tests/server/fake_device.h"

namespace powderd::server {
namespace {

// At the time when it is pinned, for devices on these nodes. -1 if the kernel does not tell.
int RingPolicy(const std::vector<std::optional<int>>& nodes) {
  std::vector<DeviceTraits> traits(nodes.size(), FakeTraits(1, 1));
  for (size_t i = 0; i < nodes.size(); ++i) traits[i].numa_node = nodes[i];
  int policy = -1;
  const Rig rig(traits);
  rig.devices[0]->on_pin = [&policy](std::span<uint8_t> memory) {
    syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, &memory.back(), uint64_t{MPOL_F_ADDR});
    return nullptr;
  };
  EXPECT_TRUE(Ring::Create(1 << 20, *rig.engine).ok());
  return policy;
}

TEST(RingNodeTest, IsThatOfTheDevicesIfTheyAgree) {
  int own = -1;
  syscall(SYS_get_mempolicy, &own, nullptr, 0UL, nullptr, 0UL);
  if (own != MPOL_DEFAULT) GTEST_SKIP() << "memory policies are refused here, or one is set";
  EXPECT_EQ(RingPolicy({0, std::nullopt, 0}), MPOL_PREFERRED);
  EXPECT_EQ(RingPolicy({0, 1}), MPOL_DEFAULT);
  EXPECT_EQ(RingPolicy({std::nullopt}), MPOL_DEFAULT);
}

}  // namespace
}  // namespace powderd::server
