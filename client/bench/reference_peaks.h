// The peaks of docs/spots.md, in plain loops and double precision.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "client/bench/reference_bin.h"
#include "kernels/geometry/geometry.h"
#include "powderd/reduction.h"

namespace powderd::bench {

struct ExpectedPeak {
  uint32_t index = 0;
  bool doubtful = false;  // Rounding may decide whether it is a peak, and what is part of it.
  Expected row{};
  Expected column{};
  Expected intensity{};
  Expected sigma{};
};

// `counts` is NaN where a pixel is masked or invalid. The geometry has radii.
std::vector<ExpectedPeak> FindPeaks(const Geometry& geometry, std::span<const double> counts,
                                    std::span<const BinReference> background,
                                    const client::PeakSearch& search);

}  // namespace powderd::bench
