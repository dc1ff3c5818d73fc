#include "kernels/base/address_space.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace powderd {
namespace {

uint64_t LimitOn(decltype(RLIMIT_AS) resource) {
  rlimit limit = {};
  return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

}  // namespace

uint64_t AddressSpaceLeft() {
  const uint64_t most_mapped = LimitOn(RLIMIT_AS);
  const uint64_t most_data = LimitOn(RLIMIT_DATA);
  if (std::min(most_mapped, most_data) == RLIM_INFINITY) return UINT64_MAX;
  uint64_t mapped = 0;
  uint64_t data = 0;
  uint64_t other = 0;
  std::ifstream("/proc/self/statm") >> mapped >> other >> other >> other >> other >> data;
  const auto left = [](uint64_t limit, uint64_t pages) {
    return limit - std::min<uint64_t>(limit, pages * sysconf(_SC_PAGESIZE));
  };
  return std::min(left(most_mapped, mapped), left(most_data, data));
}

void SaveAddressSpaceIfShort() {
  constexpr rlim_t kAmple = rlim_t{8} << 30;
  if (std::min(LimitOn(RLIMIT_AS), LimitOn(RLIMIT_DATA)) >= kAmple) return;
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 20);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

}  // namespace powderd
