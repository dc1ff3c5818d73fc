#include "client/job/reductions.h"

#include "absl/strings/str_cat.h"
#include "client/job/axes.h"
#include "kernels/base/status_macros.h"
#include "kernels/geometry/units.h"
#include "kernels/reduce/check_options.h"

namespace powderd::job {
namespace {

using client::ErrorModel;

template <typename... Parts>
absl::Status Refuse(const Parts&... parts) {
  return UsageError(absl::StrCat(parts...));
}

// These two give a flag, or null.
const char* ClipFlag(const Options& options) {
  if (options.spots.peaks) return "--peaks";
  return options.spots.sigma_clip ? "--sigma-clip" : nullptr;
}

const char* QuantileFlag(const Options& options) {
  if (options.spots.median) return "--median";
  return options.spots.quantiles ? "--quantiles" : nullptr;
}

// Whether each of its bins is a ring, whose pixels should be alike. An unknown unit may be.
bool MakesRings(const std::string& name) {
  const absl::StatusOr<AxisUnit> unit = FindUnit(name);
  return !unit.ok() || unit->radial();
}

absl::Status CheckRings(const char* flag, const client::PoniSource& source) {
  if (source.azimuth_bins) {
    return Refuse(flag, " works along whole rings, so it makes no cake; leave --azimuth-bins out");
  }
  if (!source.sectors.empty()) {
    return Refuse(flag, " excludes --sectors; run it for each with --azimuth-range");
  }
  if (!MakesRings(source.unit)) {
    return Refuse(flag, " works along whole rings, but the bins of --unit ", source.unit,
                  " cut across them; leave it out, or give a radial unit such as q_A^-1");
  }
  if (source.bins <= kMaxReducedBins) return absl::OkStatus();
  return Refuse(flag, " takes up to ", kMaxReducedBins, " bins, not ", source.bins, "; give fewer ",
                source.edges.empty() ? "--bins" : "--edges");
}

absl::Status CheckAverage(const Options& options) {
  const char* const clip = ClipFlag(options);
  const char* const quantiles = QuantileFlag(options);
  if (clip != nullptr && quantiles != nullptr) {
    return Refuse(quantiles, " excludes ", clip,
                  options.spots.peaks ? ", whose background is the clipped mean" : "",
                  "; give one of them, or run twice");
  }
  if (clip == nullptr && options.given.contains("--clip-rounds")) {
    return Refuse("--clip-rounds requires --sigma-clip or --peaks");
  }
  if (clip != nullptr && options.given.contains("--split") &&
      options.source.split != client::Split::kNo) {
    return Refuse(clip, " keeps or drops whole pixels, so it cannot split them; leave --split out");
  }
  if (quantiles != nullptr && options.stream.error_model == ErrorModel::kAzimuthal) {
    return Refuse(quantiles,
                  " excludes --error-model azimuthal, since the pixels that it keeps do not show "
                  "the ring's scatter; give poisson-counts or poisson");
  }
  const char* const flag = AverageFlag(options);
  return flag != nullptr ? CheckRings(flag, options.source) : absl::OkStatus();
}

absl::Status CheckMerging(const Options& options) {
  if (options.stream.merge == 1 && options.group_by.empty()) return absl::OkStatus();
  const char* const merging = options.group_by.empty() ? "--merge" : "--group-by";
  if (const char* flag = ListFlag(options)) {
    return Refuse(flag, " makes a list for each frame, so it excludes ", merging,
                  "; leave one of them out");
  }
  if (const char* flag = QuantileFlag(options)) {
    return Refuse(flag, " excludes ", merging,
                  ", which adds up the sums of frames; --sigma-clip goes with it");
  }
  return absl::OkStatus();
}

}  // namespace

const char* AverageFlag(const Options& options) {
  const char* const clip = ClipFlag(options);
  return clip != nullptr ? clip : QuantileFlag(options);
}

const char* ListFlag(const Options& options) {
  if (options.spots.pixels_above) return "--pixels-above";
  return options.spots.peaks ? "--peaks" : nullptr;
}

absl::Status CheckReductions(const Options& options) {
  POWDERD_RETURN_IF_ERROR(CheckAverage(options));
  POWDERD_RETURN_IF_ERROR(CheckMerging(options));
  if (const client::PeakSearch& search = options.spots.search;
      search.connected > search.patch * search.patch) {
    return Refuse("--peak-connected: a patch has only ", search.patch * search.patch,
                  " pixels; give fewer, or a larger --peak-patch");
  }
  if (options.with_std && options.stream.error_model == ErrorModel::kNone) {
    return Refuse("--std requires --error-model, such as azimuthal for the scatter along the ring");
  }
  if (options.with_pattern && AverageFlag(options) == nullptr && !HasRows(options.source)) {
    return Refuse(
        "--with-pattern requires --azimuth-bins, --sectors, --sigma-clip, --peaks, --median or "
        "--quantiles");
  }
  return absl::OkStatus();
}

absl::Status CheckReductions(const Options& options, std::span<const client::Geometry> geometries) {
  const char* const flag = AverageFlag(options);
  if (flag == nullptr) return absl::OkStatus();
  for (const client::Geometry& geometry : geometries) {
    if (geometry.azimuthal) {
      return Refuse(flag, " works along whole rings, but --geometry ", geometry.name,
                    " is a cake; name a 1-D geometry");
    }
    if (!MakesRings(geometry.radial.unit)) {
      return Refuse(flag, " works along whole rings, but --geometry ", geometry.name, " is in ",
                    geometry.radial.unit, "; name one with a radial unit");
    }
    if (geometry.bins() > kMaxReducedBins) {
      return Refuse(flag, " takes up to ", kMaxReducedBins, " bins, but --geometry ", geometry.name,
                    " has ", geometry.bins(), "; register one with fewer");
    }
  }
  return absl::OkStatus();
}

std::vector<client::Reduction> ReductionsOf(const Options& options, size_t geometries) {
  const Spots& spots = options.spots;
  client::Reduction average;
  if (ClipFlag(options) != nullptr) {
    average.sigma_clip = {.threshold = spots.sigma_clip.value_or(client::SigmaClip().threshold),
                          .rounds = spots.clip_rounds};
  }
  if (spots.median) average.quantiles.emplace();
  if (spots.quantiles) average.quantiles = {spots.quantiles->low, spots.quantiles->high};
  std::vector<client::Reduction> reductions;
  if (AverageFlag(options) != nullptr) {
    reductions.assign(options.with_pattern ? (geometries + 1) / 2 : geometries, average);
  }
  if (ListFlag(options) == nullptr) return reductions;
  client::Reduction& first = reductions.empty() ? reductions.emplace_back() : reductions.front();
  if (spots.pixels_above) first.pixels = {.cut = *spots.pixels_above, .limit = spots.max_pixels};
  if (spots.peaks) first.peaks = spots.search;
  return reductions;
}

std::vector<std::string> CutWarnings(const formats::CutLists& cut) {
  std::vector<std::string> warnings;
  const auto add = [&warnings](const formats::CutLists::Kind& lists, const char* what,
                               const char* flag, const char* stricter) {
    if (lists.frames == 0) return;
    warnings.push_back(
        absl::StrCat(lists.frames, lists.frames == 1 ? " frame has" : " frames have", " more ",
                     what, " than a list may hold, and only the first are listed; ", flag, " ",
                     lists.most_found, " keeps them all, and a higher ", stricter, " finds fewer"));
  };
  add(cut.pixels, "pixels above the cut", "--max-pixels", "--pixels-above");
  add(cut.peaks, "peaks", "--max-peaks", "--peak-snr");
  return warnings;
}

}  // namespace powderd::job
