#include "kernels/geometry/pixel_layout.h"

#include <array>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "kernels/geometry/detector_lines.h"

namespace powderd {
namespace {

double Rounded(double value) { return static_cast<float>(value); }

// A pixel's centre, where pyFAI has only its corners.
Place MeanOfFourCorners(const PixelLayout& layout, size_t row, size_t column) {
  Place sum;
  for (uint32_t corner = 0; corner < 4; ++corner) {
    const Place place = layout.Corner(row, column, corner);
    sum = {sum.y + place.y, sum.x + place.x, sum.z + place.z};
  }
  return {Rounded(sum.y / 4), Rounded(sum.x / 4), Rounded(sum.z / 4)};
}

// Rows and columns that are each placed by themselves.
class CrossedLines final : public PixelLayout {
 public:
  CrossedLines(Traits traits, DetectorLines rows, DetectorLines columns)
      : PixelLayout(traits), rows_(std::move(rows)), columns_(std::move(columns)) {}

  Place Center(size_t row, size_t column) const override {
    return Cross(rows_.centers, row, columns_.centers, column);
  }
  Place Corner(size_t row, size_t column, uint32_t corner) const override {
    return Cross(corner == 1 || corner == 2 ? rows_.ends : rows_.starts, row,
                 corner >= 2 ? columns_.ends : columns_.starts, column);
  }

 private:
  static Place Cross(const Marks& rows, size_t row, const Marks& columns, size_t column) {
    Place place{rows.along[row], columns.along[column]};
    if (!rows.depth.empty()) place.z = rows.depth[row];
    if (!columns.depth.empty()) place.z = columns.depth[column];
    return place;
  }

  DetectorLines rows_;
  DetectorLines columns_;
};

class DistortedGrid final : public PixelLayout {
 public:
  DistortedGrid(const Detector& detector, bool rounded)
      : PixelLayout({}),
        pixel1_(detector.rows.pixel),
        pixel2_(detector.columns.pixel),
        rounded_(rounded),
        center_y_(detector.spline->y_shift, detector.shape(), 0.5, 0.5),
        center_x_(detector.spline->x_shift, detector.shape(), 0.5, 0.5),
        corner_y_(detector.spline->y_shift, detector.shape(), 0, 0),
        corner_x_(detector.spline->x_shift, detector.shape(), 0, 0) {}

  Place Center(size_t row, size_t column) const override {
    return {pixel1_ * (center_y_.At(row, column) + (static_cast<double>(row) + 0.5)),
            pixel2_ * (center_x_.At(row, column) + (static_cast<double>(column) + 0.5))};
  }
  Place Corner(size_t row, size_t column, uint32_t /*corner*/) const override {
    return {Shifted(pixel1_, row, corner_y_.At(row, column)),
            Shifted(pixel2_, column, corner_x_.At(row, column))};
  }

 private:
  double Shifted(double pixel, size_t line, float shift) const {
    if (rounded_) return static_cast<float>(pixel) * (shift + static_cast<float>(line));
    return pixel * (shift + static_cast<double>(line));
  }

  double pixel1_;
  double pixel2_;
  bool rounded_;
  SplineGrid center_y_;
  SplineGrid center_x_;
  SplineGrid corner_y_;
  SplineGrid corner_x_;
};

// Hexagons with a point at each end of a column. Odd rows are half a pitch further along.
class Honeycomb final : public PixelLayout {
 public:
  explicit Honeycomb(double pitch)
      : PixelLayout({.own_corners = 6, .float_centers = true}), pitch_(static_cast<float>(pitch)) {}

  // That is a quarter of a pitch off the middle, but a calibration by pyFAI has made up for it.
  Place Center(size_t row, size_t column) const override {
    return MeanOfFourCorners(*this, row, column);
  }
  Place Corner(size_t row, size_t column, uint32_t corner) const override {
    constexpr std::array<double, 6> kSides = {0, 0.5, 1.5, 2, 1.5, 0.5};
    constexpr std::array<double, 6> kPitches = {0.5, 1, 1, 0.5, 0, 0};
    const double y = (1.5 * static_cast<double>(row) + kSides[corner]) / std::numbers::sqrt3;
    const double x = static_cast<double>(column) + kPitches[corner] + (row % 2 == 1 ? 0.5 : 0);
    return {static_cast<float>(y) * pitch_, static_cast<float>(x) * pitch_};
  }

 private:
  float pitch_;
};

class GivenCorners final : public PixelLayout {
 public:
  explicit GivenCorners(const Detector& detector)
      : PixelLayout({.own_corners = 4, .float_centers = true}),
        corners_(detector.corners),
        columns_(detector.columns.length) {}

  Place Center(size_t row, size_t column) const override {
    return MeanOfFourCorners(*this, row, column);
  }
  Place Corner(size_t row, size_t column, uint32_t corner) const override {
    const float* zyx = &corners_[row * columns_ + column][size_t{3} * corner];
    // The pixel is masked then.
    if (!std::isfinite(zyx[0] + zyx[1] + zyx[2])) return {};
    return {zyx[1], zyx[2], zyx[0]};
  }

 private:
  std::span<const PixelCorners> corners_;
  size_t columns_;
};

std::unique_ptr<const PixelLayout> Cross(PixelLayout::Traits traits, DetectorLines rows,
                                         DetectorLines columns) {
  return std::make_unique<CrossedLines>(traits, std::move(rows), std::move(columns));
}

}  // namespace

std::unique_ptr<const PixelLayout> LayOut(const Detector& detector, bool rounded) {
  if (!detector.corners.empty()) return std::make_unique<GivenCorners>(detector);
  if (detector.spline) return std::make_unique<DistortedGrid>(detector, rounded);
  const DetectorFamily& family = *detector.model->family;
  const DetectorAxis& rows = detector.rows;
  const DetectorAxis& columns = detector.columns;
  switch (family.design) {
    case Design::kGrid:
      break;
    case Design::kChips:
      return Cross({}, ChipLines(rows, family.pixel1, family.border, rounded),
                   ChipLines(columns, family.pixel2, family.border, rounded));
    case Design::kStackedModules:
      return Cross({.own_corners = 4, .float_centers = true},
                   ModuleLines(rows, 1, family.module_spacing),
                   ModuleLines(columns, family.border, 0));
    case Design::kArcOfModules:
      return Cross({.own_corners = 4, .float_centers = true}, ArcLines(rows, family),
                   ArcWidthLines(columns, family));
    case Design::kCylinder:
      return Cross({.float_centers = true}, CylinderLines(rows, std::nullopt),
                   CylinderLines(columns, detector.radius));
    case Design::kHexagons:
      return std::make_unique<Honeycomb>(columns.pixel);
  }
  return Cross({}, EvenLines(rows, rounded), EvenLines(columns, rounded));
}

}  // namespace powderd
