// Puts the answers of a stream in the order of sending. Not installed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include "client/cpp/transport/batch.h"
#include "powderd/results.h"

namespace powderd::client::internal {

// A frame is in flight from Charge() until its batch is released. Not thread-safe.
class ReorderBuffer {
 public:
  explicit ReorderBuffer(size_t max_bytes_in_flight) : max_bytes_(max_bytes_in_flight) {}

  // One frame always fits.
  bool Fits(size_t cost) const { return bytes_ == 0 || bytes_ + cost <= max_bytes_; }
  void Charge(size_t cost) { bytes_ += cost; }

  // Gives a new batch its place.
  void Append(std::shared_ptr<Batch> batch) {
    batch->position = appended_++;
    batches_.push_back(std::move(batch));
  }
  // Returns whether Pop() gives them next.
  bool Store(Batch& batch, Answers answers) {
    batch.answers.push_back(std::move(answers));
    return batches_.front().get() == &batch;
  }
  // For a batch that is answered, and so has let go of its chunks. Their room is free at once if it
  // waits for an earlier answer; if it waits for the handler, so shall the sender.
  void Answered(Batch& batch) {
    const Batch& first = *batches_.front();
    if (&first == &batch || !first.answers.empty() || first.delivered > 0) return;
    bytes_ -= batch.chunk_cost;
    batch.cost -= std::exchange(batch.chunk_cost, 0);
  }
  // The next answers, if they are there. Those that came without the daemon have only `errors`.
  std::optional<Answers> Pop() {
    if (batches_.empty()) return std::nullopt;
    Batch& batch = *batches_.front();
    if (!batch.errors.empty()) {
      batch.delivered = batch.frames.size();
      return Answers{{.rows = {}, .errors = std::exchange(batch.errors, {}), .patterns = {}}};
    }
    if (batch.answers.empty()) return std::nullopt;
    Answers answers = std::move(batch.answers.front());
    batch.answers.pop_front();
    batch.delivered += answers.results.rows.size();
    return answers;
  }
  // Lets go of the first batch if Pop() has given all of it, and returns whether that made room.
  bool Release() {
    if (batches_.empty()) return false;
    const Batch& batch = *batches_.front();
    if (batch.delivered < batch.frames.size()) return false;
    bytes_ -= batch.cost;
    batches_.pop_front();
    return true;
  }
  bool empty() const { return batches_.empty(); }

 private:
  const size_t max_bytes_;
  size_t bytes_ = 0;
  uint64_t appended_ = 0;
  std::deque<std::shared_ptr<Batch>> batches_;
};

}  // namespace powderd::client::internal
