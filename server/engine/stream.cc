#include "server/engine/stream.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "server/engine/dispatcher.h"
#include "server/engine/out_of_memory.h"
#include "server/engine/stats.h"
#include "server/engine/topic.h"

namespace powderd::server {
namespace {

// Charged beside the payload, for bookkeeping and for the partly used network buffer that even a
// tiny message keeps alive.
constexpr size_t kRequestOverheadBytes = 16 << 10;
constexpr size_t kJobOverheadBytes = 1 << 10;
constexpr size_t kMostJobRoomBytes = 16 << 20;

// Room for the frame's id, its counts, its longest lists and the longest error.
size_t FrameBytes(const StreamPlan& plan) {
  return plan.most_frame_bytes() + 5 * (1 + kListKinds) * plan.geometries.size() +
         kMaxFrameErrorBytes + 32;
}

}  // namespace

Stream::Stream(const Context& context, std::shared_ptr<const StreamPlan> plan,
               std::function<void()> notify)
    : context_(context),
      plan_(std::move(plan)),
      notify_(std::move(notify)),
      frame_bytes_(FrameBytes(*plan_)),
      input_account_(std::make_shared<CreditAccount>(context.input_pool, plan_->label.priority)),
      result_account_(std::make_shared<CreditAccount>(context.result_pool, plan_->label.priority)) {
  context_.topic->Join(plan_);
}

Stream::~Stream() {
  SetHeldBack(false);
  context_.dispatcher.Drop(plan_.get());
}

bool Stream::WantsInput() {
  const Lock lock(mutex_);
  // A stream whose results pile up takes no input that it could not start on, so it leaves the
  // input credit to the others.
  const bool room = inputs_.empty() && input_account_->HasRoom() && result_account_->HasRoom();
  SetHeldBack(!end_ && !room);
  return !end_ && room;
}

void Stream::SetHeldBack(bool held_back) {
  if (std::exchange(held_back_, held_back) == held_back) return;
  if (held_back) {
    context_.stats.backpressure.Begin();
  } else {
    context_.stats.backpressure.End();
  }
}

void Stream::Submit(Request request) {
  if (request.frames.empty()) return;
  const size_t bytes = request.owned_bytes + request.frames.capacity() * sizeof(Frame) +
                       request.pieces.capacity() * sizeof(ByteSpan) + kRequestOverheadBytes;
  auto input = std::make_shared<const Input>(
      Input{std::move(request), Credit(input_account_, bytes), Clock::now()});
  const Lock lock(mutex_);
  if (end_) return;
  inputs_.push_back(std::move(input));
  StartJobs();
}

size_t Stream::JobFrames(size_t left) const {
  const size_t in_message =
      std::min(left, std::max<size_t>(context_.response_bytes / frame_bytes_, 1));
  // Arrays in a result room take no part of the response.
  const size_t room = inputs_.front()->request.result_room.size() - used_room_;
  const size_t in_room =
      std::min({left, std::min(room, kMostJobRoomBytes) / plan_->frame_result_bytes,
                context_.response_bytes / (frame_bytes_ - plan_->frame_result_bytes)});
  return std::max(in_message, in_room);
}

void Stream::StartJobs() {
  while (!inputs_.empty() && result_account_->HasRoom()) {
    const size_t left = inputs_.front()->request.frames.size() - started_frames_;
    const size_t frames = JobFrames(left);
    // Clang does not follow the lock into a lambda that another function calls.
    const absl::Status status = CatchOutOfMemory([&]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
      std::shared_ptr<Job> job = NextJob(frames);
      context_.dispatcher.Submit(job);
      jobs_.push_back(std::move(job));
      return absl::OkStatus();
    });
    if (!status.ok()) {
      FailAfterJobs(status);
    } else if (frames < left) {
      started_frames_ += frames;
    } else {
      inputs_.pop_front();
      started_frames_ = 0;
      used_room_ = 0;
    }
  }
}

std::shared_ptr<Job> Stream::NextJob(size_t frames) {
  const std::shared_ptr<const Input>& input = inputs_.front();
  auto job = std::make_shared<Job>();
  job->owner = weak_from_this();
  job->plan = plan_;
  job->input = input;
  job->frames = std::span(input->request.frames).subspan(started_frames_, frames);
  job->frames_left = frames;

  Results& results = job->results;
  results.credit = Credit(result_account_, frames * frame_bytes_ + kJobOverheadBytes);
  results.received = input->received;
  results.frame_ids.reserve(frames);
  for (const Frame& frame : job->frames) results.frame_ids.push_back(frame.id);
  const size_t bytes = frames * plan_->frame_result_bytes;
  const std::span<uint8_t> room = input->request.result_room.subspan(used_room_);
  uint8_t* next = room.data();
  if (bytes <= room.size()) {
    used_room_ += bytes;
  } else {
    results.storage = NewStorage(bytes);
    next = static_cast<uint8_t*>(results.storage.get());
  }
  for (size_t g = 0; g < plan_->row_bytes.size(); ++g) {
    const size_t row_bytes = plan_->row_bytes[g];
    Patterns& patterns = results.patterns.emplace_back();
    patterns.invalid_pixels.resize(frames);
    for (size_t kind = 0; kind < kListKinds; ++kind) {
      if (plan_->ListLimit(g, kind) == 0) continue;
      patterns.lists[kind] = {std::vector<uint32_t>(frames),
                              std::make_shared<std::vector<std::vector<uint8_t>>>(frames)};
    }
    for (size_t i = 0; i < plan_->options.outputs.size(); ++i) {
      patterns.arrays.emplace_back(next, frames * row_bytes);
      next += frames * row_bytes;
    }
  }
  return job;
}

void Stream::FailAfterJobs(const absl::Status& status) {
  inputs_.clear();
  end_ = status;
}

void Stream::OnFramesDone(Job& job, size_t frames, std::vector<FrameError> errors,
                          const absl::Status& status) {
  std::shared_ptr<const void> input;
  {
    const Lock lock(mutex_);
    std::vector<FrameError>& all_errors = job.results.errors;
    job.status.Update(status);
    job.status.Update(CatchOutOfMemory([&] {
      std::ranges::move(errors, std::back_inserter(all_errors));
      return absl::OkStatus();
    }));
    job.frames_left -= frames;
    if (job.frames_left > 0) return;
    input = std::move(job.input);
    std::ranges::sort(all_errors, {}, &FrameError::index);
    job.results.computed = Clock::now();
    if (!job.status.ok()) {
      // The jobs before this one are still answered, and none after it.
      const auto failed = std::ranges::find(jobs_, &job, &std::shared_ptr<Job>::get);
      if (failed != jobs_.end()) FailAfterJobs(job.status);
      jobs_.erase(failed, jobs_.end());
    }
  }
  input.reset();  // Its credit is back before the user looks.
  notify_();
}

std::optional<Results> Stream::Next() {
  Lock lock(mutex_);
  if (jobs_.empty() || jobs_.front()->frames_left > 0) return std::nullopt;
  Results results = std::move(jobs_.front()->results);
  jobs_.pop_front();
  lock.unlock();
  answered_frames_ += results.frame_ids.size();
  context_.topic->Offer(*plan_, results);
  return results;
}

void Stream::Release(Results& results) {
  const Clock::time_point now = Clock::now();
  context_.stats.AddLatency(Stage::kSend, now - results.computed);
  context_.stats.AddLatency(Stage::kTotal, now - results.received);
  results.credit = {};
  const Lock lock(mutex_);
  StartJobs();
}

void Stream::Close(const absl::Status& status) {
  {
    const Lock lock(mutex_);
    if (end_) return;
    end_ = status;
  }
  notify_();
}

void Stream::Abort(const absl::Status& status) {
  {
    const Lock lock(mutex_);
    FailAfterJobs(status);
    const auto unfinished = [](const std::shared_ptr<Job>& job) { return job->frames_left > 0; };
    jobs_.erase(std::ranges::find_if(jobs_, unfinished), jobs_.end());
  }
  context_.dispatcher.Drop(plan_.get());
  notify_();
}

std::optional<absl::Status> Stream::End() const {
  const Lock lock(mutex_);
  return inputs_.empty() && jobs_.empty() ? end_ : std::nullopt;
}

}  // namespace powderd::server
