#include "client/bridge/metrics.h"

#include <prometheus/exposer.h>
#include <prometheus/registry.h>

#include <exception>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"

namespace powderd::bridge {
namespace {

using prometheus::Registry;

constexpr char kPrefix[] = "powderd_bridge_";
constexpr char kFramesHelp[] = "Frames, by what became of them.";
constexpr char kSeriesHelp[] = "Series that had frames, by whether their file was written.";

prometheus::Counter& Counter(Registry& registry, const char* name, const char* help,
                             const char* outcome = nullptr) {
  auto& family =
      prometheus::BuildCounter().Name(absl::StrCat(kPrefix, name)).Help(help).Register(registry);
  return outcome == nullptr ? family.Add({}) : family.Add({{"outcome", outcome}});
}

prometheus::Gauge& Gauge(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildGauge()
      .Name(absl::StrCat(kPrefix, name))
      .Help(help)
      .Register(registry)
      .Add({});
}

}  // namespace

Metrics::Metrics()
    : registry_(std::make_shared<Registry>()),
      done(Counter(*registry_, "frames_total", kFramesHelp, "done")),
      failed(Counter(*registry_, "frames_total", kFramesHelp, "failed")),
      missing(Counter(*registry_, "frames_total", kFramesHelp, "missing")),
      dropped(Counter(*registry_, "frames_total", kFramesHelp, "dropped")),
      ignored(Counter(*registry_, "frames_total", kFramesHelp, "ignored")),
      series_written(Counter(*registry_, "series_total", kSeriesHelp, "written")),
      series_unwritten(Counter(*registry_, "series_total", kSeriesHelp, "unwritten")),
      series_lost(Counter(*registry_, "detector_dropped_series_total",
                          "Whole series that never came after the bridge held the detector up.")),
      frames_lost(Counter(*registry_, "detector_dropped_frames_total",
                          "Missing frames of series in which the bridge held the detector up.")),
      held_up_seconds(Counter(*registry_, "held_up_seconds_total",
                              "Time for which a full buffer held the detector up.")),
      messages(Counter(*registry_, "messages_total", "Messages received.")),
      unreadable_messages(Counter(*registry_, "unreadable_messages_total",
                                  "Messages that are of no Dectris stream.")),
      received_bytes(Counter(*registry_, "received_bytes_total", "Bytes of all messages.")),
      forwarded_messages(Counter(*registry_, "forwarded_messages_total", "Messages passed on.")),
      forward_wait_seconds(Counter(*registry_, "forward_wait_seconds_total",
                                   "Time spent waiting for a reader of the forwarded stream.")),
      forward_readers(
          Gauge(*registry_, "forward_readers", "Readers that share the forwarded stream.")),
      buffered_bytes(Gauge(*registry_, "buffered_bytes", "Frames that wait to be integrated.")),
      buffer_limit_bytes(Gauge(*registry_, "buffer_limit_bytes", "The room for those.")),
      unwritten_bytes(Gauge(*registry_, "unwritten_bytes", "Rows that are yet to be written.")),
      waiting_files(Gauge(*registry_, "waiting_files", "Files whose rows the disk refuses.")),
      crashed(Gauge(*registry_, "crashed",
                    "1 once the integration has crashed, and only the forwarding goes on.")),
      connected(Gauge(*registry_, "connected", "1 while the detector is connected.")),
      stale_calibration(Gauge(*registry_, "stale_calibration",
                              "1 while an earlier PONI and masks stand in for broken ones.")) {}

Metrics::~Metrics() {
  // The HTTP server takes up to 2 s to notice that it should stop. No exit need wait for that.
  if (exposer_ != nullptr) std::thread([exposer = std::move(exposer_)] {}).detach();
}

absl::StatusOr<std::string> Metrics::Serve(const std::string& address) {
  try {
    exposer_ = std::make_unique<prometheus::Exposer>(address);
  } catch (const std::exception&) {
    return absl::UnavailableError(absl::StrCat("cannot serve metrics on ", address,
                                               ": the port is taken, or the host is another"));
  }
  exposer_->RegisterCollectable(registry_);
  return absl::StrCat(address.substr(0, address.rfind(':') + 1),
                      exposer_->GetListeningPorts().front());
}

}  // namespace powderd::bridge
