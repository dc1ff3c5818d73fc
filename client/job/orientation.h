// Finds frames that fit their PONI only upside down, as those calibrated in Dioptas do.
#pragma once

#include <cstdint>
#include <span>

#include "client/job/negative_values.h"
#include "kernels/geometry/poni.h"

namespace powderd::job {

// Whether the rings of `frames` are plainly sharper with their rows mirrored.
// `mask` is empty, or not 0 for the pixels to leave out.
bool FitsUpsideDown(const Poni& poni, const Detector& detector, std::span<const Pixels> frames,
                    std::span<const uint8_t> mask, bool counts_negatives);

}  // namespace powderd::job
