// A device that does next to nothing, when and how a test tells it to, and an engine around it.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "server/engine/engine.h"

namespace powderd::server {

// Where threads can be held up.
class Gate {
 public:
  void Close();
  void Open();
  // Returns when the gate is open.
  void Pass();
  int waiting() const;

 private:
  mutable std::mutex mutex_;
  std::condition_variable opened_;
  bool closed_ = false;
  int waiting_ = 0;
};

// A chunk that starts with this byte is damaged.
inline constexpr uint8_t kBadByte = 255;

// Every value of a frame's output number k is its first byte * its monitor + k, in float32. Its
// count of invalid pixels is that byte. Set the hooks before the engine uses them.
class FakeDevice final : public Device {
 public:
  explicit FakeDevice(DeviceTraits traits) : traits_(std::move(traits)) {}

  const DeviceTraits& traits() const override { return traits_; }
  absl::StatusOr<std::shared_ptr<ResidentGeometry>> MakeResident(
      std::shared_ptr<const ExactGeometry> geometry) override;
  absl::StatusOr<std::unique_ptr<Slot>> NewSlot() override;
  absl::StatusOr<std::unique_ptr<HostBuffer>> NewHostBuffer(size_t bytes) override;
  absl::StatusOr<std::optional<LinkSpeeds>> MeasureLink(HostBuffer& buffer,
                                                        double seconds) override;
  absl::StatusOr<std::unique_ptr<Pin>> PinMemory(std::span<uint8_t> memory) override {
    return on_pin(memory);
  }

  static constexpr uint64_t kGeometryBytes = 1000;
  static constexpr uint64_t kVarianceBytes = 600;  // More, once an error model is prepared.
  static constexpr double kLinkBytesPerSecond = 5e10;

  Gate run_gate;
  Gate resident_gate;
  Gate prepare_gate;
  // Called past the gates. An error is what the device then returns.
  std::function<absl::Status(std::span<const Chunk>)> on_run = [](auto) {
    return absl::OkStatus();
  };
  std::function<absl::Status()> on_resident = [] { return absl::OkStatus(); };
  std::function<absl::Status()> on_prepare = [] { return absl::OkStatus(); };
  std::function<absl::StatusOr<std::unique_ptr<Pin>>(std::span<uint8_t>)> on_pin = [](auto) {
    return nullptr;
  };

 private:
  DeviceTraits traits_;
};

DeviceTraits FakeTraits(int slots, size_t batch_frames, std::string description = "fake");

// Equal `bins` make equal geometries.
GeometryRequest SmallGeometry(uint32_t bins, FrameShape shape = {2, 2});

// The first byte of the chunk that MakeRequest gives frame `id`.
constexpr uint8_t ByteOf(uint64_t id) { return id % 250; }

// Frames `first_id` and on. `claimed_bytes` is what the request says that it holds.
Request MakeRequest(uint64_t first_id, size_t frames, size_t claimed_bytes = 0);

// Polls until `condition` holds. Returns false if that takes a minute.
bool Eventually(const std::function<bool()>& condition);

// A stream, for a test's own thread to wait on.
class TestStream {
 public:
  TestStream(Engine& engine, const std::vector<std::string>& geometries,
             const IntegrationOptions& options, StreamLabel label = {});

  Stream* operator->() { return stream_.get(); }
  void Cancel() { stream_.reset(); }

  // These wait for notifications, so one that is missing makes them throw after a minute.
  // Takes and releases results until they hold at least `frames`, or the stream has ended.
  std::vector<Results> Take(size_t frames);
  std::vector<uint64_t> TakeIds(size_t frames);
  absl::Status WaitForEnd();

 private:
  struct Bell;

  void Wait();

  std::shared_ptr<Bell> bell_;
  std::shared_ptr<Stream> stream_;
};

// An engine on fake devices, with one geometry of kBins bins.
struct Rig {
  static constexpr uint32_t kBins = 4;

  // No queue counts as stalled and no live stream is forgotten, however slow the machine.
  static EngineOptions Options();

  explicit Rig(const std::vector<DeviceTraits>& traits, EngineOptions options = Options());
  ~Rig();

  std::string Register(uint32_t bins);
  TestStream Open(const IntegrationOptions& options = {}) { return {*engine, {name}, options}; }
  TestStream OpenAs(StreamLabel label) { return {*engine, {name}, {}, std::move(label)}; }
  uint64_t Frames(size_t device) const { return engine->Report().devices[device].frames; }

  std::vector<FakeDevice*> devices;
  std::unique_ptr<Engine> engine;
  std::string name;
};

std::vector<uint64_t> Ids(uint64_t first, size_t count);

}  // namespace powderd::server
