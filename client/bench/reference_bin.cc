#include "client/bench/reference_bin.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>

#include "kernels/reduce/quantile_error.h"

namespace powderd::bench {
namespace {

using client::ErrorModel;

// Rounding to float32 moves a value by up to 6e-8 of itself.
constexpr double kTolerance = 1e-7;
// What the daemon's sums of squares may lose, of which the azimuthal variance is a difference.
constexpr double kSquaresTolerance = 1e-12;
constexpr double kClosestToClip = 1e-5;
constexpr double kClosestToQuantile = 1e-8;

struct Sums {
  explicit Sums(const std::vector<BinEntry>& entries) {
    for (const auto& [weight, counts, pixel_normalization, share] : entries) {
      if (share == 0) continue;
      count += share * weight;
      signal += share * weight * counts;
      magnitude += share * std::abs(weight * counts);
      squares += share * std::pow(weight * counts, 2);
      normalization += share * weight * pixel_normalization;
      normalization2 += share * std::pow(weight * pixel_normalization, 2);
      poisson += share * weight * weight * std::max(counts, 1.0);
      poisson_counts += share * weight * weight * std::max(counts, 0.0);
    }
    mean = signal / normalization;
    for (const auto& [weight, counts, pixel_normalization, share] : entries) {
      if (share != 0)
        scatter += share * std::pow(weight * (counts - mean * pixel_normalization), 2);
    }
  }

  double Variance(ErrorModel model) const {
    if (model == ErrorModel::kAzimuthal) return scatter;
    return model == ErrorModel::kPoissonCounts ? poisson_counts : poisson;
  }
  double Spread(ErrorModel model) const {
    const bool safe = model == ErrorModel::kNone || model == ErrorModel::kPoissonCounts;
    return std::sqrt((safe ? std::max(scatter, poisson) : Variance(model)) / normalization2);
  }

  double count = 0;
  double signal = 0;
  double magnitude = 0;  // Of the terms of `signal`, which may cancel.
  double squares = 0;
  double normalization = 0;
  double normalization2 = 0;
  double mean = 0;
  double poisson = 0;
  double poisson_counts = 0;
  double scatter = 0;
};

// Returns whether the outcome is doubtful.
bool Clip(std::vector<BinEntry>& entries, const client::SigmaClip& clip, ErrorModel model) {
  bool doubtful = false;
  bool dropped = true;
  for (uint32_t round = 0; round < clip.rounds && dropped; ++round) {
    const Sums sums(entries);
    const double chauvenet =
        std::sqrt(2 * std::log(std::max(sums.count, 3.0) / std::sqrt(2 * std::numbers::pi)));
    const double limit = std::max(clip.threshold, chauvenet) *
                         sums.Spread(model == ErrorModel::kHybrid ? ErrorModel::kAzimuthal : model);
    dropped = false;
    for (BinEntry& entry : entries) {
      if (entry.share == 0) continue;
      const double distance = std::abs(entry.value() - sums.mean);
      doubtful = doubtful || std::abs(distance - limit) < kClosestToClip * limit;
      if (distance > limit) {
        entry.share = 0;
        dropped = true;
      }
    }
  }
  return doubtful;
}

// Entries of one value, and the weight that is cumulated before and after them.
struct Group {
  std::span<BinEntry> entries;
  double before = 0;
  double after = 0;
};

std::vector<Group> SortIntoGroups(std::vector<BinEntry>& entries) {
  const auto key = [](const BinEntry& entry) { return static_cast<float>(entry.value()); };
  std::ranges::sort(entries, {}, key);
  std::vector<Group> groups;
  double total = 0;
  for (auto first = entries.begin(), end = first; first != entries.end(); first = end) {
    const double before = total;
    for (; end != entries.end() && key(*end) == key(*first); ++end) {
      total += end->weight * end->normalization;
    }
    groups.push_back({{first, end}, before, total});
  }
  return groups;
}

// Likewise.
bool KeepBetween(std::vector<BinEntry>& entries, const client::Quantiles& quantiles) {
  const std::vector<Group> groups = SortIntoGroups(entries);
  if (groups.empty()) return false;
  const double total = groups.back().after;
  const double low = quantiles.low * total;
  const double high = quantiles.high * total;
  const auto overlap = [&](const Group& group) {
    return std::max(std::min(group.after, high) - std::max(group.before, low), 0.0) /
           (group.after - group.before);
  };
  const auto share_of = [&](const Group& group) {
    if (low <= group.before && group.after <= high) return 1.0;
    const auto size = static_cast<double>(group.entries.size());
    if (group.before <= low && high <= group.after) return std::max(overlap(group), 1 / size);
    return size > 1 ? overlap(group) : 0;
  };
  const bool none = std::ranges::all_of(groups, [&](const Group& g) { return share_of(g) == 0; });
  bool doubtful = false;
  for (const Group& group : groups) {
    const double share = none ? overlap(group) : share_of(group);
    for (BinEntry& entry : group.entries) entry.share = share;
    const double gap = std::min(std::abs(group.after - low), std::abs(group.after - high));
    doubtful = doubtful || (group.after < total && gap < kClosestToQuantile * total);
  }
  return doubtful;
}

}  // namespace

bool Expected::Admits(float answer) const {
  if (std::isnan(value)) return std::isnan(answer);
  const auto rounded = static_cast<float>(value);
  if (answer == rounded) return true;
  return std::isfinite(rounded) && std::abs(answer - value) <= tolerance;
}

BinReference ReduceBin(std::vector<BinEntry>& entries, const client::Reduction& reduction,
                       ErrorModel model) {
  BinReference bin;
  const Sums all(entries);
  if (reduction.sigma_clip) bin.doubtful = Clip(entries, *reduction.sigma_clip, model);
  if (reduction.quantiles) bin.doubtful = KeepBetween(entries, *reduction.quantiles);
  const Sums sums(entries);
  // Quantiles go by float32 values, which is one more rounding.
  const double tolerance = reduction.quantiles ? 2 * kTolerance : kTolerance;
  const double normalization = std::abs(sums.normalization);
  bin.intensity = {sums.mean, tolerance * sums.magnitude / normalization};
  double variance = sums.Variance(model);
  if (reduction.quantiles && model == ErrorModel::kPoissonCounts) {
    const double ratio = QuantileVarianceRatio(reduction.quantiles->low, reduction.quantiles->high);
    variance *= std::fmin(1, ratio * all.normalization2 / sums.normalization2 *
                                 std::pow(sums.normalization / all.normalization, 2));
  }
  const double lost = model == ErrorModel::kAzimuthal ? kSquaresTolerance * sums.squares : 0;
  const double deviation = std::sqrt(variance);
  bin.sigma = {deviation / sums.normalization,
               (tolerance * deviation + (std::sqrt(variance + lost) - deviation)) / normalization};
  bin.spread = sums.Spread(model);
  if (bin.doubtful) {
    bin.intensity.tolerance = bin.sigma.tolerance = std::numeric_limits<double>::infinity();
  }
  return bin;
}

}  // namespace powderd::bench
