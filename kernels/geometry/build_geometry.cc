#include "kernels/geometry/build_geometry.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "absl/strings/str_format.h"
#include "kernels/base/status_macros.h"
#include "kernels/geometry/bin_layout.h"
#include "kernels/geometry/bulk.h"
#include "kernels/geometry/corrections.h"
#include "kernels/geometry/experiment.h"
#include "kernels/geometry/poni_matrix.h"
#include "kernels/geometry/refusals.h"
#include "kernels/geometry/size_checks.h"
#include "kernels/geometry/uploaded_matrix.h"

namespace powderd {
namespace {

using Warnings = std::vector<std::string>;
using Factors = std::vector<std::vector<float>>;

struct ImageSize {
  const char* name;
  FrameShape shape;
  size_t pixels;
};

std::vector<ImageSize> ImageSizes(const GeometryRequest& request) {
  std::vector<ImageSize> sizes;
  const auto add = [&](const char* name, const auto& image) {
    if (image) sizes.push_back({name, image->shape, image->pixels.size()});
  };
  add("mask", request.mask);
  add("dark", request.dark);
  add("flat", request.flat);
  add("absorption", request.absorption);
  add("normalization", request.normalization);
  add("the table of corners", request.corners);
  return sizes;
}

absl::Status CheckShapes(const GeometryRequest& request, FrameShape shape,
                         const DetectorModel* model, const GeometryLimits& limits) {
  POWDERD_RETURN_IF_ERROR(CheckPixelCount(shape, limits.max_pixels));
  for (const ImageSize& image : ImageSizes(request)) {
    if (image.shape != shape) {
      return Invalid(image.name, " is ", image.shape.ToString(), " but frames are ",
                     shape.ToString(), ShapeHint(image.shape, shape, model));
    }
    if (image.pixels != shape.pixels()) {
      return Invalid(image.name, " is ", shape.ToString(), " but has ", image.pixels, " pixels");
    }
  }
  return absl::OkStatus();
}

// Takes the request's mask, as zeros and ones.
absl::StatusOr<std::vector<uint8_t>> TakeMask(Image<uint8_t>& image, Warnings& warnings) {
  std::vector<uint8_t> mask = std::move(image.pixels);
  const uint64_t masked = ParallelSum(mask.size(), [pixels = mask.data()](size_t pixel) {
    return pixels[pixel] = pixels[pixel] != 0 ? 1 : 0;
  });
  if (masked == mask.size()) {
    return Invalid("every pixel is masked: the ", image.shape.ToString(),
                   " mask is non-zero everywhere, and non-zero means masked");
  }
  if (masked * 10 > mask.size() * 9) {
    warnings.push_back(absl::StrFormat(
        "the mask covers %.1f %% of the pixels; is it inverted? Non-zero means masked",
        100.0 * static_cast<double>(masked) / static_cast<double>(mask.size())));
  }
  return mask;
}

absl::StatusOr<std::vector<uint8_t>> ChooseMask(GeometryRequest& request, const Detector& detector,
                                                bool mask_only, Warnings& warnings) {
  std::vector<uint8_t> mask =
      mask_only ? LargeVector<uint8_t>(detector.shape().pixels()) : detector.Mask();
  detector.MaskUnplaced(mask);
  if (!request.mask) return mask;
  POWDERD_ASSIGN_OR_RETURN(const std::vector<uint8_t> given, TakeMask(*request.mask, warnings));
  std::ranges::transform(mask, given, mask.begin(), std::bit_or<>());
  return mask;
}

// The numbers that place the pixels, and nothing else of the user's file.
std::string PlainPoni(const Poni& poni, const Detector& detector) {
  return absl::StrFormat(
      "PixelSize1: %.17g\nPixelSize2: %.17g\nDistance: %.17g\nPoni1: %.17g\nPoni2: %.17g\n"
      "Rot1: %.17g\nRot2: %.17g\nRot3: %.17g\n",
      detector.rows.pixel, detector.columns.pixel, poni.distance, poni.poni1, poni.poni2, poni.rot1,
      poni.rot2, poni.rot3);
}

// Of pixels of 16 bits or more, as a float.
bool IsMarker(float value) {
  return value == 32767 || value == -32768 || value == 65535 || std::abs(value) >= 0x1p31F;
}

// Applies the request's arrays together with `factors`, and checks that some pixel is left.
absl::Status Correct(GeometryRequest& request, Factors factors, Geometry& geometry) {
  // A dark or a flat that was made from a detector's frames inherits their markers. NaN masks.
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  if (request.dark) std::ranges::replace_if(request.dark->pixels, IsMarker, kNan);
  if (request.flat) {
    std::ranges::replace_if(
        request.flat->pixels, [](float f) { return f < 0 || IsMarker(f); }, kNan);
  }
  for (auto* image : {&request.flat, &request.absorption, &request.normalization}) {
    if (*image) factors.push_back(std::move((*image)->pixels));
  }
  const auto all_masked = [&] {
    return std::ranges::find(geometry.mask, 0) == geometry.mask.end();
  };
  if (all_masked()) {
    return Invalid("every pixel of the ", geometry.shape.ToString(), " frames is masked");
  }
  ApplyCorrections(std::move(factors),
                   request.dark ? std::move(request.dark->pixels) : std::vector<float>(), geometry);
  if (!all_masked()) return absl::OkStatus();
  return Invalid(
      "every pixel is masked: wherever the mask is open, the dark is not finite, or the flat, "
      "absorption or normalization is zero or not finite");
}

// All that a PoniSource says, checked.
struct Setup {
  Experiment experiment;
  Binning binning;
  std::vector<uint8_t> mask;
};

absl::StatusOr<Setup> ReadSetup(const PoniSource& source, GeometryRequest& request,
                                const GeometryLimits& limits, Warnings& warnings) {
  FrameFacts frames{.shape = request.shape};
  if (const auto images = ImageSizes(request); !images.empty()) {
    frames.shape_of_arrays = images.front().shape;
  }
  if (request.corners) frames.corners = request.corners->pixels;
  POWDERD_ASSIGN_OR_RETURN(Experiment experiment, ReadExperiment(source, frames, warnings));
  const Detector& detector = experiment.detector;
  POWDERD_ASSIGN_OR_RETURN(Binning binning, ReadBinning(source, experiment.poni, limits));
  POWDERD_RETURN_IF_ERROR(CheckShapes(request, detector.shape(), detector.model, limits));
  POWDERD_ASSIGN_OR_RETURN(std::vector<uint8_t> mask,
                           ChooseMask(request, detector, source.mask_only, warnings));
  return Setup{std::move(experiment), std::move(binning), std::move(mask)};
}

absl::Status Build(const PoniSource& source, GeometryRequest& request, const GeometryLimits& limits,
                   Geometry& geometry, Warnings& warnings) {
  POWDERD_ASSIGN_OR_RETURN(const Setup setup, ReadSetup(source, request, limits, warnings));
  const auto& [experiment, binning, range_mask] = setup;
  const auto& [poni, detector] = experiment;
  geometry.shape = detector.shape();
  geometry.negative_markers = detector.model->family->negative_markers;
  geometry.provenance = {.detector = detector.model->name,
                         .wavelength = poni.wavelength,
                         .solid_angle_applied = source.solid_angle,
                         .polarization_applied = source.polarization_factor.has_value()};
  if (poni.detector.orientation == 0 && detector.is_grid()) {
    geometry.unoriented_poni = PlainPoni(poni, detector);
  }

  geometry.mask = range_mask;
  POWDERD_ASSIGN_OR_RETURN(Factors factors, Corrections(source, experiment));
  POWDERD_RETURN_IF_ERROR(Correct(request, std::move(factors), geometry));
  return BuildPoniMatrix(poni, detector, binning, range_mask, limits.max_matrix_entries, geometry);
}

absl::StatusOr<Axis> UploadedAxis(const char* name, std::string unit, std::vector<double> centers,
                                  uint32_t bins) {
  if (centers.empty()) {
    centers.resize(bins);
    std::iota(centers.begin(), centers.end(), 0.0);
  }
  if (centers.size() != bins) {
    return Invalid("the ", name, " axis has ", centers.size(), " values for ", bins, " bins");
  }
  const auto bad = std::ranges::find_if(centers, [](double c) { return !std::isfinite(c); });
  if (bad != centers.end()) {
    return Invalid("the ", name, " axis is ", *bad, " at bin ", bad - centers.begin());
  }
  return Axis{std::move(unit), std::move(centers)};
}

// Takes all but the matrix itself from `source`.
absl::Status TakeDescription(MatrixSource& source, Geometry& geometry) {
  constexpr size_t kLongestName = 256;
  if (std::max(source.unit.size(), source.provenance.detector.size()) > kLongestName) {
    return Invalid("the unit or the detector's name is longer than ", kLongestName, " bytes");
  }
  POWDERD_RETURN_IF_ERROR(CheckWavelength(source.provenance.wavelength));
  if (const auto dummy = source.dummy;
      dummy && !(std::isfinite(dummy->value) && std::isfinite(dummy->delta) && dummy->delta >= 0)) {
    return Invalid("the dummy is ", dummy->value, " and its delta ", dummy->delta,
                   "; both must be finite, and the delta not negative");
  }
  POWDERD_ASSIGN_OR_RETURN(
      geometry.radial,
      UploadedAxis("radial", std::move(source.unit), std::move(source.radial_axis), source.bins));
  if (source.azimuth_bins) {
    const char* unit = source.azimuthal_axis.empty() ? "" : kAzimuthUnit;
    POWDERD_ASSIGN_OR_RETURN(
        geometry.azimuthal,
        UploadedAxis("azimuthal", unit, std::move(source.azimuthal_axis), *source.azimuth_bins));
  } else if (!source.azimuthal_axis.empty()) {
    return Invalid("there is an azimuthal axis but no azimuth_bins");
  }
  geometry.dummy = source.dummy;
  geometry.negative_markers = source.negative_markers;
  geometry.provenance = std::move(source.provenance);
  return absl::OkStatus();
}

absl::Status Build(MatrixSource& source, GeometryRequest& request, const GeometryLimits& limits,
                   Geometry& geometry, Warnings& warnings) {
  if (request.corners) return Invalid("pixel corners go with a PONI, not with a matrix");
  if (!request.shape) return Invalid("a matrix needs the shape of the frames");
  geometry.shape = *request.shape;
  POWDERD_RETURN_IF_ERROR(CheckBinCount(source.bins, source.azimuth_bins, limits.max_bins));
  POWDERD_RETURN_IF_ERROR(CheckShapes(request, geometry.shape, nullptr, limits));
  POWDERD_RETURN_IF_ERROR(CheckEntryCount(source.matrix.weights.size(), limits.max_matrix_entries));
  POWDERD_RETURN_IF_ERROR(TakeDescription(source, geometry));
  POWDERD_RETURN_IF_ERROR(
      Annotate(CheckMatrix(source.matrix, geometry.shape, geometry.bins()), "matrix"));
  if (source.matrix.weights.empty()) {
    return Invalid("every pixel is masked: the matrix has no entries");
  }

  if (request.mask) {
    POWDERD_ASSIGN_OR_RETURN(geometry.mask, TakeMask(*request.mask, warnings));
  } else {
    geometry.mask = LargeVector<uint8_t>(geometry.shape.pixels());
  }
  MaskEmptyColumns(source.matrix, geometry.mask);
  POWDERD_RETURN_IF_ERROR(Correct(request, {}, geometry));
  POWDERD_ASSIGN_OR_RETURN(geometry.matrix,
                           DropMaskedColumns(std::move(source.matrix), geometry.mask));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<BuiltGeometry> BuildGeometry(GeometryRequest request, const GeometryLimits& limits) {
  BuiltGeometry built;
  POWDERD_RETURN_IF_ERROR(std::visit(
      [&](auto& source) { return Build(source, request, limits, built.geometry, built.warnings); },
      request.source));
  return built;
}

absl::StatusOr<Part> MeasureSpans(GeometryRequest request, const GeometryLimits& limits) {
  const auto* source = std::get_if<PoniSource>(&request.source);
  if (source == nullptr) return Invalid("only a PONI has automatic ranges");
  Warnings warnings;
  POWDERD_ASSIGN_OR_RETURN(const Setup setup, ReadSetup(*source, request, limits, warnings));
  const PixelPositions positions =
      ComputePositions(setup.experiment.poni, setup.experiment.detector, setup.binning);
  return Coverage{positions, setup.binning, setup.mask}.Spans();
}

}  // namespace powderd
