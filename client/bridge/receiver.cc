#include "client/bridge/receiver.h"

#include <atomic>
#include <cstring>
#include <exception>
#include <iterator>
#include <mutex>
#include <thread>
#include <utility>
#include <variant>
#include <vector>
#include <zmq_addon.hpp>

#include "client/bridge/readers.h"
#include "client/bridge/say.h"
#include "client/bridge/snapshot.h"
#include "client/dectris/parser.h"
#include "client/dectris/sockets.h"
#include "kernels/base/status_macros.h"

namespace powderd::bridge {
namespace {

using Clock = std::chrono::steady_clock;
using Parts = std::vector<zmq::message_t>;
using std::chrono::milliseconds;

// They are few, because nothing bounds their size.
constexpr int kQueuedMessages = 128;
// These are lost with a reader that leaves. Those that are not yet queued wait for the next.
constexpr int kQueuedForReader = 16;
// The library leaves a part that is smaller in its receive buffer, and so keeps all of that alive.
constexpr size_t kReceiveBufferBytes = 8192;
constexpr milliseconds kSlice(100);
// What counts as a pause in the stream. A large message can take this long to arrive.
constexpr milliseconds kPause(500);
constexpr std::chrono::seconds kWarningInterval(10);
constexpr char kMonitor[] = "inproc://connections";

// Lets a warning through once in a while.
class Throttle {
 public:
  bool Allows() {
    if (Clock::now() < next_) return false;
    next_ = Clock::now() + kWarningInterval;
    return true;
  }

 private:
  Clock::time_point next_;
};

class ZmqReceiver final : public Receiver {
 public:
  ZmqReceiver(const BridgeOptions& options, Backlog& backlog, Metrics& metrics)
      : options_(options), backlog_(backlog), metrics_(metrics) {}

  ~ZmqReceiver() override {
    Stop();
    if (thread_.joinable()) thread_.join();
    if (forward_) zmq_socket_monitor(forward_.handle(), nullptr, 0);
  }

  absl::Status Open() {
    if (!options_.forward.empty()) {
      forward_ = zmq::socket_t(context_, zmq::socket_type::push);
      readers_.Monitor(forward_);
      POWDERD_RETURN_IF_ERROR(dectris::ListenToPush(forward_, options_.forward, kQueuedForReader));
      forward_.set(zmq::sockopt::sndtimeo, static_cast<int>(kSlice.count()));
      Print(stdout, "forwarding on ", dectris::EndpointOf(forward_));
    }
    detector_.set(zmq::sockopt::rcvtimeo, static_cast<int>(kSlice.count()));
    zmq_socket_monitor(detector_.handle(), kMonitor,
                       ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED);
    // The library would stall on a full queue of events, and with it the forwarding.
    monitor_.set(zmq::sockopt::rcvhwm, 0);
    monitor_.connect(kMonitor);
    POWDERD_RETURN_IF_ERROR(dectris::ConnectToPull(detector_, options_.from, kQueuedMessages));
    thread_ = std::thread([this] { Run(); });
    return absl::OkStatus();
  }

  void Watch(milliseconds time) override {
    monitor_.set(zmq::sockopt::rcvtimeo, static_cast<int>(time.count()));
    if (Parts event; zmq::recv_multipart(monitor_, std::back_inserter(event))) {
      uint16_t kind = 0;
      std::memcpy(&kind, event[0].data(), sizeof(kind));
      ShowConnection(kind == ZMQ_EVENT_HANDSHAKE_SUCCEEDED);
    }
    readers_.Report();
    if (forward_stalled_.exchange(false) && stall_warning_.Allows()) {
      Warn("the stream is held up until a reader takes it from ", options_.forward);
    }
    if (const double dropped = metrics_.dropped.Value();
        std::exchange(dropped_, dropped) < dropped && drop_warning_.Allows()) {
      Warn("integration has fallen behind, so frames are dropped");
    }
    std::unique_lock lock(problem_mutex_);
    const absl::Status problem = std::exchange(problem_, {});
    lock.unlock();
    if (!problem.ok() && problem_warning_.Allows()) {
      Warn("a message cannot be read: ", problem.message());
    }
  }

  void Stop() override { stopping_ = true; }
  bool stopped() const override { return stopped_; }

 private:
  void ShowConnection(bool connected) {
    if ((metrics_.connected.Value() != 0) == connected) return;
    metrics_.connected.Set(connected ? 1 : 0);
    Note(connected ? "connected to " : "disconnected from ", options_.from);
  }

  void Run() {
    Clock::time_point last_message = Clock::now();
    Clock::time_point running = last_message;
    while (true) {
      const Clock::time_point now = Clock::now();
      if (!stopping_) running = now;
      if (!forward_ && now - running > kPause) break;
      try {
        if (const auto parts = std::make_shared<Parts>();
            zmq::recv_multipart(detector_, std::back_inserter(*parts))) {
          metrics_.messages.Increment();
          if (forward_) Forward(*parts);
          Take(parts);
          last_message = Clock::now();
        } else if (now > running && (!forward_ || Clock::now() - last_message > kPause)) {
          break;
        }
      } catch (const std::exception& error) {
        Complain(absl::InternalError(error.what()));
      }
    }
    zmq_socket_monitor(detector_.handle(), nullptr, 0);
    detector_.close();
    stopped_ = true;
  }

  void Forward(Parts& parts) {
    const Clock::time_point start = Clock::now();
    for (size_t i = 0; i < parts.size(); ++i) {
      zmq::message_t shared;
      shared.copy(parts[i]);  // It counts a reference.
      const auto more = i + 1 < parts.size() ? zmq::send_flags::sndmore : zmq::send_flags::none;
      while (!forward_.send(shared, more)) {
        metrics_.forward_wait_seconds.Increment(std::chrono::duration<double>(kSlice).count());
        if (Clock::now() - start > std::chrono::seconds(1)) forward_stalled_ = true;
      }
    }
    metrics_.forwarded_messages.Increment();
  }

  void Take(const std::shared_ptr<Parts>& parts) {
    std::vector<ByteSpan> spans;
    uint64_t bytes = 0;
    for (zmq::message_t& part : *parts) {
      if (part.size() <= kReceiveBufferBytes) part = zmq::message_t(part.data(), part.size());
      bytes += spans.emplace_back(part.data<uint8_t>(), part.size()).size();
    }
    metrics_.received_bytes.Increment(static_cast<double>(bytes));
    absl::StatusOr<dectris::Message> message = dectris::Parse(spans, options_.channel);
    if (!message.ok()) return Complain(message.status());
    Arrival arrival{.message = *std::move(message), .owner = parts};
    if (std::holds_alternative<dectris::Start>(arrival.message)) {
      arrival.files = snapshots_.Take();
    }
    backlog_.Push(std::move(arrival), bytes + parts->size() * sizeof(zmq::message_t));
  }

  void Complain(const absl::Status& problem) {
    metrics_.unreadable_messages.Increment();
    const std::lock_guard lock(problem_mutex_);
    problem_.Update(problem);
  }

  const BridgeOptions& options_;
  const Snapshots snapshots_{options_.integration};
  Backlog& backlog_;
  Metrics& metrics_;
  // With two threads, receiving and forwarding do not share a core.
  zmq::context_t context_{2};
  zmq::socket_t monitor_{context_, zmq::socket_type::pair};
  zmq::socket_t detector_{context_, zmq::socket_type::pull};
  Readers readers_{context_, metrics_};
  zmq::socket_t forward_;

  std::atomic<bool> stopping_ = false;
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> forward_stalled_ = false;
  std::mutex problem_mutex_;
  absl::Status problem_;

  // For Watch().
  double dropped_ = 0;
  Throttle stall_warning_;
  Throttle drop_warning_;
  Throttle problem_warning_;

  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Receiver>> Receiver::Start(const BridgeOptions& options,
                                                          Backlog& backlog, Metrics& metrics) {
  auto receiver = std::make_unique<ZmqReceiver>(options, backlog, metrics);
  POWDERD_RETURN_IF_ERROR(receiver->Open());
  return receiver;
}

}  // namespace powderd::bridge
