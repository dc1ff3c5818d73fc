// The units of the axes, under pyFAI's names.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace powderd {

// What is binned, each in the unit that pyFAI bins it in: 1/nm for any q, and rad for any angle.
enum class AxisSpace : uint8_t {
  // These five depend only on the distance from the beam, and bins can be converted between them.
  kRadius,  // m
  kTwoTheta,
  kQ,
  kSpacing,       // d, in m
  kDStarSquared,  // 1/nm^2
  // Functions of q.
  kLog10QPerMetre,
  kLogQ,
  kLog1pQ,
  kLog1pQPerAngstrom,
  kArcsinhQ,
  kArcsinhQPerAngstrom,
  kQx,
  kQy,
  kChi,
  // From here on, those of grazing incidence.
  kScatteringVertical,
  kScatteringHorizontal,
  kExitVertical,
  kExitHorizontal,
  kQxGrazing,
  kQOutOfPlane,
  kQzGrazing,
  kQInPlane,
  kQTotal,
  kChiGrazing,
};

struct AxisUnit {
  const char* name;
  AxisSpace space;
  double scale = 1;                 // From the unit of the space to this one.
  const char* partner = "chi_deg";  // The default unit of a cake's other axis.

  bool needs_wavelength() const;
  // It depends only on the distance from the beam.
  bool radial() const { return space < AxisSpace::kQx || space == AxisSpace::kQTotal; }
  // It is an angle round the ring.
  bool periodic() const { return space == AxisSpace::kChi || space == AxisSpace::kChiGrazing; }
  bool grazing() const { return space > AxisSpace::kChi; }
  // An automatic range of it stops at 0.
  bool positive() const {
    return space < AxisSpace::kQx && space != AxisSpace::kLog10QPerMetre &&
           space != AxisSpace::kLogQ;
  }
};

// Fails with InvalidArgument.
absl::StatusOr<AxisUnit> FindUnit(absl::string_view name);

}  // namespace powderd
