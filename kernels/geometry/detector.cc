#include "kernels/geometry/detector.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/base/status_macros.h"
#include "kernels/geometry/refusals.h"

namespace powderd {
namespace {

// The scans that a Mar345 offers: pixels across, and pixel size.
constexpr std::pair<uint32_t, double> kPlateScans[] = {
    {3450, 100e-6}, {3000, 100e-6}, {2400, 100e-6}, {1800, 100e-6},
    {2300, 150e-6}, {2000, 150e-6}, {1600, 150e-6}, {1200, 150e-6}};

uint32_t SaturatedCount(double count) {
  return static_cast<uint32_t>(std::min<double>(count, std::numeric_limits<uint32_t>::max()));
}

absl::Status Rebin(const DetectorModel& model, uint32_t binning, DetectorAxis& axis) {
  if (binning == axis.binning) return absl::OkStatus();
  const auto modes = model.family->modes;
  const auto mode = std::ranges::find(modes, binning, &BinningMode::factor);
  if (!modes.empty() && mode == modes.end()) {
    return Invalid("PONI: Detector_config: ", model.name, " has no binning of ", binning);
  }
  axis.pixel =
      modes.empty() ? axis.pixel * (static_cast<double>(binning) / axis.binning) : mode->pixel;
  axis.binning = binning;
  return absl::OkStatus();
}

// `side` picks the rows or the columns of a shape. The length is 0 if the PONI does not tell it.
absl::StatusOr<DetectorAxis> ResolveAxis(const DetectorConfig& config, uint32_t FrameShape::* side,
                                         double native_pixel, std::optional<double> pixel) {
  const DetectorModel& model = *config.model;
  const Sizing sizing = model.family->sizing;
  DetectorAxis axis;
  axis.module = config.module_size.value_or(model.family->module).*side;
  axis.pixel = pixel.value_or(native_pixel);
  if (!pixel) {
    POWDERD_RETURN_IF_ERROR(Rebin(model, model.default_binning, axis));
  } else if (sizing == Sizing::kBinned) {
    axis.binning = std::max(SaturatedCount(std::nearbyint(*pixel / native_pixel)), 1U);
  }
  uint32_t unbinned = config.max_shape.value_or(model.shape).*side;
  if (sizing == Sizing::kPlate && !config.max_shape) {
    unbinned = SaturatedCount(unbinned * native_pixel / axis.pixel + 1e-6);
  }
  if (config.binning) POWDERD_RETURN_IF_ERROR(Rebin(model, (*config.binning).*side, axis));
  axis.unbinned = unbinned;
  axis.length = unbinned / axis.binning;
  if (axis.length == 0 && config.max_shape.value_or(model.shape).pixels() > 0) {
    return Invalid("PONI: a pixel size of ", axis.pixel, " m is larger than the whole ",
                   model.name);
  }
  return axis;
}

bool IsPlateScan(const Detector& detector, FrameShape frames) {
  return detector.model->family->sizing == Sizing::kPlate && frames.rows == frames.columns &&
         std::ranges::any_of(kPlateScans, [&](const auto& scan) {
           return scan.first == frames.rows &&
                  std::abs(detector.rows.pixel / scan.second - 1) < 0.01;
         });
}

// Accepts frames of another shape than the detector's only where their meaning is beyond doubt.
absl::Status CheckFrames(const DetectorConfig& config, const Detector& detector,
                         FrameShape frames) {
  const DetectorModel& model = *config.model;
  if (frames == detector.shape() || IsPlateScan(detector, frames)) return absl::OkStatus();
  // A max_shape that is not the model's own was meant for the pixel size beside it.
  const bool has_mask = detector.has_mask() || detector.rows.module > 0;
  if (!has_mask && !config.binning && frames == config.max_shape && frames != model.shape) {
    return absl::OkStatus();
  }
  const bool binned = detector.rows.binning > 1 || detector.columns.binning > 1;
  const std::string mismatch = absl::StrCat(
      "frames are ", frames.ToString(), " but the PONI's ",
      &model == &GenericDetectorModel() ? "max_shape" : absl::StrCat("detector ", model.name),
      binned
          ? absl::StrCat(", binned ", detector.rows.binning, " x ", detector.columns.binning, ",")
          : "",
      " is ", detector.shape().ToString());
  return Invalid(mismatch, ShapeHint(frames, detector.shape(), &model));
}

// Only a plain grid can be placed without a look at each of its unbinned lines.
absl::Status CheckDesign(const Detector& detector) {
  constexpr uint32_t kLongest = 1 << 16;
  const DetectorModel& model = *detector.model;
  const DetectorAxis& rows = detector.rows;
  const DetectorAxis& columns = detector.columns;
  if (model.family->design == Design::kGrid) return absl::OkStatus();
  if (std::max(rows.unbinned, columns.unbinned) > kLongest) {
    return Invalid("PONI: Detector_config: the max_shape is too large for ", model.name);
  }
  if (model.family->design == Design::kHexagons && std::max(rows.binning, columns.binning) > 1) {
    return Invalid("PONI: Detector_config: the hexagons of ", model.name, " cannot be binned");
  }
  return absl::OkStatus();
}

// pyFAI saves a binned detector with its larger pixels, and without the binning.
uint32_t SavedBinning(const std::optional<double>& pixel, double micrometres) {
  const double ratio = pixel.value_or(0) / (micrometres * 1e-6);
  const double whole = std::nearbyint(ratio);
  return whole >= 2 && std::abs(ratio - whole) < 0.01 ? SaturatedCount(whole) : 1;
}

absl::Status SizeBySpline(const DetectorConfig& config, std::optional<FrameShape> frames,
                          Detector& detector) {
  const Spline& spline = *config.spline;
  const FrameShape whole = spline.shape();
  const FrameShape saved{SavedBinning(config.pixel1, spline.y_pixel),
                         SavedBinning(config.pixel2, spline.x_pixel)};
  const FrameShape binning = config.binning.value_or(frames == whole ? FrameShape{1, 1} : saved);
  const FrameShape shape{whole.rows / binning.rows, whole.columns / binning.columns};
  if (shape.pixels() == 0 || frames.value_or(shape) != shape) {
    return Invalid(frames ? "frames are " + frames->ToString() + " but " : "",
                   "the PONI's spline is for ", whole.ToString(), " pixels, binned ",
                   binning.ToString(),
                   "; for another binning, give Detector_config a \"binning\", such as [2, 2]");
  }
  detector.spline = std::make_shared<const Spline>(spline.Binned(binning));
  detector.rows = {shape.rows, detector.spline->y_pixel * 1e-6, binning.rows, whole.rows};
  detector.columns = {shape.columns, detector.spline->x_pixel * 1e-6, binning.columns,
                      whole.columns};
  return absl::OkStatus();
}

absl::Status SizeByModel(const DetectorConfig& config, std::optional<FrameShape> frames,
                         std::optional<FrameShape> arrays, Detector& detector) {
  const DetectorFamily& family = *config.model->family;
  POWDERD_ASSIGN_OR_RETURN(detector.rows,
                           ResolveAxis(config, &FrameShape::rows, family.pixel1, config.pixel1));
  POWDERD_ASSIGN_OR_RETURN(detector.columns,
                           ResolveAxis(config, &FrameShape::columns, family.pixel2, config.pixel2));
  POWDERD_RETURN_IF_ERROR(CheckDesign(detector));
  if (detector.shape().pixels() == 0) {
    if (!frames) frames = arrays;
    if (!frames) return Invalid("the PONI gives no shape, so the shape of the frames is needed");
  } else if (frames) {
    POWDERD_RETURN_IF_ERROR(CheckFrames(config, detector, *frames));
  }
  if (frames) {
    detector.rows.length = frames->rows;
    detector.columns.length = frames->columns;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Detector> ResolveDetector(const DetectorConfig& config,
                                         std::optional<FrameShape> frames,
                                         std::optional<FrameShape> arrays) {
  if (!config.files.nexus.empty()) {
    return NotSent("the NeXus detector", config.files.nexus, "a plain detector and its corners");
  }
  if (!config.files.spline.empty() && !config.spline) {
    return NotSent("the spline", config.files.spline, "its content");
  }
  const DetectorFamily& family = *config.model->family;
  Detector detector;
  detector.model = config.model;
  POWDERD_RETURN_IF_ERROR(config.spline ? SizeBySpline(config, frames, detector)
                                        : SizeByModel(config, frames, arrays, detector));
  detector.rows.mirrored = config.orientation == 1 || config.orientation == 2;
  detector.columns.mirrored = config.orientation == 1 || config.orientation == 4;
  detector.radius = config.radius.value_or(family.radius);
  detector.curved = family.design == Design::kCylinder || family.design == Design::kArcOfModules;
  return detector;
}

std::string ShapeHint(FrameShape found, FrameShape expected, const DetectorModel* model) {
  if (found == FrameShape{expected.columns, expected.rows}) return "; is one of them transposed?";
  if (model == nullptr || model->shape.pixels() == 0 || found.pixels() == 0) return "";
  const DetectorModel* match = nullptr;
  for (const DetectorModel& other : DetectorModels()) {
    // Only modules make a shape that tells a detector: many models are 2048 x 2048.
    if (&other == model || other.shape != found || other.family->module.pixels() == 0) continue;
    if (match == nullptr || other.family == model->family) match = &other;
  }
  if (match == nullptr) return "";
  return absl::StrCat("; is the PONI's detector ", match->name, " rather than ", model->name, "?");
}

}  // namespace powderd
