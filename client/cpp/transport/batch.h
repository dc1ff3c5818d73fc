// What an `Integrate` call carries, and where it gets that. Not installed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "client/cpp/transport/result_decoder.h"
#include "client/cpp/transport/result_room.h"
#include "powderd/stream.h"

namespace powderd::client::internal {

class Ring;

// The answers to some frames of a batch.
struct Answers {
  Results results;
  Buffer room{};  // The part of a ring in which their arrays may lie, if there is one.
};

// Consecutive frames that travel together, or that are all answered without the daemon.
struct Batch {
  std::vector<Frame> frames;
  // These four belong to the call that has the batch.
  std::vector<SharedBytes> chunks;   // Kept until the last answer, in case the node is lost.
  std::unique_ptr<ResultRoom> room;  // Null if the results come by gRPC.
  bool chunks_in_ring = false;
  size_t answered = 0;

  // The rest belongs to the BatchSource.
  std::vector<FrameError> errors;
  std::deque<Answers> answers;
  uint64_t position = 0;
  size_t delivered = 0;
  size_t cost = 0;        // Towards StreamOptions::max_bytes_in_flight.
  size_t chunk_cost = 0;  // The part of that which is for its chunks.
  size_t weight = 0;      // Towards a full batch.
  int tries = 0;
};

// Hands batches to the calls to one node, and takes their answers. Thread-safe.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  virtual const ResultLayout& layout() const = 0;
  // Null if the node has lent none. It never changes.
  virtual Ring* ring() const = 0;

  // Waits for frames to send. Null at the end. A writer calls Written() before it takes another.
  virtual std::shared_ptr<Batch> Take() = 0;
  virtual void Written() = 0;
  // The answers to the next frames of `batch`, which `batch.answered` counts already.
  virtual void Answer(Batch& batch, Answers answers) = 0;

  // Ends every Take(), now and later.
  virtual void Close() = 0;
  // Whether it has closed itself because no frame was left to send.
  virtual bool Drained() const = 0;
  // Ends the whole stream.
  virtual void Fail(const absl::Status& status) = 0;
};

}  // namespace powderd::client::internal
