#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/device.h"

namespace powderd {

class Uplink;

// A slot that runs CudaIntegrators on a stream of its own. It allocates for batches within `traits`
// now, since allocating later would hold up the other slots.
absl::StatusOr<std::unique_ptr<Slot>> NewCudaSlot(int device, const DeviceTraits& traits,
                                                  std::shared_ptr<Uplink> uplink);

// About how much device memory such a slot takes.
size_t CudaSlotBytes(const DeviceTraits& traits);

}  // namespace powderd
