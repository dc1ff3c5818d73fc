// The engine's counters. Everything here is thread-safe.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/base/mutex.h"
#include "server/engine/messages.h"

namespace powderd::server {

// Events a second over the last five seconds.
class RateWindow {
 public:
  void Add(uint64_t events, Clock::time_point now);
  double PerSecond(Clock::time_point now) const;

 private:
  static constexpr std::chrono::milliseconds kTick{100};
  static constexpr int64_t kTicks = 50;

  struct Bucket {
    int64_t tick = 0;
    uint64_t events = 0;
  };

  mutable Mutex mutex_;
  std::array<Bucket, kTicks> buckets_ ABSL_GUARDED_BY(mutex_);
};

class LatencyHistogram {
 public:
  // The upper bounds of the buckets, in seconds. One more bucket takes the rest.
  static constexpr std::array kBounds = {25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 1e-3,
                                         25e-4, 5e-3,  0.01,   0.025,  0.05,   0.1,
                                         0.25,  0.5,   1.0,    2.5,    5.0,    10.0};

  void Add(Clock::duration duration);
  uint64_t count(size_t bucket) const { return counts_[bucket]; }
  double total_seconds() const { return static_cast<double>(nanoseconds_) * 1e-9; }

 private:
  std::array<std::atomic<uint64_t>, kBounds.size() + 1> counts_{};
  std::atomic<int64_t> nanoseconds_ = 0;
};

// The time that any number of waiters have waited together, with the waits that are not over yet.
class WaitClock {
 public:
  void Begin() { Change(1); }
  void End() { Change(-1); }
  double TotalSeconds() const;

 private:
  // The time is read under the lock, so that the total never goes down.
  void Change(int waiters);
  double UncountedSeconds(Clock::time_point now) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  int waiters_ ABSL_GUARDED_BY(mutex_) = 0;
  Clock::time_point counted_until_ ABSL_GUARDED_BY(mutex_);
  double total_seconds_ ABSL_GUARDED_BY(mutex_) = 0;
};

enum class Stage : uint8_t {
  kWait,     // From the arrival of a request until a worker takes its frames.
  kStaging,  // Copying and checking a batch on the host.
  kDevice,   // The rest of the slot's run.
  kCopy,     // Copying the results out of the slot.
  kSend,     // From then until the transport has taken them.
  kTotal,
};
inline constexpr size_t kStages = 6;

// As the metrics name them.
inline constexpr std::array kReductionNames = {"sigma_clip", "quantiles", "pixels", "peaks"};

struct DeviceStats {
  std::atomic<uint64_t> frames = 0;  // Those that gave a pattern.
  std::atomic<uint64_t> host_decoded_frames = 0;
  std::atomic<uint64_t> input_bytes = 0;
  std::atomic<uint64_t> result_bytes = 0;
  std::atomic<bool> healthy = true;
  RateWindow rate;
};

struct Stats {
  explicit Stats(size_t device_count) : devices(device_count) {}

  void AddLatency(Stage stage, Clock::duration duration) {
    stages[static_cast<size_t>(stage)].Add(duration);
  }

  std::vector<DeviceStats> devices;
  std::array<std::atomic<uint64_t>, kFrameFaults> frame_errors{};
  std::array<std::atomic<uint64_t>, kReductionNames.size()> reduced_frames{};
  std::atomic<uint64_t> cut_lists = 0;
  std::array<LatencyHistogram, kStages> stages;
  WaitClock backpressure;  // Streams that have no credit for more input.
  std::atomic<uint64_t> rings = 0;
  std::atomic<uint64_t> ring_bytes = 0;
};

}  // namespace powderd::server
