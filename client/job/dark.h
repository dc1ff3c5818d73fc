// A dark is right only for frames of its own exposure time.
#pragma once

#include "absl/status/status.h"
#include "client/formats/scan/scan_reader.h"
#include "client/job/geometry_inputs.h"
#include "client/job/options.h"

namespace powderd::job {

// Refuses a dark that is not scaled, where its file and the scan's give different times.
absl::Status CheckDark(const Options& options, const GeometryInputs& geometry,
                       const formats::ScanReader& scan);

}  // namespace powderd::job
