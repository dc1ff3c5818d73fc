// A dark is right only for frames of its own exposure time.
#pragma once

#include <limits>
#include <string>

#include "absl/status/status.h"
#include "client/formats/scan/scan_reader.h"
#include "client/job/geometry_inputs.h"
#include "client/job/options.h"

namespace powderd::job {

// The exposure times of some frames, in seconds.
struct Exposures {
  double shortest = std::numeric_limits<double>::infinity();
  double longest = 0;

  // Passes over what is no time, such as the NaN or 0 of one that was not recorded.
  void Add(double seconds);
  bool known() const { return longest > 0; }
  // By more than rounding and a detector's dead time explain.
  bool differ() const;
  // "0.1 s", or "0.1 to 5 s".
  std::string ToString() const;
};

// Refuses a dark that is not scaled, where its file and the frames' give different times.
absl::Status CheckDark(const Options& options, const GeometryInputs& geometry, Exposures frames);
absl::Status CheckDark(const Options& options, const GeometryInputs& geometry,
                       const formats::ScanReader& scan);

}  // namespace powderd::job
