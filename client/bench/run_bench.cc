#include "client/bench/run_bench.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/bench/benchmark.h"
#include "client/bench/report.h"
#include "client/bench/simulator.h"
#include "client/bench/workload.h"
#include "client/formats/printable.h"
#include "client/job/option_table.h"
#include "client/job/private_daemon.h"
#include "client/job/reductions.h"
#include "client/job/scan_source.h"
#include "kernels/base/status_macros.h"

namespace powderd::bench {
namespace {

std::optional<uint64_t> PeakResidentBytes(int pid) {
  std::ifstream status(absl::StrCat("/proc/", pid, "/status"));
  for (std::string word; status >> word;) {
    if (uint64_t kibibytes = 0; word == "VmHWM:" && status >> kibibytes) return kibibytes << 10;
  }
  return std::nullopt;
}

// Each variant must go with the reduction.
absl::Status CheckVariants(const BenchOptions& options) {
  job::Options variant = static_cast<const job::Options&>(options);
  if (const uint32_t bins = std::ranges::max(options.azimuth_bins); bins != 0) {
    variant.source.azimuth_bins = bins;
  }
  for (const std::string& model : options.error_models) {
    variant.stream.error_model = kErrorModels.at(model);
    POWDERD_RETURN_IF_ERROR(job::CheckReductions(variant));
  }
  return absl::OkStatus();
}

absl::Status Measure(Benchmark& benchmark, const Workload& workload) {
  if (isatty(STDERR_FILENO) != 0)
    std::cerr << "Measuring " << formats::Printable(workload.name) << '\n';
  return Annotate(benchmark.Measure(workload), workload.name);
}

absl::StatusOr<Report> MeasureStandardScans(const std::string& address,
                                            const BenchOptions& options) {
  POWDERD_ASSIGN_OR_RETURN(Benchmark benchmark,
                           Benchmark::Create(address, options, {.text = StandardPoni()}, {}));
  POWDERD_ASSIGN_OR_RETURN(const Simulator simulator, Simulator::Create());
  for (const StandardScan& scan : SelectScans(options.scans, options.simulated_spots)) {
    POWDERD_RETURN_IF_ERROR(
        Measure(benchmark, SimulateWorkload(simulator, scan, options.distinct)));
  }
  return benchmark.report();
}

absl::StatusOr<Report> MeasureFile(const std::string& address, const BenchOptions& options) {
  job::ScanSource source;
  POWDERD_ASSIGN_OR_RETURN(const job::Inputs inputs, source.Open(options, {}));
  POWDERD_ASSIGN_OR_RETURN(const Workload workload, ReadWorkload(source.scan(), options.distinct));
  POWDERD_ASSIGN_OR_RETURN(
      Benchmark benchmark,
      Benchmark::Create(address, options, inputs.geometry.source, inputs.geometry.maps));
  POWDERD_RETURN_IF_ERROR(Measure(benchmark, workload));
  return benchmark.report();
}

}  // namespace

absl::Status RunBench(BenchOptions options) {
  POWDERD_RETURN_IF_ERROR(job::CheckCombination(options));
  POWDERD_RETURN_IF_ERROR(CheckVariants(options));
  POWDERD_ASSIGN_OR_RETURN(
      options.connection,
      job::WithCredentials(options.credentials, options.server, options.connection));
  std::unique_ptr<job::PrivateDaemon> daemon;
  if (options.server.empty()) {
    POWDERD_ASSIGN_OR_RETURN(daemon,
                             job::PrivateDaemon::Start({.devices = options.devices, .tcp = true}));
  }
  const std::string& address = daemon ? daemon->address() : options.server;
  POWDERD_ASSIGN_OR_RETURN(Report report, options.scan.locations.empty()
                                              ? MeasureStandardScans(address, options)
                                              : MeasureFile(address, options));
  if (daemon) report.daemon_peak_bytes = PeakResidentBytes(daemon->pid());
  std::cout << (options.json ? FormatJson(report, options) : FormatTable(report, options));
  return std::cout.flush() ? absl::OkStatus() : absl::DataLossError("cannot write the report");
}

}  // namespace powderd::bench
