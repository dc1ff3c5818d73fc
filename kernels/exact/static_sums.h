// What does not depend on pixel values, summed once for each bin.
#pragma once

#include <vector>

#include "kernels/exact/plan.h"

namespace powderd {

// StaticView explains the fields. A term is cut off 2 * log2(radix) binary places below the
// largest term of its bin: 90 places with up to 131,071 entries a bin, and never fewer than 60.
struct StaticSums {
  std::vector<StaticValues> values;
  std::vector<StaticLimbs> limbs;
  std::vector<StaticValues> scales;
  double radix = 0;

  // `place(table)` returns the address at which the back end will find the table.
  template <typename Place>
  StaticView View(Place&& place) const {
    return {place(values), place(limbs), place(scales), radix};
  }
};

StaticSums SumStaticTerms(StaticSet set, const GeometryView& geometry);

}  // namespace powderd
