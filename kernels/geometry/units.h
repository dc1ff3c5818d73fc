// The radial units, under pyFAI's names.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace powderd {

// What is binned, each in the unit that pyFAI bins it in.
enum class RadialSpace : uint8_t {
  kRadius,        // m
  kTwoTheta,      // rad
  kQ,             // 1/nm
  kSpacing,       // d, in m
  kDStarSquared,  // 1/nm^2
};

struct RadialUnit {
  const char* name;
  RadialSpace space;
  double scale;  // From the unit of the space to this one.

  bool needs_wavelength() const {
    return space != RadialSpace::kRadius && space != RadialSpace::kTwoTheta;
  }
};

// Fails with Unimplemented for pyFAI's other radial units, and else with InvalidArgument.
absl::StatusOr<RadialUnit> FindRadialUnit(absl::string_view name);

}  // namespace powderd
