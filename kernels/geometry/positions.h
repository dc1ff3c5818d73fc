// Where pixels lie, as seen from the sample.
//
// Bin weights magnify the rounding of a pixel's corners a thousandfold, so equality with pyFAI
// depends on rounding to float exactly where it does.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/geometry/detector.h"
#include "kernels/geometry/poni.h"
#include "kernels/geometry/units.h"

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

// A coordinate on the pixel grid. Parts that were not asked for are empty.
struct CoordinateGrid {
  std::vector<double> centers;  // rows x columns.
  std::vector<float> corners;   // (rows + 1) x (columns + 1).
};

struct PixelPositions {
  FrameShape shape;
  bool mirrored = false;  // In one direction only, which reverses the outline of each pixel.
  bool falling = false;   // The radial coordinate falls outwards, which does so too.
  CoordinateGrid radial;  // In the unit of the space.
  CoordinateGrid chi;     // In radians, from -pi to pi.
};

struct WantedPositions {
  bool centers = false;
  bool corners = false;
  bool chi = false;
};

// `poni` has a wavelength if `space` needs one.
PixelPositions ComputePositions(const Poni& poni, const Detector& detector, RadialSpace space,
                                WantedPositions wanted);

}  // namespace powderd
