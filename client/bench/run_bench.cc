#include "client/bench/run_bench.h"

#include <unistd.h>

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
#include "client/cli/integrate_inputs.h"
#include "client/cli/private_daemon.h"
#include "client/io/printable.h"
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

absl::Status Measure(Benchmark& benchmark, const Workload& workload) {
  if (isatty(STDERR_FILENO) != 0) std::cerr << "Measuring " << io::Printable(workload.name) << '\n';
  return Annotate(benchmark.Measure(workload), workload.name);
}

absl::StatusOr<Report> MeasureStandardScans(const std::string& address,
                                            const BenchOptions& options) {
  POWDERD_ASSIGN_OR_RETURN(Benchmark benchmark,
                           Benchmark::Create(address, options, {.text = StandardPoni()}, {}));
  POWDERD_ASSIGN_OR_RETURN(const Simulator simulator, Simulator::Create());
  for (const StandardScan& scan : SelectScans(options.scans)) {
    POWDERD_RETURN_IF_ERROR(
        Measure(benchmark, SimulateWorkload(simulator, scan, options.distinct)));
  }
  return benchmark.report();
}

absl::StatusOr<Report> MeasureFile(const std::string& address, const BenchOptions& options) {
  cli::IntegrateOptions files;
  files.scan.locations = {io::Location::Parse(options.file)};
  if (!options.dataset.empty()) files.scan.locations[0].dataset = options.dataset;
  files.poni = options.poni;
  files.masks = options.masks;
  POWDERD_ASSIGN_OR_RETURN(const cli::IntegrateInputs inputs, cli::ReadInputs(files));
  POWDERD_ASSIGN_OR_RETURN(const Workload workload, ReadWorkload(*inputs.scan, options.distinct));
  POWDERD_ASSIGN_OR_RETURN(
      Benchmark benchmark,
      Benchmark::Create(address, options, inputs.geometry.source, inputs.geometry.maps));
  POWDERD_RETURN_IF_ERROR(Measure(benchmark, workload));
  return benchmark.report();
}

}  // namespace

absl::Status RunBench(BenchOptions options) {
  POWDERD_ASSIGN_OR_RETURN(options.connection,
                           cli::WithSecurity(options.security, options.server, options.connection));
  std::unique_ptr<cli::PrivateDaemon> daemon;
  if (options.server.empty()) {
    POWDERD_ASSIGN_OR_RETURN(daemon,
                             cli::PrivateDaemon::Start({.devices = options.devices, .tcp = true}));
  }
  const std::string& address = daemon ? daemon->address() : options.server;
  POWDERD_ASSIGN_OR_RETURN(Report report, options.file.empty()
                                              ? MeasureStandardScans(address, options)
                                              : MeasureFile(address, options));
  if (daemon) report.daemon_peak_bytes = PeakResidentBytes(daemon->pid());
  std::cout << (options.json ? FormatJson(report, options) : FormatTable(report, options));
  return std::cout.flush() ? absl::OkStatus() : absl::DataLossError("cannot write the report");
}

}  // namespace powderd::bench
