// The shape and axes of a mesh scan, by its motors.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/frame_values.h"
#include "client/formats/result/result_description.h"
#include "client/job/options.h"

namespace powderd::job {

// The map that the options ask for. `motors` have a value for each of the result's `rows`: they are
// the two that --map names, or else those of the scan, which a map must not contradict.
absl::StatusOr<std::optional<formats::MapShape>> FindMap(
    const Options& options, uint64_t rows, std::span<const formats::FrameValues> motors,
    std::vector<std::string>& remarks);

}  // namespace powderd::job
