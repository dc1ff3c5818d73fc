#include "server/engine/engine.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/base/parallel.h"
#include "kernels/base/status_macros.h"
#include "server/engine/out_of_memory.h"
#include "server/engine/watched_device.h"

namespace powderd::server {
namespace {

void ReportStall(Engine& engine, size_t device, const char* work, Clock::duration timeout) {
  const std::chrono::duration<double> seconds = timeout;
  const absl::Status stall =
      absl::InternalError(absl::StrCat(work, " has not ended within ", seconds.count(), " s"));
  engine.CheckDeviceError(device, stall).IgnoreError();
}

std::vector<std::unique_ptr<Device>> Watched(std::vector<std::unique_ptr<Device>> devices,
                                             Engine* engine, Clock::duration timeout) {
  for (size_t i = 0; i < devices.size(); ++i) {
    devices[i] = WatchDevice(std::move(devices[i]), timeout,
                             [=](const char* work) { ReportStall(*engine, i, work, timeout); });
  }
  return devices;
}

std::vector<Device*> Pointers(const std::vector<std::unique_ptr<Device>>& devices) {
  std::vector<Device*> pointers;
  pointers.reserve(devices.size());
  for (const auto& device : devices) pointers.push_back(device.get());
  return pointers;
}

std::vector<std::string> UniqueNames(const std::vector<Device*>& devices) {
  std::vector<std::string> names;
  std::map<std::string, int> seen;
  for (const Device* device : devices) {
    const std::string& name = device->traits().name;
    const int count = ++seen[name];
    names.push_back(count == 1 ? name : absl::StrCat(name, "#", count));
  }
  return names;
}

// `mask` fits the geometry.
uint32_t CountAdded(const StreamMask& mask, const Geometry& geometry) {
  uint32_t count = 0;
  for (size_t pixel = 0; mask.bits != nullptr && pixel < geometry.mask.size(); ++pixel) {
    count += mask.Masks(pixel) && geometry.mask[pixel] == 0 ? 1 : 0;
  }
  return count;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(std::vector<std::unique_ptr<Device>> devices,
                                                       EngineOptions options) {
  if (devices.empty()) return absl::InvalidArgumentError("the engine needs a device");
  std::unique_ptr<Engine> engine(new Engine(std::move(devices), std::move(options)));
  const auto evict = [self = engine.get()] { return self->registry_.EvictNow(); };
  std::vector<BatchRunner> runners;
  for (size_t i = 0; i < engine->devices_.size(); ++i) {
    Device& device = *engine->devices_[i];
    std::vector<absl::StatusOr<std::unique_ptr<Slot>>> slots(device.traits().slots);
    ParallelFor(slots.size(), [&](size_t j) { slots[j] = device.NewSlot(); });
    for (auto& slot : slots) {
      POWDERD_RETURN_IF_ERROR(Annotate(slot.status(), engine->names_[i]));
      runners.emplace_back(i, *std::move(slot), engine->stats_, engine->Checker(), evict);
    }
  }
  engine->dispatcher_.Start(std::move(runners), [self = engine.get()](size_t device) {
    ReportStall(*self, device, "a batch", self->options_.times.stall_timeout);
  });
  return engine;
}

Engine::Engine(std::vector<std::unique_ptr<Device>> devices, EngineOptions options)
    : options_(std::move(options)),
      owned_devices_(Watched(std::move(devices), this, options_.set_up_timeout)),
      devices_(Pointers(owned_devices_)),
      names_(UniqueNames(devices_)),
      stats_(devices_.size()),
      input_pool_(options_.input_credit),
      result_pool_(options_.result_credit),
      registry_(devices_, options_.geometry_limits, options_.residency, Checker()),
      dispatcher_(devices_, options_.times) {}

// The workers use the other members to the last.
Engine::~Engine() { dispatcher_.Stop(); }

DeviceCheck Engine::Checker() {
  return
      [this](size_t device, const absl::Status& error) { return CheckDeviceError(device, error); };
}

absl::StatusOr<std::shared_ptr<const StreamPlan>> Engine::MakePlan(
    const std::vector<std::string>& geometries, const IntegrationOptions& options,
    StreamLabel label) {
  if (geometries.empty()) return absl::InvalidArgumentError("the stream names no geometry");
  if (geometries.size() > options_.max_stream_geometries) {
    return absl::ResourceExhaustedError(absl::StrCat("the stream names ", geometries.size(),
                                                     " geometries; the limit is ",
                                                     options_.max_stream_geometries));
  }
  if (options.reductions.size() > geometries.size()) {
    return absl::InvalidArgumentError(absl::StrCat("the stream has ", options.reductions.size(),
                                                   " reductions for ", geometries.size(),
                                                   " geometries"));
  }
  auto plan = std::make_shared<StreamPlan>();
  plan->label = std::move(label);
  plan->options = options;
  std::vector<Lease> leases;
  for (const std::string& name : geometries) {
    POWDERD_ASSIGN_OR_RETURN(const Lease lease, registry_.Use(name));
    leases.push_back(lease);
    plan->leases.push_back(lease.hold);
    const auto& geometry = plan->geometries.emplace_back(lease.geometry);
    const FrameShape& shape = geometry->geometry().shape;
    const FrameShape& first_shape = plan->geometries.front()->geometry().shape;
    if (shape != first_shape) {
      return absl::InvalidArgumentError(absl::StrCat("geometry ", name, " is for frames of ",
                                                     shape.ToString(), " but ", geometries.front(),
                                                     " is for ", first_shape.ToString()));
    }
    plan->pixels = shape.pixels();
    plan->row_bytes.push_back(geometry->geometry().bins() * FloatBytes(options.float_type));
    plan->frame_result_bytes += plan->row_bytes.back() * options.outputs.size();
    for (size_t kind = 0; kind < kListKinds; ++kind) {
      plan->frame_list_bytes += plan->ListLimit(leases.size() - 1, kind) * EntryBytes(kind);
    }
  }
  if (plan->most_frame_bytes() > options_.max_frame_result_bytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the results of one frame take ", plan->most_frame_bytes(),
                     " bytes; the limit is ", options_.max_frame_result_bytes));
  }
  plan->integrators.resize(devices_.size());
  for (const Lease& lease : leases) {
    IntegrationOptions own = options;
    own.reductions = {options.ReductionOf(plan->prepared.size())};
    POWDERD_ASSIGN_OR_RETURN(auto prepared, registry_.Prepare(lease, own));
    for (size_t i = 0; i < devices_.size(); ++i) plan->integrators[i].push_back((*prepared)[i]);
    plan->prepared.push_back(std::move(prepared));
    plan->unmasked_pixels.push_back(plan->pixels - lease.geometry->masked_pixels());
    plan->stream_masked_pixels.push_back(CountAdded(options.mask, lease.geometry->geometry()));
  }
  return plan;
}

absl::StatusOr<std::shared_ptr<Stream>> Engine::Open(const std::vector<std::string>& geometries,
                                                     const IntegrationOptions& options,
                                                     std::function<void()> notify,
                                                     StreamLabel label) {
  POWDERD_RETURN_IF_ERROR(Serving());
  POWDERD_ASSIGN_OR_RETURN(
      auto plan, CatchOutOfMemory([&] { return MakePlan(geometries, options, std::move(label)); }));
  if (plan->label.priority == Priority::kLive) dispatcher_.ExpectLive();
  const Stream::Context context{dispatcher_,
                                stats_,
                                input_pool_,
                                result_pool_,
                                options_.response_bytes,
                                topics_.Get(plan->label.name)};
  auto stream = std::make_shared<Stream>(context, std::move(plan), std::move(notify));
  const Lock lock(mutex_);
  POWDERD_RETURN_IF_ERROR(serving_);
  std::erase_if(streams_, [](const auto& other) { return other.expired(); });
  streams_.push_back(stream);
  return stream;
}

std::vector<std::shared_ptr<Stream>> Engine::OpenStreams() const {
  std::vector<std::shared_ptr<Stream>> open;
  const Lock lock(mutex_);
  for (const auto& weak : streams_) {
    if (auto stream = weak.lock()) open.push_back(std::move(stream));
  }
  return open;
}

std::vector<std::shared_ptr<Stream>> Engine::StopServing(const absl::Status& reason) {
  {
    const Lock lock(mutex_);
    serving_.Update(reason);
  }
  return OpenStreams();
}

void Engine::Drain() {
  const absl::Status reason = absl::UnavailableError("the daemon is shutting down");
  // If a device has failed first, that is the reason to give.
  for (const auto& stream : StopServing(reason)) stream->Close(Serving());
}

absl::Status Engine::Serving() const {
  const Lock lock(mutex_);
  return serving_;
}

bool Engine::HasLostDevice() const {
  return std::ranges::any_of(stats_.devices, [](const DeviceStats& one) { return !one.healthy; });
}

absl::Status Engine::CheckDeviceError(size_t device, const absl::Status& error) {
  if (absl::IsInvalidArgument(error)) return error;  // The client's doing, not this device's.
  if (!absl::IsInternal(error)) return Annotate(error, names_[device]);
  absl::Status reason = absl::UnavailableError(
      absl::StrCat("device ", names_[device], " has failed: ", error.message()));
  stats_.devices[device].healthy = false;
  const std::vector<std::shared_ptr<Stream>> open = StopServing(reason);
  if (options_.on_device_lost) std::call_once(device_lost_, options_.on_device_lost, reason);
  for (const auto& stream : open) stream->Abort(reason);
  return reason;
}

EngineReport Engine::Report() const {
  EngineReport report;
  const Clock::time_point now = Clock::now();
  for (size_t i = 0; i < devices_.size(); ++i) {
    const DeviceStats& stats = stats_.devices[i];
    report.devices.push_back({.name = names_[i],
                              .description = devices_[i]->traits().description,
                              .healthy = stats.healthy,
                              .frames = stats.frames,
                              .host_decoded_frames = stats.host_decoded_frames,
                              .input_bytes = stats.input_bytes,
                              .result_bytes = stats.result_bytes,
                              .frames_per_second = stats.rate.PerSecond(now),
                              .queued_batches = dispatcher_.WaitingPieces(i),
                              .geometry_bytes = registry_.ResidentBytes(i)});
    report.frames_per_second += report.devices.back().frames_per_second;
  }
  report.geometries = registry_.List().size();
  report.backlog_frames = dispatcher_.BacklogFrames();
  report.held_input_bytes = input_pool_.held();
  report.held_result_bytes = result_pool_.held();
  report.evictions = registry_.evictions();
  report.viewers = topics_.Viewers();
  std::map<std::tuple<std::string, Priority, std::string, bool>, StreamReport> by_label;
  for (const auto& stream : OpenStreams()) {
    const StreamLabel& label = stream->plan().label;
    StreamReport& group = by_label[{label.name, label.priority, label.owner.name(), label.shared}];
    group.label = label;
    group.frames += stream->answered_frames();
    ++group.streams;
    ++report.open_streams;
  }
  for (auto& [label, group] : by_label) report.streams.push_back(std::move(group));
  return report;
}

}  // namespace powderd::server
