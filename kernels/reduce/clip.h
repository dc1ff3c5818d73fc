// Sigma clipping: the mean of a bin without its outliers.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/reduce/correct.h"
#include "kernels/reduce/team.h"

namespace powderd {

// What is left of a bin, for the search for peaks. The mean is NaN if nothing is.
struct alignas(8) Background {
  float mean;
  float spread;
};

struct ClippedBin {
  BinResult result;
  Background background;
};

// The standard deviation of one pixel, as clipping under this model takes it. Alone, the scatter
// makes each photon of a dim frame an outlier, and counting statistics let a hot pixel lift the
// mean away from all the others.
POWDERD_HOST_DEVICE double Spread(ErrorModel model, const BinSums& sums) {
  double variance = sums.at[BinSums::kPoisson];
  if (model != ErrorModel::kPoisson) {
    const double scatter = ScatterOf(sums);
    if (model == ErrorModel::kAzimuthal || model == ErrorModel::kHybrid || scatter > variance) {
      variance = scatter;
    }
  }
  return sqrt(variance / sums.at[BinSums::kSquaredNormalization]);
}

POWDERD_HOST_DEVICE Background BackgroundOf(ErrorModel model, const BinSums& sums) {
  if (sums.at[BinSums::kCount] == 0) return {NAN, NAN};
  return {static_cast<float>(sums.at[BinSums::kSignal] / sums.at[BinSums::kNormalization]),
          static_cast<float>(
              Spread(model == ErrorModel::kHybrid ? ErrorModel::kPoisson : model, sums))};
}

template <typename Team>
POWDERD_HOST_DEVICE ClippedBin ClipBin(const ReductionPlan& reduction, uint32_t bin, Team& team) {
  const Plan& plan = reduction.plan;
  const BinView& table = reduction.table;
  const auto sample_of = [&](const Item& item) {
    return Correct(table, item.entry, RawValue(plan, item.word));
  };
  Tally listed;
  team.Load([&](uint32_t entry, uint32_t bits) {
    ++listed.count;
    return Item{bits, entry, IsUsable(plan, bits) ? 0U : 1U};
  });
  BinSums zeros = SumZeros(table, reduction.totals[bin], team.Merge(listed).count, team);

  BinSums kept;
  double valid = 0;
  for (uint32_t round = 0;; ++round) {
    kept = team.Sum([&](const Item& item, BinSums& sums) {
      if (item.out == 0) AddSample(sample_of(item), 1, 1, sums);
    });
    AddSums(zeros, 1, kept);
    const double count = kept.at[BinSums::kCount];
    if (round == 0) valid = count;
    if (round == reduction.clip.rounds || count == 0) break;

    const double mean = kept.at[BinSums::kSignal] / kept.at[BinSums::kNormalization];
    const double times =
        fmax(reduction.clip.threshold, double{table.chauvenet[static_cast<uint32_t>(count)]});
    // Equal pixels have no scatter, and differ from their mean by rounding alone.
    const double limit =
        fmax(times * Spread(reduction.error_model, kept), fabs(mean) * FLT_EPSILON);
    Tally dropped;
    team.ForEach([&](Item& item) {
      if (item.out != 0) return;
      const Sample sample = sample_of(item);
      if (fabs(sample.signal - mean * sample.normalization) > limit * sample.normalization) {
        item.out = 1;
        ++dropped.count;
      }
    });
    const bool zeros_go = zeros.at[BinSums::kCount] != 0 && fabs(mean) > limit;
    if (team.Merge(dropped).count == 0 && !zeros_go) break;
    if (zeros_go) zeros = {};
  }
  ClippedBin clipped{ResultOf(reduction.error_model, kept),
                     BackgroundOf(reduction.error_model, kept)};
  clipped.result.clipped = valid - clipped.result.count;
  return clipped;
}

}  // namespace powderd
