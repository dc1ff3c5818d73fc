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

// An item is a pixel's bits and its entry's place.
struct AnyPixels {
  const ReductionPlan& reduction;

  static POWDERD_HOST_DEVICE uint32_t Payload(const Entry& entry) { return entry.place; }
  POWDERD_HOST_DEVICE double Normalization(const Item& item) const {
    return reduction.table.normalization[item.payload()];
  }
  POWDERD_HOST_DEVICE Sample Of(const Item& item) const {
    return Correct(reduction.table, item.second, RawValue(reduction, item.first));
  }
  template <typename Team>
  POWDERD_HOST_DEVICE BinSums Sum(Team& team) const {
    // The safe spread takes only the signal for photons, since a dark may be a mere offset.
    const bool safe = reduction.error_model == ErrorModel::kNone ||
                      reduction.error_model == ErrorModel::kPoissonCounts;
    return team.Sum([](const Item& item) { return !item.out(); },
                    [&](const Item& item, BinSums& sums) {
                      const Sample sample = Of(item);
                      const double photons = safe ? sample.signal : sample.raw;
                      AddProducts(sample, 1, 1, sums);
                      sums.at[BinSums::kPoisson] += photons > 1 ? photons : 1;
                      sums.at[BinSums::kPoissonCounts] += sample.raw > 0 ? sample.raw : 0;
                    });
  }
};

// The same in half the time, for plain counts. An item is a count and its normalization, and the
// count is its own variance.
struct PlainCounts {
  static POWDERD_HOST_DEVICE uint32_t Payload(const Entry& entry) {
    return FloatToBits(entry.normalization);
  }
  static POWDERD_HOST_DEVICE double Normalization(const Item& item) {
    return BitsToFloat(item.payload());
  }
  static POWDERD_HOST_DEVICE Sample Of(const Item& item) {
    const double count = item.first;
    return {count, count, BitsToFloat(item.second)};
  }
  template <typename Team>
  static POWDERD_HOST_DEVICE BinSums Sum(Team& team) {
    BinSums total =
        team.Sum([](const Item& item) { return !item.out(); },
                 [](const Item& item, BinSums& sums) { AddProducts(Of(item), 1, 1, sums); });
    total.at[BinSums::kPoisson] = total.at[BinSums::kPoissonCounts] = total.at[BinSums::kSignal];
    return total;
  }
};

// The sums of the bin's plain zeros, from those of all its items.
POWDERD_HOST_DEVICE BinSums ZerosOf(const BinTotals& totals, const BinSums& listed) {
  BinSums zeros;
  if (listed.at[BinSums::kCount] == totals.sums.at[BinSums::kCount]) return zeros;
  const auto rest = [&](BinSums::Index sum) { return totals.sums.at[sum] - listed.at[sum]; };
  zeros.at[BinSums::kNormalization] = rest(BinSums::kNormalization);
  zeros.at[BinSums::kSquaredNormalization] = rest(BinSums::kSquaredNormalization);
  zeros.at[BinSums::kCount] = zeros.at[BinSums::kPoisson] = rest(BinSums::kCount);
  return zeros;
}

template <typename Pixels, typename Team>
POWDERD_HOST_DEVICE ClippedBin ClipPixels(const ReductionPlan& reduction, uint32_t bin,
                                          const Pixels pixels, Team& team) {
  bool invalid = false;
  team.Load([&](const Entry& entry) {
    if (IsUsable(reduction.plan, entry.bits)) return Item{entry.bits, Pixels::Payload(entry)};
    invalid = true;
    return Item{entry.bits, Pixels::Payload(entry) | Item::kOut};
  });

  BinSums zeros;
  BinSums kept;
  double valid = 0;
  for (uint32_t round = 0;; ++round) {
    kept = pixels.Sum(team);
    if (round == 0) {
      BinSums listed = kept;
      if (team.Any(invalid)) {
        const auto add = [&](const Item& item, BinSums& sums) {
          AddProducts({0, 0, pixels.Normalization(item)}, 1, 1, sums);
        };
        AddSums(team.Sum([](const Item& item) { return item.out(); }, add), 1, listed);
      }
      zeros = ZerosOf(reduction.totals[bin], listed);
    }
    AddSums(zeros, 1, kept);
    const double count = kept.at[BinSums::kCount];
    if (round == 0) valid = count;
    if (round == reduction.clip.rounds || count == 0) break;

    const double mean = kept.at[BinSums::kSignal] / kept.at[BinSums::kNormalization];
    const double times = fmax(reduction.clip.threshold,
                              double{reduction.table.chauvenet[static_cast<uint32_t>(count)]});
    // Equal pixels have no scatter, and differ from their mean by rounding alone.
    const double limit =
        fmax(times * Spread(reduction.error_model, kept), fabs(mean) * FLT_EPSILON);
    uint32_t dropped = 0;
    team.ForEach([&](Item& item) {
      if (item.out()) return;
      const Sample sample = pixels.Of(item);
      if (fabs(sample.signal - mean * sample.normalization) > limit * sample.normalization) {
        item.second |= Item::kOut;
        ++dropped;
      }
    });
    const bool zeros_go = zeros.at[BinSums::kCount] != 0 && fabs(mean) > limit;
    if (!team.Any(dropped != 0) && !zeros_go) break;
    if (zeros_go) zeros = {};
  }
  ClippedBin clipped{ResultOf(reduction.error_model, kept),
                     BackgroundOf(reduction.error_model, kept)};
  clipped.result.clipped = valid - clipped.result.count;
  return clipped;
}

template <typename Team>
POWDERD_HOST_DEVICE ClippedBin ClipBin(const ReductionPlan& reduction, uint32_t bin, Team& team) {
  if (reduction.plain_counts) return ClipPixels(reduction, bin, PlainCounts{}, team);
  return ClipPixels(reduction, bin, AnyPixels{reduction}, team);
}

}  // namespace powderd
