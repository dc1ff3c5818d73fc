// A stream's own mask, in the form that lets a back end skip its pixels.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/exact/plan.h"

namespace powderd {

// Both are empty if the mask adds no pixel to the geometry's.
struct MaskTables {
  std::vector<uint32_t> keep;      // GeometryView::keep, less the stream's pixels.
  std::vector<StaticLimbs> limbs;  // Plan::masked_limbs.

  // Points `plan` at the tables. `place` is as for ExactGeometry::View().
  template <typename Place>
  void ApplyTo(Plan& plan, Place&& place) const {
    if (keep.empty()) return;
    plan.geometry.keep = place(keep);
    plan.masked_limbs = place(limbs);
  }
};

}  // namespace powderd
