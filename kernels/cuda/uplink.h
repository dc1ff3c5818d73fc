// The way up to one GPU, which all slots of a queue share.
#pragma once

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/base/mutex.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/resources.h"

namespace powderd {

// Batches go up one after another. On streams of their own they would share the link, arrive all at
// once, and leave it idle while they are summed. Use under a DeviceGuard. Thread-safe.
class Uplink {
 public:
  using Copies = std::span<const Fetches::Fetch>;

  static absl::StatusOr<std::shared_ptr<Uplink>> Create();

  // Brings a batch's few `tables` and its `chunks` up before what follows on `stream`. It waits its
  // turn, unless the batch is `small`. `arrived` is the caller's own event.
  absl::Status Send(Copies tables, Copies chunks, bool small, cudaEvent_t arrived,
                    cudaStream_t stream);

 private:
  bool can_fetch_ = false;
  Mutex mutex_;
  Stream stream_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace powderd
