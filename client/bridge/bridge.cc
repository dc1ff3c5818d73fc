#include "client/bridge/bridge.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <filesystem>
#include <future>
#include <memory>
#include <system_error>
#include <utility>

#include "client/bridge/backlog.h"
#include "client/bridge/receiver.h"
#include "client/bridge/say.h"
#include "client/bridge/sequencer.h"
#include "client/bridge/series.h"
#include "client/cli/interrupt.h"
#include "kernels/base/status_macros.h"

namespace powderd::bridge {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// How long a series that has ended with gaps waits for them, and a whole one for its end.
constexpr milliseconds kQuiet(1000);
constexpr milliseconds kWatchInterval(50);
constexpr int kMaxIgnoredWarnings = 5;

// Takes the backlog through one series after another.
class Integrator final : public SeriesListener {
 public:
  explicit Integrator(const Context& context) : context_(context) {}

  // Until the backlog is drained, or the options' series are done.
  cli::ExitCode Run(Backlog& backlog) {
    // A wrong address should show before the first series.
    if (const absl::Status status = context_.link.Connect(); !status.ok()) {
      Warn("no daemon yet: ", status.message());
    }
    while (true) {
      try {
        Sequencer sequencer(*this, context_.options.integration.stream.merge);
        while (!done() && !backlog.Drained()) {
          if (std::optional<Arrival> arrival = backlog.Pop(kQuiet)) {
            sequencer.Take(*std::move(arrival));
          } else {
            if (series_ != nullptr) series_->Quiet();
            sequencer.Quiet();
            // Gives back what a full buffer took. That holds up the receiver, so it waits till now.
            if (std::exchange(trimmed_after_, finished_) != finished_) malloc_trim(0);
          }
        }
        sequencer.Finish();
        return done() ? worst_ : cli::kExitOk;
      } catch (const std::exception& error) {
        // Ending the process would end the forwarding.
        series_.reset();
        context_.metrics.series_unwritten.Increment();
        worst_ = cli::kExitFailure;
        Warn("a series is left unfinished: ", error.what());
      }
    }
  }

  void Begin(const ArrivedStart& start, uint64_t first_frame) override {
    ignored_ = 0;
    if (!done()) series_ = std::make_unique<Series>(context_, start, first_frame);
  }

  void Add(ArrivedFrame frame) override {
    if (series_ != nullptr) series_->Add(std::move(frame));
  }

  void End(const SeriesEnd& end) override {
    if (series_ == nullptr) return;
    const cli::ExitCode code = std::exchange(series_, nullptr)->End(end);
    if (code != cli::kExitOk && worst_ != cli::kExitFailure) worst_ = code;
    ++finished_;
  }

  void Ignore(const dectris::Frame& frame, const char* reason) override {
    context_.metrics.ignored.Increment();
    if (ignored_++ >= kMaxIgnoredWarnings) return;
    Warn("series ", frame.series.number, ": frame ", frame.number, " is ignored: ", reason);
  }

 private:
  bool done() const { return context_.options.series > 0 && finished_ >= context_.options.series; }

  const Context context_;
  std::unique_ptr<Series> series_;
  uint64_t finished_ = 0;
  uint64_t trimmed_after_ = 0;
  int64_t ignored_ = 0;
  cli::ExitCode worst_ = cli::kExitOk;
};

absl::Status MakeFolder(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) != 0) error = {errno, std::generic_category()};
  if (!error) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("cannot write to the folder '", folder, "': ", error.message()));
}

// Keeps the user told until `condition` holds, or for at most `seconds`.
template <typename Condition>
bool WatchUntil(Receiver& receiver, const Condition& condition, double seconds = 1e18) {
  for (const Clock::time_point start = Clock::now(); !condition(); receiver.Watch(kWatchInterval)) {
    if (std::chrono::duration<double>(Clock::now() - start).count() >= seconds) return false;
  }
  return true;
}

absl::StatusOr<cli::ExitCode> Run(const BridgeOptions& options) {
  Metrics metrics;
  Link link(options.integration);
  Calibration calibration(options.integration, link, metrics);
  POWDERD_RETURN_IF_ERROR(calibration.Check());
  POWDERD_RETURN_IF_ERROR(MakeFolder(options.folder));
  if (options.metrics_listen != "off") {
    POWDERD_ASSIGN_OR_RETURN(const std::string address, metrics.Serve(options.metrics_listen));
    Print(stdout, "metrics on ", address);
  }
  if (options.integration.server.empty()) POWDERD_RETURN_IF_ERROR(link.Connect());

  std::atomic<bool> asked_to_stop = false;
  const cli::OnStopRequest on_stop([&asked_to_stop] { asked_to_stop = true; });
  Backlog backlog(options.overload,
                  options.buffer_bytes - options.integration.stream.max_bytes_in_flight, metrics);
  POWDERD_ASSIGN_OR_RETURN(std::unique_ptr<Receiver> receiver,
                           Receiver::Start(options, backlog, metrics));
  Print(stdout, "ready");
  Integrator integrator({options, metrics, link, calibration});
  std::future<cli::ExitCode> outcome =
      std::async(std::launch::async, [&] { return integrator.Run(backlog); });
  const auto integrated = [&] {
    return outcome.wait_for(milliseconds(0)) == std::future_status::ready;
  };
  const auto stopped = [&] { return receiver->stopped(); };

  WatchUntil(*receiver, [&] { return asked_to_stop || integrated(); });
  receiver->Stop();
  if (asked_to_stop) {
    WatchUntil(*receiver, stopped, 1);
    Note("stopping; a second signal ends the bridge at once");
  }
  backlog.Close();
  if (!WatchUntil(*receiver, integrated, options.drain_seconds)) link.Abandon();
  WatchUntil(*receiver, integrated);
  if (!WatchUntil(*receiver, stopped, 1)) Note("forwarding goes on until the stream pauses");
  WatchUntil(*receiver, stopped);
  receiver.reset();
  return outcome.get();
}

}  // namespace

cli::ExitCode RunBridge(BridgeOptions options) {
  if (!options.forward.empty() && options.overload == Overload::kBlock) {
    Warn("with --on-overload block, slow integration holds up the forwarded stream too");
  }
  // The frames that the daemon has yet to answer are part of the buffer.
  size_t& in_flight = options.integration.stream.max_bytes_in_flight;
  in_flight = std::min<uint64_t>(in_flight, options.buffer_bytes / 4);
  // A file that cannot be read should show now, and not when the first series comes.
  cli::IntegrateOptions& integration = options.integration;
  absl::StatusOr<client::ClientOptions> connection =
      cli::WithSecurity(integration.security, integration.server, integration.connection);
  if (!connection.ok()) return cli::Fail(connection.status());
  integration.connection = *std::move(connection);
  const absl::StatusOr<cli::ExitCode> outcome = Run(options);
  return outcome.ok() ? *outcome : cli::Fail(outcome.status());
}

}  // namespace powderd::bridge
