#include "kernels/geometry/coordinate.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace powderd {
namespace {

// Times 1 / wavelength, in 1/nm.
constexpr double kLargestQ = 4e-9 * std::numbers::pi;

// The half-angle formula, in the form that does not cancel. It is several times faster than the
// sine of an arc tangent.
double SineOfTheta(double radius_squared, double z) {
  const double path = std::sqrt(radius_squared + z * z);
  return std::sqrt(z > 0 ? radius_squared / (2 * path * (path + z)) : (path - z) / (2 * path));
}

double OfQ(AxisSpace space, double q) {
  switch (space) {
    case AxisSpace::kLog10QPerMetre:
      return std::log10(1e9 * q);
    case AxisSpace::kLogQ:
      return std::log(q);
    case AxisSpace::kLog1pQ:
      return std::log1p(q);
    case AxisSpace::kLog1pQPerAngstrom:
      return std::log1p(0.1 * q);
    case AxisSpace::kArcsinhQ:
      return std::asinh(q);
    case AxisSpace::kArcsinhQPerAngstrom:
      return std::asinh(0.1 * q);
    default:
      return q;
  }
}

// The orientations are those of Exif.
Point Oriented(const Point& point, uint32_t orientation) {
  const auto [x, y, z] = point;
  const double across = orientation <= 4 ? x : y;
  const double up = orientation <= 4 ? y : x;
  const bool mirrored =
      orientation == 2 || orientation == 3 || orientation == 5 || orientation == 6;
  const bool flipped = orientation == 3 || orientation == 4 || orientation == 5 || orientation == 8;
  return {mirrored ? -across : across, flipped ? -up : up, z};
}

}  // namespace

double Coordinate::From(double value) const {
  return log ? std::log(value / unit.scale) : value / unit.scale;
}

double Coordinate::InUnit(double coordinate) const {
  return (log ? std::exp(coordinate) : coordinate) * unit.scale;
}

CoordinateMeter::CoordinateMeter(const Coordinate& coordinate, double wavelength,
                                 const Grazing& grazing, double pixel)
    : space_(coordinate.unit.space),
      log_(coordinate.log),
      wavelength_(wavelength),
      sample_orientation_(grazing.sample_orientation),
      cos_incidence_(std::cos(grazing.incident_angle)),
      sin_incidence_(std::sin(grazing.incident_angle)),
      cos_tilt_(std::cos(grazing.tilt_angle)),
      sin_tilt_(std::sin(grazing.tilt_angle)) {
  // A corner or a centre on the beam would stretch the axis, and its pixel, without bound.
  if (log_ || space_ == AxisSpace::kLogQ || space_ == AxisSpace::kLog10QPerMetre) {
    least_radius_squared_ = std::pow(0.1 * pixel, 2);
  }
}

double CoordinateMeter::operator()(const Point& point) const {
  double value = 0;
  if (space_ < AxisSpace::kQx || space_ == AxisSpace::kQTotal) {
    value = OfRing(point);
  } else if (space_ == AxisSpace::kChi) {
    value = std::atan2(point.y, point.x);
  } else if (space_ < AxisSpace::kChi) {
    const double side = space_ == AxisSpace::kQx ? point.x : point.y;
    value = kLargestQ / wavelength_ * std::sin(0.5 * std::atan2(side, point.z));
  } else {
    const Point oriented = Oriented(point, sample_orientation_);
    value = space_ <= AxisSpace::kExitHorizontal ? OfAngles(oriented) : OfScattering(oriented);
  }
  return log_ ? std::log(value) : value;
}

double CoordinateMeter::OfRing(const Point& point) const {
  const double radius_squared =
      std::max(point.x * point.x + point.y * point.y, least_radius_squared_);
  if (space_ == AxisSpace::kRadius) return std::sqrt(radius_squared);
  if (space_ == AxisSpace::kTwoTheta) return std::atan2(std::sqrt(radius_squared), point.z);
  const double sine = SineOfTheta(radius_squared, point.z);
  if (space_ == AxisSpace::kSpacing) return 0.5 * wavelength_ / sine;
  if (space_ != AxisSpace::kDStarSquared) return OfQ(space_, kLargestQ / wavelength_ * sine);
  const double d_star = 2e-9 / wavelength_ * sine;
  return d_star * d_star;
}

double CoordinateMeter::OfAngles(const Point& point) const {
  auto [x, y, z] = point;
  if (space_ >= AxisSpace::kExitVertical) {
    const double up = point.y * cos_incidence_ + point.z * sin_incidence_;
    x = point.x * cos_tilt_ - up * sin_tilt_;
    y = point.x * sin_tilt_ + up * cos_tilt_;
    z = point.z * cos_incidence_ - point.y * sin_incidence_;
  }
  const bool vertical =
      space_ == AxisSpace::kScatteringVertical || space_ == AxisSpace::kExitVertical;
  return vertical ? std::atan2(y, std::sqrt(x * x + z * z)) : std::atan2(x, z);
}

double CoordinateMeter::OfScattering(const Point& point) const {
  const auto [x, y, z] = point;
  const double k = 0.5 * kLargestQ / wavelength_;
  const double path = std::sqrt(x * x + y * y + z * z);
  const double beam = k * (z / path - 1);
  const double horizontal = k * (x / path);
  const double vertical = k * (y / path);
  const double along = beam * cos_incidence_ + vertical * sin_incidence_;
  const double up = vertical * cos_incidence_ - beam * sin_incidence_;
  const double across = horizontal * cos_tilt_ + up * sin_tilt_;
  const double out_of_plane = up * cos_tilt_ - horizontal * sin_tilt_;
  if (space_ == AxisSpace::kQxGrazing) return across;
  if (space_ == AxisSpace::kQzGrazing) return along;
  if (space_ == AxisSpace::kQOutOfPlane) return out_of_plane;
  const double in_plane = std::sqrt(across * across + along * along) * (across > 0 ? 1 : -1);
  return space_ == AxisSpace::kQInPlane ? in_plane : std::atan2(in_plane, out_of_plane);
}

}  // namespace powderd
