#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/job/scan_source.h"
#include "kernels/base/mutex.h"
#include "kernels/base/parallel.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

constexpr size_t kRunBytes = size_t{4} << 20;
constexpr uint64_t kMostPicksInRun = 1 << 12;
constexpr size_t kUnsentBytes = size_t{96} << 20;
// Threads that decode need room for their frames, or they would take turns.
constexpr size_t kDecodedBytesEach = size_t{48} << 20;
constexpr size_t kMaxDecodedBytes = size_t{2} << 30;
// One core copies about 5 GB/s out of the page cache, and a GPU takes ten times that.
constexpr int kMaxThreads = 10;

// Threads that wait for a disk use no core, so there are always a few.
int ThreadCount(bool decodes) {
  const int count = UsableCores();
  return decodes ? std::max(count, 2) : std::clamp(count * 2 / 3, 2, kMaxThreads);
}

// Each thread plans the next run of frames, which one does at a time, and reads it. The thread that
// completes the oldest run sends it, and those behind it that are ready.
class Sender {
 public:
  Sender(const ScanSource& source, const PixelRule& rule, uint64_t first, const Picks* picks,
         client::Stream& stream, int threads)
      : source_(source),
        picks_(picks),
        rule_(rule),
        scan_(source.scan()),
        frames_(picks != nullptr ? picks->places.size() : scan_.frames()),
        converted_bytes_(
            source.pixels().why_decoded().empty() ? 0 : scan_.shape().pixels() * sizeof(float)),
        stream_(stream),
        max_runs_(2 * threads),
        max_bytes_(scan_.decodes() ? std::min(threads * kDecodedBytesEach, kMaxDecodedBytes)
                                   : kUnsentBytes),
        next_(first) {}

  void Work() {
    try {
      while (Step()) {
      }
    } catch (const std::exception& error) {
      const Lock lock(mutex_);
      status_.Update(absl::InternalError(std::string("cannot read the scan: ") + error.what()));
      room_.notify_all();
    }
  }

  absl::Status status() {
    const Lock lock(mutex_);
    return status_;
  }

 private:
  struct Slot {
    uint64_t first = 0;
    size_t bytes = 0;
    std::optional<std::vector<formats::StoredFrame>> frames{};  // Once they are read.
  };

  // Of the frame that is sent at `position`.
  uint64_t Place(uint64_t position) const {
    return picks_ != nullptr ? picks_->places[position] : position;
  }
  uint64_t Number(uint64_t position) const { return scan_.selection()[Place(position)]; }

  // The most frames from `position` on that one run may have.
  uint64_t Longest(uint64_t position) const {
    uint64_t most = frames_ - position;
    if (converted_bytes_ > 0) most = std::min<uint64_t>(most, 1 + kRunBytes / converted_bytes_);
    if (picks_ == nullptr) return most;
    most = std::min(most, kMostPicksInRun);
    uint64_t count = 1;
    while (count < most && Place(position + count) == Place(position) + count) ++count;
    return count;
  }

  bool Step() {
    Lock planning(planning_);
    Lock lock(mutex_);
    if (next_ >= frames_) return false;
    room_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return !status_.ok() || (unsent_.size() < max_runs_ && unsent_bytes_ < max_bytes_);
    });
    if (!status_.ok()) return false;
    lock.unlock();
    const std::unique_ptr<formats::FrameRun> run =
        scan_.Plan(Place(next_), Place(next_) + Longest(next_), kRunBytes);
    const client::Buffer buffer =
        run->buffer_bytes() > 0 ? stream_.Allocate(run->buffer_bytes()) : client::Buffer();
    lock.lock();
    Slot& slot = unsent_.emplace_back(
        Slot{.first = next_, .bytes = std::max(run->bytes(), run->frames() * converted_bytes_)});
    unsent_bytes_ += slot.bytes;
    next_ += run->frames();
    lock.unlock();
    planning.unlock();

    std::vector<formats::StoredFrame> frames = std::move(*run).Read(buffer);
    for (size_t i = 0; converted_bytes_ > 0 && i < frames.size(); ++i) {
      Convert(Number(slot.first + i), frames[i]);
    }
    lock.lock();
    slot.frames = std::move(frames);
    if (&slot != &unsent_.front()) return true;
    while (status_.ok() && !unsent_.empty() && unsent_.front().frames) {
      Slot& oldest = unsent_.front();
      lock.unlock();
      const absl::Status sent = Send(oldest.first, *std::move(oldest.frames));
      lock.lock();
      status_.Update(sent);
      unsent_bytes_ -= oldest.bytes;
      unsent_.pop_front();
      room_.notify_all();
    }
    return true;
  }

  void Convert(uint64_t number, formats::StoredFrame& frame) const {
    if (frame.status != client::FrameStatus::kGood) return;
    absl::StatusOr<Pixels> values = source_.pixels().Values(rule_, number, frame);
    if (!values.ok()) {
      frame = {.status = client::FrameStatus::kBadChunk,
               .problem = absl::StrCat("frame ", number, ": ", values.status().message())};
      return;
    }
    const auto held = std::make_shared<const Pixels>(*std::move(values));
    frame = {.chunk = {held, {reinterpret_cast<const uint8_t*>(held->data()), converted_bytes_}}};
  }

  absl::Status Send(uint64_t position, std::vector<formats::StoredFrame> frames) {
    std::vector<client::FrameChunk> batch;
    batch.reserve(frames.size());
    const auto flush = [&] {
      return batch.empty() ? absl::OkStatus() : stream_.SendMany(std::exchange(batch, {}));
    };
    for (formats::StoredFrame& stored : frames) {
      const uint64_t at = position++;
      const uint64_t id =
          picks_ != nullptr && picks_->first_id ? *picks_->first_id + at : Number(at);
      if (stored.status != client::FrameStatus::kGood) {
        POWDERD_RETURN_IF_ERROR(flush());
        POWDERD_RETURN_IF_ERROR(stream_.Skip(id, stored.status, std::move(stored.problem)));
        continue;
      }
      client::Frame frame{.id = id,
                          .encoding = stored.encoding,
                          .block_bytes = stored.block_bytes,
                          .frames_in_chunk = stored.frames_in_chunk,
                          .index_in_chunk = stored.index_in_chunk};
      if (!source_.monitor().empty()) frame.monitor = source_.monitor()[Number(at)];
      if (picks_ != nullptr && !picks_->monitor.empty()) frame.monitor = picks_->monitor[at];
      batch.push_back({.frame = frame, .chunk = std::move(stored.chunk)});
    }
    return flush();
  }

  const ScanSource& source_;
  const Picks* const picks_;
  const PixelRule& rule_;
  formats::ScanReader& scan_;
  const uint64_t frames_;
  const size_t converted_bytes_;  // Of a frame. 0 if frames go as they are stored.
  client::Stream& stream_;
  const size_t max_runs_;
  const size_t max_bytes_;

  Mutex planning_ ABSL_ACQUIRED_BEFORE(mutex_);
  uint64_t next_ ABSL_GUARDED_BY(planning_);  // The first position that is not planned.

  Mutex mutex_;
  std::condition_variable room_;
  std::deque<Slot> unsent_ ABSL_GUARDED_BY(mutex_);  // In order.
  size_t unsent_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::Status ScanSource::SendFrames(const PixelRule& rule, uint64_t first, const Picks* picks,
                                    client::Stream& stream) const {
  const int count = ThreadCount(scan_->decodes());
  Sender sender(*this, rule, first, picks, stream, count);
  {
    std::vector<std::jthread> threads;
    for (int i = 1; i < count && std::cmp_less(i, scan_->frames()); ++i)
      threads.emplace_back(&Sender::Work, &sender);
    sender.Work();
  }
  return sender.status();
}

}  // namespace powderd::job
