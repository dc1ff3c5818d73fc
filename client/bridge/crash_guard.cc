#include "client/bridge/crash_guard.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <string_view>

namespace powderd::bridge {
namespace {

constexpr unsigned kSecondsUntilStuck = 10;

std::atomic<int> crash = 0;

void OnCrash(int number) {
  std::array<char, 16> buffer = {};
  prctl(PR_GET_NAME, buffer.data());
  const std::string_view name = buffer.data();
  if (syscall(SYS_gettid) == getpid() || name == kForwardingThread || name.starts_with("ZMQ")) {
    std::signal(number, SIG_DFL);
    std::raise(number);
    return;
  }
  crash = number;
  alarm(kSecondsUntilStuck);
  while (true) pause();
}

}  // namespace

void HaltThreadsThatCrash() {
  for (const int number : {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL}) std::signal(number, OnCrash);
}

int Crash() { return crash; }

void StillForwarding() {
  if (crash != 0) alarm(kSecondsUntilStuck);
}

}  // namespace powderd::bridge
