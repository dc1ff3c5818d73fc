#include "kernels/cuda/resources.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "absl/strings/str_cat.h"
#include "kernels/base/huge_pages.h"
#include "kernels/base/numa.h"
#include "kernels/base/status_macros.h"

namespace powderd {
namespace {

thread_local int guarded_device = -1;

}  // namespace

absl::Status CudaStatus(cudaError_t error, const char* action) {
  if (error == cudaSuccess) return absl::OkStatus();
  // Clear it, or the check after this thread's next launch would report it again.
  cudaGetLastError();
  return {error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kInternal,
          absl::StrCat(action, ": ", cudaGetErrorString(error))};
}

DeviceGuard::DeviceGuard(int device) : outer_(std::exchange(guarded_device, device)) {
  cudaSetDevice(device);
}

DeviceGuard::~DeviceGuard() {
  // Outside all guards the device stays as it is: going back to 0 would open a context there.
  if (outer_ >= 0) cudaSetDevice(outer_);
  guarded_device = outer_;
}

int DeviceGuard::Current() { return guarded_device; }

absl::StatusOr<Stream> NewStream(bool urgent) {
  cudaStream_t stream = nullptr;
  const int priority = urgent ? -1 : 0;  // Lower goes first.
  POWDERD_RETURN_IF_ERROR(CudaStatus(
      cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority), "creating a stream"));
  return Stream(stream);
}

absl::StatusOr<Event> NewEvent() {
  cudaEvent_t event = nullptr;
  POWDERD_RETURN_IF_ERROR(
      CudaStatus(cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming),
                 "creating an event"));
  return Event(event);
}

absl::Status Zero(void* memory, size_t bytes, cudaStream_t stream) {
  return CudaStatus(cudaMemsetAsync(memory, 0, bytes, stream), "clearing memory");
}

absl::Status Copy(void* target, const void* source, size_t bytes, cudaMemcpyKind kind,
                  cudaStream_t stream) {
  return CudaStatus(cudaMemcpyAsync(target, source, bytes, kind, stream), "copying a batch");
}

std::optional<int> NodeOfDevice(int device) {
  std::array<char, 32> bus_id{};
  const cudaError_t error = cudaDeviceGetPCIBusId(bus_id.data(), bus_id.size(), device);
  if (!CudaStatus(error, "finding the GPU").ok()) return std::nullopt;
  return NodeOfPciDevice(bus_id.data());
}

cudaError_t AllocateOnDevice(void** memory, size_t bytes) { return cudaMalloc(memory, bytes); }

// cudaHostAlloc takes several times as long, for it gets small pages one by one.
cudaError_t AllocatePinned(void** memory, size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  bytes += -bytes % page;  // No page may be pinned twice.
  void* start = nullptr;
  if (posix_memalign(&start, bytes < kHugePageBytes ? page : kHugePageBytes, bytes) != 0) {
    return cudaErrorMemoryAllocation;
  }
  std::unique_ptr<void, void (*)(void*)> owner(start, std::free);
  if (const std::optional<int> node = NodeOfDevice(DeviceGuard::Current())) {
    PreferNode(*node, {static_cast<uint8_t*>(start), bytes});
  }
  Prefault(start, bytes);
  // The system can refuse in many ways that leave the device sound. If it is not, the next batch
  // will show that.
  if (cudaHostRegister(start, bytes, cudaHostRegisterPortable) != cudaSuccess) {
    return cudaErrorMemoryAllocation;
  }
  *memory = owner.release();
  return cudaSuccess;
}

cudaError_t FreePinned(void* memory) {
  const cudaError_t error = cudaHostUnregister(memory);
  std::free(memory);
  return error;
}

}  // namespace powderd
