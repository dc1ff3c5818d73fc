// The plain scalar integration that both back ends are tested against.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/base/options.h"
#include "kernels/geometry/geometry.h"

namespace powderd::test {

// The first quantities, which need no moments.
inline constexpr size_t kMeanQuantities = 6;

struct Reference {
  // By Quantity: the values, and the size of the terms that went into each.
  std::array<std::vector<double>, kMeanQuantities> values;
  std::array<std::vector<double>, kMeanQuantities> magnitudes;
  uint32_t invalid_pixels = 0;
};

// Whether a pixel of this value is invalid.
bool IsInvalid(const Geometry& geometry, const IntegrationOptions& options, double value);

// `pixels` holds the frame's values, which a double holds exactly in every pixel type.
Reference Integrate(const Geometry& geometry, const IntegrationOptions& options,
                    const std::vector<double>& pixels, double monitor);

}  // namespace powderd::test
