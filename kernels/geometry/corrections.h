// The per-pixel corrections of a geometry.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "kernels/geometry/experiment.h"
#include "kernels/geometry/geometry.h"

namespace powderd {

// The factors of the normalization that `source` asks for: the solid angle, relative to that of a
// pixel at the PONI, the polarization and the efficiency. Each has a value for every pixel.
absl::StatusOr<std::vector<std::vector<float>>> Corrections(const PoniSource& source,
                                                            const Experiment& experiment);

// Sets the normalization of `geometry` to the product of `factors`, and its dark to `dark`, which
// may be empty. Adds to its mask the pixels where either is not finite or the product is zero.
void ApplyCorrections(std::vector<std::vector<float>> factors, std::vector<float> dark,
                      Geometry& geometry);

}  // namespace powderd
