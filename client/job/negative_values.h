// Tells whether the negative values of some frames are markers or data.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "powderd/types.h"

namespace powderd::job {

// A frame's values, with NaN for those that are known to be invalid.
using Pixels = std::vector<float>;

struct NegativeValues {
  enum Kind : uint8_t { kAbsent, kMarkers, kData };

  Kind kind = kAbsent;
  // Among data: empty, or 1 for each pixel of a row or column that holds about one negative value
  // in every frame, as the gaps between modules do, and for the bad pixels that are marked with
  // them.
  std::vector<uint8_t> gaps{};
};

// `mask` is empty, or not 0 for the pixels that count only if no other is negative.
NegativeValues JudgeNegativeValues(std::span<const Pixels> frames, client::Shape shape,
                                   std::span<const uint8_t> mask);

}  // namespace powderd::job
