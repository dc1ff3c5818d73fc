// The axes and the matrix that pyFAI would build for a PONI.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/geometry/build_geometry.h"
#include "kernels/geometry/detector.h"
#include "kernels/geometry/poni.h"
#include "kernels/geometry/units.h"

namespace powderd {

// The options of a PoniSource that shape the matrix, checked.
struct BinningOptions {
  RadialUnit unit;
  Split split;
  uint32_t bins;
  std::optional<uint32_t> azimuth_bins;
  // An infinite end is automatic.
  std::optional<Range> radial_range;   // Rising, in `unit`.
  std::optional<Range> azimuth_range;  // In degrees.
};

absl::StatusOr<BinningOptions> ReadBinningOptions(const PoniSource& source, const Poni& poni);

// Sets the axes and the matrix of `geometry`, whose mask is final. Automatic ranges cover the
// pixels that `range_mask` leaves, since in pyFAI a bad flat or dark does not move the axes.
// Fails with InvalidArgument if the ranges hold no unmasked pixel.
absl::Status BuildPoniMatrix(const Poni& poni, const Detector& detector,
                             const BinningOptions& options, std::span<const uint8_t> range_mask,
                             uint64_t max_entries, Geometry& geometry);

}  // namespace powderd
