// Averages a stack of darks or flats, and finds the markers in a single one.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/scan/scan_reader.h"
#include "client/job/options.h"
#include "powderd/types.h"

namespace powderd::job {

struct StackMean {
  client::Image<float> image{};  // NaN where no frame has a valid value.
  uint64_t frames = 0;           // That could be read.
  std::string problem{};         // Of the first that could not.
};

// Averages the frames at these ascending `places` of the selection, each pixel over its valid
// values. The rule is that of a scan with these options and this PONI. The result does not depend
// on the number of cores. Adds to the `files` read.
absl::StatusOr<StackMean> AverageStack(const Options& options, const std::string& poni,
                                       formats::ScanReader& stack, std::span<const uint64_t> places,
                                       std::vector<std::string>& files);

// Turns the markers that the daemon knows in a dark into NaN, which survives a factor.
void InvalidateMarkers(std::span<float> pixels);

// Likewise for negative values, if they are markers and the options do not say that they are data.
void InvalidateNegativeMarkers(const Options& options, client::Image<float>& image);

}  // namespace powderd::job
