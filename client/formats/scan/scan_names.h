// Which files the folders, patterns and names of a scan stand for.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/scan/scan_reader.h"

namespace powderd::formats {

// One of the two lists is empty.
struct ScanFiles {
  std::vector<std::string> images{};  // In natural order.
  std::vector<Location> hdf5{};       // Also names that are neither, for that reader to refuse.
  std::vector<std::string> remarks{};
};

absl::StatusOr<ScanFiles> FindScanFiles(const ScanRequest& request);

}  // namespace powderd::formats
