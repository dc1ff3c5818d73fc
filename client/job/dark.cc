#include "client/job/dark.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "client/job/scan_values.h"

namespace powderd::job {
namespace {

// A header may round 1/30 s to 0.033, and an Eiger counts for 0.6 % less than it was told to.
constexpr double kTolerance = 0.02;

}  // namespace

void Exposures::Add(double seconds) {
  if (!std::isfinite(seconds) || seconds <= 0) return;
  shortest = std::min(shortest, seconds);
  longest = std::max(longest, seconds);
}

bool Exposures::differ() const { return longest > (1 + kTolerance) * shortest; }

std::string Exposures::ToString() const {
  return differ() ? absl::StrCat(shortest, " to ", longest, " s") : absl::StrCat(longest, " s");
}

absl::Status CheckDark(const Options& options, const GeometryInputs& geometry, Exposures frames) {
  if (options.dark_scale || !geometry.dark_exposure || !frames.known()) return absl::OkStatus();
  const double dark = *geometry.dark_exposure;
  const auto fits = [dark](double seconds) {
    return !Exposures{std::min(dark, seconds), std::max(dark, seconds)}.differ();
  };
  if (fits(frames.shortest) && fits(frames.longest)) return absl::OkStatus();
  const std::string times = absl::StrCat("the dark ", options.dark, " was exposed for ", dark,
                                         " s and the frames for ", frames.ToString());
  if (frames.differ()) {
    return absl::FailedPreconditionError(
        times +
        "; integrate the frames of each time with their own dark, or give --dark-scale 1 if the "
        "dark does not grow with time");
  }
  return absl::FailedPreconditionError(absl::StrCat(
      times, "; give a dark of that time, or --dark-scale ", frames.longest / dark,
      " if the dark grows with time. A detector's fixed offset does not scale: for a dark that is "
      "mostly that, give --dark-scale 1"));
}

absl::Status CheckDark(const Options& options, const GeometryInputs& geometry,
                       const formats::ScanReader& scan) {
  if (options.dark_scale || !geometry.dark_exposure) return absl::OkStatus();
  const formats::FrameValues seconds = ReadExposure(scan);
  Exposures frames;
  for (uint64_t place = 0; place < scan.frames(); ++place) frames.Add(seconds[place]);
  return CheckDark(options, geometry, frames);
}

}  // namespace powderd::job
