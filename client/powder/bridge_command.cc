#include <CLI/CLI.hpp>
#include <chrono>
#include <memory>
#include <string>

#include "absl/strings/numbers.h"
#include "client/bridge/bridge.h"
#include "client/bridge/calibration.h"
#include "client/bridge/saved_stream.h"
#include "client/formats/dectris/sockets.h"
#include "client/job/terminal.h"
#include "client/powder/option_flags.h"
#include "kernels/base/status_macros.h"

namespace powderd::cli {
namespace {

constexpr char kWarning[] =
    "WARNING: a detector deals its frames out in turn, so a second reader takes half of them\n"
    "from your file writer. Read a forwarded copy of the stream, or else put the bridge in\n"
    "between with --forward, and connect the file writer to the bridge.";

// A bare port would be open to everyone.
std::string RefuseBadMetricsAddress(const std::string& address) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  const bool good = colon != std::string::npos && colon > 0 &&
                    absl::SimpleAtoi(address.substr(colon + 1), &port) && port <= UINT16_MAX;
  return good || address == "off" ? "" : "write '" + address + "' as HOST:PORT, or give off";
}

std::string RefuseAllButSeconds(const std::string& text) {
  double seconds = 0;
  return absl::SimpleAtod(text, &seconds) && seconds >= 0 ? "" : "give 0 or more seconds";
}

bool IsFile(const std::string& source) {
  return !dectris::RefuseBadEndpoint(source).empty() &&
         source.ends_with(bridge::kSavedStreamEnding);
}

void AddFlags(CLI::App& app, bridge::BridgeOptions& options) {
  app.add_option("--from", options.from,
                 "The stream, of version 1 or 2 (see the warning below), or a FILE.stream that the "
                 "bridge has saved")
      ->type_name("tcp://HOST:PORT")
      ->check([](const std::string& from) {
        return IsFile(from) ? "" : dectris::RefuseBadEndpoint(from);
      })
      ->required();
  app.add_option("-o,--output", options.folder, "Folder for the files, one a series")
      ->type_name("DIR")
      ->required();
  app.add_option("--channel", options.channel,
                 "Of stream version 2. Default: threshold_1, or else the first")
      ->type_name("NAME");
  app.add_option("--forward", options.forward,
                 "Listen here, and pass every message on, unchanged and first")
      ->type_name("tcp://IP:PORT")
      ->check(dectris::RefuseBadEndpoint);
  const CLI::Option* overload =
      app.add_option("--on-overload",
                     "With the buffer full: stop reading, or leave frames out of the results. "
                     "Default: drop with --forward, and else block")
          ->type_name("block|drop")
          ->check(CLI::IsMember({"block", "drop"}).description(""));
  app.add_option("--buffer", options.buffer_bytes,
                 "Memory for frames that wait. Default: 4GiB, or less under a limit on memory")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->check(CLI::Range(uint64_t{1} << 16, uint64_t{1} << 48).description(""))
      ->type_name("SIZE");
  app.add_option("--series", options.series, "Exit after this many. Default: never")
      ->type_name("N")
      ->check([](const std::string& text) {
        return std::string(job::ParseCount(text).status().message());
      });
  app.add_option(
         "--drain-timeout", options.drain_seconds,
         "After SIGTERM or Ctrl-C, frames that still wait after this long are saved to a file")
      ->type_name("SECONDS")
      ->check(RefuseAllButSeconds)
      ->capture_default_str();
  app.add_option("--metrics-listen", options.metrics_listen, "Where Prometheus can scrape it")
      ->type_name("HOST:PORT")
      ->check(RefuseBadMetricsAddress)
      ->capture_default_str();

  job::Options& integration = options.integration;
  integration.stream.priority = client::Priority::kLive;
  integration.stream.name = "bridge";
  integration.connection.outage_timeout = std::chrono::milliseconds::max();
  using enum job::Group;
  AddOptions(app, integration, {kGeometry, kPixels, kResults, kSpots, kDaemon, kAccess},
             {"position"});
  const CLI::Option* detector = app.add_option("--detector")->expected(2)->take_all()->group("");

  app.callback([&options, overload, detector] {
    if (!detector->empty()) {
      throw CLI::ValidationError(
          "--detector",
          "a bridge reads one detector's stream; run one for each, with its own --poni");
    }
    if (options.from == options.forward) {
      throw CLI::ValidationError("--forward", "the bridge would read its own messages");
    }
    options.from_file = IsFile(options.from);
    if (options.from_file && !options.forward.empty()) {
      throw CLI::ValidationError("--forward", "a saved stream is not forwarded");
    }
    const bool drop =
        overload->empty() ? !options.forward.empty() : overload->as<std::string>() == "drop";
    options.overload =
        drop && !options.from_file ? bridge::Overload::kDrop : bridge::Overload::kBlock;
  });
}

}  // namespace

Command AddBridgeCommand(CLI::App& app) {
  const auto options = std::make_shared<bridge::BridgeOptions>();
  CLI::App* parser = app.add_subcommand("bridge", "Integrate a Dectris detector's stream, live");
  AddFlags(*parser, *options);
  parser->footer(kWarning);
  const auto run = [options]() -> absl::StatusOr<job::ExitCode> {
    POWDERD_RETURN_IF_ERROR(bridge::PlaceArm(options->integration));
    POWDERD_RETURN_IF_ERROR(job::Complete(options->integration, SayOnStderr));
    return bridge::RunBridge(*options);
  };
  return {.parser = parser, .run = run};
}

}  // namespace powderd::cli
