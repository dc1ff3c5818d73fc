// The mean of a bin between two quantiles. Nothing is sorted: each limit is found by narrowing down
// a histogram of the values' bits, with weights that are integers.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/reduce/correct.h"
#include "kernels/reduce/team.h"

namespace powderd {

// A bin's largest weight comes to less than 2^this.
inline constexpr int kRankWeightBits = 26;

// Weight times normalization, in fixed point.
POWDERD_HOST_DEVICE uint32_t RankWeight(const Entry& entry, float scale) {
  const auto weight = static_cast<uint32_t>(entry.normalization * scale * entry.weight);
  return weight != 0 ? weight : 1;
}

// Keys are in the order of the pixels' values, as floats.
inline constexpr uint32_t kZeroKey = 0x80000000;

POWDERD_HOST_DEVICE uint32_t KeyOf(const ReductionPlan& reduction, const Entry& entry) {
  float signal = RawFloat(reduction, entry.bits);
  if (reduction.table.dark != nullptr) signal -= reduction.table.dark[entry.place];
  const uint32_t bits = FloatToBits(signal / entry.normalization);
  return bits >= kZeroKey ? kZeroKey - (bits - kZeroKey) : kZeroKey + bits;
}

// What one look at a bin's listed entries shows.
struct KeySurvey {
  uint64_t negative = 0;  // These three are weights.
  uint64_t positive = 0;
  uint64_t invalid = 0;
  uint32_t lowest = UINT32_MAX;  // Of the keys other than kZeroKey.
  uint32_t highest = 0;
  uint32_t listed = 0;

  POWDERD_HOST_DEVICE void Merge(const KeySurvey& other) {
    negative += other.negative;
    positive += other.positive;
    invalid += other.invalid;
    lowest = other.lowest < lowest ? other.lowest : lowest;
    highest = other.highest > highest ? other.highest : highest;
    listed += other.listed;
  }
};

// The entries that have one value. In sorted order, their weight runs from `begin` to `end`.
struct Tie {
  uint32_t key;
  uint64_t begin;
  uint64_t end;
};

// The tie that holds the unit of weight at `position`, of `total`.
template <typename Team>
POWDERD_HOST_DEVICE Tie FindTie(const BinView& table, float scale, const KeySurvey& survey,
                                uint64_t total, uint64_t position, Team& team) {
  const Tie zeros{kZeroKey, survey.negative, total - survey.positive};
  if (position >= zeros.begin && position < zeros.end) return zeros;
  const bool positive = position >= zeros.end;
  Tie tie{positive && survey.lowest < kZeroKey ? kZeroKey + 1 : survey.lowest,
          positive ? zeros.end : 0, 0};
  // The keys from tie.key to tie.key + span are still in question.
  uint32_t span =
      (!positive && survey.highest > kZeroKey ? kZeroKey - 1 : survey.highest) - tie.key;
  do {
    uint32_t shift = 0;
    while (span >> shift >= kBuckets) ++shift;
    team.Histogram([&](const Item& item, auto add) {
      if (item.first - tie.key <= span && !item.out()) {
        add((item.first - tie.key) >> shift, RankWeight(EntryAt(table, item.second, 0), scale));
      }
    });
    const Bucket bucket = team.Find(position - tie.begin);
    tie.key += bucket.index << shift;
    tie.begin += bucket.before;
    tie.end = tie.begin + bucket.weight;
    const uint32_t rest = span - (bucket.index << shift);
    span = rest >> shift == 0 ? rest : (1U << shift) - 1;
  } while (span != 0);
  return tie;
}

// The range of weight between the quantiles.
struct WeightRange {
  double low;
  double high;

  POWDERD_HOST_DEVICE double Overlap(const Tie& tie) const {
    const auto begin = static_cast<double>(tie.begin);
    const auto end = static_cast<double>(tie.end);
    return (fmin(end, high) - fmax(begin, low)) / (end - begin);
  }

  // How much of each of the `count` entries of a tie at a limit is kept. One that holds the whole
  // range counts as one entry at least. A lone entry that straddles a limit is left out.
  POWDERD_HOST_DEVICE double Share(const Tie& tie, double count) const {
    const double overlap = Overlap(tie);
    if (static_cast<double>(tie.begin) <= low && static_cast<double>(tie.end) >= high) {
      return fmax(overlap, 1 / count);
    }
    return count > 1 || overlap == 1 ? overlap : 0;
  }
};

struct TieCounts {
  uint32_t first = 0;
  uint32_t last = 0;

  POWDERD_HOST_DEVICE void Merge(const TieCounts& other) {
    first += other.first;
    last += other.last;
  }
};

// An item is an entry's key and its place.
template <typename Team>
POWDERD_HOST_DEVICE KeySurvey LoadKeys(const ReductionPlan& reduction, float scale, Team& team) {
  KeySurvey survey;
  team.Load([&](const Entry& entry) {
    const uint32_t weight = RankWeight(entry, scale);
    ++survey.listed;
    if (!IsUsable(reduction.plan, entry.bits)) {
      survey.invalid += weight;
      return Item{0, entry.place | Item::kOut};
    }
    const uint32_t key = KeyOf(reduction, entry);
    if (key != kZeroKey) {
      survey.Merge({key < kZeroKey ? weight : 0, key > kZeroKey ? weight : 0, 0, key, key, 0});
    }
    return Item{key, entry.place};
  });
  return team.Merge(survey);
}

// The totals less the `items`, all as if each pixel were 0.
template <typename Team, typename Items>
POWDERD_HOST_DEVICE BinSums TotalsWithout(const BinView& table, const BinTotals& totals, Team& team,
                                          Items items) {
  const BinSums chosen = team.Sum(items, [&](const Item& item, BinSums& sums) {
    const Entry entry = EntryAt(table, item.payload(), 0);
    AddSample({0, 0, entry.normalization}, entry.weight, 1, sums);
  });
  BinSums rest = totals.sums;
  AddSums(chosen, -1, rest);
  return rest;
}

// All `valid` pixels have had a part in choosing the few that are kept, so the result is far less
// noisy than those alone. This makes its error bar say so, and leaves its `std` as it is.
POWDERD_HOST_DEVICE void NarrowErrors(double variance_ratio, const BinSums& valid,
                                      BinResult& result) {
  const double share = result.normalization / valid.at[BinSums::kNormalization];
  const double squares = variance_ratio * valid.at[BinSums::kSquaredNormalization] * share * share;
  if (squares < result.squared_normalization) {
    result.variance *= squares / result.squared_normalization;
    result.squared_normalization = squares;
  }
}

template <typename Team>
POWDERD_HOST_DEVICE BinResult QuantileBin(const ReductionPlan& reduction, uint32_t bin,
                                          Team& team) {
  const BinView& table = reduction.table;
  const BinTotals& totals = reduction.totals[bin];
  const KeySurvey survey = LoadKeys(reduction, totals.weight_scale, team);
  const uint64_t total = totals.weight - survey.invalid;
  if (total == 0) return {};

  // To half a unit, so that a limit which should fall between two entries does.
  const auto twice = static_cast<double>(2 * total);
  const WeightRange range{rint(twice * reduction.quantiles.low) / 2,
                          rint(twice * reduction.quantiles.high) / 2};
  const auto first_unit = static_cast<uint64_t>(fmax(ceil(range.low) - 1, 0.0));
  const auto last_unit = static_cast<uint64_t>(fmin(range.high, twice / 2 - 1));
  const Tie first = FindTie(table, totals.weight_scale, survey, total, first_unit, team);
  const Tie last = last_unit < first.end
                       ? first
                       : FindTie(table, totals.weight_scale, survey, total, last_unit, team);

  TieCounts counts;
  team.ForEach([&](const Item& item) {
    if (item.out()) return;
    counts.Merge({item.first == first.key ? 1U : 0U, item.first == last.key ? 1U : 0U});
  });
  counts = team.Merge(counts);
  const double zeros = totals.sums.at[BinSums::kCount] - survey.listed;
  double first_share = range.Share(first, counts.first + (first.key == kZeroKey ? zeros : 0));
  double last_share = range.Share(last, counts.last + (last.key == kZeroKey ? zeros : 0));
  if (first_share == 0 && last_share == 0 && first.end == last.begin) {  // Nothing would be kept.
    first_share = range.Overlap(first);
    last_share = range.Overlap(last);
  }

  const auto is_kept = [&](uint32_t key) { return key - first.key <= last.key - first.key; };
  const auto takes = [&](const Item& item) { return is_kept(item.first) && !item.out(); };
  const auto share_of = [&](uint32_t key) {
    return key == first.key ? first_share : key == last.key ? last_share : 1;
  };
  BinSums kept = team.Sum(takes, [&](const Item& item, BinSums& sums) {
    AddSample(Correct(table, item.second, RawValue(reduction, team.Bits(item.second))),
              WeightAt(table, item.second), share_of(item.first), sums);
  });
  if (is_kept(kZeroKey) && zeros != 0) {
    const auto listed = [](const Item& /*item*/) { return true; };
    AddSums(TotalsWithout(table, totals, team, listed), share_of(kZeroKey), kept);
  }
  BinResult result = ResultOf(reduction.error_model, kept);
  if (reduction.error_model == ErrorModel::kPoissonCounts) {
    const auto invalid = [](const Item& item) { return item.out(); };
    NarrowErrors(reduction.quantile_variance_ratio,
                 survey.invalid != 0 ? TotalsWithout(table, totals, team, invalid) : totals.sums,
                 result);
  }
  return result;
}

}  // namespace powderd
