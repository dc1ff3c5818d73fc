#include "kernels/base/numa.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace powderd {
namespace {

constexpr int kMaxNodes = 1024;  // The kernel's limit.

// Reads a list such as "0-15,32-47". It is empty if there is no such file.
cpu_set_t ReadList(const std::string& path) {
  cpu_set_t members;
  CPU_ZERO(&members);
  std::ifstream file(path);
  for (unsigned first = 0; file >> first; file.ignore()) {
    unsigned last = first;
    if (file.peek() == '-') file.ignore() >> last;
    for (unsigned i = first; i <= last && i < CPU_SETSIZE; ++i) CPU_SET(i, &members);
  }
  return members;
}

}  // namespace

std::optional<int> NodeOfPciDevice(const std::string& bus_id, const std::string& sysfs) {
  const cpu_set_t nodes = ReadList(sysfs + "/devices/system/node/online");
  std::ifstream file(
      absl::StrCat(sysfs, "/bus/pci/devices/", absl::AsciiStrToLower(bus_id), "/numa_node"));
  int node = -1;  // Also the kernel's word for none.
  if (CPU_COUNT(&nodes) < 2 || !(file >> node) || node < 0) return std::nullopt;
  return node;
}

bool RunOnNode(int node, int least_cores, const std::string& sysfs) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return false;
  cpu_set_t cores = ReadList(absl::StrCat(sysfs, "/devices/system/node/node", node, "/cpulist"));
  CPU_AND(&cores, &cores, &allowed);
  return CPU_COUNT(&cores) >= least_cores && sched_setaffinity(0, sizeof cores, &cores) == 0;
}

// glibc wraps neither call, and libnuma would be one more library for each start to load.
bool PreferNode(int node, std::span<uint8_t> memory) {
  int policy = MPOL_DEFAULT;
  if (node < 0 || node >= kMaxNodes ||
      syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL) != 0 ||
      policy != MPOL_DEFAULT) {
    return false;
  }
  std::array<uint64_t, kMaxNodes / 64> nodes{};
  nodes[node / 64] = uint64_t{1} << (node % 64);
  // The kernel reads one bit fewer than it is told.
  return syscall(SYS_mbind, memory.data(), memory.size(), uint64_t{MPOL_PREFERRED}, nodes.data(),
                 uint64_t{kMaxNodes} + 1, 0UL) == 0;
}

}  // namespace powderd
