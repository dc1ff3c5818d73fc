// The .pdi and .metadata files that lie beside images.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/scan/scan_reader.h"

namespace powderd::formats {

// Those that are there. Thread-safe, like the next.
std::vector<std::string> SidecarsOf(const std::string& image);

// No two entries have one name.
absl::StatusOr<std::vector<HeaderEntry>> ReadSidecar(const std::string& path);
// The same, given the file's name and its bytes.
absl::StatusOr<std::vector<HeaderEntry>> ParseSidecar(const std::string& path,
                                                      const std::string& bytes);

}  // namespace powderd::formats
