#include "server/engine/benchmark.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <future>
#include <memory>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/base/compared_part.h"
#include "kernels/base/parallel.h"
#include "kernels/base/status_macros.h"
#include "server/engine/feeder.h"
#include "server/engine/out_of_memory.h"

namespace powderd::server {
namespace {

constexpr double kMaxSeconds = 30;
constexpr double kWarmUpSeconds = 0.25;
constexpr double kLinkSeconds = 0.125;
constexpr size_t kAlignment = 16;
// A GPU reads from more memory than any cache holds, unless the chunks are tiny.
constexpr size_t kGpuPoolBytes = 256 << 20;
constexpr size_t kMaxPoolFrames = 1 << 20;
constexpr size_t kMaxFirstPassBytes = 512 << 20;
constexpr size_t kMaxRoomBytes = 1 << 30;
// One batch that runs, one that waits, and one on its way back.
constexpr size_t kBatchesPerSlot = 3;
constexpr int kMaxFeeders = 8;

bool IsGpu(const Device* device) { return device->traits().name != "cpu"; }

size_t AlignedSize(const Frame& frame) {
  return (frame.chunk.size() + kAlignment - 1) / kAlignment * kAlignment;
}

// Copies of the sample, back to back in pinned memory.
struct Pool {
  std::unique_ptr<HostBuffer> buffer;
  std::vector<ByteSpan> pieces;
  std::vector<Frame> frames;
  size_t mean_frame_bytes = 1;
};

absl::StatusOr<std::shared_ptr<const Pool>> MakePool(Engine& engine,
                                                     std::span<const Frame> sample) {
  size_t sample_bytes = 0;
  for (const Frame& frame : sample) sample_bytes += AlignedSize(frame);
  sample_bytes = std::max(sample_bytes, kAlignment);
  const std::vector<Device*>& devices = engine.devices();
  size_t device = 0;
  size_t copies = 1;
  if (const auto gpu = std::ranges::find_if(devices, IsGpu); gpu != devices.end()) {
    device = gpu - devices.begin();
    copies = std::min((kGpuPoolBytes + sample_bytes - 1) / sample_bytes,
                      std::max<size_t>(kMaxPoolFrames / sample.size(), 1));
  }
  auto buffer = devices[device]->NewHostBuffer(copies * sample_bytes);
  if (!buffer.ok()) return engine.CheckDeviceError(device, buffer.status());

  auto pool = std::make_shared<Pool>();
  pool->buffer = *std::move(buffer);
  pool->mean_frame_bytes = std::max<size_t>(sample_bytes / sample.size(), 1);
  pool->pieces.resize(copies * sample.size());
  uint8_t* next = pool->buffer->bytes().data();
  for (size_t i = 0; i < pool->pieces.size(); ++i) {
    Frame frame = sample[i % sample.size()];
    uint8_t* end = next;
    for (const ByteSpan piece : frame.chunk.pieces) end = std::ranges::copy(piece, end).out;
    pool->pieces[i] = ByteSpan(next, end);
    next += AlignedSize(frame);
    std::fill(end, next, 0);
    frame.chunk.pieces = {&pool->pieces[i], 1};
    frame.chunk.pinned = true;
    pool->frames.push_back(frame);
  }
  return pool;
}

absl::StatusOr<std::optional<LinkSpeeds>> MeasureLinks(Engine& engine, HostBuffer& buffer) {
  std::optional<LinkSpeeds> total;
  std::set<std::string> seen;
  for (size_t i = 0; i < engine.devices().size(); ++i) {
    Device& device = *engine.devices()[i];
    if (!seen.insert(device.traits().name).second) continue;
    const auto speed = device.MeasureLink(buffer, kLinkSeconds);
    if (!speed.ok()) return engine.CheckDeviceError(i, speed.status());
    if (const std::optional<LinkSpeeds>& link = *speed) {
      if (!total) total.emplace();
      total->upload += link->upload;
      total->download += link->download;
    }
  }
  return total;
}

// One frame's answer.
struct Row {
  const Results* results = nullptr;
  size_t index = 0;
};

bool SameLists(const Lists& a, size_t a_row, const Lists& b, size_t b_row, uint64_t pass) {
  if (a.found.empty()) return true;
  if (a.found[a_row] != b.found[b_row]) return false;
  const ByteSpan x = (*a.entries)[a_row];
  if (x.empty()) return true;
  const auto [start, count] = ComparedPart(x.size(), pass);
  return std::ranges::equal(x.subspan(start, count),
                            ByteSpan((*b.entries)[b_row]).subspan(start, count));
}

bool SameBits(const StreamPlan& plan, const Row& a, const Row& b, uint64_t pass) {
  for (size_t g = 0; g < plan.row_bytes.size(); ++g) {
    const Patterns& x = a.results->patterns[g];
    const Patterns& y = b.results->patterns[g];
    const size_t bytes = plan.row_bytes[g];
    const auto [start, count] = ComparedPart(bytes, pass);
    if (x.invalid_pixels[a.index] != y.invalid_pixels[b.index]) return false;
    for (size_t kind = 0; kind < kListKinds; ++kind) {
      if (!SameLists(x.lists[kind], a.index, y.lists[kind], b.index, pass)) return false;
    }
    for (size_t i = 0; i < x.arrays.size(); ++i) {
      if (std::memcmp(&x.arrays[i][a.index * bytes + start], &y.arrays[i][b.index * bytes + start],
                      count) != 0) {
        return false;
      }
    }
  }
  return true;
}

// Keeps every slot of the engine busy with the frames of a pool.
class LoadGenerator {
 public:
  LoadGenerator(const Engine& engine, const EngineBenchmark& benchmark, std::span<Feeder> feeders,
                std::shared_ptr<const Pool> pool, const std::vector<Results>& first_pass)
      : benchmark_(benchmark), feeders_(feeders), pool_(std::move(pool)) {
    for (const Results& results : first_pass) {
      for (size_t i = 0; i < results.frame_ids.size(); ++i) expected_.push_back({&results, i});
    }
    for (const Device* device : engine.devices()) {
      const DeviceTraits& traits = device->traits();
      const size_t batch_frames = std::max<size_t>(
          std::min({traits.batch_frames, traits.batch_input_bytes / pool_->mean_frame_bytes,
                    traits.batch_result_bytes / feeders[0].plan().most_frame_bytes()}),
          1);
      request_frames_ = std::max(request_frames_, batch_frames);
      window_frames_ += kBatchesPerSlot * traits.slots * batch_frames;
    }
  }

  // Has the results written to pinned memory, as those of a stream with a ring are.
  absl::Status AddRooms(Device& gpu) {
    // A feeder has its window unanswered, and one request more.
    const size_t rooms = (FeederWindow() - 1) / request_frames_ + 2;
    const size_t bytes = feeders_.size() * rooms * RoomBytes();
    if (bytes > kMaxRoomBytes) return absl::OkStatus();
    POWDERD_ASSIGN_OR_RETURN(std::shared_ptr<HostBuffer> buffer, gpu.NewHostBuffer(bytes));
    rooms_ = buffer->bytes();
    owner_ = std::make_shared<std::pair<decltype(pool_), decltype(buffer)>>(pool_, buffer);
    return absl::OkStatus();
  }

  // Submits for `seconds`, and at least enough to fill every slot. Returns the frames answered.
  absl::StatusOr<uint64_t> Run(double seconds) {
    const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
    submitted_ = 0;
    answered_ = 0;
    std::vector<std::future<absl::Status>> runs;
    for (Feeder& feeder : feeders_) {
      const size_t share = rooms_.size() / feeders_.size();
      const std::span<uint8_t> rooms = rooms_.subspan(runs.size() * share, share);
      runs.push_back(std::async(std::launch::async, [&, rooms] {
        size_t requests = 0;
        return feeder.Feed(
            FeederWindow(),
            [&]() -> std::optional<Request> {
              const bool done = Clock::now() >= deadline && submitted_ >= window_frames_;
              if (done || benchmark_.cancelled()) return std::nullopt;
              Request request = NextRequest();
              if (!rooms.empty()) {
                request.result_room =
                    rooms.subspan(requests++ * RoomBytes() % rooms.size(), RoomBytes());
              }
              return request;
            },
            [&](const Results& results) { Check(feeder.plan(), results); });
      }));
    }
    absl::Status status;
    for (auto& run : runs) status.Update(run.get());
    POWDERD_RETURN_IF_ERROR(status);
    if (benchmark_.cancelled()) return absl::CancelledError("the benchmark was cancelled");
    return answered_.load();
  }

  uint64_t differing_frames() const { return differing_; }

 private:
  size_t FeederWindow() const { return window_frames_ / feeders_.size() + 1; }
  size_t RoomBytes() const { return request_frames_ * feeders_[0].plan().frame_result_bytes; }

  Request NextRequest() {
    Request request;
    request.owner = owner_;
    request.frames.reserve(request_frames_);
    const size_t first = submitted_.fetch_add(request_frames_);
    for (size_t i = first; i < first + request_frames_; ++i) {
      request.frames.push_back(pool_->frames[i % pool_->frames.size()]);
      request.frames.back().id = i;
    }
    return request;
  }

  void Check(const StreamPlan& plan, const Results& results) {
    for (size_t i = 0; i < results.frame_ids.size(); ++i) {
      const uint64_t id = results.frame_ids[i];
      if (!SameBits(plan, {&results, i}, expected_[id % expected_.size()], id / expected_.size()))
        ++differing_;
    }
    answered_ += results.frame_ids.size();
  }

  const EngineBenchmark& benchmark_;
  std::span<Feeder> feeders_;
  std::shared_ptr<const Pool> pool_;
  std::span<uint8_t> rooms_;
  std::shared_ptr<const void> owner_ = pool_;  // Of both.
  std::vector<Row> expected_;                  // For each frame of the sample.
  size_t request_frames_ = 1;
  size_t window_frames_ = 0;
  std::atomic<uint64_t> submitted_ = 0;
  std::atomic<uint64_t> answered_ = 0;
  std::atomic<uint64_t> differing_ = 0;
};

absl::StatusOr<std::vector<Results>> FirstPass(Feeder& feeder,
                                               const std::shared_ptr<const Pool>& pool,
                                               size_t frames) {
  std::optional<Request> request = Request{};
  request->owner = pool;
  request->frames.assign(pool->frames.data(), pool->frames.data() + frames);
  std::vector<Results> answers;
  POWDERD_RETURN_IF_ERROR(feeder.Feed(
      frames, [&] { return std::exchange(request, std::nullopt); },
      [&](Results results) { answers.push_back(std::move(results)); }));
  return answers;
}

absl::StatusOr<EngineMeasurement> Measure(Engine& engine, const EngineBenchmark& benchmark) {
  // The feeders also compare the results. On the CPU one is enough, and more would take its cores.
  const int feeder_count = std::ranges::any_of(engine.devices(), IsGpu)
                               ? std::clamp(UsableCores() / 2, 1, kMaxFeeders)
                               : 1;
  std::vector<Feeder> feeders;
  for (int i = 0; i < feeder_count; ++i) {
    POWDERD_ASSIGN_OR_RETURN(Feeder feeder,
                             Feeder::Open(engine, benchmark.geometries, benchmark.options));
    feeders.push_back(std::move(feeder));
  }
  const size_t first_pass_bytes = benchmark.frames.size() * feeders[0].plan().most_frame_bytes();
  if (first_pass_bytes > kMaxFirstPassBytes) {
    return absl::ResourceExhaustedError(absl::StrCat("the results of these chunks take ",
                                                     first_pass_bytes, " bytes; the limit is ",
                                                     kMaxFirstPassBytes));
  }

  EngineMeasurement measurement;
  POWDERD_ASSIGN_OR_RETURN(const auto pool, MakePool(engine, benchmark.frames));
  POWDERD_ASSIGN_OR_RETURN(measurement.link, MeasureLinks(engine, *pool->buffer));
  POWDERD_ASSIGN_OR_RETURN(measurement.first_pass,
                           FirstPass(feeders[0], pool, benchmark.frames.size()));
  LoadGenerator load(engine, benchmark, feeders, pool, measurement.first_pass);
  if (const auto gpu = std::ranges::find_if(engine.devices(), IsGpu);
      gpu != engine.devices().end()) {
    const absl::Status status = load.AddRooms(**gpu);
    if (!status.ok()) return engine.CheckDeviceError(gpu - engine.devices().begin(), status);
  }
  POWDERD_RETURN_IF_ERROR(load.Run(std::min(benchmark.seconds, kWarmUpSeconds)).status());
  const Clock::time_point start = Clock::now();
  POWDERD_ASSIGN_OR_RETURN(measurement.frames, load.Run(benchmark.seconds));
  measurement.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  measurement.differing_frames = load.differing_frames();
  return measurement;
}

}  // namespace

absl::StatusOr<EngineMeasurement> MeasureEngine(Engine& engine, const EngineBenchmark& benchmark) {
  const bool seconds_in_range = benchmark.seconds > 0 && benchmark.seconds <= kMaxSeconds;
  if (!seconds_in_range) {
    return absl::InvalidArgumentError(absl::StrCat(
        "seconds is ", benchmark.seconds, ", but must be above 0 and at most ", kMaxSeconds));
  }
  if (benchmark.frames.empty()) return absl::InvalidArgumentError("the benchmark has no chunks");
  return CatchOutOfMemory([&] { return Measure(engine, benchmark); });
}

}  // namespace powderd::server
