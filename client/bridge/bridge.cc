#include "client/bridge/bridge.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <filesystem>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

#include "client/bridge/crash_guard.h"
#include "client/bridge/integrator.h"
#include "client/bridge/receiver.h"
#include "client/job/interrupt.h"
#include "client/job/terminal.h"
#include "kernels/base/status_macros.h"

namespace powderd::bridge {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr milliseconds kWatchInterval(50);

absl::Status MakeFolder(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) != 0) error = {errno, std::generic_category()};
  if (!error) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("cannot write to the folder '", folder, "': ", error.message()));
}

// Keeps the user told until `condition` holds, or for at most `seconds`. Nothing that goes wrong
// here may end the forwarding.
template <typename Condition>
bool WatchUntil(Receiver& receiver, const Condition& condition, double seconds = 1e18) {
  for (const Clock::time_point start = Clock::now(); !condition();) {
    if (std::chrono::duration<double>(Clock::now() - start).count() >= seconds) return false;
    try {
      receiver.Watch(kWatchInterval);
    } catch (const std::exception&) {
      std::this_thread::sleep_for(kWatchInterval);
    }
  }
  return true;
}

void FinishForwarding(std::unique_ptr<Receiver> receiver) {
  const auto stopped = [&] { return receiver->stopped(); };
  if (!WatchUntil(*receiver, stopped, 1)) Note("forwarding goes on until the stream pauses");
  WatchUntil(*receiver, stopped);
}

// Nothing but the receiver can be trusted any more, nor be waited for.
[[noreturn]] void OnlyForward(std::unique_ptr<Receiver> receiver, Backlog& backlog,
                              Metrics& metrics, const std::atomic<bool>& asked_to_stop) {
  metrics.crashed.Set(1);
  Warn("the integration has crashed (", strsignal(Crash()),
       "), and only the forwarding goes on; restart the bridge between two series");
  backlog.Close();
  WatchUntil(*receiver, [&] { return asked_to_stop.load(); });
  receiver->Stop();
  FinishForwarding(std::move(receiver));
  std::_Exit(job::kExitFailure);
}

absl::StatusOr<job::ExitCode> Run(const BridgeOptions& options, const MemoryPlan& memory) {
  Metrics metrics;
  Link link(options.integration);
  Calibration calibration(options.integration, link, metrics);
  POWDERD_RETURN_IF_ERROR(calibration.Check());
  POWDERD_RETURN_IF_ERROR(link.CheckNamedGeometries());
  POWDERD_RETURN_IF_ERROR(MakeFolder(options.folder));
  if (options.metrics_listen != "off") {
    POWDERD_ASSIGN_OR_RETURN(const std::string address, metrics.Serve(options.metrics_listen));
    Print(stdout, "metrics on ", address);
  }
  if (options.integration.server.empty()) POWDERD_RETURN_IF_ERROR(link.Connect());

  std::atomic<bool> asked_to_stop = false;
  const job::OnStopRequest on_stop([&asked_to_stop] { asked_to_stop = true; });
  Backlog backlog(options.overload, memory, metrics);
  POWDERD_ASSIGN_OR_RETURN(std::unique_ptr<Receiver> receiver,
                           options.from_file
                               ? Receiver::FromFile(options, backlog, metrics)
                               : Receiver::FromDetector(options, memory, backlog, metrics));
  if (!options.forward.empty()) HaltThreadsThatCrash();
  Outcome outcome;
  Archive archive(options.folder, memory.rows, metrics);
  Integrator integrator({options, memory, metrics, link, calibration, archive, outcome});
  std::atomic<bool> integrated = false;
  std::jthread integration([&] {
    integrator.Run(backlog);
    integrated = true;
  });
  pthread_setname_np(integration.native_handle(), "integrate");
  Print(stdout, "ready");
  const auto over = [&] { return integrated || Crash() != 0; };

  WatchUntil(*receiver, [&] { return asked_to_stop || over(); });
  if (Crash() == 0) receiver->Stop();
  if (asked_to_stop) Note("stopping; a second signal ends the bridge at once");
  if (!WatchUntil(*receiver, over, options.drain_seconds)) {
    link.Abandon();
    archive.Abandon();
  }
  WatchUntil(*receiver, over);
  if (Crash() != 0) OnlyForward(std::move(receiver), backlog, metrics, asked_to_stop);
  if (options.from_file) {
    WatchUntil(*receiver, [&] { return receiver->stopped(); });
    if (!integrator.done()) POWDERD_RETURN_IF_ERROR(receiver->status());
  }
  FinishForwarding(std::move(receiver));
  if (archive.gave_up()) return job::kExitFailure;
  if (outcome.of_stop.get() != job::kExitOk) return outcome.of_stop.get();
  // One that runs for weeks is not judged by every series that it has seen.
  return integrator.done() || options.from_file ? outcome.all.get() : job::kExitOk;
}

}  // namespace

absl::StatusOr<job::ExitCode> RunBridge(BridgeOptions options) {
  if (!options.forward.empty() && options.overload == Overload::kBlock) {
    Warn("with --on-overload block, slow integration holds up the forwarded stream too");
  }
  const MemoryPlan memory = MemoryPlan::Within(
      MemoryRoom(/*with_private_daemon=*/options.integration.server.empty()), options.buffer_bytes);
  if (memory.buffer < options.buffer_bytes.value_or(MemoryPlan::kUsualBuffer)) {
    Note("the buffer has ", memory.buffer >> 20, " MiB, to stay within this process's memory");
  }
  options.integration.stream.max_bytes_in_flight = memory.in_flight;
  options.integration.connection.ring_bytes = memory.ring;
  // A file that cannot be read should show now, and not when the first series comes.
  job::Options& integration = options.integration;
  POWDERD_ASSIGN_OR_RETURN(
      integration.connection,
      job::WithCredentials(integration.credentials, integration.server, integration.connection));
  return Run(options, memory);
}

}  // namespace powderd::bridge
