// Whether frame n of several scans is of one point, by the numbers in the names of their files, and
// by those that detectors give their frames.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/formats/scan/scan_reader.h"

namespace powderd::formats {

// For each list of images, the names that it lacks for numbers that another has. There are none
// unless all count alike from one number, and some have a gap.
std::vector<std::vector<std::string>> AbsentImages(
    const std::vector<std::vector<std::string>>& lists);

// Refuses scans that are out of step before the end of the selection of `a`.
absl::Status CheckSamePoints(const ScanReader& a, const ScanReader& b);

}  // namespace powderd::formats
