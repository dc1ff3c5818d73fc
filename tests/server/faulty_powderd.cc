// The daemon, with its real devices behind ones that fail when they are told to.
//
// FAULT_FOLDER names a folder. A file there, named after a call of the device interface (NewSlot,
// MakeResident, Prepare, Run, NewHostBuffer or PinMemory), strikes the next such call, which takes
// the file away. Its text is the fault: "lost", "full", "bad_alloc" or "hang".
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <new>
#include <string>
#include <utility>

#include "kernels/base/status_macros.h"
#include "server/main/daemon.h"

namespace powderd::server {
namespace {

absl::Status Strike(const char* call) {
  const char* folder = std::getenv("FAULT_FOLDER");
  if (folder == nullptr) return absl::OkStatus();
  const std::string path = std::string(folder) + "/" + call;
  std::string fault;
  if (!(std::ifstream(path) >> fault) || std::remove(path.c_str()) != 0) return absl::OkStatus();
  if (fault == "lost") return absl::InternalError("an illegal memory access was injected");
  if (fault == "full") return absl::ResourceExhaustedError("the device is out of memory");
  if (fault == "bad_alloc") throw std::bad_alloc();
  while (true) pause();
}

class FaultyGeometry final : public ResidentGeometry {
 public:
  explicit FaultyGeometry(std::shared_ptr<ResidentGeometry> real) : real_(std::move(real)) {}

  absl::StatusOr<std::shared_ptr<const Integrator>> Prepare(
      const IntegrationOptions& options) override {
    POWDERD_RETURN_IF_ERROR(Strike("Prepare"));
    return real_->Prepare(options);
  }
  uint64_t bytes() const override { return real_->bytes(); }

 private:
  std::shared_ptr<ResidentGeometry> real_;
};

class FaultySlot final : public Slot {
 public:
  explicit FaultySlot(std::unique_ptr<Slot> real) : real_(std::move(real)) {}

  absl::StatusOr<BatchView> Run(std::span<const std::shared_ptr<const Integrator>> integrators,
                                std::span<const Chunk> chunks,
                                std::span<const Destination> destinations) override {
    POWDERD_RETURN_IF_ERROR(Strike("Run"));
    return real_->Run(integrators, chunks, destinations);
  }

 private:
  std::unique_ptr<Slot> real_;
};

class FaultyDevice final : public Device {
 public:
  explicit FaultyDevice(std::unique_ptr<Device> real) : real_(std::move(real)) {}

  const DeviceTraits& traits() const override { return real_->traits(); }
  absl::StatusOr<std::shared_ptr<ResidentGeometry>> MakeResident(
      std::shared_ptr<const ExactGeometry> geometry) override {
    POWDERD_RETURN_IF_ERROR(Strike("MakeResident"));
    POWDERD_ASSIGN_OR_RETURN(auto resident, real_->MakeResident(std::move(geometry)));
    return std::make_shared<FaultyGeometry>(std::move(resident));
  }
  absl::StatusOr<std::unique_ptr<Slot>> NewSlot() override {
    POWDERD_RETURN_IF_ERROR(Strike("NewSlot"));
    POWDERD_ASSIGN_OR_RETURN(auto slot, real_->NewSlot());
    return std::make_unique<FaultySlot>(std::move(slot));
  }
  absl::StatusOr<std::unique_ptr<HostBuffer>> NewHostBuffer(size_t bytes) override {
    POWDERD_RETURN_IF_ERROR(Strike("NewHostBuffer"));
    return real_->NewHostBuffer(bytes);
  }
  absl::StatusOr<std::unique_ptr<Pin>> PinMemory(std::span<uint8_t> memory) override {
    POWDERD_RETURN_IF_ERROR(Strike("PinMemory"));
    return real_->PinMemory(memory);
  }
  absl::StatusOr<std::optional<LinkSpeeds>> MeasureLink(HostBuffer& buffer,
                                                        double seconds) override {
    return real_->MeasureLink(buffer, seconds);
  }

 private:
  std::unique_ptr<Device> real_;
};

absl::StatusOr<std::vector<std::unique_ptr<Device>>> OpenFaultyDevices(
    const std::vector<DeviceChoice>& choices) {
  POWDERD_ASSIGN_OR_RETURN(auto devices, OpenDevices(choices));
  for (auto& device : devices) device = std::make_unique<FaultyDevice>(std::move(device));
  return devices;
}

}  // namespace
}  // namespace powderd::server

int main(int argc, char** argv) {
  return powderd::server::RunDaemon(argc, argv, powderd::server::OpenFaultyDevices);
}
