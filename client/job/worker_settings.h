// The settings in pyFAI's worker JSON, given as --poni. docs/worker-json.md lists them.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/job/options.h"

namespace powderd::job {

// Puts the settings of the file `options.poni` into `options`, but for those that a flag decides.
// Fails, naming the key, for one that cannot be applied. A plain PONI has none.
// Returns whether the file chose the unit, by naming it or by a radial range.
absl::StatusOr<bool> ApplyWorkerSettings(Options& options);

// For a caller that takes only the geometry from `options.poni`, and so would drop the settings.
absl::Status RefuseWorkerSettings(const Options& options);

// Whether two contents of a --poni file can be read, and differ in nothing but the geometry.
bool SameWorkerSettings(const std::string& a, const std::string& b);

}  // namespace powderd::job
