// What a place is binned by: its value in the space of a unit, or the logarithm of that.
#pragma once

#include <cstdint>

#include "kernels/geometry/pixel_places.h"
#include "kernels/geometry/units.h"

namespace powderd {

// How a sample at grazing incidence lies in the beam. The angles are in radians.
struct Grazing {
  double incident_angle = 0;
  double tilt_angle = 0;
  uint32_t sample_orientation = 1;
};

struct Coordinate {
  AxisUnit unit;
  bool log = false;

  // To and from a value in the unit.
  double From(double value) const;
  double InUnit(double coordinate) const;
};

// Gives the coordinate of points. Immutable.
class CoordinateMeter {
 public:
  // `pixel` is the size of one. The wavelength counts only if the unit needs one.
  CoordinateMeter(const Coordinate& coordinate, double wavelength, const Grazing& grazing,
                  double pixel);

  double operator()(const Point& point) const;

 private:
  double OfRing(const Point& point) const;
  double OfAngles(const Point& point) const;
  double OfScattering(const Point& point) const;

  AxisSpace space_;
  bool log_;
  double wavelength_;
  double least_radius_squared_ = 0;
  uint32_t sample_orientation_;
  double cos_incidence_;
  double sin_incidence_;
  double cos_tilt_;
  double sin_tilt_;
};

}  // namespace powderd
