// Finds the pixels above a cut while they are still bit planes.
#pragma once

#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/reduce/reduction_plan.h"

namespace powderd {

// Which pixels are above the cut, valid or not. `load(plane)` gives a bit of each of them, and is
// only called for the lowest `planes`: the others are zero. Floats that are not negative are in the
// order of their bits, as integers are.
template <typename Word, typename Load>
POWDERD_HOST_DEVICE Word AboveCut(const ReductionPlan& reduction, uint32_t planes, Load load) {
  if (uint64_t{reduction.cut_bits} >> planes != 0) return 0;
  const PixelType type = reduction.plan.pixel_type;
  const uint32_t sign_plane = type == PixelType::kInt8                                   ? 7
                              : type == PixelType::kInt16                                ? 15
                              : type == PixelType::kInt32 || type == PixelType::kFloat32 ? 31
                                                                                         : 32;
  Word above = 0;
  for (uint32_t plane = 0; plane < planes; ++plane) {
    const Word bits = load(plane);
    if (plane == sign_plane) return above & ~bits;
    above = (reduction.cut_bits >> plane & 1) != 0 ? above & bits : above | bits;
  }
  return above;
}

}  // namespace powderd
