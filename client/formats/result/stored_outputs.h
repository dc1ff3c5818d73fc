// How a result file stores each named output.
#pragma once

#include <algorithm>
#include <string_view>

#include "powderd/results.h"

namespace powderd::formats {

struct StoredOutput {
  std::string_view name;  // Among client::kOutputNames.
  const char* group;      // In an entry.
  const char* field;      // Also its word in the job record.
  // A plotted output has this attribute and the result's float type, and is shown in a map. Any
  // other is float64.
  const char* long_name = nullptr;
  bool counts_pixels = false;  // It is plotted, but not in the unit of the intensity.

  bool plotted() const { return long_name != nullptr; }
};

inline constexpr StoredOutput kStoredOutputs[] = {
    {"intensity", "data", "I", "intensity"},
    {"sigma", "data", "I_errors", "estimated intensity error"},
    {"sum_signal", "sums", "signal"},
    {"sum_normalization", "sums", "normalization"},
    {"count", "sums", "count"},
    {"sum_variance", "sums", "variance"},
    {"std", "data", "std", "spread of one pixel"},
    {"sum_normalization2", "sums", "normalization2"},
    {"clipped", "data", "clipped", "clipped pixels", true},
    {"sum_product", "sums", "product"},
};
static_assert(std::ranges::equal(kStoredOutputs, client::kOutputNames, {}, &StoredOutput::name));

inline const StoredOutput& StorageOf(client::Quantity quantity) {
  return kStoredOutputs[static_cast<size_t>(quantity)];
}

}  // namespace powderd::formats
