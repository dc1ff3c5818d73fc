#include "server/metrics/metrics_server.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <exception>
#include <fstream>
#include <limits>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/base/version.h"

namespace powderd::server {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

// By FrameFault and by Stage.
constexpr std::array<const char*, kFrameFaults> kFaultNames = {"bad_chunk", "bad_monitor",
                                                               "unsupported"};
constexpr std::array<const char*, kStages> kStageNames = {"wait", "staging", "device",
                                                          "copy", "send",    "total"};

int64_t ResidentBytes() {
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

// Builds the page, one family after another.
class Page {
 public:
  Page& Family(const char* name, MetricType type, const char* help) {
    families_.push_back({name, help, type, {}});
    return *this;
  }

  template <typename Number>
  Page& Sample(Number value, std::vector<ClientMetric::Label> labels = {}) {
    ClientMetric& metric = families_.back().metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
    return *this;
  }

  template <typename Number>
  void ForEachDevice(const EngineReport& report, Number DeviceReport::* field) {
    for (const DeviceReport& device : report.devices) {
      Sample(device.*field, {{"device", device.name}});
    }
  }

  void Histogram(const LatencyHistogram& source, std::vector<ClientMetric::Label> labels) {
    ClientMetric& metric = families_.back().metric.emplace_back();
    metric.label = std::move(labels);
    ClientMetric::Histogram& histogram = metric.histogram;
    const auto& bounds = LatencyHistogram::kBounds;
    for (size_t i = 0; i <= bounds.size(); ++i) {
      histogram.sample_count += source.count(i);
      const double bound = i < bounds.size() ? bounds[i] : std::numeric_limits<double>::infinity();
      histogram.bucket.push_back({histogram.sample_count, bound});
    }
    histogram.sample_sum = source.total_seconds();
  }

  std::vector<MetricFamily> Take() { return std::move(families_); }

 private:
  std::vector<MetricFamily> families_;
};

// Reads the engine's own counters at each scrape, so that no frame pays for the metrics.
class EngineCollector final : public prometheus::Collectable {
 public:
  explicit EngineCollector(const Engine& engine) : engine_(engine) {}

  std::vector<MetricFamily> Collect() const override {
    constexpr MetricType kCounter = MetricType::Counter;
    constexpr MetricType kGauge = MetricType::Gauge;
    const EngineReport report = engine_.Report();
    const Stats& stats = engine_.stats();
    Page page;
    page.Family("powderd_frames_total", kCounter, "Frames that gave a pattern.")
        .ForEachDevice(report, &DeviceReport::frames);
    page.Family("powderd_host_decoded_frames_total", kCounter,
                "Frames that the host had to decode for a GPU.")
        .ForEachDevice(report, &DeviceReport::host_decoded_frames);
    page.Family("powderd_frames_per_second", kGauge, "Frames a second over the last 5 s.")
        .Sample(report.frames_per_second);
    page.Family("powderd_input_bytes_total", kCounter, "Bytes of chunks, as they were sent.")
        .ForEachDevice(report, &DeviceReport::input_bytes);
    page.Family("powderd_result_bytes_total", kCounter, "Bytes of result arrays and lists.")
        .ForEachDevice(report, &DeviceReport::result_bytes);
    page.Family("powderd_frame_errors_total", kCounter, "Frames answered with an error.");
    for (size_t i = 0; i < kFrameFaults; ++i) {
      page.Sample(stats.frame_errors[i].load(), {{"reason", kFaultNames[i]}});
    }
    page.Family("powderd_reduced_frames_total", kCounter,
                "Good frames that went through a reduction other than the mean.");
    for (size_t i = 0; i < kReductionNames.size(); ++i) {
      page.Sample(stats.reduced_frames[i].load(), {{"reduction", kReductionNames[i]}});
    }
    page.Family("powderd_cut_lists_total", kCounter,
                "Lists of pixels or peaks that were cut at their limit.")
        .Sample(stats.cut_lists.load());
    page.Family("powderd_queue_depth", kGauge, "Batches that wait in a device queue.")
        .ForEachDevice(report, &DeviceReport::queued_batches);
    page.Family("powderd_backlog_frames", kGauge, "Frames for which no device queue has room yet.")
        .Sample(report.backlog_frames);
    page.Family("powderd_stage_seconds", MetricType::Histogram, "Time that a batch takes.");
    for (size_t i = 0; i < kStages; ++i) {
      page.Histogram(stats.stages[i], {{"stage", kStageNames[i]}});
    }
    page.Family("powderd_geometries", kGauge, "Registered geometries.").Sample(report.geometries);
    page.Family("powderd_geometry_bytes", kGauge, "Memory that resident geometries take.")
        .ForEachDevice(report, &DeviceReport::geometry_bytes);
    page.Family("powderd_geometry_evictions_total", kCounter, "Geometries evicted to make room.")
        .Sample(report.evictions);
    page.Family("powderd_viewers", kGauge, "Open Watch calls.").Sample(report.viewers);
    page.Family("powderd_open_streams", kGauge, "Open streams.").Sample(report.open_streams);
    page.Family("powderd_buffered_bytes", kGauge, "Host memory that streams hold.")
        .Sample(report.held_input_bytes, {{"kind", "input"}})
        .Sample(report.held_result_bytes, {{"kind", "results"}});
    page.Family("powderd_rings", kGauge, "Rings of shared memory.").Sample(stats.rings.load());
    page.Family("powderd_ring_bytes", kGauge, "The size of all rings.")
        .Sample(stats.ring_bytes.load());
    page.Family("powderd_backpressure_seconds_total", kCounter,
                "Time for which streams were not read, for want of credit.")
        .Sample(stats.backpressure.TotalSeconds());
    page.Family("powderd_device_healthy", kGauge, "1, or 0 once the device has failed.")
        .ForEachDevice(report, &DeviceReport::healthy);
    page.Family("powderd_build_info", kGauge, "Always 1.").Sample(1, {{"version", Version()}});
    page.Family("process_start_time_seconds", kGauge, "When the daemon started, in Unix time.")
        .Sample(std::chrono::duration<double>(started_.time_since_epoch()).count());
    page.Family("process_resident_memory_bytes", kGauge, "Host memory in use.")
        .Sample(ResidentBytes());
    return page.Take();
  }

 private:
  const Engine& engine_;
  const std::chrono::system_clock::time_point started_ = std::chrono::system_clock::now();
};

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(const Engine& engine,
                                                                    const std::string& address) {
  auto server = std::make_unique<MetricsServer>();
  server->collector_ = std::make_shared<EngineCollector>(engine);
  try {
    server->exposer_ = std::make_unique<prometheus::Exposer>(address);
  } catch (const std::exception&) {
    // The library's own text names no cause.
    return absl::UnavailableError(absl::StrCat("cannot serve metrics on ", address));
  }
  server->exposer_->RegisterCollectable(server->collector_);
  return server;
}

MetricsServer::MetricsServer() = default;

MetricsServer::~MetricsServer() {
  if (exposer_ == nullptr) return;
  exposer_->RemoveCollectable(collector_);  // Waits for a scrape that is under way.
  // The HTTP server takes up to 2 s to notice that it should stop. No exit need wait for that.
  std::thread([exposer = std::move(exposer_)] {}).detach();
}

int MetricsServer::port() const { return exposer_->GetListeningPorts().front(); }

}  // namespace powderd::server
