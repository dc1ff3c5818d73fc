#pragma once

#include "absl/status/status.h"
#include "client/cli/integrate_options.h"

namespace powderd::cli {

// Refuses a --map that does not fit the scan.
absl::Status CheckMap(const IntegrateOptions& options, const io::ScanReader& scan);

}  // namespace powderd::cli
