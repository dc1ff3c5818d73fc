// Where pixels lie, as seen from the sample.
//
// Bin weights magnify the rounding of a pixel's corners a thousandfold, so equality with pyFAI
// depends on rounding to float exactly where it does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/geometry/bulk.h"
#include "kernels/geometry/detector.h"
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

 private:
  double cos2_;
  double sin2_;
  double cos3_;
  double sin3_;
  Point per_v_ = {};
  Point origin_ = {};
};

// The offsets from the PONI, which lies at `poni`, of the pixel centres along one axis.
std::vector<double> CenterOffsets(const DetectorAxis& axis, double poni);

// The same in float arithmetic, in which pyFAI forms them for the solid angle.
std::vector<double> RoundedCenterOffsets(const DetectorAxis& axis, double poni);

// The centres and the corners of a detector's pixels. Immutable, and `detector` must outlive it.
class PixelPlaces {
 public:
  // With `rounded`, the corners are those of pyFAI's table of corner positions, which holds floats.
  PixelPlaces(const Poni& poni, const Detector& detector, bool rounded);

  // How many corners each pixel has, in order around it. 0 if neighbours share theirs, which are
  // then a grid of (rows + 1) x (columns + 1).
  uint32_t own_corners() const { return own_corners_; }

  // Each fills `points` with a piece of all centres or all corners.
  void Centers(const Piece& piece, std::span<Point> points) const;
  void Corners(const Piece& piece, std::span<Point> points) const;

 private:
  Projection projection_;
  uint32_t own_corners_ = 0;
  std::vector<double> center_u_;
  std::vector<double> center_v_;
  std::vector<double> corner_u_;
  std::vector<double> corner_v_;
};

}  // namespace powderd
