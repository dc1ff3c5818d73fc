// How many frames a second the engine can deal, collect and return when its devices do no work.
//
//   dispatcher_bench [--json] [--seconds 2] [--devices 8] [--streams 8] [--request-frames 256]
//
// Each stream sends places in a ring, as a local client does, and gets 1000 float32 bins a frame.
// The devices have a GPU's slots and batch sizes. They only mark each row with its frame's place,
// and every answer is checked by that mark.
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <future>
#include <iostream>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "kernels/base/parallel.h"
#include "kernels/base/status_macros.h"
#include "server/engine/feeder.h"
#include "server/main/memory.h"

namespace powderd::server {
namespace {

constexpr size_t kBins = 1000;
constexpr size_t kRowBytes = kBins * sizeof(float);
constexpr size_t kChunkBytes = 150'000;
constexpr size_t kRingChunks = 3500;  // 512 MiB, which is never touched.
constexpr size_t kBatchFrames = 256;

struct Settings {
  bool json = false;
  std::map<std::string, double> numbers = {
      {"--seconds", 2}, {"--devices", 8}, {"--streams", 8}, {"--request-frames", 256}};

  size_t Count(const char* flag) const { return static_cast<size_t>(numbers.at(flag)); }
};

class IdleGeometry final : public ResidentGeometry {
 public:
  absl::StatusOr<std::shared_ptr<const Integrator>> Prepare(
      const IntegrationOptions& /*options*/) override {
    return std::make_shared<Integrator>();
  }
  uint64_t bytes() const override { return 0; }
};

class IdleSlot final : public Slot {
 public:
  absl::StatusOr<BatchView> Run(std::span<const std::shared_ptr<const Integrator>> /*integrators*/,
                                std::span<const Chunk> chunks,
                                std::span<const Destination> /*destinations*/) override {
    for (size_t i = 0; i < chunks.size(); ++i) {
      const auto place = reinterpret_cast<uintptr_t>(chunks[i].pieces[0].data());
      std::memcpy(&rows_[i * kRowBytes], &place, sizeof place);
    }
    return BatchView{.frames = statuses_,
                     .patterns = {{.arrays = {rows_}, .invalid_pixels = invalid_pixels_}}};
  }

 private:
  std::vector<uint8_t> rows_ = std::vector<uint8_t>(kBatchFrames * kRowBytes);
  std::vector<absl::Status> statuses_ = std::vector<absl::Status>(kBatchFrames);
  std::vector<uint32_t> invalid_pixels_ = std::vector<uint32_t>(kBatchFrames);
};

class IdleDevice final : public Device {
 public:
  const DeviceTraits& traits() const override { return traits_; }
  absl::StatusOr<std::shared_ptr<ResidentGeometry>> MakeResident(
      std::shared_ptr<const ExactGeometry> /*geometry*/) override {
    return std::make_shared<IdleGeometry>();
  }
  absl::StatusOr<std::unique_ptr<Slot>> NewSlot() override { return std::make_unique<IdleSlot>(); }
  absl::StatusOr<std::unique_ptr<HostBuffer>> NewHostBuffer(size_t /*bytes*/) override {
    return absl::UnimplementedError("the benchmark brings its own ring");
  }
  absl::StatusOr<std::optional<LinkSpeeds>> MeasureLink(HostBuffer& /*buffer*/,
                                                        double /*seconds*/) override {
    return std::nullopt;
  }

 private:
  DeviceTraits traits_ = {.name = "idle",
                          .description = "no hardware",
                          .slots = 8,
                          .batch_frames = kBatchFrames,
                          .batch_input_bytes = 32 << 20,
                          .batch_result_bytes = 16 << 20};
};

GeometryRequest OnePixel() {
  MatrixSource source;
  source.bins = kBins;
  source.matrix = {.column_starts = {0, 1}, .bin_indices = {0}, .weights = {1}};
  GeometryRequest request;
  request.source = std::move(source);
  request.shape = FrameShape{1, 1};
  return request;
}

// Feeds one stream until `end`, and returns once all its frames are answered.
absl::Status Feed(Engine& engine, const std::string& geometry, const uint8_t* ring,
                  size_t request_frames, Clock::time_point end) {
  POWDERD_ASSIGN_OR_RETURN(Feeder feeder, Feeder::Open(engine, {geometry}, {}));
  const auto place_of = [ring](uint64_t id) { return ring + id % kRingChunks * kChunkBytes; };
  uint64_t sent = 0;
  uint64_t answered = 0;
  uint64_t wrong = 0;
  const auto produce = [&]() -> std::optional<Request> {
    if (Clock::now() >= end) return std::nullopt;
    Request request;
    request.pieces.resize(request_frames);
    request.frames.resize(request_frames);
    for (size_t i = 0; i < request_frames; ++i, ++sent) {
      request.pieces[i] = {place_of(sent), kChunkBytes};
      request.frames[i].id = sent;
      request.frames[i].chunk.pieces = {&request.pieces[i], 1};
      request.frames[i].chunk.pinned = true;
    }
    return request;
  };
  const auto consume = [&](const Results& results) {
    for (size_t i = 0; i < results.frame_ids.size(); ++i, ++answered) {
      uintptr_t mark = 0;
      std::memcpy(&mark, &results.patterns[0].arrays[0][i * kRowBytes], sizeof mark);
      const bool right = mark == reinterpret_cast<uintptr_t>(place_of(answered));
      if (!right || results.frame_ids[i] != answered) ++wrong;
    }
  };
  POWDERD_RETURN_IF_ERROR(feeder.Feed(kRingChunks, produce, consume));
  if (wrong == 0 && answered == sent) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrFormat("%d frames were sent, %d answered, and %d wrongly", sent, answered, wrong));
}

double ProcessorSeconds() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         1e-6 * static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

absl::Status Measure(const Settings& settings) {
  std::vector<std::unique_ptr<Device>> devices(settings.Count("--devices"));
  for (auto& device : devices) device = std::make_unique<IdleDevice>();
  POWDERD_ASSIGN_OR_RETURN(const auto engine, Engine::Create(std::move(devices), {}));
  POWDERD_ASSIGN_OR_RETURN(const Registration made, engine->registry().Register(OnePixel()));
  const auto ring = std::make_unique_for_overwrite<uint8_t[]>(kRingChunks * kChunkBytes);

  const double processor_before = ProcessorSeconds();
  const Clock::time_point start = Clock::now();
  const auto end = start + std::chrono::duration_cast<Clock::duration>(
                               std::chrono::duration<double>(settings.numbers.at("--seconds")));
  std::vector<std::future<absl::Status>> streams(settings.Count("--streams"));
  for (auto& stream : streams) {
    stream = std::async(std::launch::async, Feed, std::ref(*engine), made.geometry->name(),
                        ring.get(), settings.Count("--request-frames"), end);
  }
  for (auto& stream : streams) POWDERD_RETURN_IF_ERROR(stream.get());
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  const double processor_seconds = ProcessorSeconds() - processor_before;

  uint64_t frames = 0;
  uint64_t least = UINT64_MAX;
  for (const DeviceReport& device : engine->Report().devices) {
    frames += device.frames;
    least = std::min(least, device.frames);
  }
  if (frames == 0) return absl::InvalidArgumentError("no frame was sent in that time");
  const double rate = static_cast<double>(frames) / seconds;
  const double cost = 1e6 * processor_seconds / static_cast<double>(frames);
  const double share = static_cast<double>(least) / static_cast<double>(frames);
  if (settings.json) {
    std::cout << absl::StrFormat(
        R"({"frames_per_second": %.0f, "frames": %d, "seconds": %.3f, "cores": %d, "devices": %d, )"
        R"("streams": %d, "request_frames": %d, "cpu_microseconds_per_frame": %.3f, )"
        R"("least_device_share": %.4f})",
        rate, frames, seconds, UsableCores(), settings.Count("--devices"), streams.size(),
        settings.Count("--request-frames"), cost, share);
  } else {
    std::cout << absl::StrFormat("%.0f frames/s on %d cores, %.2f us of processor time a frame",
                                 rate, UsableCores(), cost);
  }
  std::cout << "\n";
  return absl::OkStatus();
}

bool Parse(std::span<char*> words, Settings& settings) {
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string flag = words[i];
    if (flag == "--json") {
      settings.json = true;
      continue;
    }
    const auto number = settings.numbers.find(flag);
    ++i;
    const bool valid = number != settings.numbers.end() && i < words.size() &&
                       absl::SimpleAtod(words[i], &number->second) &&
                       number->second >= (flag == "--seconds" ? 0.01 : 1) && number->second <= 4096;
    if (!valid) return false;
  }
  return true;
}

}  // namespace
}  // namespace powderd::server

int main(int argc, char** argv) {
  powderd::server::Settings settings;
  if (!Parse(std::span(argv, argc).subspan(1), settings)) {
    std::cerr << "usage: dispatcher_bench [--json] [--seconds S] [--devices N] [--streams N] "
                 "[--request-frames N]\n";
    return 2;
  }
  powderd::server::KeepFreedMemory();  // As the daemon does.
  const absl::Status status = Measure(settings);
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
