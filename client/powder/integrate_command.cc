#include <CLI/CLI.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/strings/str_format.h"
#include "client/job/connection.h"
#include "client/job/integrate.h"
#include "client/job/scan_source.h"
#include "client/job/terminal.h"
#include "client/powder/option_flags.h"
#include "client/powder/progress.h"
#include "kernels/base/status_macros.h"

namespace powderd::cli {
namespace {

absl::StatusOr<job::ExitCode> Integrate(job::Options& options) {
  Progress progress;
  const job::Observer observer{.say = std::bind_front(&Progress::Say, &progress),
                               .on_rows = std::bind_front(&Progress::Add, &progress)};
  POWDERD_RETURN_IF_ERROR(job::Complete(options, observer.say));
  std::optional<job::Connection> connection;
  const auto connect = [&]() -> absl::StatusOr<client::Client> {
    POWDERD_ASSIGN_OR_RETURN(connection, job::Connect(options));
    return connection->client;
  };
  job::ScanSource scan;
  job::FileSink file(options, observer.say);
  POWDERD_ASSIGN_OR_RETURN(const job::Outcome outcome,
                           job::Integrate(options, connect, scan, file, observer));
  progress.Erase();

  const auto& [total, frames, resumed, seconds] = outcome.frames;
  std::string count = absl::StrCat(frames.total(), frames.total() == 1 ? " frame" : " frames");
  if (frames.good < frames.total()) {
    count = absl::StrFormat("%d of %s (%d failed, %d missing)", frames.good, count, frames.failed,
                            frames.missing);
  }
  Print(stdout,
        absl::StrFormat("Integrated %s in %.2f s, %.0f frames/s, on %s: %s", count, seconds,
                        (frames.good - resumed.good) / seconds, outcome.devices, file.name()));
  return frames.good == frames.total() ? job::kExitOk : job::kExitFramesFailed;
}

}  // namespace

Command AddIntegrateCommand(CLI::App& app) {
  using enum job::Group;
  const auto options = std::make_shared<job::Options>();
  CLI::App& parser =
      *app.add_subcommand("integrate", "Integrate a scan into a NeXus file or text files");
  AddOptions(parser, *options,
             {kScan, kValues, kGeometry, kPixels, kResults, kAnalysis, kOutput, kDaemon, kAccess});
  parser.get_option("scan")->required();
  parser.get_option("--output")->required();
  parser.footer(
      "Masks, darks, flats and absorption factors are HDF5 (FILE or FILE::DATASET), EDF, TIFF,\n"
      "NumPy or Fit2D.\n"
      "Exit codes: 0 all good, 1 failure, 2 usage, 3 some frames failed or are missing.");
  return {&parser, [options] { return Integrate(*options); }};
}

}  // namespace powderd::cli
