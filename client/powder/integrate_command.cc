#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/formats/scan/image_series.h"
#include "client/job/connection.h"
#include "client/job/integrate.h"
#include "client/job/several_source.h"
#include "client/job/terminal.h"
#include "client/powder/option_flags.h"
#include "client/powder/progress.h"
#include "kernels/base/status_macros.h"

namespace powderd::cli {
namespace {

// "run_*_dark_*.tif" for "run_2/dark_17.tif".
std::string SeriesWithFolder(std::string path) {
  std::ranges::replace(path, '/', '_');
  return formats::SeriesOf(path);
}

// The shell expands `--dark dark_*.tif`, and all files but the first would join the scan. If they
// are the whole scan, as in `--dark run_0.h5 run_1.h5`, that is what was meant.
void RefuseExpandedPatterns(const CLI::App& parser) {
  const std::map<std::string, const char*> ways_on = {
      {"--dark", "quote the pattern, so that its files are averaged"},
      {"--flat", "quote the pattern, so that its files are averaged"},
      {"--mask", "give --mask for each"},
      {"--table", "give --table for each"},
      {"--absorption", "name only one"}};
  const CLI::Option* scan = parser.get_option("scan");
  const std::vector<std::string>& words = scan->results();
  const std::vector<CLI::Option*>& order = parser.parse_order();
  std::map<const CLI::Option*, size_t> seen;
  for (size_t i = 0; i < order.size(); ++i) {
    const size_t place = seen[order[i]]++;
    const auto way_on = ways_on.find(order[i]->get_name());
    if (way_on == ways_on.end()) continue;
    const std::string& value = order[i]->results().at(place);
    const std::string role = way_on->first.substr(2);
    const auto is_alike = [&](const std::string& word) {
      return SeriesWithFolder(word) == SeriesWithFolder(value) ||
             (formats::LastName(word).starts_with(role) &&
              formats::LastName(value).starts_with(role));
    };
    size_t alike = 0;
    while (i + alike + 1 < order.size() && order[i + alike + 1] == scan &&
           is_alike(words.at(seen[scan] + alike))) {
      ++alike;
    }
    if (alike == 0 || alike == words.size()) continue;
    throw CLI::ValidationError(
        way_on->first,
        absl::StrCat("it takes only ", value, ", and ", words[seen[scan]], " would join the scan; ",
                     way_on->second, ", or else put the scan's files before the flags"));
  }
}

absl::StatusOr<job::ExitCode> Integrate(job::Options& options) {
  Progress progress;
  const job::Observer observer{.say = std::bind_front(&Progress::Say, &progress),
                               .on_rows = std::bind_front(&Progress::Add, &progress)};
  POWDERD_RETURN_IF_ERROR(job::Complete(options, observer.say));
  std::unique_ptr<job::PrivateDaemon> daemon = job::LaunchAhead(options);
  std::optional<job::Connection> connection;
  const auto connect = [&]() -> absl::StatusOr<client::Client> {
    POWDERD_ASSIGN_OR_RETURN(connection, job::Connect(options, {}, std::move(daemon)));
    return connection->client;
  };
  const std::unique_ptr<job::FrameSource> scan = job::SourceOfFiles(options);
  job::FileSink file(options, observer.say);
  POWDERD_ASSIGN_OR_RETURN(const job::Outcome outcome,
                           job::Integrate(options, connect, *scan, file, observer));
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
             {kScan, kValues, kSeveral, kGeometry, kPixels, kResults, kSpots, kAnalysis, kOutput,
              kDaemon, kAccess});
  parser.get_option("--output")->required();
  parser.callback([&parser] {
    if (parser.count("scan") + parser.count("--detector") == 0) throw CLI::RequiredError("scan");
    RefuseExpandedPatterns(parser);
  });
  parser.footer(
      "Scans, masks, darks, flats and absorption factors are HDF5, TIFF, CBF, EDF or\n"
      "NumPy, and a mask may be Fit2D's. All but HDF5 may be .gz or .bz2. Name a\n"
      "dataset as FILE::DATASET, or by a URL of silx's. A dark or a flat may be a\n"
      "stack, a folder or a quoted pattern.\n"
      "Exit codes: 0 all good, 1 failure, 2 usage, 3 some frames failed or are missing.");
  return {&parser, [options] { return Integrate(*options); }};
}

}  // namespace powderd::cli
