// What happens once in a process, which CTest starts afresh for each test.
#include <gtest/gtest.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "proto/start_grpc.h"

namespace powderd {
namespace {

#if GRPC_CPP_VERSION_MINOR <= 51  // Later ones do not misread errno.
TEST(StartGrpc, WaitingForAMutexThenLeavesNoMissingFileInErrno) {
  StartGrpc();
  absl::Mutex mutex;
  std::array<std::jthread, 3> waiters;
  const absl::MutexLock held(&mutex);
  for (std::jthread& waiter : waiters) {
    waiter = std::jthread([&] {
      errno = EINPROGRESS;
      const absl::MutexLock lock(&mutex);
      EXPECT_NE(errno, ENOENT);
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}
#endif

}  // namespace
}  // namespace powderd
