#include "client/bridge/feeder.h"

#include <functional>
#include <utility>
#include <vector>

#include "client/bridge/say.h"

namespace powderd::bridge {
namespace {

using client::FrameStatus;

// Frames that end this many streams in a row may be what ends them.
constexpr int kMaxFailures = 3;
constexpr size_t kMaxPending = size_t{1} << 18;

}  // namespace

Feeder::~Feeder() {
  if (stream_ == nullptr) return;
  stream_->Cancel();
  stream_->Finish().IgnoreError();
}

void Feeder::Use(client::StreamOptions options) {
  Finish();
  options_ = std::move(options);
  if (const absl::Status status = Reopen(); !status.ok()) Recover(status);
}

void Feeder::Send(const client::Frame& frame, std::shared_ptr<const Parts> parts, ByteSpan pixels,
                  const io::FrameTimes& times) {
  {
    const std::lock_guard lock(mutex_);
    pending_.push_back({.frame = frame, .times = times, .parts = parts, .pixels = pixels});
  }
  if (stream_ == nullptr) return FailUnanswered(refusal_, link_.abandoned());
  if (const absl::Status status =
          stream_->Send(frame, client::SharedBytes{std::move(parts), pixels});
      !status.ok()) {
    Recover(status);
  }
}

void Feeder::Skip(uint64_t frame, FrameStatus status, std::string message,
                  const io::FrameTimes& times) {
  const std::lock_guard lock(mutex_);
  if (pending_.empty() || pending_.size() >= kMaxPending) {
    return recorder_.AddFailed(frame, status, message, times);
  }
  pending_.push_back(
      {.frame = {.id = frame}, .times = times, .status = status, .message = std::move(message)});
}

void Feeder::Finish() {
  while (stream_ != nullptr) {
    const absl::Status status = stream_->Finish();
    stream_.reset();
    if (!pending_.empty()) Recover(status);
  }
}

absl::Status Feeder::OnResults(client::Results results) {
  const std::lock_guard lock(mutex_);
  failures_ = 0;
  std::vector<io::FrameTimes> times;
  for (size_t row = 0; row < results.rows.size(); ++row) {
    times.push_back(pending_.front().times);
    pending_.pop_front();
    RecordSkipped();
  }
  recorder_.Add({.results = std::move(results), .times = std::move(times)});
  return absl::OkStatus();
}

void Feeder::RecordSkipped() {
  for (; !pending_.empty() && pending_.front().status != FrameStatus::kGood; pending_.pop_front()) {
    const Pending& next = pending_.front();
    recorder_.AddFailed(next.frame.id, next.status, next.message, next.times);
  }
}

void Feeder::Recover(absl::Status failure) {
  while (!failure.ok()) {
    // After this the handler is not called again.
    if (stream_ != nullptr) std::exchange(stream_, nullptr)->Finish().IgnoreError();
    if (!refusal_.ok() || link_.abandoned() || link_.WaitedOut(failure)) {
      refusal_ = link_.abandoned() ? absl::CancelledError("the bridge has stopped") : failure;
      return FailUnanswered(refusal_, link_.abandoned());
    }
    Warn("the stream to the daemon has failed: ", failure.message());
    if (++failures_ >= kMaxFailures) {
      FailUnanswered(failure, /*save=*/true);
      failures_ = 0;
    }
    failure = Reopen();
  }
}

absl::Status Feeder::Reopen() {
  auto stream = link_.Open(options_, std::bind_front(&Feeder::OnResults, this));
  refusal_ = stream.status();
  if (!stream.ok()) return refusal_;
  stream_ = *std::move(stream);
  const std::deque<Pending> unanswered = pending_;
  for (const Pending& next : unanswered) {
    if (next.status != FrameStatus::kGood) continue;
    if (absl::Status status =
            stream_->Send(next.frame, client::SharedBytes{next.parts, next.pixels});
        !status.ok())
      return status;
  }
  return absl::OkStatus();
}

void Feeder::FailUnanswered(const absl::Status& cause, bool save) {
  // Nothing is wrong with a frame that no daemon was there for.
  const bool dropped = save || absl::IsUnavailable(cause);
  const std::lock_guard lock(mutex_);
  for (Pending& next : pending_) {
    if (next.status != FrameStatus::kGood) continue;
    if (save) saver_.Save(*next.parts);
    if (dropped) metrics_.dropped.Increment();
    next.status = dropped ? FrameStatus::kDropped : FrameStatus::kUnsupported;
    next.message = std::string(cause.message());
  }
  RecordSkipped();
}

}  // namespace powderd::bridge
