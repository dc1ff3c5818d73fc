// The units and ranges of a worker JSON, also of one for pyFAI's FiberIntegrator.
#pragma once

#include <optional>

#include "absl/status/status.h"
#include "client/job/options.h"
#include "client/job/worker_value.h"

namespace powderd::job::worker {

// Of a file without a `unit`.
inline constexpr char kPyfaiUnit[] = "2th_deg";

// Puts the usual keys in place of a FiberIntegrator's, and applies the sample's angles.
absl::Status TranslateFiber(Json& keys, Options& options);

// `unit` is one name or two. The ranges are those that no flag has replaced. Flags may have chosen
// other units, to which the ranges are then converted if they can be.
absl::Status ApplyUnits(const Setting& unit, std::optional<client::Range> radial,
                        std::optional<client::Range> azimuth, Options& options);

}  // namespace powderd::job::worker
