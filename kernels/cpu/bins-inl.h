// Clips a bin or takes its quantiles. The loops are plain ones, which the compiler turns into
// vectors where it can. vector_kernels.cc includes this once for each target.

#include <algorithm>
#include <array>
#include <span>

#include "hwy/highway.h"
#include "kernels/cpu/vector_kernels.h"
#include "kernels/reduce/clip.h"
#include "kernels/reduce/quantiles.h"

HWY_BEFORE_NAMESPACE();
namespace powderd::cpu::HWY_NAMESPACE {

inline constexpr size_t kAhead = 64;

// A team of one thread, as team.h describes it.
class LoneTeam {
 public:
  LoneTeam(const ReductionPlan& reduction, uint32_t bin, const uint32_t* frame, BinScratch& scratch)
      : reduction_(reduction),
        extent_(reduction.table.extents[bin]),
        frame_(frame),
        bits_(scratch.bits.data()),
        numbers_(scratch.numbers.data()),
        items_(scratch.items.data()) {
    if (bin + 1 == reduction.plan.geometry.bins) return;
    const BinExtent next = reduction.table.extents[bin + 1];
    next_pixels_ = {reduction.table.pixels + next.start, next.size};
  }

  uint32_t Bits(uint32_t place) const { return frame_[reduction_.table.pixels[place]]; }

  template <typename Make>
  void Load(Make make) {
    const GeometryView& geometry = reduction_.plan.geometry;
    const BinView table = reduction_.table;
    const auto [start, size] = extent_;
    const uint32_t* const pixels = table.pixels + start;
    // These loads may miss the cache. In a loop of their own, many are in flight.
    for (size_t i = 0; i < size; ++i) {
      if (i + kAhead < size) __builtin_prefetch(frame_ + pixels[i + kAhead]);
      bits_[i] = frame_[pixels[i]];
    }
    const uint32_t least = reduction_.plain_zeros ? 1 : 0;
    const bool masked = geometry.statics.masked != nullptr;
    size_t count = 0;
    for (uint32_t i = 0; i < size; ++i) {
      if (masked && !IsSet(geometry.keep, pixels[i])) continue;
      numbers_[count] = i;
      count += bits_[i] >= least ? 1 : 0;  // A branch could not be predicted.
    }
    count_ = count;
    const std::span<const uint32_t> next = next_pixels_;
    for (size_t i = 0; i < count; ++i) {
      if (i < next.size()) __builtin_prefetch(frame_ + next[i], 0, 2);
      items_[i] = make(EntryAt(table, start + numbers_[i], bits_[numbers_[i]]));
    }
  }

  template <typename Visit>
  void ForEach(Visit visit) {
    for (Item& stored : std::span(items_, count_)) {
      Item item = stored;
      visit(item);
      stored = item;
    }
  }

  template <typename Takes, typename Add>
  BinSums Sum(Takes takes, Add add) {
    Strands strands = {};
    const auto add_to = [&](size_t strand, const Item item) {
      if (!takes(item)) return;
      BinSums sums;
      for (size_t i = 0; i < BinSums::kSize; ++i) sums.at[i] = strands[i][strand];
      add(item, sums);
      for (size_t i = 0; i < BinSums::kSize; ++i) strands[i][strand] = sums.at[i];
    };
    const Item* const items = items_;
    const size_t count = count_;
    if (count == extent_.size) {
      for (size_t first = 0; first < count; first += kStrands) {
        const size_t some = std::min<size_t>(kStrands, count - first);
        for (size_t i = 0; i < some; ++i) add_to(i, items[first + i]);
      }
    } else {
      for (size_t i = 0; i < count; ++i) add_to(numbers_[i] % kStrands, items[i]);
    }
    BinSums total;
    for (size_t sum = 0; sum < BinSums::kSize; ++sum) {
      auto& own = strands[sum];
      for (size_t first = 32; first < kStrands; first += 32) {
        for (size_t i = 0; i < 32; ++i) own[i] += own[first + i];
      }
      for (size_t half = 16; half != 0; half /= 2) {
        for (size_t i = 0; i < half; ++i) own[i] += own[i + half];
      }
      total.at[sum] = own[0];
    }
    return total;
  }

  static bool Any(bool own) { return own; }

  template <typename T>
  static T Merge(const T& own) {
    return own;
  }

  template <typename Fill>
  void Histogram(Fill fill) {
    buckets_ = {};
    for (const Item& item : std::span(items_, count_)) {
      fill(item, [this](uint32_t bucket, uint32_t weight) { buckets_[bucket] += weight; });
    }
  }

  Bucket Find(uint64_t position) const {
    Bucket bucket{0, 0, buckets_[0]};
    while (bucket.before + bucket.weight <= position) {
      bucket = {bucket.index + 1, bucket.before + bucket.weight, buckets_[bucket.index + 1]};
    }
    return bucket;
  }

 private:
  // The padding keeps a strand's sums from sharing a set of the cache.
  using Strands = std::array<std::array<double, kStrands + 8>, BinSums::kSize>;

  const ReductionPlan& reduction_;
  const BinExtent extent_;
  const uint32_t* const frame_;
  uint32_t* const bits_;
  uint32_t* const numbers_;
  Item* const items_;
  size_t count_ = 0;
  std::span<const uint32_t> next_pixels_;  // Those of the next bin arrive meanwhile.
  std::array<uint64_t, kBuckets> buckets_ = {};
};

HWY_FLATTEN inline ClippedBin ReduceBin(const ReductionPlan& plan, uint32_t bin,
                                        const uint32_t* frame, BinScratch& scratch) {
  const ReductionPlan reduction = plan;  // The compiler knows that no store can change a copy.
  LoneTeam team(reduction, bin, frame, scratch);
  if (reduction.average == Average::kQuantiles) return {QuantileBin(reduction, bin, team), {}};
  return ClipBin(reduction, bin, team);
}

}  // namespace powderd::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
