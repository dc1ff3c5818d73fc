// Chooses the bins: from the user's ranges, and from what the pixels cover.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/geometry/bin_axis.h"
#include "kernels/geometry/binning.h"
#include "kernels/geometry/positions.h"

namespace powderd {

// A view of its fields, which must outlive it.
struct Coverage {
  const PixelPositions& positions;
  const Binning& binning;
  std::span<const uint8_t> mask;

  // What the unmasked pixels cover, in the units of the user's ranges. The azimuthal span is set
  // where the positions have that coordinate.
  Part Spans() const;
  // Says so, with the ranges that hold none of them.
  absl::Status NoPixelInRanges() const;
  // One for each sector, or else one in all. `edges` are those of `binning` as coordinates, and
  // must outlive the layouts.
  absl::StatusOr<std::vector<BinLayout>> Layouts(std::span<const double> edges) const;
};

}  // namespace powderd
