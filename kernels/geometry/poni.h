// The meaning of a PONI file, of any version.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/geometry/detector.h"

namespace powderd {

// Lengths are in metres and angles in radians. All are finite, and the distance is positive.
struct Poni {
  double distance = 0;
  double poni1 = 0;
  double poni2 = 0;
  double rot1 = 0;
  double rot2 = 0;
  double rot3 = 0;
  std::optional<double> wavelength;  // Positive.
  DetectorConfig detector;
  bool parallax = false;  // The file asks for it.
};

// Fails with Unimplemented for an unknown detector or version, and with InvalidArgument for a
// wrong file. Appends to `warnings` what the file seems to ask for but pyFAI would not do.
absl::StatusOr<Poni> ParsePoni(absl::string_view file, std::vector<std::string>& warnings);

}  // namespace powderd
