// The axes and the matrix that pyFAI would build for a PONI.
#pragma once

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "kernels/geometry/binning.h"
#include "kernels/geometry/detector.h"
#include "kernels/geometry/poni.h"

namespace powderd {

// Sets the axes and the matrix of `geometry`, whose mask is final. Automatic ranges cover the
// pixels that `range_mask` leaves, since in pyFAI a bad flat or dark does not move the axes.
// Fails with InvalidArgument if the ranges hold no unmasked pixel, unless this is a part.
absl::Status BuildPoniMatrix(const Poni& poni, const Detector& detector, const Binning& binning,
                             std::span<const uint8_t> range_mask, uint64_t max_entries,
                             Geometry& geometry);

}  // namespace powderd
