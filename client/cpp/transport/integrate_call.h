// transport/ talks to one daemon, and tries nothing twice. Channels are the connections to it, and
// a Watchdog notices when it has frozen. IntegrateCall, below, carries batches there and answers
// back: wire.h builds its requests, result_decoder.h checks and unpacks the responses, and a Ring
// of shared memory spares both the socket. Not installed.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/cpp/transport/batch.h"
#include "client/cpp/transport/byte_call.h"
#include "client/cpp/transport/channels.h"
#include "client/cpp/transport/response_pool.h"
#include "client/cpp/transport/watchdog.h"
#include "kernels/base/mutex.h"
#include "powderd/v1/service.pb.h"

namespace powderd::client::internal {

// One `Integrate` call, on a connection of its own. It writes and reads on separate threads,
// because the thread that writes also does the copy into the socket or the ring. It checks each
// answer against the frames that it sent.
//
// Open() and then Run() are called once, in turn; the other methods at any time.
class IntegrateCall {
 public:
  // `channels` outlives it.
  IntegrateCall(const Channels& channels, size_t index);

  // Starts the call and waits for the daemon to accept it.
  absl::StatusOr<v1::StreamOpened> Open(const v1::OpenStream& open);
  // Carries batches until the call ends, and closes `source`. Trips `watchdog` unless all were
  // answered and no frame is left to send.
  void Run(BatchSource& source, Watchdog& watchdog);
  // What Run() has left.
  std::deque<std::shared_ptr<Batch>> unanswered() const;
  // Since when the next answer is due, if one is.
  std::optional<std::chrono::steady_clock::time_point> waiting_since() const;

  void Cancel() { call_->stream.Cancel(); }
  // Makes Open() fail, unless it has succeeded already.
  void Abandon();

 private:
  using Clock = std::chrono::steady_clock;
  using Response = std::shared_ptr<const v1::IntegrateResponse>;

  // A write to a daemon that has stopped reading outlasts a cancellation: gRPC ends it only with
  // the connection. The writer is then left behind, and touches nothing but this.
  struct Call {
    // Runs `write`. False if it fails or the writer was left behind, when the call may be gone.
    bool Write(absl::FunctionRef<bool()> write);

    ByteCall stream;
    Mutex mutex;
    std::condition_variable writer_ended;
    bool writing ABSL_GUARDED_BY(mutex) = false;
    bool ended ABSL_GUARDED_BY(mutex) = false;
    bool left_behind ABSL_GUARDED_BY(mutex) = false;
  };

  // False if the node is lost and the writer is left behind.
  bool AwaitWriter(Watchdog& watchdog);
  // Moves the unanswered chunks of `batch` into `ring`, and finds room there for results of
  // `result_bytes` a frame. If the ring is full, it waits for this call's earlier batches to leave
  // it, and then does without.
  void PlaceInRing(Batch& batch, Ring& ring, size_t result_bytes);
  // The requests for those frames.
  std::vector<grpc::ByteBuffer> Encode(Batch& batch, Ring* ring, size_t result_bytes);
  void WriteBatches(BatchSource& source);
  // Null at the end of the call.
  absl::StatusOr<Response> Read();
  absl::Status ReadAnswers(BatchSource& source, Watchdog& watchdog);
  absl::Status Accept(const Response& response, BatchSource& source);
  // Ends the call, and returns `fault` if there is one, or else the daemon's status.
  absl::Status End(const absl::Status& fault);

  const Channels& channels_;
  const size_t index_;
  const ResponsePool responses_;
  const std::shared_ptr<Call> call_ = std::make_shared<Call>();
  std::atomic<bool> settled_ = false;  // Set by the first of Open() and Abandon().
  size_t max_message_bytes_ = 0;

  mutable Mutex mutex_;
  std::deque<std::shared_ptr<Batch>> unanswered_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point waiting_since_ ABSL_GUARDED_BY(mutex_);
  // Those of `unanswered_` whose chunks lie in the ring.
  size_t batches_in_ring_ ABSL_GUARDED_BY(mutex_) = 0;
  bool reading_ ABSL_GUARDED_BY(mutex_) = true;
  std::condition_variable left_ring_;
};

}  // namespace powderd::client::internal
