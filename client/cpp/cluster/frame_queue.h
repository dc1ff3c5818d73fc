// Where the threads of a stream meet. Not installed.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/cluster/balancer.h"
#include "client/cpp/stream/batcher.h"
#include "client/cpp/stream/reorder_buffer.h"
#include "client/cpp/transport/batch.h"
#include "kernels/base/mutex.h"
#include "powderd/stream.h"

namespace powderd::client::internal {

class NodeFeed;

// Senders push frames, each node's calls take batches and bring answers through a NodeFeed, and one
// deliverer takes these in order. It does the waiting and waking around a Batcher, a Balancer and a
// ReorderBuffer. They share one lock, so that no step takes two. Thread-safe.
class FrameQueue {
 public:
  FrameQueue(ResultLayout layout, size_t max_bytes_in_flight, int max_tries);

  const ResultLayout& layout() const { return layout_; }
  // As in Balancer.
  std::shared_ptr<Ring> ring() const;

  // These two wait for room.
  absl::Status Push(std::span<FrameChunk> frames);
  absl::Status Skip(FrameError error);
  // No frame will follow.
  void Close();
  // Whether it is closed and every frame answered.
  bool Complete() const;

  // Fails if frames that were pushed might not fit the node's messages.
  absl::StatusOr<std::unique_ptr<NodeFeed>> AddNode(uint64_t max_message_bytes,
                                                    std::shared_ptr<Ring> ring);
  // As in Balancer, whose failure is the queue's.
  void Return(const std::vector<std::shared_ptr<Batch>>& batches, const absl::Status& cause);
  void AwaitReturned(const std::stop_token& stop);

  // Waits for the next answers in order, and frees the room of the last ones. After Fail() it gives
  // those that have arrived. Empty at the end.
  std::optional<Results> Next();

  // The first failure counts. Abort() also drops the answers that have arrived.
  void Fail(const absl::Status& status);
  void Abort(const absl::Status& status);
  absl::Status status() const;

 private:
  friend class NodeFeed;

  // Unlocks while it waits for room. Wakes no writer for the frame: see Announce().
  absl::Status Enqueue(Batcher::Entry& entry, std::unique_lock<std::mutex>& lock)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Notes what was enqueued. Returns the route on which to wake a writer, if there is one.
  std::shared_ptr<Route> Announce() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Chooses and wakes a writer, or drains the routes if nothing is left for them.
  void Dispatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Wakes the sender if it has the room that it waits for.
  void OfferRoom() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SetFailed(const absl::Status& status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ResultLayout layout_;
  Mutex sender_mutex_;  // Keeps the frames of one call together. Taken first.
  mutable Mutex mutex_;
  std::condition_variable room_;
  std::condition_variable answered_;
  std::condition_variable_any routes_changed_;  // Also for backlog_ and returned batches.
  Batcher batcher_ ABSL_GUARDED_BY(mutex_);
  Balancer balancer_ ABSL_GUARDED_BY(mutex_);
  ReorderBuffer reorder_ ABSL_GUARDED_BY(mutex_);
  size_t wanted_ ABSL_GUARDED_BY(mutex_) = 0;  // The room that a sender last waited for.
  bool backlog_ ABSL_GUARDED_BY(mutex_) = false;
  bool aborted_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

// One node's side of a FrameQueue, which outlives it. Thread-safe.
class NodeFeed final : public BatchSource {
 public:
  NodeFeed(FrameQueue& queue, std::shared_ptr<Route> route)
      : queue_(queue), ring_(route->ring.get()), route_(std::move(route)) {}

  const ResultLayout& layout() const override { return queue_.layout(); }
  Ring* ring() const override { return ring_; }
  std::shared_ptr<Batch> Take() override;
  void Written() override;
  void Answer(Batch& batch, Answers answers) override;
  void Close() override;
  bool Drained() const override;
  void Fail(const absl::Status& status) override { queue_.Fail(status); }

  // Waits until frames have queued up faster than one connection takes them. False if it is closed.
  bool AwaitBacklog();
  void AwaitClosed();
  // Whether the node has answered a batch.
  bool HasAnswered() const;

 private:
  FrameQueue& queue_;
  Ring* const ring_;
  const std::shared_ptr<Route> route_ ABSL_PT_GUARDED_BY(queue_.mutex_);
};

}  // namespace powderd::client::internal
