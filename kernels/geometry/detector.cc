#include "kernels/geometry/detector.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/base/status_macros.h"
#include "kernels/geometry/bulk.h"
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
  const bool has_mask = model.family->disc || detector.rows.module > 0;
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

// Marks each pixel along `axis` that holds any part of a gap, or of the seam within a module.
std::vector<uint8_t> MaskedLines(const DetectorAxis& axis, uint32_t gap, uint32_t seam) {
  std::vector<uint8_t> lines(axis.length);
  if (axis.module == 0) return lines;
  const uint64_t period = uint64_t{axis.module} + gap;
  const uint64_t seam_begin = axis.module / 2 - std::min(seam, axis.module) / 2;
  for (uint64_t i = 0; i < lines.size(); ++i) {
    const uint64_t begin = i * axis.binning % period;
    const uint64_t end = begin + axis.binning;
    // pyFAI leaves out the seam of a module that is cut off before its middle.
    const bool has_middle = begin + (lines.size() - i) * axis.binning > axis.module / 2;
    const bool on_seam = seam > 0 && has_middle && begin < seam_begin + seam && end > seam_begin;
    lines[i] = end > axis.module || on_seam ? 1 : 0;
  }
  return lines;
}

}  // namespace

std::vector<uint8_t> Detector::Mask() const {
  const DetectorFamily& family = *model->family;
  const std::vector<uint8_t> masked_rows = MaskedLines(rows, family.gap.rows, 0);
  const std::vector<uint8_t> masked_columns =
      MaskedLines(columns, family.gap.columns, family.seam_columns);
  const double middle_row = std::floor(rows.length / 2.0);
  const double middle_column = std::floor(columns.length / 2.0);
  const auto outside_disc = [&](const Cell& cell) {
    const double y = static_cast<double>(cell.row) + 0.5 - middle_row;
    const double x = static_cast<double>(cell.column) + 0.5 - middle_column;
    return y * y + x * x > middle_row * middle_row;
  };
  auto mask = LargeVector<uint8_t>(shape().pixels());
  ForEachPiece(mask.size(), [&](const Piece& piece) {
    ForEachCell(piece, columns.length, [&](const Cell& cell) {
      mask[cell.index] = family.disc ? static_cast<uint8_t>(outside_disc(cell))
                                     : masked_rows[cell.row] | masked_columns[cell.column];
    });
  });
  return mask;
}

absl::StatusOr<Detector> ResolveDetector(const DetectorConfig& config,
                                         std::optional<FrameShape> frames,
                                         std::optional<FrameShape> arrays) {
  const DetectorFamily& family = *config.model->family;
  Detector detector;
  detector.model = config.model;
  POWDERD_ASSIGN_OR_RETURN(detector.rows,
                           ResolveAxis(config, &FrameShape::rows, family.pixel1, config.pixel1));
  POWDERD_ASSIGN_OR_RETURN(detector.columns,
                           ResolveAxis(config, &FrameShape::columns, family.pixel2, config.pixel2));
  detector.rows.mirrored = config.orientation == 1 || config.orientation == 2;
  detector.columns.mirrored = config.orientation == 1 || config.orientation == 4;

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
