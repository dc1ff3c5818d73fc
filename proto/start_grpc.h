// What the daemon and the client library do before they first use gRPC.
#pragma once

#include <grpc/grpc.h>
#include <grpcpp/version_info.h>

#include "absl/synchronization/mutex.h"
#if GRPC_CPP_VERSION_MINOR <= 51
#include "absl/base/internal/sysinfo.h"
#endif

namespace powderd {

inline void StartGrpc() {
  [[maybe_unused]] static const bool started = [] {
#if GRPC_CPP_VERSION_MINOR <= 51
    // The first time that two threads wait for one mutex, Abseil looks for a file that most kernels
    // lack. gRPC 1.51 can take that errno for the one of its own connect(), and fail the call.
    absl::base_internal::NominalCPUFrequency();
#endif
    // Debian's Abseil is built to look for deadlocks, and so takes one lock that all threads share
    // around every other.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    // gRPC stays up until the process ends. Shutting it down waits up to 10 s for a thread that it
    // starts whenever a socket is full.
    grpc_init();
    return true;
  }();
}

}  // namespace powderd
