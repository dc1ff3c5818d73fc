// Measures workloads on one daemon.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/bench/client_rate.h"
#include "client/bench/options.h"
#include "client/bench/report.h"
#include "client/bench/target.h"
#include "client/bench/trial.h"
#include "client/bench/workload.h"
#include "kernels/geometry/geometry.h"
#include "powderd/client.h"

namespace powderd::bench {

class Benchmark {
 public:
  // Connects, and registers the geometries that the variants of `options` need. Of `source`, only
  // the text, the shape and mask_only count; of `maps`, only the mask.
  static absl::StatusOr<Benchmark> Create(const std::string& address, const BenchOptions& options,
                                          client::PoniSource source, const client::PixelMaps& maps);

  // Adds a row to the report for each variant. Fails on a wrong answer.
  absl::Status Measure(const Workload& workload);

  const Report& report() const { return report_; }

 private:
  struct KnownGeometry {
    std::string name;  // In the daemon.
    Geometry local;    // Built here too, for the references.
  };

  using Axes = std::pair<uint32_t, uint32_t>;  // Radial and azimuthal bins.

  Benchmark(BenchOptions options, Target target);

  absl::Status AddGeometry(const client::PoniSource& source, const client::PixelMaps& maps);
  absl::StatusOr<Trial> Prepare(const Workload& workload, const Variant& variant) const;
  absl::Status RunOnce(Measurement measurement, const Trial& trial, RowReport& row) const;
  absl::Status RunClient(const Trial& trial, Source source, std::vector<double>& rates) const;
  absl::Status RunUnderLoad(const Trial& trial, RowReport& row) const;

  BenchOptions options_;
  Target target_;
  std::map<Axes, KnownGeometry> geometries_;
  Report report_;
};

}  // namespace powderd::bench
