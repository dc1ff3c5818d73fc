// One ordered flow of frames through the engine.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "kernels/base/mutex.h"
#include "server/engine/credit.h"
#include "server/engine/job.h"
#include "server/engine/messages.h"

namespace powderd::server {

class Dispatcher;
class Topic;
struct Stats;

// No call waits for a device. The user submits while WantsInput(), passes on what Next() gives and
// releases it, and looks at all of this again after each Release and each notification. Dropping
// the stream cancels it; a request's owner is released only when no device reads it any more.
//
// Thread-safe. It must not outlive its engine.
class Stream final : public JobOwner, public std::enable_shared_from_this<Stream> {
 public:
  // The parts of the engine that a stream works with.
  struct Context {
    Dispatcher& dispatcher;
    Stats& stats;
    CreditPool& input_pool;
    CreditPool& result_pool;
    size_t response_bytes;
    std::shared_ptr<Topic> topic;
  };

  // `notify` is called from any thread, with no lock held, and must not block. One last call may
  // overlap with the user dropping the stream.
  Stream(const Context& context, std::shared_ptr<const StreamPlan> plan,
         std::function<void()> notify);
  ~Stream() override;

  const StreamPlan& plan() const { return *plan_; }
  uint64_t answered_frames() const { return answered_frames_; }

  // Whether there is credit for another request. Not submitting is the back-pressure, which
  // the stats count from a "no" until the next "yes".
  bool WantsInput();

  // Ignored once the stream is closed.
  void Submit(Request request);

  // The next results in the order of submission, if they are ready.
  std::optional<Results> Next();

  // Returns the credit of results that have been passed on. Their data stays valid.
  void Release(Results& results);

  // Takes no more input, and ends with `status` when all is answered. The first call counts.
  void Close(const absl::Status& status);

  // Ends with `status` after the results that are ready now.
  void Abort(const absl::Status& status);

  // How the stream ended, once Next() has nothing more to give.
  std::optional<absl::Status> End() const;

 private:
  // A request, alive until its last frame is integrated.
  struct Input {
    Request request;
    Credit credit;
    Clock::time_point received;
  };

  void OnFramesDone(Job& job, size_t frames, std::vector<FrameError> errors,
                    const absl::Status& status) override;
  void SetHeldBack(bool held_back) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StartJobs() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // How many of the `left` frames of the first input make one response.
  size_t JobFrames(size_t left) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Of the next `frames` of the first input.
  std::shared_ptr<Job> NextJob(size_t frames) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FailAfterJobs(const absl::Status& status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Context context_;
  const std::shared_ptr<const StreamPlan> plan_;
  const std::function<void()> notify_;
  const size_t frame_bytes_;  // The most that one frame adds to a response.
  const std::shared_ptr<CreditAccount> input_account_;
  const std::shared_ptr<CreditAccount> result_account_;
  std::atomic<uint64_t> answered_frames_ = 0;

  mutable Mutex mutex_;
  // Waiting for result credit.
  std::deque<std::shared_ptr<const Input>> inputs_ ABSL_GUARDED_BY(mutex_);
  size_t started_frames_ ABSL_GUARDED_BY(mutex_) = 0;  // Of the first of those.
  size_t used_room_ ABSL_GUARDED_BY(mutex_) = 0;       // Likewise.
  // In order, until Next() gives them.
  std::deque<std::shared_ptr<Job>> jobs_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Status> end_ ABSL_GUARDED_BY(mutex_);  // Set when closed.
  bool held_back_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace powderd::server
