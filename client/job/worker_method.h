// Which average a worker JSON asks for: the mean, clipping or a median.
#pragma once

#include "absl/status/statusor.h"
#include "client/job/options.h"
#include "client/job/worker_value.h"

namespace powderd::job::worker {

// Applies `integrator_method` and `extra_options`, unless flags have decided. Returns the error
// model among the latter, which counts only if the file names no other.
absl::StatusOr<Setting> ApplyMethod(const Setting& method, const Setting& extra, Options& options);

}  // namespace powderd::job::worker
