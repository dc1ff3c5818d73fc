#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "kernels/base/options.h"
#include "kernels/exact/plan.h"

namespace powderd {

// Works out which pixel values are invalid, from a stream's options and what its geometry says.
absl::StatusOr<PixelRule> MakePixelRule(const IntegrationOptions& options,
                                        const std::optional<Dummy>& geometry_dummy,
                                        bool negative_markers);

}  // namespace powderd
