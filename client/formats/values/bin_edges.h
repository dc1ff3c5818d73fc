// The edges of bins, as users save them: a column or a row of numbers in text, or a .npy file.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace powderd::formats {

// Each gives two or more finite numbers that rise. A list that falls is turned round.

absl::StatusOr<std::vector<double>> RisingEdges(std::vector<double> edges);
// Safe on any bytes. Errors name the line. A heading must not contradict pyFAI's `unit`.
absl::StatusOr<std::vector<double>> ParseBinEdges(absl::string_view bytes, absl::string_view unit);
// Errors name the file too.
absl::StatusOr<std::vector<double>> ReadBinEdges(const std::string& path, absl::string_view unit);

}  // namespace powderd::formats
