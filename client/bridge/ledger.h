// Takes the frames of one series through the daemon to their recorder.
#pragma once

#include <deque>
#include <memory>
#include <string>

#include "client/bridge/link.h"
#include "client/bridge/recorder.h"
#include "client/bridge/saved_stream.h"
#include "kernels/base/mutex.h"
#include "powderd/stream.h"

namespace powderd::bridge {

// Every frame is recorded once, in the order of the calls. The stream outlasts a lost daemon by
// itself. If it fails all the same, its unanswered frames are saved, and the next frame gets a new
// one. The frames of a stream that is refused are saved too. For one thread, which leaves the
// recorder alone from the first Send() to Finish(). The arguments must outlive it.
class Ledger {
 public:
  Ledger(Link& link, Recorder& recorder, StreamSaver& saver, Metrics& metrics)
      : link_(link), recorder_(recorder), saver_(saver), metrics_(metrics) {}
  ~Ledger();

  // For the frames that follow. Opens their stream.
  void Use(client::StreamOptions options);

  // `pixels` lie in `parts`.
  void Send(const client::Frame& frame, std::shared_ptr<const Parts> parts, ByteSpan pixels,
            const formats::FrameTimes& times);
  void Skip(uint64_t frame, client::FrameStatus status, std::string message,
            const formats::FrameTimes& times);

  // Waits for the answers, and closes the stream.
  void Finish();

 private:
  struct Pending {
    uint64_t frame = 0;
    formats::FrameTimes times{};
    std::shared_ptr<const Parts> parts{};
    client::FrameStatus status = client::FrameStatus::kGood;  // Otherwise it is not sent.
    std::string message{};
  };

  absl::Status OnResults(client::Results results);
  void Open();
  void FailUnanswered(const absl::Status& cause, bool save);
  // Records the skipped frames that no longer wait for an earlier one.
  void RecordSkipped() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Link& link_;
  Recorder& recorder_;
  StreamSaver& saver_;
  Metrics& metrics_;
  client::StreamOptions options_;
  std::shared_ptr<client::Stream> stream_;
  absl::Status refusal_;  // Why there is no stream.

  Mutex mutex_;  // Also for the recorder.
  std::deque<Pending> pending_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace powderd::bridge
