// The first half of a round on a GPU: brings chunks there, and into a form that can be summed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/resources.h"
#include "kernels/cuda/staging.h"
#include "kernels/cuda/uplink.h"
#include "kernels/device.h"
#include "kernels/exact/plan.h"

namespace powderd {

// Use under a DeviceGuard, from one thread at a time.
class Decoder {
 public:
  // About how much device memory Allocate() takes.
  static size_t Bytes(const DeviceTraits& traits);
  absl::Status Allocate(const DeviceTraits& traits, std::shared_ptr<Uplink> uplink);

  // As in Staging.
  absl::Status Stage(std::span<const Chunk> chunks, const Plan& plan, bool unpack,
                     std::span<absl::Status> statuses);
  Staging& staging() { return staging_; }

  // Zeroes `counters`, then uploads and decodes what is staged. `faults` has a word for each frame.
  // A `small` batch does not wait for the copies of others.
  absl::StatusOr<RoundView> Enqueue(std::span<uint8_t> counters, uint32_t* faults, bool small,
                                    cudaStream_t stream);

 private:
  absl::Status Reserve(size_t input_bytes, size_t blocks_end, size_t frames, size_t starts);
  absl::Status ReserveUnpacking();
  absl::Status Upload(std::span<uint8_t> counters, bool small, cudaStream_t stream);

  std::shared_ptr<Uplink> uplink_;
  Event arrived_;
  Staging staging_;
  DeviceBuffer input_;
  DeviceBuffer table_;
  DeviceBuffer starts_;
  DeviceBuffer records_;
  DeviceBuffer parsed_;
  DeviceBuffer packed_blocks_;
  DeviceBuffer unpacked_;
};

}  // namespace powderd
