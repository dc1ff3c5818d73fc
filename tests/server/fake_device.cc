#include "tests/server/fake_device.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <utility>

#include "kernels/base/status_macros.h"
#include "kernels/exact/exact_geometry.h"

namespace powderd::server {
namespace {

constexpr std::chrono::minutes kPatience{1};

struct FakeIntegrator final : Integrator {
  FakeIntegrator(const FakeDevice& device, size_t bins, size_t pixels, size_t outputs)
      : device(device), bins(bins), pixels(pixels), outputs(outputs) {}

  const FakeDevice& device;
  size_t bins;
  size_t pixels;
  size_t outputs;
};

class FakeGeometry final : public ResidentGeometry {
 public:
  FakeGeometry(FakeDevice& device, const Geometry& geometry)
      : device_(device), bins_(geometry.bins()), pixels_(geometry.shape.pixels()) {}

  absl::StatusOr<std::shared_ptr<const Integrator>> Prepare(
      const IntegrationOptions& options) override {
    device_.prepare_gate.Pass();
    POWDERD_RETURN_IF_ERROR(device_.on_prepare());
    if (options.error_model != ErrorModel::kNone) table_bytes_ = FakeDevice::kVarianceBytes;
    return std::make_shared<FakeIntegrator>(device_, bins_, pixels_, options.outputs.size());
  }

  uint64_t bytes() const override { return FakeDevice::kGeometryBytes + table_bytes_; }

 private:
  FakeDevice& device_;
  size_t bins_;
  size_t pixels_;
  std::atomic<uint64_t> table_bytes_ = 0;
};

class FakeSlot final : public Slot {
 public:
  explicit FakeSlot(FakeDevice& device) : device_(device) {}

  absl::StatusOr<BatchView> Run(std::span<const std::shared_ptr<const Integrator>> integrators,
                                std::span<const Chunk> chunks,
                                std::span<const Destination> /*destinations*/) override {
    device_.run_gate.Pass();
    POWDERD_RETURN_IF_ERROR(device_.on_run(chunks));
    statuses_.clear();
    invalid_.clear();
    const size_t pixels = static_cast<const FakeIntegrator&>(*integrators.front()).pixels;
    for (const Chunk& chunk : chunks) {
      const uint8_t byte = chunk.pieces[0][0];
      statuses_.push_back(byte == kBadByte ? absl::InvalidArgumentError("damaged")
                                           : absl::OkStatus());
      invalid_.push_back(byte == kBadByte ? 0 : byte % pixels);
    }
    arrays_.clear();
    BatchView view{.frames = statuses_, .patterns = {}};
    // It claims that the host has decoded the frames with a monitor of 2.
    view.host_decoded_frames = std::ranges::count(chunks, 2.0, &Chunk::monitor);
    for (const auto& any : integrators) {
      const auto& integrator = static_cast<const FakeIntegrator&>(*any);
      if (&integrator.device != &device_) return absl::InternalError("another's integrator");
      PatternsView& patterns = view.patterns.emplace_back();
      patterns.invalid_pixels = invalid_;
      for (size_t k = 0; k < integrator.outputs; ++k) {
        std::vector<float>& array = arrays_.emplace_back();
        array.reserve(chunks.size() * integrator.bins);
        for (size_t i = 0; i < chunks.size(); ++i) {
          array.insert(array.end(), integrator.bins,
                       statuses_[i].ok()
                           ? static_cast<float>(chunks[i].pieces[0][0] * chunks[i].monitor + k)
                           : std::numeric_limits<float>::quiet_NaN());
        }
        patterns.arrays.emplace_back(reinterpret_cast<const uint8_t*>(array.data()),
                                     array.size() * sizeof(float));
      }
    }
    return view;
  }

 private:
  FakeDevice& device_;
  std::vector<absl::Status> statuses_;
  std::vector<uint32_t> invalid_;
  std::vector<std::vector<float>> arrays_;
};

// Untouched memory, so that a large one costs nothing until it is used.
class FakeBuffer final : public HostBuffer {
 public:
  explicit FakeBuffer(size_t size) : bytes_(std::allocator<uint8_t>().allocate(size), size) {}
  ~FakeBuffer() override { std::allocator<uint8_t>().deallocate(bytes_.data(), bytes_.size()); }
  std::span<uint8_t> bytes() override { return bytes_; }

 private:
  std::span<uint8_t> bytes_;
};

}  // namespace

void Gate::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
}

void Gate::Open() {
  const std::scoped_lock lock(mutex_);
  closed_ = false;
  opened_.notify_all();
}

void Gate::Pass() {
  std::unique_lock lock(mutex_);
  ++waiting_;
  opened_.wait(lock, [this] { return !closed_; });
  --waiting_;
}

int Gate::waiting() const {
  const std::scoped_lock lock(mutex_);
  return waiting_;
}

absl::StatusOr<std::shared_ptr<ResidentGeometry>> FakeDevice::MakeResident(
    std::shared_ptr<const ExactGeometry> geometry) {
  resident_gate.Pass();
  POWDERD_RETURN_IF_ERROR(on_resident());
  return std::make_shared<FakeGeometry>(*this, geometry->geometry());
}

absl::StatusOr<std::unique_ptr<Slot>> FakeDevice::NewSlot() {
  return std::make_unique<FakeSlot>(*this);
}

absl::StatusOr<std::unique_ptr<HostBuffer>> FakeDevice::NewHostBuffer(size_t bytes) {
  return std::make_unique<FakeBuffer>(bytes);
}

absl::StatusOr<std::optional<LinkSpeeds>> FakeDevice::MeasureLink(HostBuffer& /*buffer*/,
                                                                  double /*seconds*/) {
  if (traits_.name == "cpu") return std::nullopt;
  return LinkSpeeds{.upload = kLinkBytesPerSecond, .download = kLinkBytesPerSecond / 2};
}

DeviceTraits FakeTraits(int slots, size_t batch_frames, std::string description) {
  return {.name = "cpu",
          .description = std::move(description),
          .slots = slots,
          .batch_frames = batch_frames,
          .batch_input_bytes = 32 << 20,
          .batch_result_bytes = 16 << 20};
}

GeometryRequest SmallGeometry(uint32_t bins, FrameShape shape) {
  MatrixSource source;
  source.bins = bins;
  source.matrix.column_starts.resize(shape.pixels() + 1);
  std::iota(source.matrix.column_starts.begin(), source.matrix.column_starts.end(), 0);
  source.matrix.bin_indices.assign(shape.pixels(), 0);
  source.matrix.weights.assign(shape.pixels(), 1);
  GeometryRequest request;
  request.source = std::move(source);
  request.shape = shape;
  return request;
}

Request MakeRequest(uint64_t first_id, size_t frames, size_t claimed_bytes) {
  auto bytes = std::make_shared<std::vector<uint8_t>>(frames);
  Request request;
  request.pieces.resize(frames);
  request.frames.resize(frames);
  for (size_t i = 0; i < frames; ++i) {
    (*bytes)[i] = ByteOf(first_id + i);
    request.pieces[i] = {&(*bytes)[i], 1};
    request.frames[i].id = first_id + i;
    request.frames[i].chunk.pieces = {&request.pieces[i], 1};
  }
  request.owner = std::move(bytes);
  request.owned_bytes = claimed_bytes;
  return request;
}

bool Eventually(const std::function<bool()>& condition) {
  const Clock::time_point deadline = Clock::now() + kPatience;
  while (!condition()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

struct TestStream::Bell {
  std::mutex mutex;
  std::condition_variable changed;
  int notifications = 0;
};

TestStream::TestStream(Engine& engine, const std::vector<std::string>& geometries,
                       const IntegrationOptions& options, StreamLabel label)
    : bell_(std::make_shared<Bell>()) {
  const auto notify = [bell = bell_] {
    const std::scoped_lock lock(bell->mutex);
    ++bell->notifications;
    bell->changed.notify_all();
  };
  stream_ = engine.Open(geometries, options, notify, std::move(label)).value();
}

void TestStream::Wait() {
  std::unique_lock lock(bell_->mutex);
  if (!bell_->changed.wait_for(lock, kPatience, [this] { return bell_->notifications > 0; })) {
    throw std::runtime_error("the stream sent no notification");
  }
  bell_->notifications = 0;
}

std::vector<Results> TestStream::Take(size_t frames) {
  std::vector<Results> taken;
  for (size_t count = 0; count < frames && !stream_->End();) {
    if (std::optional<Results> results = stream_->Next()) {
      count += results->frame_ids.size();
      stream_->Release(*results);
      taken.push_back(*std::move(results));
    } else {
      Wait();
    }
  }
  return taken;
}

std::vector<uint64_t> TestStream::TakeIds(size_t frames) {
  std::vector<uint64_t> ids;
  for (const Results& results : Take(frames)) {
    ids.insert(ids.end(), results.frame_ids.begin(), results.frame_ids.end());
  }
  return ids;
}

absl::Status TestStream::WaitForEnd() {
  if (!Take(1).empty()) throw std::runtime_error("the stream gave results instead of ending");
  return stream_->End().value();
}

EngineOptions Rig::Options() {
  EngineOptions options;
  options.times.stall_patience = std::chrono::hours(1);
  options.times.stall_timeout = std::chrono::hours(1);
  options.times.live_memory = std::chrono::hours(1);
  options.residency.grace = {};
  return options;
}

Rig::Rig(const std::vector<DeviceTraits>& traits, EngineOptions options) {
  std::vector<std::unique_ptr<Device>> owned;
  for (const DeviceTraits& one : traits) {
    auto device = std::make_unique<FakeDevice>(one);
    devices.push_back(device.get());
    owned.push_back(std::move(device));
  }
  engine = Engine::Create(std::move(owned), std::move(options)).value();
  name = Register(kBins);
}

Rig::~Rig() {
  for (FakeDevice* device : devices) device->run_gate.Open();
}

std::string Rig::Register(uint32_t bins) {
  return engine->registry().Register(SmallGeometry(bins)).value().geometry->name();
}

std::vector<uint64_t> Ids(uint64_t first, size_t count) {
  std::vector<uint64_t> ids(count);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

}  // namespace powderd::server
