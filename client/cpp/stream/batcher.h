// stream/ is what happens to the frames of a stream, whichever node gets them. Batcher packs them,
// ReorderBuffer puts their answers in order and bounds what is in flight, and Merger makes rows of
// several. None of the three has a thread or a lock. Not installed.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "client/cpp/transport/batch.h"
#include "client/cpp/transport/wire.h"
#include "powderd/stream.h"

namespace powderd::client::internal {

// Holds the frames that wait to be sent, and packs them into batches. Not thread-safe.
class Batcher {
 public:
  struct Entry {
    Frame frame{};
    SharedBytes chunk{};
    std::optional<FrameError> error{};  // Set for a frame that is answered without the daemon.
    bool repeat = false;  // It has the bytes of the frame before it, and stays in that one's batch.
    size_t cost = 0;      // These two add up to those of a Batch.
    size_t weight = 0;
  };

  // The arrays of one frame take `result_bytes`, and its lists at most `list_bytes`.
  Batcher(size_t result_bytes, size_t list_bytes, size_t max_bytes_in_flight)
      : result_bytes_(result_bytes),
        list_bytes_(list_bytes),
        max_bytes_in_flight_(max_bytes_in_flight) {}

  // Keeps to the limit of one more node. Fails if earlier frames might not fit its messages.
  absl::Status Limit(uint64_t max_message_bytes);
  // Chunks in `ring` go as offsets, so batches may be larger if every node has a ring.
  void UseRing(std::span<const uint8_t> ring, bool on_every_node);

  // The entry that Add() takes next. A chunk that is too large for a message gives an error, as
  // does one whose encoding is unnamed and in doubt.
  Entry Weigh(FrameChunk& frame);
  Entry Weigh(FrameError error) const;
  void Add(Entry& entry);
  // No frame will follow.
  void Close() { closed_ = true; }
  // Takes the first frames out. There must be some.
  std::shared_ptr<Batch> Pack();

  bool closed() const { return closed_; }
  size_t frames() const { return waiting_.size(); }
  bool finished() const { return closed_ && waiting_.empty(); }
  // Whether the next batch will grow no more, and about what it weighs.
  bool full() const { return waiting_weight_ >= batch_weight_; }
  size_t next_weight() const { return std::min(waiting_weight_, batch_weight_); }
  // The room that a blocked sender waits for beyond its own need. If it refilled each small gap at
  // once, it would keep the batches small for good.
  size_t slack() const {
    return std::min(std::max<size_t>(ring_scale_, 2) * batch_weight_, max_bytes_in_flight_ / 8);
  }

 private:
  void SetWeight(Entry& entry) const;

  const size_t result_bytes_;
  const size_t list_bytes_;
  const size_t max_bytes_in_flight_;
  size_t max_message_bytes_ = INT32_MAX;  // Protobuf's limit, or the least of the nodes'.
  size_t batch_weight_ = kMessageBytes;
  size_t largest_message_ = 0;  // That the frames so far may have made.
  std::span<const uint8_t> ring_;
  size_t ring_scale_ = 1;  // A batch holds this many times as many bytes of chunks in the ring.
  std::deque<Entry> waiting_;
  size_t waiting_weight_ = 0;
  size_t repeats_weight_ = 0;  // Of the repeats that end waiting_.
  bool closed_ = false;
};

}  // namespace powderd::client::internal
