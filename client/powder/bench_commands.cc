#include <CLI/CLI.hpp>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/bench/options.h"
#include "client/bench/run_bench.h"
#include "client/bench/run_simulate.h"
#include "client/bench/simulator.h"
#include "client/formats/dectris/sockets.h"
#include "client/powder/option_flags.h"

namespace powderd::cli {
namespace {

// Takes values separated by commas, or the flag several times, and leaves the next word alone.
template <typename T>
CLI::Option* AddList(CLI::App& parser, const char* flag, std::vector<T>& values, const char* help) {
  return parser.add_option(flag, values, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str(absl::StrJoin(values, ","));
}

CLI::Option* AddScans(CLI::App& parser, std::vector<std::string>& scans) {
  std::vector<std::string> names;
  for (const bench::StandardScan& scan : bench::kStandardScans) names.emplace_back(scan.name);
  return AddList(parser, "--scan", scans, "Standard scans (default: all)")
      ->check(CLI::IsMember(names));
}

// CLI::Range lets NaN through, and CLI11 wraps a negative number into an unsigned type.
CLI::Validator Between(double low, double high) {
  const std::string range = absl::StrCat("from ", low, " to ", static_cast<uint64_t>(high));
  const auto check = [=](const std::string& text) {
    double value = 0;
    const bool good = absl::SimpleAtod(text, &value) && value >= low && value <= high;
    return good ? job::RefuseLeadingZero(text) : absl::StrCat(text, " is not a number ", range);
  };
  return {check, ""};
}

CLI::Option* AddSpots(CLI::App& parser, uint32_t& spots) {
  return parser.add_option("--spots", spots, "Add this many spots to the rings of each frame")
      ->check(Between(0, 1e5));
}

}  // namespace

Command AddSimulateCommand(CLI::App& app) {
  auto options = std::make_shared<bench::SimulateOptions>();
  CLI::App& parser =
      *app.add_subcommand("simulate", "Write synthetic Eiger2 4M scans, or play a detector");
  parser.option_defaults()->always_capture_default();
  parser.add_option("-o,--output", options->folder, "Folder for SCAN.h5, calib.poni and mask.h5")
      ->type_name("DIR");
  AddScans(parser, options->scans);
  AddSpots(parser, options->spots);
  parser.add_option("--frames", options->frames, "Frames in each scan")->check(Between(1, 1e9));
  parser.add_option("--distinct", options->distinct, "Simulate this many; the rest repeat them")
      ->check(Between(1, 1e9));
  parser.add_option("--seed", options->seed, "The same seed gives the same frames")
      ->check(Between(0, UINT32_MAX));
  parser.add_flag("--force", options->force, "Replace existing files");

  parser.option_defaults()->group("Playing a Dectris detector");
  CLI::Option* stream =
      parser
          .add_option("--stream", options->stream,
                      "Listen here, and push one scan (default: sparse_gaps) to the reader that "
                      "connects. -o then gets only calib.poni and mask.h5")
          ->type_name("tcp://IP:PORT")
          ->check(dectris::RefuseBadEndpoint);
  parser.add_option("--rate", options->rate, "Frames a second")
      ->type_name("HZ")
      ->check(Between(0.01, 1e6))
      ->needs(stream);
  parser.add_option("--stream-version", options->stream_version, "Version of the stream")
      ->check(CLI::IsMember({1, 2}))
      ->needs(stream);
  parser.add_option("--series", options->series, "Series to send, each of --frames frames")
      ->check(Between(1, 1e9))
      ->needs(stream);
  parser.callback([options] {
    if (options->stream.empty() && options->folder.empty()) {
      throw CLI::RequiredError("--output or --stream");
    }
    if (!options->stream.empty() && options->scans.size() > 1) {
      throw CLI::ValidationError("--scan", "a stream plays one scan");
    }
  });
  return {&parser, [options] { return OkOr(bench::RunSimulate(*options)); }};
}

Command AddBenchCommand(CLI::App& app) {
  auto options = std::make_shared<bench::BenchOptions>();
  CLI::App& parser = *app.add_subcommand("bench", "Measure the daemon, and check its answers");
  parser.footer("Lists take commas. Each combination of the variants gets a row.");

  const auto name_scan = [options](const std::string& name) {
    options->scan.locations = {formats::Location::Parse(name)};
  };
  CLI::Option* file = parser
                          .add_option_function<std::string>(
                              "file", name_scan, "A scan to use in place of the standard ones")
                          ->type_name("SCAN.h5");
  AddOptions(parser, *options, {job::Group::kSpots, job::Group::kAccess},
             {"dataset", "poni", "mask", "server", "devices"});
  file->needs("--poni");
  for (const char* flag : {"--dataset", "--poni", "--mask"}) parser.get_option(flag)->needs(file);
  AddScans(parser, options->scans)->excludes(file);
  AddSpots(parser, options->simulated_spots)->excludes(file);
  AddList(parser, "--only", options->only, "Measurements (default: engine,ring,client,grpc)")
      ->check(CLI::IsMember(bench::kMeasurements));
  parser.add_flag("--json", options->json, "Print JSON in place of the table");

  parser.option_defaults()->always_capture_default();
  parser.add_option("--seconds", options->seconds, "Length of one run")->check(Between(0.001, 30));
  parser.add_option("--repeats", options->repeats, "Runs to take the median of")
      ->check(Between(1, 1000));
  parser.add_option("--distinct", options->distinct, "Frames to send over and over")
      ->check(Between(1, 4096));
  parser.add_option("--connections", options->connection.connections, "Connections of the client")
      ->check(Between(1, 64));
  parser.add_option("--rate", options->rate, "Frames a second, where the latency is measured")
      ->type_name("HZ")
      ->check(Between(1, 1e6));
  parser.add_option("--unit", options->unit, "Radial unit, by pyFAI's name");

  parser.option_defaults()->group("Variants");
  AddList(parser, "--bins", options->bins, "Radial bins")->check(Between(1, INT32_MAX));
  AddList(parser, "--geometries", options->geometries, "How many each frame is integrated with")
      ->check(Between(1, 64));
  AddList(parser, "--azimuth-bins", options->azimuth_bins, "Bins of a cake; 0 for a pattern")
      ->check(Between(0, UINT32_MAX));
  AddList(parser, "--error-model", options->error_models, "Error bars")
      ->check(CLI::IsMember(bench::kErrorModels));
  AddList(parser, "--invalid-pixels", options->invalid_pixels, "Handling of invalid pixels")
      ->check(CLI::IsMember({"on", "off"}));
  return {&parser, [options] { return OkOr(bench::RunBench(*options)); }};
}

}  // namespace powderd::cli
