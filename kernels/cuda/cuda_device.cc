#include "kernels/cuda/cuda_device.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/base/huge_pages.h"
#include "kernels/base/status_macros.h"
#include "kernels/cuda/cuda_geometry.h"
#include "kernels/cuda/cuda_slot.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/resources.h"
#include "kernels/cuda/uplink.h"

namespace powderd {
namespace {

class PinnedHostBuffer final : public HostBuffer {
 public:
  explicit PinnedHostBuffer(PinnedBuffer buffer)
      : buffer_(std::move(buffer)), bytes_(buffer_.data(), buffer_.size()) {}
  std::span<uint8_t> bytes() override { return bytes_; }

 private:
  PinnedBuffer buffer_;
  std::span<uint8_t> bytes_;
};

class CudaPin final : public Pin {
 public:
  explicit CudaPin(void* memory) : registration_(memory) {}

 private:
  CudaOwner<void*, cudaHostUnregister> registration_;
};

class CudaDevice final : public Device {
 public:
  // It takes several slots to keep the link busy, and several cores for what the host decodes.
  CudaDevice(int ordinal, std::string description, std::shared_ptr<Uplink> uplink)
      : ordinal_(ordinal),
        uplink_(std::move(uplink)),
        traits_{.name = absl::StrCat("cuda:", ordinal),
                .description = std::move(description),
                .slots = 8,
                .batch_frames = 256,
                .batch_input_bytes = size_t{32} << 20,
                .batch_result_bytes = size_t{16} << 20,
                .numa_node = NodeOfDevice(ordinal)} {}

  const DeviceTraits& traits() const override { return traits_; }

  absl::StatusOr<std::shared_ptr<ResidentGeometry>> MakeResident(
      std::shared_ptr<const ExactGeometry> geometry) override {
    return UploadGeometry(ordinal_, std::move(geometry));
  }

  absl::StatusOr<std::unique_ptr<Slot>> NewSlot() override {
    return NewCudaSlot(ordinal_, traits_, uplink_);
  }

  absl::StatusOr<std::unique_ptr<HostBuffer>> NewHostBuffer(size_t bytes) override {
    const DeviceGuard guard(ordinal_);
    PinnedBuffer buffer;
    POWDERD_RETURN_IF_ERROR(buffer.Reserve(bytes));
    return std::make_unique<PinnedHostBuffer>(std::move(buffer));
  }

  absl::StatusOr<std::unique_ptr<Pin>> PinMemory(std::span<uint8_t> memory) override {
    const DeviceGuard guard(ordinal_);
    PrefaultShared(memory);
    const cudaError_t error =
        cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterPortable);
    if (error == cudaSuccess) return std::make_unique<CudaPin>(memory.data());
    // The system can refuse in many ways that leave the device sound. If it is not, the next batch
    // will show that.
    cudaGetLastError();
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot pin ", memory.size(), " bytes: ", cudaGetErrorString(error)));
  }

  absl::StatusOr<std::optional<LinkSpeeds>> MeasureLink(HostBuffer& buffer,
                                                        double seconds) override {
    const DeviceGuard guard(ordinal_);
    const std::span<uint8_t> bytes = buffer.bytes();
    DeviceBuffer target;
    POWDERD_RETURN_IF_ERROR(target.Reserve(bytes.size()));
    POWDERD_ASSIGN_OR_RETURN(const Stream stream, NewStream());
    const auto speed = [&](void* to, const void* from) -> absl::StatusOr<double> {
      const auto copy = [&] {
        POWDERD_RETURN_IF_ERROR(
            CudaStatus(cudaMemcpyAsync(to, from, bytes.size(), cudaMemcpyDefault, stream.get()),
                       "measuring the link"));
        return CudaStatus(cudaStreamSynchronize(stream.get()), "measuring the link");
      };
      POWDERD_RETURN_IF_ERROR(copy());  // To warm up.
      const auto start = std::chrono::steady_clock::now();
      for (size_t sent = bytes.size();; sent += bytes.size()) {
        POWDERD_RETURN_IF_ERROR(copy());
        const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
        if (elapsed.count() >= seconds) return static_cast<double>(sent) / elapsed.count();
      }
    };
    LinkSpeeds speeds;
    POWDERD_ASSIGN_OR_RETURN(speeds.upload, speed(target.data(), bytes.data()));
    POWDERD_ASSIGN_OR_RETURN(speeds.download, speed(bytes.data(), target.data()));
    return speeds;
  }

 private:
  const int ordinal_;
  const std::shared_ptr<Uplink> uplink_;
  const DeviceTraits traits_;
};

std::string CudaVersion(int version) {
  return absl::StrCat(version / 1000, ".", version % 1000 / 10);
}

}  // namespace

absl::StatusOr<int> CountCudaDevices() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return absl::FailedPreconditionError("no NVIDIA driver is installed");
  }
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaErrorInsufficientDriver) {
    return absl::FailedPreconditionError(
        absl::StrCat("the NVIDIA driver supports CUDA ", CudaVersion(driver),
                     ", but this powderd was built with CUDA ", CudaVersion(CUDART_VERSION)));
  }
  if (error != cudaSuccess) return absl::FailedPreconditionError(cudaGetErrorString(error));
  if (count == 0) return absl::FailedPreconditionError("the NVIDIA driver reports no GPU");
  return count;
}

absl::StatusOr<std::unique_ptr<Device>> NewCudaDevice(int ordinal) {
  POWDERD_ASSIGN_OR_RETURN(const int count, CountCudaDevices());
  if (ordinal < 0 || ordinal >= count) {
    return absl::InvalidArgumentError(
        absl::StrCat("there is no GPU ", ordinal, "; the driver reports ", count));
  }
  const DeviceGuard guard(ordinal);
  cudaDeviceProp properties;
  POWDERD_RETURN_IF_ERROR(
      CudaStatus(cudaGetDeviceProperties(&properties, ordinal), "opening the GPU"));
  POWDERD_RETURN_IF_ERROR(Annotate(CudaStatus(ProbeKernels(), "loading the kernels"),
                                   absl::StrCat(properties.name, ", compute capability ",
                                                properties.major, ".", properties.minor)));
  POWDERD_ASSIGN_OR_RETURN(std::shared_ptr<Uplink> uplink, Uplink::Create());
  auto device = std::make_unique<CudaDevice>(ordinal, properties.name, std::move(uplink));
  // Found out here, a card that others have filled can still be passed over.
  const size_t needed = device->traits().slots * CudaSlotBytes(device->traits());
  size_t free = 0;
  size_t total = 0;
  POWDERD_RETURN_IF_ERROR(CudaStatus(cudaMemGetInfo(&free, &total), "opening the GPU"));
  if (free < needed) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the GPU has ", free >> 20, " MiB of memory free, and a queue needs ", needed >> 20));
  }
  return device;
}

}  // namespace powderd
