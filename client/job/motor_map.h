// The shape and axes of a mesh scan, by its motors. FindMap() is in map_check.cc, with the other
// refusals of a map.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/frame_values.h"
#include "client/formats/result/result_description.h"
#include "client/job/options.h"

namespace powderd::job {

// The grid on which the motors agree, with its axes. Its last row may be short. Unless the user has
// `named` them, it must be one that neither chance, nor a clock, nor counters that nobody has asked
// for would make. The time that it takes is linear in the values.
std::optional<formats::MapShape> FindGrid(std::span<const formats::FrameValues> all, bool named);

// The map of one row, if `moving` runs one way while `still` only jitters.
std::optional<formats::MapShape> FindLine(const formats::FrameValues& still,
                                          const formats::FrameValues& moving, uint64_t points);

// Such as the number of a file, or of a frame in it. `motor` has values.
bool IsCounter(const formats::FrameValues& motor);

// The map that the options ask for. `motors` have a value for each of the result's `rows`: they are
// the two that --map names, or else those of the scan, which a map must not contradict.
absl::StatusOr<std::optional<formats::MapShape>> FindMap(
    const Options& options, uint64_t rows, std::span<const formats::FrameValues> motors,
    std::vector<std::string>& remarks);

}  // namespace powderd::job
