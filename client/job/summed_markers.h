// Finds the markers of unsigned pixels in a sum of frames, where they have been summed too.
#pragma once

#include <optional>

#include "client/job/negative_values.h"

namespace powderd::job {

// The largest valid value, if the frame has such markers.
std::optional<double> LimitBelowSummedMarkers(const Pixels& frame, client::Shape shape);

}  // namespace powderd::job
