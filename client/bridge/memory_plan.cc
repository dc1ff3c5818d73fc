#include "client/bridge/memory_plan.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "kernels/base/address_space.h"

namespace powderd::bridge {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMiB = 1 << 20;
// For threads, libraries and the work on one frame.
constexpr uint64_t kOverhead = 96 * kMiB;
constexpr uint64_t kLeastRoom = 16 * kMiB;

}  // namespace

MemoryPlan MemoryPlan::Within(uint64_t room, std::optional<uint64_t> buffer) {
  const uint64_t frames = buffer ? std::min(*buffer, room / 2) : std::min(kUsualBuffer, room / 4);
  return {.buffer = frames,
          .largest_frame = room / 3,
          .in_flight = std::min(256 * kMiB, frames / 4),
          .starts = std::min(512 * kMiB, room / 16),
          .notes = std::min(64 * kMiB, room / 32),
          .rows = std::min(1024 * kMiB, room / 16),
          .groups = std::min(256 * kMiB, room / 32),
          .ring = std::min(512 * kMiB, room / 16 / kMiB * kMiB),
          // An uncompressed 16M frame has 72 MB.
          .queued_messages = static_cast<int>(std::clamp<uint64_t>(room / (512 * kMiB), 2, 128))};
}

std::optional<uint64_t> ControlGroupLimit(const fs::path& root) {
  std::optional<uint64_t> lowest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3 || !(fields[1].empty() || absl::StrContains(fields[1], "memory")))
      continue;
    // A container may see only the end of the path, as the top of the tree.
    for (fs::path group = fs::path(fields[2]).relative_path();; group = group.parent_path()) {
      for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
        if (uint64_t bytes = 0;
            std::ifstream(root / "sys/fs/cgroup" / fields[1] / group / name) >> bytes) {
          lowest = std::min(bytes, lowest.value_or(bytes));
        }
      }
      if (group.empty()) break;
    }
  }
  return lowest;
}

uint64_t MemoryRoom(bool with_private_daemon) {
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  uint64_t mapped = 0;
  uint64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  const auto less = [](uint64_t bytes, uint64_t taken) { return bytes - std::min(bytes, taken); };
  const uint64_t machine = page * static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES));
  uint64_t room =
      less(std::min(machine, ControlGroupLimit().value_or(machine)), resident * page + kOverhead);
  if (with_private_daemon) room /= 2;
  return std::max(std::min(room, less(AddressSpaceLeft(), kOverhead)), kLeastRoom);
}

}  // namespace powderd::bridge
