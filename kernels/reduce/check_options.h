#pragma once

#include "absl/status/status.h"
#include "kernels/base/options.h"
#include "kernels/exact/exact_geometry.h"

namespace powderd {

// For clipping and quantiles.
inline constexpr uint32_t kMaxReducedBins = 100000;

// Refuses outputs, a reduction or a mask that do not suit each other or the geometry.
absl::Status CheckOptions(const IntegrationOptions& options, const ExactGeometry& exact);

}  // namespace powderd
