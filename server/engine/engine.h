// The daemon without its network: devices, geometries and streams.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/base/mutex.h"
#include "kernels/device.h"
#include "kernels/geometry/build_geometry.h"
#include "server/engine/credit.h"
#include "server/engine/dispatcher.h"
#include "server/engine/registry.h"
#include "server/engine/stats.h"
#include "server/engine/stream.h"
#include "server/engine/topic.h"

namespace powderd::server {

struct EngineOptions {
  GeometryLimits geometry_limits;
  ResidencyLimits residency;
  size_t max_stream_geometries = 64;
  size_t max_frame_result_bytes = 256 << 20;
  // For requests, from their arrival until they are integrated.
  CreditLimits input_credit = CreditLimits::Of(1 << 30);
  // For results, from before they are computed until they are sent.
  CreditLimits result_credit = CreditLimits::Of(512 << 20);
  // The size of one Results, unless it is a single frame: with its framing, under 4 MiB.
  size_t response_bytes = (4 << 20) - (64 << 10);
  DispatchTimes times;
  // A device that takes longer to ready a geometry or to pin memory is lost. Zero waits for ever.
  Clock::duration set_up_timeout = std::chrono::minutes(5);
  // Called once, from any thread, when a device is lost. The engine is of no more use then.
  std::function<void(const absl::Status&)> on_device_lost;
};

struct DeviceReport {
  std::string name;  // Unique.
  std::string description;
  bool healthy = true;
  uint64_t frames = 0;
  uint64_t host_decoded_frames = 0;
  uint64_t input_bytes = 0;
  uint64_t result_bytes = 0;
  double frames_per_second = 0;
  size_t queued_batches = 0;
  uint64_t geometry_bytes = 0;
};

// The open streams with one label.
struct StreamReport {
  StreamLabel label;
  size_t streams = 0;
  uint64_t frames = 0;
};

struct EngineReport {
  std::vector<DeviceReport> devices;
  std::vector<StreamReport> streams;  // By name and priority.
  double frames_per_second = 0;
  size_t geometries = 0;
  uint64_t evictions = 0;
  size_t open_streams = 0;
  size_t viewers = 0;
  size_t backlog_frames = 0;
  size_t held_input_bytes = 0;
  size_t held_result_bytes = 0;
};

// Thread-safe. Its streams and their results must be destroyed before it.
class Engine {
 public:
  // Gives each device one queue, with a worker thread for each of its slots.
  static absl::StatusOr<std::unique_ptr<Engine>> Create(
      std::vector<std::unique_ptr<Device>> devices, EngineOptions options);
  ~Engine();

  const EngineOptions& options() const { return options_; }
  const std::vector<Device*>& devices() const { return devices_; }
  const Stats& stats() const { return stats_; }
  Stats& stats() { return stats_; }
  Registry& registry() { return registry_; }
  Topics& topics() { return topics_; }
  EngineReport Report() const;

  // Opens a stream; see Stream for `notify`. May take a second.
  absl::StatusOr<std::shared_ptr<Stream>> Open(const std::vector<std::string>& geometries,
                                               const IntegrationOptions& options,
                                               std::function<void()> notify,
                                               StreamLabel label = {});

  // Refuses new streams. Open ones answer what they have been given, then end with Unavailable.
  void Drain();

  // OK, or Unavailable with the reason why no new work is taken.
  absl::Status Serving() const;

  bool HasLostDevice() const;

  // The DeviceCheck for this engine's devices. An Internal error means that the device is lost: all
  // streams end with Unavailable, which is also what this returns.
  absl::Status CheckDeviceError(size_t device, const absl::Status& error);

 private:
  Engine(std::vector<std::unique_ptr<Device>> devices, EngineOptions options);

  DeviceCheck Checker();
  absl::StatusOr<std::shared_ptr<const StreamPlan>> MakePlan(
      const std::vector<std::string>& geometries, const IntegrationOptions& options,
      StreamLabel label);
  std::vector<std::shared_ptr<Stream>> OpenStreams() const;
  // Takes no more streams, and returns the open ones.
  std::vector<std::shared_ptr<Stream>> StopServing(const absl::Status& reason);

  const EngineOptions options_;
  const std::vector<std::unique_ptr<Device>> owned_devices_;
  const std::vector<Device*> devices_;
  const std::vector<std::string> names_;
  Stats stats_;
  CreditPool input_pool_;
  CreditPool result_pool_;
  Registry registry_;
  Topics topics_;
  Dispatcher dispatcher_;
  std::once_flag device_lost_;

  mutable Mutex mutex_;
  absl::Status serving_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::weak_ptr<Stream>> streams_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace powderd::server
