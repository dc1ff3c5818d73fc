// Takes the frames of one series through the daemon to their recorder.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "client/bridge/link.h"
#include "client/bridge/recorder.h"
#include "client/bridge/saved_stream.h"
#include "powderd/stream.h"

namespace powderd::bridge {

// Every frame is recorded once, in the order of the calls. A stream that fails is replaced, and its
// unanswered frames are sent again. They are saved if the bridge stops first, or if they seem to be
// what ends the daemon. For one thread, which leaves the recorder alone from the first Send() to
// Finish(). The arguments must outlive it.
class Feeder {
 public:
  Feeder(Link& link, Recorder& recorder, StreamSaver& saver, Metrics& metrics)
      : link_(link), recorder_(recorder), saver_(saver), metrics_(metrics) {}
  ~Feeder();

  // For the frames that follow. Opens their stream.
  void Use(client::StreamOptions options);

  // `pixels` lie in `parts`.
  void Send(const client::Frame& frame, std::shared_ptr<const Parts> parts, ByteSpan pixels,
            const io::FrameTimes& times);
  void Skip(uint64_t frame, client::FrameStatus status, std::string message,
            const io::FrameTimes& times);

  // Waits for the answers, and closes the stream.
  void Finish();

 private:
  struct Pending {
    client::Frame frame{};
    io::FrameTimes times{};
    std::shared_ptr<const Parts> parts{};
    ByteSpan pixels{};
    client::FrameStatus status = client::FrameStatus::kGood;  // Otherwise it is not sent.
    std::string message{};
  };

  absl::Status OnResults(client::Results results);
  // Replaces the stream, or else fails its frames.
  void Recover(absl::Status failure);
  // Opens a stream, and gives it the unanswered frames.
  absl::Status Reopen();
  void FailUnanswered(const absl::Status& cause, bool save);
  // Records the skipped frames that no longer wait for an earlier one. Needs the lock.
  void RecordSkipped();

  Link& link_;
  Recorder& recorder_;
  StreamSaver& saver_;
  Metrics& metrics_;
  client::StreamOptions options_;
  std::shared_ptr<client::Stream> stream_;
  absl::Status refusal_;  // Why there is no stream.

  std::mutex mutex_;  // Also for the recorder.
  std::deque<Pending> pending_;
  int failures_ = 0;  // Of streams, since the last answer.
};

}  // namespace powderd::bridge
