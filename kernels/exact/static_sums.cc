#include "kernels/exact/static_sums.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/exact/accumulate.h"
#include "kernels/exact/finish.h"
#include "kernels/exact/table.h"

namespace powderd {
namespace {

struct Largest {
  StaticValues terms = {};
  uint32_t entries = 0;

  void Merge(const Largest& other) {
    entries += other.entries;
    for (int i = 0; i < kStaticSums; ++i) {
      terms.at[i] = std::max(terms.at[i], std::abs(other.terms.at[i]));
    }
  }
};

}  // namespace

StaticSums SumStaticTerms(StaticSet set, const GeometryView& geometry) {
  const uint32_t bins = geometry.bins;
  const auto largest = ReduceByBin<Largest>(
      geometry,
      [&](Largest& bin, uint32_t pixel, uint32_t, float weight) {
        bin.Merge({StaticTerms(set, geometry, pixel, weight), 1});
      },
      [](Largest& bin, const Largest& other) { bin.Merge(other); });
  const uint32_t longest = std::ranges::max(largest, {}, &Largest::entries).entries;
  const int width = 62 - static_cast<int>(std::bit_width(longest));

  StaticSums sums;
  sums.radix = std::ldexp(1.0, width);
  sums.scales.resize(bins);
  for (uint32_t bin = 0; bin < bins; ++bin) {
    for (int i = 0; i < kStaticSums; ++i) {
      const double term = largest[bin].terms.at[i];
      sums.scales[bin].at[i] = term == 0 ? 1 : std::ldexp(1.0, width - 1 - std::ilogb(term));
    }
  }
  const StaticView view = sums.View(kInPlace);

  sums.limbs = ReduceByBin<StaticLimbs>(
      geometry,
      [&](StaticLimbs& limbs, uint32_t pixel, uint32_t bin, float weight) {
        AddStaticTerms(view, StaticTerms(set, geometry, pixel, weight), bin, limbs.at,
                       [](int64_t* limb, int64_t term) { *limb += term; });
      },
      [](StaticLimbs& limbs, const StaticLimbs& other) {
        for (int i = 0; i < kStaticLimbs; ++i) limbs.at[i] += other.at[i];
      });
  sums.values.resize(bins);
  for (uint32_t bin = 0; bin < bins; ++bin) {
    const int64_t* limbs = sums.limbs[bin].at;
    for (int i = 0; i < kStaticSums; ++i, limbs += 2) {
      sums.values[bin].at[i] = StaticValue(limbs[0], limbs[1], sums.scales[bin].at[i], sums.radix);
    }
  }
  return sums;
}

}  // namespace powderd
