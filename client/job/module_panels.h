// Makes a panel of each module of a scan, so that its chunks can go to the daemon as they are.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "client/job/part_geometries.h"
#include "client/job/scan_source.h"

namespace powderd::job {

// Their sums add up to those of the assembled frame. Empty if the scan has no modules, or if the
// job needs whole frames, as for a median. The arguments must outlive the panels.
absl::StatusOr<std::vector<Panel>> ModulePanels(const ScanSource& source, const Job& job,
                                                const PixelRule& rule);

}  // namespace powderd::job
