// Finds the pixels above a cut while they are still bit planes.
#pragma once

#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/reduce/reduction_plan.h"

namespace powderd {

// Whether a pixel that has bits only in the lowest `planes` can be above the cut.
POWDERD_HOST_DEVICE bool MayPassCut(const ReductionPlan& reduction, uint32_t planes) {
  return (uint64_t{1} << planes) - 1 > reduction.cut_bits;
}

// Which pixels are above the cut, valid or not. `load(plane)` gives a bit of each of them, and is
// only called for the lowest `planes`: the others are zero. Floats that are not negative are in the
// order of their bits, as integers are.
template <typename Word, typename Load>
POWDERD_HOST_DEVICE Word AboveCut(const ReductionPlan& reduction, uint32_t planes, Load load) {
  if (!MayPassCut(reduction, planes)) return {};
  const bool is_float = reduction.plan.pixel_type == PixelType::kFloat32;
  const uint32_t sign_bit = is_float ? 1U << 31 : reduction.sign_bit;
  Word above = {};
  for (uint32_t plane = 0; plane < planes; ++plane) {
    const Word bits = load(plane);
    if (1U << plane == sign_bit) return above & ~bits;
    above = (reduction.cut_bits >> plane & 1) != 0 ? above & bits : above | bits;
  }
  return above;
}

}  // namespace powderd
