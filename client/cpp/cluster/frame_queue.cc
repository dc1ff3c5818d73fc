#include "client/cpp/cluster/frame_queue.h"

#include "client/cpp/transport/ring_memory.h"
#include "kernels/base/status_macros.h"

namespace powderd::client::internal {

FrameQueue::FrameQueue(ResultLayout layout, size_t max_bytes_in_flight, int max_tries)
    : layout_(std::move(layout)),
      batcher_(layout_.BytesPerFrame(), layout_.ListBytesPerFrame(), max_bytes_in_flight),
      balancer_(batcher_, max_tries),
      reorder_(max_bytes_in_flight) {}

std::shared_ptr<Ring> FrameQueue::ring() const {
  const Lock lock(mutex_);
  return balancer_.ring();
}

absl::Status FrameQueue::Push(std::span<FrameChunk> frames) {
  if (frames.empty()) return status();
  const Lock turn(sender_mutex_);
  Batcher::Entry entry;  // No owner is released under the lock.
  Lock lock(mutex_);
  for (FrameChunk& frame : frames) {
    entry = batcher_.Weigh(frame);
    POWDERD_RETURN_IF_ERROR(Enqueue(entry, lock));
  }
  const std::shared_ptr<Route> route = Announce();
  lock.unlock();
  if (route != nullptr) route->work.notify_one();
  return absl::OkStatus();
}

absl::Status FrameQueue::Skip(FrameError error) {
  const Lock turn(sender_mutex_);
  Lock lock(mutex_);
  Batcher::Entry entry = batcher_.Weigh(std::move(error));
  POWDERD_RETURN_IF_ERROR(Enqueue(entry, lock));
  if (const std::shared_ptr<Route> route = Announce()) route->work.notify_one();
  return absl::OkStatus();
}

absl::Status FrameQueue::Enqueue(Batcher::Entry& entry, std::unique_lock<std::mutex>& lock) {
  if (!entry.repeat && !reorder_.Fits(entry.cost)) {
    if (const std::shared_ptr<Route> route = Announce()) route->work.notify_one();
    wanted_ = entry.cost + batcher_.slack();
    while (status_.ok() && !batcher_.closed() && !reorder_.Fits(wanted_)) room_.wait(lock);
  }
  if (!status_.ok()) return status_;
  if (batcher_.closed()) return absl::FailedPreconditionError("the stream is finished");
  reorder_.Charge(entry.cost);
  batcher_.Add(entry);
  if (batcher_.frames() == 1) balancer_.Choose();
  return absl::OkStatus();
}

std::shared_ptr<Route> FrameQueue::Announce() {
  const std::shared_ptr<Route>& chosen = balancer_.chosen();
  if (!backlog_ && batcher_.full() &&
      (batcher_.frames() > 1 || chosen == nullptr || chosen->writing > 0)) {
    backlog_ = true;
    routes_changed_.notify_all();
  }
  if (chosen == nullptr || !balancer_.CanTake(*chosen)) return nullptr;
  return std::exchange(chosen->called, true) ? nullptr : chosen;
}

void FrameQueue::Dispatch() {
  if (batcher_.finished() && !balancer_.has_returned()) {
    balancer_.CloseAll(/*drained=*/true);
    routes_changed_.notify_all();
    return;
  }
  balancer_.Choose();
  const std::shared_ptr<Route>& chosen = balancer_.chosen();
  if (chosen != nullptr && balancer_.CanTake(*chosen)) chosen->work.notify_one();
}

void FrameQueue::OfferRoom() {
  if (reorder_.Fits(wanted_)) room_.notify_all();
}

void FrameQueue::Close() {
  const Lock lock(mutex_);
  batcher_.Close();
  Dispatch();
  room_.notify_all();
  answered_.notify_all();
}

bool FrameQueue::Complete() const {
  const Lock lock(mutex_);
  return batcher_.finished() && balancer_.unanswered_batches() == 0;
}

absl::StatusOr<std::unique_ptr<NodeFeed>> FrameQueue::AddNode(uint64_t max_message_bytes,
                                                              std::shared_ptr<Ring> ring) {
  const Lock lock(mutex_);
  POWDERD_RETURN_IF_ERROR(batcher_.Limit(max_message_bytes));
  auto feed = std::make_unique<NodeFeed>(*this, balancer_.Open(std::move(ring)));
  if (!status_.ok()) balancer_.CloseAll(/*drained=*/false);
  Dispatch();
  return feed;
}

void FrameQueue::Return(const std::vector<std::shared_ptr<Batch>>& batches,
                        const absl::Status& cause) {
  const Lock lock(mutex_);
  if (const absl::Status status = balancer_.Return(batches, cause); !status.ok()) SetFailed(status);
  Dispatch();
  routes_changed_.notify_all();
}

void FrameQueue::AwaitReturned(const std::stop_token& stop) {
  Lock lock(mutex_);
  routes_changed_.wait(lock, stop, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return balancer_.has_returned() && status_.ok();
  });
}

std::optional<Results> FrameQueue::Next() {
  Lock lock(mutex_);
  if (reorder_.Release()) OfferRoom();
  while (!aborted_) {
    if (std::optional<Answers> answers = reorder_.Pop()) {
      lock.unlock();
      auto& [results, room] = *answers;
      if (results.rows.empty()) return FailedResults(std::move(results.errors), layout_);
      if (room.owner != nullptr && !RingMemory::Keep(room)) CopyArrays(results);
      return std::move(results);
    }
    if (!status_.ok() || (batcher_.finished() && reorder_.empty())) break;
    answered_.wait(lock);
  }
  return std::nullopt;
}

void FrameQueue::SetFailed(const absl::Status& status) {
  status_.Update(status);
  balancer_.CloseAll(/*drained=*/false);
  routes_changed_.notify_all();
  room_.notify_all();
  answered_.notify_all();
}

void FrameQueue::Fail(const absl::Status& status) {
  const Lock lock(mutex_);
  SetFailed(status);
}

void FrameQueue::Abort(const absl::Status& status) {
  const Lock lock(mutex_);
  aborted_ = true;
  SetFailed(status);
}

absl::Status FrameQueue::status() const {
  const Lock lock(mutex_);
  return status_;
}

std::shared_ptr<Batch> NodeFeed::Take() {
  Lock lock(queue_.mutex_);
  Balancer& balancer = queue_.balancer_;
  while (true) {
    route_->called = false;
    if (route_->closed) return nullptr;
    if (!balancer.CanTake(*route_)) {
      route_->work.wait(lock);
      continue;
    }
    const bool again = balancer.has_returned();
    std::shared_ptr<Batch> batch = again ? balancer.TakeReturned() : queue_.batcher_.Pack();
    if (!again) queue_.reorder_.Append(batch);
    if (batch->chunks.empty()) {  // It is answered without the daemon.
      queue_.answered_.notify_one();
      queue_.Dispatch();
      continue;
    }
    balancer.Sent(*route_, *batch);
    queue_.Dispatch();
    return batch;
  }
}

void NodeFeed::Written() {
  const Lock lock(queue_.mutex_);
  --route_->writing;
}

void NodeFeed::Answer(Batch& batch, Answers answers) {
  const Lock lock(queue_.mutex_);
  if (queue_.reorder_.Store(batch, std::move(answers))) queue_.answered_.notify_one();
  if (batch.answered < batch.frames.size()) return;
  queue_.reorder_.Answered(batch);
  queue_.OfferRoom();
  if (queue_.balancer_.Answered(*route_, batch)) queue_.Dispatch();
}

void NodeFeed::Close() {
  const Lock lock(queue_.mutex_);
  queue_.balancer_.Close(*route_);
  queue_.routes_changed_.notify_all();
  queue_.Dispatch();
}

bool NodeFeed::Drained() const {
  const Lock lock(queue_.mutex_);
  return route_->drained;
}

bool NodeFeed::HasAnswered() const {
  const Lock lock(queue_.mutex_);
  return route_->rate.measured();
}

bool NodeFeed::AwaitBacklog() {
  Lock lock(queue_.mutex_);
  while (!route_->closed && !queue_.backlog_) queue_.routes_changed_.wait(lock);
  return !route_->closed;
}

void NodeFeed::AwaitClosed() {
  Lock lock(queue_.mutex_);
  while (!route_->closed) queue_.routes_changed_.wait(lock);
}

}  // namespace powderd::client::internal
