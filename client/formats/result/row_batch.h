// Some rows of a result, with all that goes with them.
#pragma once

#include <cstddef>
#include <limits>
#include <vector>

#include "powderd/results.h"

namespace powderd::formats {

inline constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

// In seconds, by the detector's clock.
struct FrameTimes {
  double start = kUnknown;
  double stop = kUnknown;
  double exposure = kUnknown;
};

// The peak in a Region of one pattern.
struct Peak {
  double area = kUnknown;
  double area_error = kUnknown;
  double centroid = kUnknown;
  double width = kUnknown;
};

struct RowBatch {
  client::Results results{};
  std::vector<FrameTimes> times{};  // None, or one for each row.
  // By the description's fields and regions, and then by row. That of a constant field is empty.
  std::vector<std::vector<double>> metadata{};
  std::vector<std::vector<Peak>> peaks{};

  // What they take in memory until they are written.
  size_t bytes() const;
};

}  // namespace powderd::formats
