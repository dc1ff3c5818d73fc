// Shows viewers the latest frame of the streams with a given name.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "kernels/base/mutex.h"
#include "kernels/base/options.h"
#include "server/engine/job.h"
#include "server/engine/messages.h"
#include "server/engine/owner.h"

namespace powderd::server {

// One good frame. It is a copy, as a client uses its ring again. It holds no credit, and keeps no
// geometry resident.
struct Glimpse {
  Results results;
  IntegrationOptions options;
  std::vector<std::weak_ptr<const RegisteredGeometry>> geometries;
};

class Viewer;

// Where the streams and the viewers of one name meet. Thread-safe.
class Topic {
 public:
  // A stream counts as open for as long as its plan lives.
  void Join(const std::shared_ptr<const StreamPlan>& plan);

  // Never waits for a viewer, and does nothing if there is none.
  void Offer(const StreamPlan& plan, const Results& results) {
    if (viewer_count_.load(std::memory_order_relaxed) > 0) Publish(plan, results);
  }

  size_t viewers() const { return viewer_count_; }

 private:
  friend class Viewer;

  void Publish(const StreamPlan& plan, const Results& results);
  bool HasStreamOf(const std::string& owner) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::atomic<size_t> viewer_count_ = 0;
  Mutex mutex_;
  std::list<Viewer*> viewers_ ABSL_GUARDED_BY(mutex_);
  // With owners.
  std::list<std::pair<std::string, std::weak_ptr<const StreamPlan>>> streams_
      ABSL_GUARDED_BY(mutex_);
};

// Is shown only the streams that `caller` may see, and never mixes those of two owners. Used by one
// thread.
class Viewer {
 public:
  // `owner` is as in WatchRequest, and may be empty.
  Viewer(std::shared_ptr<Topic> topic, Owner caller, std::string owner = "");
  Viewer(const Viewer&) = delete;
  Viewer& operator=(const Viewer&) = delete;
  ~Viewer();

  // The latest frame, once there is one that this viewer has not seen; null after `timeout`.
  std::shared_ptr<const Glimpse> Next(Clock::duration timeout);

 private:
  friend class Topic;

  // Clang cannot know that a topic which holds its own lock holds that of its viewers.
  void AssumeLocked() const ABSL_ASSERT_EXCLUSIVE_LOCK(topic_->mutex_) {}
  void PreferOwnStream() ABSL_EXCLUSIVE_LOCKS_REQUIRED(topic_->mutex_);
  bool Follows(const StreamLabel& label) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(topic_->mutex_);

  const std::shared_ptr<Topic> topic_;
  const Owner caller_;

  std::string wanted_owner_ ABSL_GUARDED_BY(topic_->mutex_);  // Empty if any will do.
  std::string shown_owner_ ABSL_GUARDED_BY(topic_->mutex_);   // Of the last frame.
  Clock::time_point shown_time_ ABSL_GUARDED_BY(topic_->mutex_);
  std::shared_ptr<const Glimpse> unseen_ ABSL_GUARDED_BY(topic_->mutex_);
  std::condition_variable published_;
};

// The topics that have a stream or a viewer. Thread-safe.
class Topics {
 public:
  std::shared_ptr<Topic> Get(const std::string& name);
  size_t Viewers() const;

 private:
  mutable Mutex mutex_;
  std::map<std::string, std::weak_ptr<Topic>> topics_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace powderd::server
