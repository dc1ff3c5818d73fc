// What a benchmark found, and how it is printed.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/bench/options.h"
#include "powderd/client.h"

namespace powderd::bench {

struct Variant {
  uint32_t bins = 0;
  uint32_t geometries = 1;
  uint32_t azimuth_bins = 0;  // 0 for a pattern.
  std::string error_model = "none";
  bool invalid_pixels = true;

  bool operator==(const Variant&) const = default;
};

struct GeometryReport {
  client::Geometry geometry;
  double register_seconds = 0;
};

struct RowReport {
  std::string scan;
  Variant variant;
  uint64_t distinct_frames = 0;
  double bytes_per_frame = 0;
  uint64_t result_bytes_per_frame = 0;
  std::optional<double> pixels_per_frame;  // Above the cut.
  std::optional<double> peaks_per_frame;
  uint64_t answers_checked = 0;  // By the client. The daemon compares the engine's repeats.
  // One value a repeat, or none if it was not measured.
  std::vector<double> link_bytes_per_second;
  std::vector<double> download_bytes_per_second;
  std::map<Measurement, std::vector<double>> rates;      // Frames a second; under load, the bulk's.
  std::map<Measurement, std::vector<double>> latencies;  // Seconds, for each frame of all repeats.
};

struct Report {
  client::ServerInfo server;
  std::vector<GeometryReport> geometries;
  std::vector<RowReport> rows;
  std::optional<uint64_t> daemon_peak_bytes;  // Resident memory. Known for a private daemon.
};

std::string FormatTable(const Report& report, const BenchOptions& options);
std::string FormatJson(const Report& report, const BenchOptions& options);

}  // namespace powderd::bench
