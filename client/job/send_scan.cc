// The calling thread plans runs of frames and sends them in order. Between the two, each run is
// read by one of several threads into the stream's memory.
#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <future>
#include <memory>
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

constexpr size_t kRunBytes = size_t{2} << 20;
constexpr uint64_t kMostPicksInRun = 1 << 12;
constexpr size_t kUnsentBytes = size_t{128} << 20;
// Threads that decode need room for their frames, or they would take turns.
constexpr size_t kDecodedBytesEach = size_t{48} << 20;
constexpr size_t kMaxDecodedBytes = size_t{2} << 30;
// One core reads 2 to 4 GB/s from the page cache, and a GPU takes about 50.
constexpr int kMaxThreads = 20;
// The others go on meanwhile if the system sets the thread with the oldest run aside.
constexpr size_t kRunsEach = 3;

// Threads that wait for a disk use no core, so there are always a few. A fifth of the cores is left
// to the stream, the writer and the daemon.
int ThreadCount(bool decodes) {
  const int count = UsableCores();
  return decodes ? std::max(count, 2) : std::clamp(count - count / 5, 2, kMaxThreads);
}

using Frames = std::vector<formats::StoredFrame>;

// Threads that take tasks in order. Those that have not begun are dropped at its end.
class Readers {
 public:
  using Task = std::packaged_task<Frames()>;

  explicit Readers(size_t most_threads) : most_threads_(most_threads) {}
  // All are told first, or the others would take more tasks while one is joined.
  ~Readers() {
    for (std::jthread& thread : threads_) thread.request_stop();
  }

  std::future<Frames> Add(Task task) {
    if (threads_.size() < most_threads_) {
      threads_.emplace_back([this](const std::stop_token& stop) { Work(stop); });
    }
    std::future<Frames> frames = task.get_future();
    {
      const Lock lock(mutex_);
      tasks_.push_back(std::move(task));
    }
    added_.notify_one();
    return frames;
  }

 private:
  void Work(const std::stop_token& stop) {
    Lock lock(mutex_);
    const auto any = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !tasks_.empty(); };
    while (added_.wait(lock, stop, any) && !stop.stop_requested()) {
      Task task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      std::exchange(task, {})();
      lock.lock();
    }
  }

  const size_t most_threads_;
  Mutex mutex_;
  std::condition_variable_any added_;
  std::deque<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::jthread> threads_;
};

class Sender {
 public:
  Sender(const ScanSource& source, const PixelRule& rule, const Picks* picks,
         client::Stream& stream)
      : source_(source),
        picks_(picks),
        rule_(rule),
        scan_(picks != nullptr && picks->module != nullptr ? *picks->module : source.scan()),
        frames_(picks != nullptr ? picks->places.size() : scan_.frames()),
        converted_bytes_(
            source.pixels().why_decoded().empty() ? 0 : scan_.shape().pixels() * sizeof(float)),
        stream_(stream) {}

  absl::Status SendFrom(uint64_t next) {
    const size_t threads = ThreadCount(scan_.decodes());
    const size_t max_runs = kRunsEach * threads;
    const size_t max_bytes =
        scan_.decodes() ? std::min(threads * kDecodedBytesEach, kMaxDecodedBytes) : kUnsentBytes;
    Readers readers(threads);
    std::deque<Run> unsent;
    size_t unsent_bytes = 0;
    while (next < frames_ || !unsent.empty()) {
      if (next < frames_ && unsent.size() < max_runs && unsent_bytes < max_bytes) {
        const Run& run = unsent.emplace_back(Start(next, readers));
        next = run.end;
        unsent_bytes += run.bytes;
        // Planning is slow where HDF5 decodes, and what is read must not wait for it.
        if (unsent.front().frames.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
          continue;
      }
      Run& oldest = unsent.front();
      POWDERD_RETURN_IF_ERROR(Send(oldest.first, oldest.frames.get()));
      unsent_bytes -= oldest.bytes;
      unsent.pop_front();
    }
    return absl::OkStatus();
  }

 private:
  struct Run {
    uint64_t first = 0;  // Positions in the order of sending.
    uint64_t end = 0;
    size_t bytes = 0;
    std::future<Frames> frames{};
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

  Run Start(uint64_t first, Readers& readers) {
    std::unique_ptr<formats::FrameRun> planned =
        scan_.Plan(Place(first), Place(first) + Longest(first), kRunBytes);
    Run run{.first = first,
            .end = first + planned->frames(),
            .bytes = std::max(planned->bytes(), planned->frames() * converted_bytes_)};
    run.frames = readers.Add(Readers::Task([this, first, planned = std::move(planned)]() mutable {
      return Read(first, std::move(planned));
    }));
    return run;
  }

  // On any thread. The memory is taken only now, so that runs which wait hold none.
  Frames Read(uint64_t first, std::unique_ptr<formats::FrameRun> run) {
    const size_t bytes = run->buffer_bytes();
    Frames frames = std::move(*run).Read(bytes > 0 ? stream_.Allocate(bytes) : client::Buffer());
    for (size_t i = 0; converted_bytes_ > 0 && i < frames.size(); ++i) {
      Convert(Number(first + i), frames[i]);
    }
    return frames;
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

  absl::Status Send(uint64_t position, Frames frames) {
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
};

}  // namespace

absl::Status ScanSource::SendFrames(const PixelRule& rule, uint64_t first, const Picks* picks,
                                    client::Stream& stream) const {
  try {
    return Sender(*this, rule, picks, stream).SendFrom(first);
  } catch (const std::exception& error) {
    return absl::InternalError(absl::StrCat("cannot read the scan: ", error.what()));
  }
}

}  // namespace powderd::job
