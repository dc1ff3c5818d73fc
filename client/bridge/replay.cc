#include <atomic>
#include <exception>
#include <thread>
#include <utility>

#include "client/bridge/intake.h"
#include "client/bridge/receiver.h"
#include "client/bridge/saved_stream.h"
#include "kernels/base/status_macros.h"

namespace powderd::bridge {
namespace {

class Replay final : public Receiver {
 public:
  Replay(SavedStream stream, const BridgeOptions& options, Backlog& backlog, Metrics& metrics)
      : stream_(std::move(stream)), intake_(options, backlog, metrics), thread_([this, &backlog] {
          try {
            status_ = Run();
          } catch (const std::exception& error) {
            status_ = absl::InternalError(error.what());
          }
          stopped_ = true;
          backlog.Close();
        }) {}

  void Watch(std::chrono::milliseconds time) override { std::this_thread::sleep_for(time); }
  void Stop() override { stopping_ = true; }
  bool stopped() const override { return stopped_; }
  absl::Status status() const override { return status_; }

 private:
  absl::Status Run() {
    while (!stopping_) {
      POWDERD_ASSIGN_OR_RETURN(std::shared_ptr<Parts> parts, stream_.Next());
      if (parts == nullptr) return absl::OkStatus();
      POWDERD_RETURN_IF_ERROR(intake_.Take(std::move(parts), {}).status());
    }
    return absl::CancelledError("stopped before the end of the saved stream");
  }

  SavedStream stream_;
  Intake intake_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> stopped_ = false;
  absl::Status status_;
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Receiver>> Receiver::FromFile(const BridgeOptions& options,
                                                             Backlog& backlog, Metrics& metrics) {
  POWDERD_ASSIGN_OR_RETURN(SavedStream stream, SavedStream::Open(options.from));
  return std::make_unique<Replay>(std::move(stream), options, backlog, metrics);
}

}  // namespace powderd::bridge
