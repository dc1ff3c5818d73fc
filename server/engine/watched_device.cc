#include "server/engine/watched_device.h"

#include <optional>
#include <span>
#include <utility>

#include "kernels/base/status_macros.h"
#include "server/engine/stall_watch.h"

namespace powderd::server {
namespace {

struct Patience {
  // These calls are rare and slow, so each can afford a thread that watches it.
  template <typename Call>
  auto Run(const char* work, Call call) const {
    StallWatch watch(1, timeout, [this, work](size_t) { on_stall(work); });
    watch.Mark(0);
    return call();
  }

  Clock::duration timeout;
  StallHandler on_stall;
};

class WatchedGeometry final : public ResidentGeometry {
 public:
  WatchedGeometry(std::shared_ptr<ResidentGeometry> real, Patience patience)
      : real_(std::move(real)), patience_(std::move(patience)) {}

  absl::StatusOr<std::shared_ptr<const Integrator>> Prepare(
      const IntegrationOptions& options) override {
    return patience_.Run("preparing a geometry", [&] { return real_->Prepare(options); });
  }
  uint64_t bytes() const override { return real_->bytes(); }

 private:
  const std::shared_ptr<ResidentGeometry> real_;
  const Patience patience_;
};

class WatchedDevice final : public Device {
 public:
  WatchedDevice(std::unique_ptr<Device> real, Patience patience)
      : real_(std::move(real)), patience_(std::move(patience)) {}

  const DeviceTraits& traits() const override { return real_->traits(); }
  absl::StatusOr<std::shared_ptr<ResidentGeometry>> MakeResident(
      std::shared_ptr<const ExactGeometry> geometry) override {
    const auto upload = [&] { return real_->MakeResident(std::move(geometry)); };
    POWDERD_ASSIGN_OR_RETURN(auto resident, patience_.Run("uploading a geometry", upload));
    return std::make_shared<WatchedGeometry>(std::move(resident), patience_);
  }
  absl::StatusOr<std::unique_ptr<Slot>> NewSlot() override { return real_->NewSlot(); }
  absl::StatusOr<std::unique_ptr<HostBuffer>> NewHostBuffer(size_t bytes) override {
    return patience_.Run("pinning memory", [&] { return real_->NewHostBuffer(bytes); });
  }
  absl::StatusOr<std::unique_ptr<Pin>> PinMemory(std::span<uint8_t> memory) override {
    return patience_.Run("pinning memory", [&] { return real_->PinMemory(memory); });
  }
  absl::StatusOr<std::optional<LinkSpeeds>> MeasureLink(HostBuffer& buffer,
                                                        double seconds) override {
    return patience_.Run("measuring the link", [&] { return real_->MeasureLink(buffer, seconds); });
  }

 private:
  const std::unique_ptr<Device> real_;
  const Patience patience_;
};

}  // namespace

std::unique_ptr<Device> WatchDevice(std::unique_ptr<Device> device, Clock::duration timeout,
                                    StallHandler on_stall) {
  return std::make_unique<WatchedDevice>(std::move(device), Patience{timeout, std::move(on_stall)});
}

}  // namespace powderd::server
