#include "client/bridge/ledger.h"

#include <functional>
#include <utility>
#include <vector>

#include "client/job/terminal.h"

namespace powderd::bridge {
namespace {

using client::FrameStatus;

constexpr size_t kMaxPending = size_t{1} << 18;

}  // namespace

Ledger::~Ledger() {
  if (stream_ == nullptr) return;
  stream_->Cancel();
  stream_->Finish().IgnoreError();
}

void Ledger::Use(client::StreamOptions options) {
  Finish();
  options_ = std::move(options);
  Open();
}

void Ledger::Open() {
  auto stream = link_.Open(options_, std::bind_front(&Ledger::OnResults, this));
  refusal_ = stream.status();
  stream_ = stream.value_or(nullptr);
}

void Ledger::Send(const client::Frame& frame, std::shared_ptr<const Parts> parts, ByteSpan pixels,
                  const formats::FrameTimes& times) {
  absl::Status status;
  // That a stream has failed shows only when it refuses a frame, which a new one may take.
  for (int streams = 0; streams < 2; ++streams) {
    if (stream_ == nullptr && refusal_.ok()) Open();
    if (stream_ == nullptr) break;
    Lock lock(mutex_);
    pending_.push_back({.frame = frame.id, .times = times, .parts = parts});
    lock.unlock();
    status = stream_->Send(frame, client::SharedBytes{parts, pixels});
    if (status.ok()) return;
    lock.lock();
    pending_.pop_back();
    lock.unlock();
    Finish();
  }
  {
    const Lock lock(mutex_);
    pending_.push_back({.frame = frame.id, .times = times, .parts = std::move(parts)});
  }
  FailUnanswered(refusal_.ok() ? status : refusal_,
                 /*save=*/!absl::IsUnavailable(refusal_) || link_.abandoned());
}

void Ledger::Skip(uint64_t frame, FrameStatus status, std::string message,
                  const formats::FrameTimes& times) {
  const Lock lock(mutex_);
  if (pending_.empty() || pending_.size() >= kMaxPending) {
    return recorder_.AddFailed(frame, status, message, times);
  }
  pending_.push_back(
      {.frame = frame, .times = times, .status = status, .message = std::move(message)});
}

void Ledger::Finish() {
  if (stream_ == nullptr) return;
  // After this the handler is not called again.
  const absl::Status status = std::exchange(stream_, nullptr)->Finish();
  if (status.ok()) return;
  if (link_.abandoned()) {
    refusal_ = absl::CancelledError("the bridge has stopped");
    return FailUnanswered(refusal_, /*save=*/true);
  }
  // The user has set how long to wait for a daemon, and that is over.
  if (absl::IsUnavailable(status)) return FailUnanswered(refusal_ = status, /*save=*/false);
  Warn("the stream to the daemon has failed: ", status.message());
  FailUnanswered(status, /*save=*/true);
}

absl::Status Ledger::OnResults(client::Results results) {
  const Lock lock(mutex_);
  std::vector<formats::FrameTimes> times;
  for (size_t row = 0; row < results.rows.size(); ++row) {
    times.push_back(pending_.front().times);
    pending_.pop_front();
    RecordSkipped();
  }
  recorder_.Add({.results = std::move(results), .times = std::move(times)});
  return absl::OkStatus();
}

void Ledger::RecordSkipped() {
  for (; !pending_.empty() && pending_.front().status != FrameStatus::kGood; pending_.pop_front()) {
    const Pending& next = pending_.front();
    recorder_.AddFailed(next.frame, next.status, next.message, next.times);
  }
}

void Ledger::FailUnanswered(const absl::Status& cause, bool save) {
  const Lock lock(mutex_);
  for (Pending& next : pending_) {
    if (next.status != FrameStatus::kGood) continue;
    if (save) saver_.Save(*next.parts);
    metrics_.dropped.Increment();
    next.status = FrameStatus::kDropped;  // Nothing is wrong with the frame itself.
    next.message = std::string(cause.message());
  }
  RecordSkipped();
}

}  // namespace powderd::bridge
