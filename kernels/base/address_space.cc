#include "kernels/base/address_space.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>

namespace powderd {

void SaveAddressSpaceIfShort() {
  constexpr rlim_t kAmple = rlim_t{8} << 30;
  rlimit mapped = {};
  rlimit data = {};
  getrlimit(RLIMIT_AS, &mapped);
  getrlimit(RLIMIT_DATA, &data);
  if (std::min(mapped.rlim_cur, data.rlim_cur) >= kAmple) return;
  mallopt(M_ARENA_MAX, 1);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 20);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

}  // namespace powderd
