// One pattern as an NXcanSAS 1.1 file, for SasView.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/result/kept_values.h"

namespace powderd::formats {

// The bins of a pattern that a file has.
struct Points {
  std::vector<double> axis{};
  std::vector<double> intensity{};
  std::vector<double> sigma{};  // Empty without errors.
};

// The bytes of the file. The axis is in q_A^-1. `notes` say how the pattern was made, and
// `wavelength` is in metres.
absl::StatusOr<std::string> CanSasFile(const ResultDescription& description, const client::Row& row,
                                       const Points& points, const std::vector<KeptValue>& values,
                                       const std::vector<std::string>& notes,
                                       std::optional<double> wavelength);

}  // namespace powderd::formats
