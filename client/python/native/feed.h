// The frames of a Python iterable, on their way from the thread that draws them to a job's.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "client/job/scan_source.h"
#include "client/python/native/rule_memory.h"
#include "client/python/native/runtime.h"
#include "kernels/base/mutex.h"

namespace powderd::python {

// Frames have their positions as ids. Those that are not of a scan get the daemon's pixel rule
// alone. Thread-safe.
class Feed final : public job::FrameSource {
 public:
  struct Scan {
    job::Options options;  // Those that name it.
    job::Picks picks;
  };
  struct Item {
    enum Kind : uint8_t {
      kOpen,    // No frame: it has a stream opened.
      kChunk,   // Its bytes never change.
      kPixels,  // Nor do these. They are large enough for several threads to copy.
      kLent,    // They may change once Ready() has returned.
      kMissing,
      kScan,
    };

    Kind kind = kChunk;
    client::PixelType type = client::PixelType::kFloat32;
    bool at_hand = false;  // The caller keeps its bytes anyway, so they take no room.
    bool doubles = false;  // Its pixels are float64, and are sent as float32.
    client::FrameChunk frame{};
    std::shared_ptr<Scan> scan{};
  };

  explicit Feed(std::shared_ptr<RuleMemory> rules) : rules_(std::move(rules)) {}

  // Gives the frames their ids, and never waits. Returns whether more are wanted at once.
  bool Put(std::span<Item> items);
  // Waits for room, for which it lets go of the GIL. False if no further frame is wanted.
  bool Ready();
  // What was put is still sent.
  void End();
  // Drops it.
  void Close();

  absl::StatusOr<job::Inputs> Open(const job::Options& options,
                                   std::span<const client::Geometry> registered) override;
  void Describe(const job::Options& options,
                formats::ResultDescription& description) const override;
  absl::Status Send(const job::Job& job, const job::PixelRule& rule, uint64_t first,
                    job::Feeder& feeder) override;

 private:
  bool HasRoom() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Says that the last ones are sent. Gives none after a while, and nothing at the end.
  std::optional<std::vector<Item>> Take();

  const std::shared_ptr<RuleMemory> rules_;
  Mutex mutex_;
  std::condition_variable filled_;
  std::condition_variable emptied_;
  std::vector<Item> items_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;  // Of `items_`, with a share for each.
  uint64_t next_id_ ABSL_GUARDED_BY(mutex_) = 0;
  bool lent_ ABSL_GUARDED_BY(mutex_) = false;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
};

// Python's handle on it.
struct FeedHandle {
  Local<Feed> feed;
  client::PixelType type = client::PixelType::kFloat32;  // Of the frames that follow.
};

}  // namespace powderd::python
