// Move-only owners of CUDA resources. Each remembers its device: it frees itself there from any
// thread, and a debug build aborts if it is used while another device is current. With all queues
// on one card, nothing else would show a missing DeviceGuard.
#pragma once

#include <cuda_runtime_api.h>

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace powderd {

// ResourceExhausted when memory has run out, and Internal for any other error.
absl::Status CudaStatus(cudaError_t error, const char* action);

// A launch may fail for lack of memory to load its code into. No kernel may then run on what that
// one should have written: it would read anywhere, and the device would be lost.
inline absl::Status CheckLaunches() { return CudaStatus(cudaGetLastError(), "launching a kernel"); }

// Makes a device current on this thread while it lives. If that fails, so does the next CUDA call.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device);
  ~DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

  // The device of this thread's innermost guard, or -1. CUDA's own default of 0 does not count.
  static int Current();

 private:
  int outer_;
};

// Owns a handle that was made under the current guard.
template <typename Handle, cudaError_t (*kFree)(Handle)>
class CudaOwner {
 public:
  CudaOwner() = default;
  explicit CudaOwner(Handle handle) : handle_(handle), device_(DeviceGuard::Current()) {
    assert(device_ >= 0 && "a CUDA resource was made outside a DeviceGuard");
  }
  CudaOwner(CudaOwner&& other) noexcept
      : handle_(std::exchange(other.handle_, nullptr)), device_(other.device_) {}
  CudaOwner& operator=(CudaOwner&& other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(device_, other.device_);
    return *this;
  }
  ~CudaOwner() {
    if (handle_ == nullptr) return;
    const DeviceGuard guard(device_);
    kFree(handle_);
  }

  Handle get() const {
    assert((handle_ == nullptr || device_ == DeviceGuard::Current()) &&
           "a CUDA resource was used on the wrong device");
    return handle_;
  }

 private:
  Handle handle_ = nullptr;
  int device_ = -1;
};

using Stream = CudaOwner<cudaStream_t, cudaStreamDestroy>;
using Event = CudaOwner<cudaEvent_t, cudaEventDestroy>;

// A stream that waits for no other. The kernels of an urgent one overtake those of the others.
absl::StatusOr<Stream> NewStream(bool urgent = false);
// An event that a thread waits for asleep, leaving its core to the network.
absl::StatusOr<Event> NewEvent();

// These two are enqueued on `stream`. Host memory must be pinned.
absl::Status Zero(void* memory, size_t bytes, cudaStream_t stream);
absl::Status Copy(void* target, const void* source, size_t bytes, cudaMemcpyKind kind,
                  cudaStream_t stream);

// The NUMA node that a device is nearest to, if the machine tells.
std::optional<int> NodeOfDevice(int device);

cudaError_t AllocateOnDevice(void** memory, size_t bytes);
// On the NUMA node of the current device.
cudaError_t AllocatePinned(void** memory, size_t bytes);
cudaError_t FreePinned(void* memory);

template <cudaError_t (*kAllocate)(void**, size_t), cudaError_t (*kFree)(void*)>
class CudaBuffer {
 public:
  // Makes room for `bytes`. Growing loses the content, and waits for the whole device.
  absl::Status Reserve(size_t bytes) {
    if (bytes <= size_) return absl::OkStatus();
    // Headroom, so that slowly rising sizes do not grow it every time.
    if (size_ != 0) bytes += bytes / 4;
    memory_ = {};
    size_ = 0;
    void* memory = nullptr;
    absl::Status status = CudaStatus(kAllocate(&memory, bytes), "allocating GPU or pinned memory");
    if (!status.ok()) return status;
    memory_ = CudaOwner<void*, kFree>(memory);
    size_ = bytes;
    return status;
  }

  template <typename T = uint8_t>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }
  size_t size() const { return size_; }

 private:
  CudaOwner<void*, kFree> memory_;
  size_t size_ = 0;
};

using DeviceBuffer = CudaBuffer<AllocateOnDevice, cudaFree>;
using PinnedBuffer = CudaBuffer<AllocatePinned, FreePinned>;

}  // namespace powderd
