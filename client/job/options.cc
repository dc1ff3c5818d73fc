#include "client/job/options.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "client/formats/result/job_record.h"
#include "client/formats/result/result_writer.h"
#include "client/job/axes.h"
#include "client/job/option_table.h"
#include "client/job/reductions.h"
#include "client/job/several_options.h"
#include "kernels/base/status_macros.h"
#include "kernels/geometry/units.h"

namespace powderd::job {
namespace {

absl::Status ChooseTextUnit(bool unit_chosen, Options& options, const Say& say) {
  if (options.poni.empty()) return absl::OkStatus();
  std::string& unit = options.source.unit;
  if (unit_chosen) POWDERD_RETURN_IF_ERROR(FindUnit(unit).status());
  const absl::StatusOr<std::string> fit =
      formats::TextUnit(options.output, unit_chosen ? unit : "");
  if (!fit.ok()) return UsageError(fit.status().message());
  unit = *fit;
  if (unit_chosen) return absl::OkStatus();
  if (options.given.contains("--radial-range")) {
    say("note: the unit is " + unit + ", and so is that of --radial-range");
  }
  if (!options.regions.empty()) say("note: the unit is " + unit + ", and so is that of --roi");
  return absl::OkStatus();
}

absl::Status AdaptToText(bool unit_chosen, Options& options, const Say& say) {
  if (options.with_pattern && options.given.contains("--sectors")) {
    return UsageError(
        "--with-pattern: a text file has columns only for the sectors; name a .h5 output, or list "
        "the whole ring among them, as in --sectors -10:10,-180:180");
  }
  if (formats::FormatOf(options.output) == formats::OutputFormat::kFxye &&
      (options.source.spacing == client::Spacing::kLog || !options.edges.empty())) {
    return UsageError(
        absl::StrCat(options.edges.empty() ? "--spacing log" : "--edges",
                     ": a .fxye file states one step for all bins; name a .xye file, "
                     "which GSAS-II reads too, or give --bins and --radial-range alone"));
  }
  for (const char* flag : {"--azimuth-bins", "--with-pattern", "--sums", "--std", "--map",
                           "--pixels-above", "--peaks"}) {
    if (!options.given.contains(flag)) continue;
    return UsageError(absl::StrCat(flag, ": a text file holds one 1-D pattern; name a .h5 output"));
  }
  if (options.source.azimuth_bins) {
    return UsageError(absl::StrCat(options.poni,
                                   ": nbpt_azim asks for a cake, but a text file holds one 1-D "
                                   "pattern; name a .h5 output, or set nbpt_azim to 1"));
  }
  if (options.given.contains("--sectors")) {
    const absl::Status status = formats::CheckTakesSectors(options.output);
    if (!status.ok()) return UsageError(absl::StrCat("--sectors: ", status.message()));
  }
  POWDERD_RETURN_IF_ERROR(ChooseTextUnit(unit_chosen, options, say));
  if (!options.given.contains("--empty")) options.stream.empty = NAN;

  const formats::TextFormat& format = *formats::FindTextFormat(options.output);
  const std::string ending(format.ending);
  client::ErrorModel& model = options.stream.error_model;
  const bool none = model == client::ErrorModel::kNone;
  if (format.errors == formats::Errors::kNone) {
    if (!none && options.given.contains("--error-model") && options.regions.empty()) {
      say("warning: " + ending + " files have no column for errors; .xye and .dat have");
    }
  } else if (none && !options.given.contains("--error-model")) {
    model = client::ErrorModel::kPoissonCounts;
  } else if (none && format.errors == formats::Errors::kRequired) {
    return UsageError("--error-model: " + ending + " files need errors; .xy and .dat do not");
  }
  // For the sigma of a bin without a count.
  options.sums =
      format.bins == formats::Bins::kNeverExact && model == client::ErrorModel::kPoissonCounts;
  return absl::OkStatus();
}

}  // namespace

const Content* Options::ContentOf(const std::string& name) const {
  const auto found = contents.find(name);
  return found == contents.end() ? nullptr : found->second.get();
}

std::string Options::AbsoluteName(const std::string& name) const {
  if (contents.contains(name)) return name;
  formats::Location location = formats::Location::Parse(name);
  location.file = formats::AbsolutePath(location.file);
  return location.ToString();
}

absl::StatusOr<std::string> Options::ReadPoni() const {
  if (const Content* content = ContentOf(poni)) return content->text;
  return formats::ReadPoni(poni);
}

absl::Status Complete(Options& options, const Say& say) {
  POWDERD_RETURN_IF_ERROR(CheckCombination(options));
  if (options.poni.empty() && options.stream.geometries.empty() && options.detectors.empty()) {
    return UsageError("--poni or --geometry is required");
  }
  if (!options.stream.geometries.empty() && options.source.orientation.value_or(3) != 3) {
    return UsageError("--orientation: a --geometry cannot be turned; give --poni");
  }
  if (const absl::Status status = formats::CheckEnding(options.output); !status.ok()) {
    return UsageError(status.message());
  }
  POWDERD_ASSIGN_OR_RETURN(const bool unit_in_file, SettleSeveral(options));
  POWDERD_RETURN_IF_ERROR(CheckSeveral(options));
  client::ErrorModel& model = options.stream.error_model;
  if ((!options.background.locations.empty() || !options.regions.empty()) &&
      model == client::ErrorModel::kNone && !options.given.contains("--error-model")) {
    model = client::ErrorModel::kPoissonCounts;
  }
  if (formats::FormatOf(options.output) != formats::OutputFormat::kNexus) {
    POWDERD_RETURN_IF_ERROR(
        AdaptToText(unit_in_file || options.given.contains("--unit"), options, say));
  }
  POWDERD_RETURN_IF_ERROR(SettleAxes(options));
  SayAxisDefaults(options, unit_in_file, say);
  POWDERD_RETURN_IF_ERROR(CheckReductions(options));
  if (options.spots.clips()) options.source.split = client::Split::kNo;
  return absl::OkStatus();
}

}  // namespace powderd::job
