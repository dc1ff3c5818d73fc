#include "client/cli/integrate_command.h"

#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "client/cli/integrate.h"
#include "client/cli/integration_flags.h"
#include "client/io/result_writer.h"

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
                 "NeXus file to write. NAME.xy, .xye or .dat makes a text file of each frame")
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

// Refinement programs want 2theta in degrees, and an .xye file has errors.
void AdaptToText(const CLI::App& app, io::OutputFormat format, IntegrateOptions& options) {
  for (const char* flag : {"--azimuth-bins", "--sums", "--map"}) {
    if (app.count(flag) > 0) {
      throw CLI::ValidationError(flag, "a text file holds one 1-D pattern; name a .h5 output");
    }
  }
  if (app.count("--unit") == 0) {
    if (app.count("--radial-range") > 0) {
      std::cerr << "powder: note: the unit for text is 2th_deg, and so is that of --radial-range\n";
    }
    options.source.unit = kTextUnit;
  }
  client::ErrorModel& model = options.stream.error_model;
  if (format == io::OutputFormat::kXy && model != client::ErrorModel::kNone) {
    std::cerr << "powder: warning: an .xy file has no column for errors; .xye and .dat have\n";
  }
  if (format == io::OutputFormat::kXye && model == client::ErrorModel::kNone) {
    if (app.count("--error-model") > 0) {
      throw CLI::ValidationError("--error-model", "an .xye file needs errors; .xy has none");
    }
    std::cerr << "powder: note: the errors are those of --error-model poisson\n";
    model = client::ErrorModel::kPoisson;
  }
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
  app.callback([&app, &options] {
    RequireGeometry(options);
    const io::OutputFormat format = io::FormatOf(options.output);
    if (format != io::OutputFormat::kNexus) AdaptToText(app, format, options);
  });
}

}  // namespace

Command AddIntegrateCommand(CLI::App& app) {
  const auto options = std::make_shared<IntegrateOptions>();
  CLI::App* parser =
      app.add_subcommand("integrate", "Integrate a scan into a NeXus file or text files");
  AddFlags(*parser, *options);
  parser->footer(
      "Masks, darks, flats and absorption factors are HDF5 (FILE or FILE::DATASET), EDF, TIFF,\n"
      "NumPy or Fit2D. '--mask scan' is the pixel_mask in the scan's own file, which applies with\n"
      "the module gaps if no mask is given.\n"
      "Exit codes: 0 all good, 1 failure, 2 usage, 3 some frames failed or are missing.");
  return {.parser = parser, .run = [options] { return Integrate(*options); }};
}

}  // namespace powderd::cli
