#include "client/cli/integrate_command.h"

#include <CLI/CLI.hpp>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cli/integrate.h"
#include "client/cli/integration_flags.h"
#include "client/cli/worker_settings.h"
#include "client/io/result_writer.h"
#include "kernels/base/status_macros.h"
#include "kernels/geometry/units.h"

namespace powderd::cli {
namespace {

void AddScanFlags(CLI::App& app, io::ScanRequest& scan) {
  app.add_option_function<std::vector<std::string>>(
         "scan",
         [&scan](const std::vector<std::string>& names) {
           for (const std::string& name : names)
             scan.locations.push_back(io::Location::Parse(name));
         },
         "HDF5 file, or FILE::DATASET. Several are one scan, in natural order")
      ->type_name("FILE")
      ->required();
  app.add_option_function<std::string>(
         "--dataset",
         [&scan](const std::string& path) {
           for (io::Location& location : scan.locations) {
             if (!location.dataset.empty()) {
               throw CLI::ValidationError("--dataset", "the scan names a dataset already");
             }
             location.dataset = path;
           }
         },
         "The frames, if a file has several scans")
      ->type_name("PATH");
  app.add_option("--channel", scan.channel, "Of 4-D data: its name, or its number from 0")
      ->type_name("CHANNEL");
  app.add_option_function<std::string>(
         "--frames",
         [&scan](const std::string& text) {
           const absl::StatusOr<io::FrameRange> range = io::FrameRange::Parse(text);
           if (!range.ok()) {
             throw CLI::ValidationError("--frames", std::string(range.status().message()));
           }
           scan.frames = *range;
         },
         "Only these frames, counted from 0 as in a Python slice")
      ->type_name("START:STOP:STEP");
}

void AddOutputFlags(CLI::App& app, IntegrateOptions& options) {
  app.option_defaults()->group(kResultGroup);
  app.add_option("-o,--output", options.output,
                 "NeXus file, NAME.h5. NAME.xy, .xye, .qye or .dat makes text of each frame")
      ->type_name("FILE")
      ->required();
  app.add_flag("--force", options.force, "Replace the output if it exists, finished or not");
  app.add_flag("--resume", options.resume, "Finish the output if a run was interrupted");
  CLI::Option* map = app.add_option_function<std::vector<uint32_t>>(
                            "--map",
                            [&options](const std::vector<uint32_t>& size) {
                              options.map = io::MapShape{.rows = size[0], .columns = size[1]};
                            },
                            "Shape a mesh scan as a cube")
                         ->expected(2)
                         ->allow_extra_args(false)
                         ->check(RefuseAllButCount)
                         ->option_text("ROWS COLUMNS");
  // CLI11 runs the callbacks in this order, but checks `needs` only afterwards.
  app.add_flag_callback(
         "--snake",
         [&options] {
           if (options.map) options.map->snake = true;
         },
         "Every second row of the map was scanned backwards")
      ->needs(map);
}

absl::Status ChooseTextUnit(const FlagGiven& given, bool unit_chosen, IntegrateOptions& options) {
  if (options.poni.empty()) return absl::OkStatus();
  std::string& unit = options.source.unit;
  const std::string assumed = io::UnitOf(io::FormatOf(options.output));
  if (unit_chosen) {
    POWDERD_RETURN_IF_ERROR(FindRadialUnit(unit).status());
    const absl::Status status = io::CheckUnit(options.output, unit);
    if (status.ok()) return absl::OkStatus();
    return UsageError(absl::StrCat(status.message(), ", or give --unit ", assumed));
  }
  if (assumed.empty()) {
    return UsageError(
        "a .dat file needs --unit: SasView takes its axis for q_A^-1, and GSAS-II for 2th_deg");
  }
  unit = assumed;
  if (given("--radial-range")) {
    Say("note: the unit is " + unit + ", and so is that of --radial-range");
  }
  return absl::OkStatus();
}

absl::Status AdaptToText(const FlagGiven& given, bool unit_chosen, IntegrateOptions& options) {
  for (const char* flag : {"--azimuth-bins", "--sums", "--map"}) {
    if (!given(flag)) continue;
    return UsageError(absl::StrCat(flag, ": a text file holds one 1-D pattern; name a .h5 output"));
  }
  if (options.source.azimuth_bins) {
    return UsageError(absl::StrCat(options.poni,
                                   ": nbpt_azim asks for a cake, but a text file holds one 1-D "
                                   "pattern; name a .h5 output, or set nbpt_azim to 1"));
  }
  POWDERD_RETURN_IF_ERROR(ChooseTextUnit(given, unit_chosen, options));
  if (!given("--empty")) options.stream.empty = NAN;

  const io::OutputFormat format = io::FormatOf(options.output);
  client::ErrorModel& model = options.stream.error_model;
  const bool none = model == client::ErrorModel::kNone;
  if (format == io::OutputFormat::kXy) {
    if (!none && given("--error-model")) {
      Say("warning: an .xy file has no column for errors; .xye and .dat have");
    }
  } else if (none && !given("--error-model")) {
    model = client::ErrorModel::kPoissonCounts;
  } else if (none && format != io::OutputFormat::kDat) {
    return UsageError("--error-model: .xye and .qye files need errors; .xy and .dat do not");
  }
  // For the sigma of a bin without a count.
  options.sums = format == io::OutputFormat::kDat && model == client::ErrorModel::kPoissonCounts;
  return absl::OkStatus();
}

// Adds what the worker JSON and the output's ending decide.
absl::Status Complete(const CLI::App& app, IntegrateOptions& options) {
  if (const absl::Status status = io::CheckEnding(options.output); !status.ok()) {
    return UsageError(std::string(status.message()));
  }
  const FlagGiven given = [&app](const char* flag) { return app.count(flag) > 0; };
  POWDERD_ASSIGN_OR_RETURN(const bool unit_in_file, ApplyWorkerSettings(given, options));
  if (io::FormatOf(options.output) == io::OutputFormat::kNexus) return absl::OkStatus();
  return AdaptToText(given, unit_in_file || given("--unit"), options);
}

void AddFlags(CLI::App& app, IntegrateOptions& options) {
  options.stream.priority = client::Priority::kBulk;
  AddScanFlags(app, options.scan);
  AddOutputFlags(app, options);
  app.add_option("--monitor", options.monitor, "A value for each frame, which divides it")
      ->type_name("FILE::DATASET")
      ->group(kFrameGroup);
  AddScanFieldFlags(app, options);
  AddIntegrationFlags(app, options);
  app.callback([&options] { RequireGeometry(options); });
}

}  // namespace

Command AddIntegrateCommand(CLI::App& app) {
  const auto options = std::make_shared<IntegrateOptions>();
  CLI::App* parser =
      app.add_subcommand("integrate", "Integrate a scan into a NeXus file or text files");
  AddFlags(*parser, *options);
  parser->footer(
      "Masks, darks, flats and absorption factors are HDF5 (FILE or FILE::DATASET), EDF, TIFF,\n"
      "NumPy or Fit2D.\n"
      "Exit codes: 0 all good, 1 failure, 2 usage, 3 some frames failed or are missing.");
  const auto run = [parser, options] {
    const absl::Status status = Complete(*parser, *options);
    return status.ok() ? Integrate(*options) : Fail(status);
  };
  return {.parser = parser, .run = run};
}

}  // namespace powderd::cli
