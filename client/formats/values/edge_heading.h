// The quantity and unit that the text above a list of edges states, such as "q (1/A)".
#pragma once

#include <optional>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace powderd::formats {

// Whether a heading or comment agrees with pyFAI's `unit`. An error names the --unit to give.
// Empty if the line states nothing plainly.
std::optional<absl::Status> CheckEdgeHeading(absl::string_view line, absl::string_view unit);

}  // namespace powderd::formats
