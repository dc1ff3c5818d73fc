#include "client/bridge/recorder.h"

#include <utility>
#include <vector>

#include "client/job/reductions.h"
#include "client/job/terminal.h"

namespace powderd::bridge {
namespace {

using client::FrameStatus;

constexpr int kMaxComplaints = 5;
constexpr size_t kMaxEarlyFrames = size_t{1} << 18;

}  // namespace

Recorder::~Recorder() {
  if (file_ != nullptr) archive_.Close(*file_, 0, [](const Archive::Outcome&) {});
}

void Recorder::Open(formats::ResultDescription description, const client::StreamOptions& stream,
                    uint64_t group_bytes) {
  first_frame_ = description.first_frame;
  description.growing = description.timed = true;
  if (stream.merge > 1) groups_.emplace(stream, description.geometries, group_bytes);
  file_ = &archive_.Open(series_, std::move(description));
  if (!early_.times.empty()) Store(std::exchange(early_, {}));
}

void Recorder::Count(FrameStatus status) {
  if (status == FrameStatus::kDropped) {
    ++counts_.dropped;  // The metrics learn of it when it is dropped, which can be much earlier.
  } else if (status == FrameStatus::kGood) {
    ++counts_.done;  // The metrics learn of it when its row is on disk.
  } else {
    ++counts_.failed;
    metrics_.failed.Increment();
  }
}

void Recorder::Complain(const std::string& message) {
  if (message.empty() || complaints_ == kMaxComplaints) return;
  Warn("series ", series_.number, ": ", message,
       ++complaints_ == kMaxComplaints ? "; no more are listed" : "");
}

void Recorder::Add(RowBatch frames) {
  for (const client::FrameError& error : frames.results.errors) Complain(error.message);
  if (!groups_) {
    cut_.Add(frames.results);
    for (const client::Row& row : frames.results.rows) Count(row.status);
    return Store(std::move(frames));
  }
  // One by one, since a frame can close the group of one that follows it.
  for (size_t row = 0; row < frames.times.size(); ++row) {
    const client::Row& frame = frames.results.rows[row];
    const bool late = !groups_->Takes(frame.frame_id);
    if (late) Complain(absl::StrCat("frame ", frame.frame_id, " came too late for its group"));
    Count(late ? FrameStatus::kBadChunk : frame.status);
    Merge(frames, row);
  }
}

void Recorder::AddFailed(uint64_t frame, FrameStatus status, const std::string& message,
                         const formats::FrameTimes& times) {
  if (!message.empty()) Complain(absl::StrCat("frame ", frame, ": ", message));
  Count(status);
  if (early_.times.size() == kMaxEarlyFrames) return;
  early_.results.errors.push_back(
      {.row = early_.times.size(), .frame_id = frame, .status = status, .message = ""});
  early_.results.rows.push_back({.frame_id = frame, .status = status});
  early_.times.push_back(times);
  if (file_ != nullptr) Store(std::exchange(early_, {}));
}

void Recorder::Store(RowBatch frames) {
  if (!groups_) return archive_.Append(*file_, std::move(frames));
  for (size_t row = 0; row < frames.times.size(); ++row) Merge(frames, row);
}

void Recorder::Merge(const RowBatch& frames, size_t row) {
  if (!groups_ || !groups_->Takes(frames.results.rows[row].frame_id)) return;
  std::vector<RowBatch> closed;
  groups_->Add(frames, row, closed);
  for (RowBatch& group : closed) archive_.Append(*file_, std::move(group));
}

void Recorder::Finish(uint64_t rows, const Report& report) {
  if (file_ == nullptr)
    return report(absl::FailedPreconditionError("no frame could be read"), counts_);
  if (groups_) {
    std::vector<RowBatch> closed;
    groups_->Flush(first_frame_ + rows, closed);
    for (RowBatch& group : closed) archive_.Append(*file_, std::move(group));
  }
  for (const std::string& cut : job::CutWarnings(cut_)) Warn("series ", series_.number, ": ", cut);
  const auto count = [report, counts = counts_,
                      &metrics = metrics_](const Archive::Outcome& outcome) {
    const uint64_t unwritten = counts.done - outcome.good_frames;
    metrics.failed.Increment(static_cast<double>(unwritten));
    report(outcome.path, {.done = outcome.good_frames,
                          .failed = counts.failed + unwritten,
                          .dropped = counts.dropped});
  };
  archive_.Close(*file_, rows, count);
  file_ = nullptr;
}

}  // namespace powderd::bridge
