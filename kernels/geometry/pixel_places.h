// Where pixels lie, as seen from the sample.
//
// Bin weights magnify the rounding of a pixel's corners a thousandfold, so equality with pyFAI
// depends on rounding to float exactly where it does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "kernels/geometry/bulk.h"
#include "kernels/geometry/detector.h"
#include "kernels/geometry/pixel_layout.h"
#include "kernels/geometry/poni.h"

namespace powderd {

// In metres from the sample; z runs along the beam.
struct Point {
  double x;
  double y;
  double z;
};

// Turns offsets from the PONI, within the detector's plane, into points. Immutable.
class Projection {
 public:
  explicit Projection(const Poni& poni);

  // `u` runs along the rows' direction (axis 1) and `v` along the columns'.
  Point At(double u, double v) const {
    return {u * cos2_ * sin3_ + v * per_v_.x + origin_.x,
            u * cos2_ * cos3_ + v * per_v_.y + origin_.y, u * sin2_ + v * per_v_.z + origin_.z};
  }

  // Along the plane's normal, away from the sample.
  Point Moved(const Point& point, double by) const {
    if (by == 0) return point;
    return {point.x + by * normal_.x, point.y + by * normal_.y, point.z + by * normal_.z};
  }

 private:
  double cos2_;
  double sin2_;
  double cos3_;
  double sin3_;
  Point per_v_ = {};
  Point normal_ = {};
  Point origin_ = {};
};

// The centres and the corners of a detector's pixels. Immutable, and `detector` must outlive it.
class PixelPlaces {
 public:
  // With `rounded`, the corners are those of pyFAI's table of corner positions, which holds floats.
  PixelPlaces(const Poni& poni, const Detector& detector, bool rounded);

  // How many corners each pixel has, in order around it. 0 if neighbours share theirs, which are
  // then a grid of (rows + 1) x (columns + 1).
  uint32_t own_corners() const { return layout_->traits().own_corners; }

  Point Center(size_t row, size_t column) const;

  // Each fills `points` with a piece of all centres or all corners.
  void Centers(const Piece& piece, std::span<Point> points) const;
  void Corners(const Piece& piece, std::span<Point> points) const;

 private:
  Point Plain(const Place& place) const;
  Point Corner(const Place& place) const;
  template <typename T, typename Sine>
  Point Entry(const Place& place, const Sine& sine) const;

  Projection projection_;
  double distance_;
  double poni1_;
  double poni2_;
  DetectorAxis rows_;
  DetectorAxis columns_;
  std::unique_ptr<const PixelLayout> layout_;
  std::optional<Parallax> parallax_;
};

}  // namespace powderd
