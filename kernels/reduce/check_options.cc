#include "kernels/reduce/check_options.h"

#include <algorithm>
#include <cmath>

#include "kernels/base/status_macros.h"
#include "kernels/geometry/refusals.h"

namespace powderd {
namespace {

constexpr uint32_t kMaxRounds = 100;
constexpr uint32_t kMaxPatch = 15;

absl::Status CheckOutputs(const IntegrationOptions& options) {
  if (options.outputs.empty()) return Invalid("no output is asked for");
  for (const Quantity output : options.outputs) {
    if (std::ranges::count(options.outputs, output) > 1) {
      return Invalid("an output is asked for twice");
    }
    if (options.error_model != ErrorModel::kNone) continue;
    if (output == Quantity::kSigma || output == Quantity::kSumVariance) {
      return Invalid("sigma and sum_variance need an error model");
    }
    if (output == Quantity::kStd) return Invalid("std needs an error model");
  }
  return absl::OkStatus();
}

absl::Status CheckNotNegative(const char* name, double value) {
  if (value >= 0 && std::isfinite(value)) return absl::OkStatus();
  return Invalid(name, " is ", value, ", but must be finite and not negative");
}

absl::Status CheckPattern(const char* name, const Geometry& geometry) {
  if (geometry.azimuthal) return Invalid(name, " needs a 1-D pattern, but the geometry is a cake");
  if (geometry.bins() <= kMaxReducedBins) return absl::OkStatus();
  return Invalid(name, " takes up to ", kMaxReducedBins, " bins, but the geometry has ",
                 geometry.bins());
}

absl::Status Check(const SigmaClip& clip, const ExactGeometry& exact) {
  POWDERD_RETURN_IF_ERROR(CheckNotNegative("the threshold of sigma clipping", clip.threshold));
  if (clip.rounds > kMaxRounds) {
    return Invalid("sigma clipping has ", clip.rounds, " rounds; the limit is ", kMaxRounds);
  }
  POWDERD_RETURN_IF_ERROR(CheckPattern("sigma clipping", exact.geometry()));
  if (!SplitsPixels(exact.View(kInPlace))) return absl::OkStatus();
  return Invalid(
      "sigma clipping needs whole pixels, but the geometry splits them; register it with the split "
      "'no'");
}

absl::Status Check(const Quantiles& quantiles, ErrorModel model, const Geometry& geometry) {
  const bool in_order =
      quantiles.low >= 0 && quantiles.low <= quantiles.high && quantiles.high <= 1;
  if (!in_order) {
    return Invalid("the quantiles are ", quantiles.low, " and ", quantiles.high,
                   ", but must be from 0 to 1, the lower one first");
  }
  if (model == ErrorModel::kAzimuthal) {
    return Invalid(
        "the median and quantiles do not go with the azimuthal error model, since the pixels that "
        "they keep have little scatter; use poisson");
  }
  return CheckPattern("the median or a mean between quantiles", geometry);
}

absl::Status Check(const PeakSearch& peaks, const Geometry& geometry) {
  POWDERD_RETURN_IF_ERROR(CheckNotNegative("the peaks' snr", peaks.snr));
  POWDERD_RETURN_IF_ERROR(CheckNotNegative("the peaks' noise", peaks.noise));
  if (peaks.patch < 3 || peaks.patch > kMaxPatch || peaks.patch % 2 == 0) {
    return Invalid("the peaks' patch is ", peaks.patch, ", but must be odd and from 3 to ",
                   kMaxPatch);
  }
  if (peaks.connected > peaks.patch * peaks.patch) {
    return Invalid("a peak needs ", peaks.connected, " connected pixels, but its patch has only ",
                   peaks.patch * peaks.patch);
  }
  if (peaks.limit == 0) return Invalid("the limit of the list of peaks must be 1 or more");
  if (!geometry.radii.empty()) return absl::OkStatus();
  return Invalid(
      "peaks need the radius of each pixel, which an uploaded matrix lacks, as does a pattern that "
      "is not radial; register a PONI with a unit such as q_A^-1");
}

absl::Status CheckReduction(const IntegrationOptions& options, const ExactGeometry& exact) {
  const Reduction reduction = options.ReductionOf(0);
  if (reduction.sigma_clip && reduction.quantiles) {
    return Invalid("sigma clipping and quantiles exclude each other");
  }
  if (reduction.sigma_clip) POWDERD_RETURN_IF_ERROR(Check(*reduction.sigma_clip, exact));
  if (reduction.quantiles) {
    POWDERD_RETURN_IF_ERROR(Check(*reduction.quantiles, options.error_model, exact.geometry()));
  }
  if (reduction.pixels) {
    POWDERD_RETURN_IF_ERROR(CheckNotNegative("the pixels' cut", reduction.pixels->cut));
    if (reduction.pixels->limit == 0) {
      return Invalid("the limit of the list of pixels must be 1 or more");
    }
  }
  if (!reduction.peaks) return absl::OkStatus();
  if (!reduction.sigma_clip) return Invalid("peaks need sigma clipping, for their background");
  return Check(*reduction.peaks, exact.geometry());
}

}  // namespace

absl::Status CheckOptions(const IntegrationOptions& options, const ExactGeometry& exact) {
  POWDERD_RETURN_IF_ERROR(CheckOutputs(options));
  const FrameShape& shape = exact.geometry().shape;
  const size_t mask_bytes = (shape.pixels() + 7) / 8;
  if (options.mask.bits != nullptr && options.mask.bits->size() != mask_bytes) {
    return Invalid("the stream's mask has ", options.mask.bits->size(), " bytes, but frames of ",
                   shape.ToString(), " take ", mask_bytes);
  }
  return CheckReduction(options, exact);
}

}  // namespace powderd
