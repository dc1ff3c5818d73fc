// The layer that absorbs the X-rays: how deep a ray gets, and how much of it is counted.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/geometry/build_geometry.h"

namespace powderd {

// A sensor at one wavelength.
struct Absorber {
  double attenuation = 0;           // In 1/m.
  std::optional<double> thickness;  // In metres. Without one, it stops every ray.

  // What it counts of a ray at this cosine to its normal, relative to a ray along it.
  double Efficiency(double cosine) const;
};

// How the attenuation is read between the energies of its table.
enum class Interpolation : uint8_t {
  kLinear,  // As pyFAI does, and so as a calibration with parallax assumes.
  kPower,   // As matter does.
};

// Fails with InvalidArgument for a thickness or an attenuation that no sensor has.
absl::Status CheckSensor(const Sensor& sensor);

// Fails likewise, and if neither `sensor` nor the table gives the attenuation.
absl::StatusOr<Absorber> FindAbsorber(const Sensor& sensor, std::optional<double> wavelength,
                                      Interpolation interpolation);

// An oblique ray is recorded further out than where it enters a flat sensor. Immutable.
class Parallax {
 public:
  Parallax(const Absorber& absorber, double distance);

  // From where a ray is recorded to where it entered, away from the PONI, so not above 0. `sine` is
  // that of the recorded point's angle to the normal.
  double Shift(double sine) const;

 private:
  std::vector<double> sines_;
  std::vector<double> shifts_;
};

}  // namespace powderd
