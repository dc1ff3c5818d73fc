#include "server/main/daemon.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"
#include "kernels/base/version.h"
#include "server/engine/engine.h"
#include "server/engine/out_of_memory.h"
#include "server/log/log.h"
#include "server/main/devices.h"
#include "server/main/library_logs.h"
#include "server/main/memory.h"
#include "server/main/options.h"
#include "server/main/security.h"
#include "server/main/settings.h"
#include "server/main/systemd.h"
#include "server/metrics/metrics_server.h"
#include "server/rpc/rpc_server.h"

namespace powderd::server {
namespace {

// After the drain. With its default, this is within the 10 s that container engines allow.
constexpr std::chrono::seconds kExitMargin{3};
// A lost device answers nothing more, so its streams need only the time to be told.
constexpr std::chrono::milliseconds kDrainAfterLoss{2000};

std::atomic<ExitCode> exit_code = kExitOk;

// Call it before any thread starts. Threads inherit the mask, so only one wait gets these signals.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

// Until then, it returns freed memory to the system whenever a second passes without a frame.
void WaitForStopSignal(const sigset_t& signals, const Engine& engine) {
  const timespec second = {.tv_sec = 1, .tv_nsec = 0};
  for (uint64_t seen = 0; sigtimedwait(&signals, nullptr, &second) < 0;) {
    uint64_t bytes = 0;
    for (const DeviceStats& device : engine.stats().devices) bytes += device.result_bytes;
    if (std::exchange(seen, bytes) == bytes) ReturnFreedMemory();
  }
}

// Ends the process even if a thread is stuck in a device, or still builds a geometry.
void ExitAfter(std::chrono::milliseconds time) {
  std::thread([time] {
    std::this_thread::sleep_for(time);
    std::_Exit(exit_code);
  }).detach();
}

void StartLog(const Options& options) {
  SetLogLevel(options.log_level);
  SetLogFormat(options.log_format);
  CaptureLibraryLogs();
  Log(LogLevel::kInfo, absl::StrCat("powderd ", Version(), " starting"));
  for (const std::string& warning : MisspeltVariables()) Log(LogLevel::kWarning, warning);
  for (const Address& address : options.listen) {
    const std::string exposure = Exposure(address, options.rpc.access);
    if (!exposure.empty()) Log(LogLevel::kWarning, exposure);
  }
}

absl::Status CheckAddressesFree(const Options& options) {
  for (const Address& address : options.listen) POWDERD_RETURN_IF_ERROR(CheckFree(address));
  if (!options.metrics_listen) return absl::OkStatus();
  const absl::Status status = CheckFree(*options.metrics_listen);
  if (status.ok()) return absl::OkStatus();
  return {status.code(),
          absl::StrCat(status.message(), "; give --metrics-listen another address, or off")};
}

absl::StatusOr<std::unique_ptr<Engine>> StartEngine(const Options& options,
                                                    const DeviceOpener& open_devices) {
  POWDERD_ASSIGN_OR_RETURN(auto devices, open_devices(options.devices));
  EngineOptions engine_options = options.engine;
  engine_options.on_device_lost = [](const absl::Status& reason) {
    Log(LogLevel::kError, std::string(reason.message()));
    exit_code = kExitFailure;
    kill(getpid(), SIGTERM);
  };
  POWDERD_ASSIGN_OR_RETURN(auto engine,
                           Engine::Create(std::move(devices), std::move(engine_options)));
  for (const DeviceReport& device : engine->Report().devices) {
    Log(LogLevel::kInfo, absl::StrCat("device ", device.name, ": ", device.description));
  }
  return engine;
}

absl::StatusOr<ExitCode> Serve(const Options& options, const DeviceOpener& open_devices) {
  const sigset_t stop_signals = BlockStopSignals();
  std::signal(SIGPIPE, SIG_IGN);  // A closed log must not end the daemon.
  KeepFreedMemory();
  StartLog(options);
  POWDERD_RETURN_IF_ERROR(CheckAddressesFree(options));  // Before the slow start of the GPUs.
  POWDERD_ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine,
                           StartEngine(options, open_devices));
  std::unique_ptr<MetricsServer> metrics;
  std::optional<Address> metrics_address = options.metrics_listen;
  if (metrics_address) {
    POWDERD_ASSIGN_OR_RETURN(metrics, MetricsServer::Start(*engine, metrics_address->ToString()));
    metrics_address->port = metrics->port();
  }
  POWDERD_ASSIGN_OR_RETURN(const auto server,
                           RpcServer::Start(*engine, options.listen, options.rpc));

  for (const Address& address : server->addresses()) {
    std::cout << "listening on " << address.ToString() << "\n";
  }
  if (metrics_address) std::cout << "metrics on " << metrics_address->ToString() << "\n";
  std::cout << "ready\n" << std::flush;
  if (const absl::Status status = NotifyReady(); !status.ok()) {
    Log(LogLevel::kWarning, std::string(status.message()));
  }

  WaitForStopSignal(stop_signals, *engine);
  const std::chrono::milliseconds drain = exit_code == kExitOk
                                              ? options.drain_timeout
                                              : std::min(options.drain_timeout, kDrainAfterLoss);
  ExitAfter(drain + kExitMargin);
  Log(LogLevel::kInfo, "shutting down");
  server->Stop(drain);
  // A call into a lost device may never return, and freeing its memory is one.
  if (exit_code != kExitOk) std::_Exit(exit_code);
  return kExitOk;
}

}  // namespace

int RunDaemon(int argc, char** argv, const DeviceOpener& open_devices) {
  try {
    const auto options = ParseOptions(argc, argv);
    if (const auto* code = std::get_if<ExitCode>(&options)) return *code;
    const auto code =
        CatchOutOfMemory([&] { return Serve(std::get<Options>(options), open_devices); });
    if (code.ok()) return *code;
    Log(LogLevel::kError, std::string(code.status().message()));
  } catch (const std::exception& error) {
    Log(LogLevel::kError, error.what());
  }
  return kExitFailure;
}

}  // namespace powderd::server
