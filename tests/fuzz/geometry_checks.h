// For the targets whose input describes a geometry.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "kernels/geometry/build_geometry.h"
#include "tests/fuzz/fuzz.h"

namespace powderd::fuzz {

inline constexpr GeometryLimits kSmallLimits{
    .max_pixels = 1024, .max_bins = 512, .max_matrix_entries = 16384};

inline void CheckRefusal(const absl::Status& status) {
  FUZZ_CHECK(absl::IsInvalidArgument(status) || absl::IsUnimplemented(status) ||
             absl::IsResourceExhausted(status));
  FUZZ_CHECK(!status.message().empty());
}

// The request is refused, or the geometry keeps the limits and all that geometry.h promises. The
// back ends check none of that again.
inline std::optional<Geometry> BuildAndCheck(GeometryRequest request) {
  auto built = BuildGeometry(std::move(request), kSmallLimits);
  if (!built.ok()) {
    CheckRefusal(built.status());
    return std::nullopt;
  }
  const Geometry& geometry = built->geometry;
  const CscMatrix& matrix = geometry.matrix;
  const uint64_t pixels = geometry.shape.pixels();
  const auto finite = [](double value) { return std::isfinite(value); };
  FUZZ_CHECK(pixels > 0 && pixels <= kSmallLimits.max_pixels);
  FUZZ_CHECK(geometry.bins() > 0 && geometry.bins() <= kSmallLimits.max_bins);
  FUZZ_CHECK(matrix.weights.size() <= kSmallLimits.max_matrix_entries);
  FUZZ_CHECK(matrix.column_starts.size() == pixels + 1 && geometry.mask.size() == pixels);
  FUZZ_CHECK(matrix.column_starts.front() == 0 && std::ranges::is_sorted(matrix.column_starts));
  FUZZ_CHECK(matrix.column_starts.back() == matrix.weights.size());
  FUZZ_CHECK(matrix.bin_indices.size() == matrix.weights.size());
  for (const uint32_t bin : matrix.bin_indices) FUZZ_CHECK(bin < geometry.bins());
  for (const float weight : matrix.weights) FUZZ_CHECK(std::abs(weight) <= kMaxWeight);
  for (uint64_t pixel = 0; pixel < pixels; ++pixel) {
    const bool empty = matrix.column_starts[pixel] == matrix.column_starts[pixel + 1];
    FUZZ_CHECK(geometry.mask[pixel] == 0 || (geometry.mask[pixel] == 1 && empty));
  }
  for (const auto* map : {&geometry.normalization, &geometry.dark}) {
    FUZZ_CHECK((map->empty() || map->size() == pixels) && std::ranges::all_of(*map, finite));
  }
  for (const Axis& axis : {geometry.radial, geometry.azimuthal.value_or(geometry.radial)}) {
    FUZZ_CHECK(std::ranges::all_of(axis.centers, finite) &&
               std::ranges::all_of(axis.edges, finite));
    FUZZ_CHECK(axis.edges.empty() || axis.edges.size() == axis.centers.size() + 1);
    FUZZ_CHECK(axis.sectors.empty() || axis.sectors.size() == axis.centers.size());
  }
  return std::move(built->geometry);
}

}  // namespace powderd::fuzz
