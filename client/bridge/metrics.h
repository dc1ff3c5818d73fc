// The bridge's Prometheus metrics.
#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace prometheus {
class Exposer;
class Registry;
}  // namespace prometheus

namespace powderd::bridge {

// Thread-safe. metrics.cc says what each one counts.
class Metrics {
  // First, because they hold the rest.
  std::shared_ptr<prometheus::Registry> registry_;
  std::unique_ptr<prometheus::Exposer> exposer_;

 public:
  Metrics();
  ~Metrics();

  // Serves them at HOST:PORT, and returns that with the port that the system chose.
  absl::StatusOr<std::string> Serve(const std::string& address);

  prometheus::Counter& done;
  prometheus::Counter& failed;
  prometheus::Counter& missing;
  prometheus::Counter& dropped;
  prometheus::Counter& ignored;
  prometheus::Counter& series_written;
  prometheus::Counter& series_unwritten;
  prometheus::Counter& series_lost;
  prometheus::Counter& frames_lost;
  prometheus::Counter& held_up_seconds;
  prometheus::Counter& messages;
  prometheus::Counter& unreadable_messages;
  prometheus::Counter& received_bytes;
  prometheus::Counter& forwarded_messages;
  prometheus::Counter& forward_wait_seconds;
  prometheus::Gauge& forward_readers;
  prometheus::Gauge& buffered_bytes;
  prometheus::Gauge& buffer_limit_bytes;
  prometheus::Gauge& unwritten_bytes;
  prometheus::Gauge& waiting_files;
  prometheus::Gauge& crashed;
  prometheus::Gauge& connected;
  prometheus::Gauge& stale_calibration;
};

}  // namespace powderd::bridge
