#include "kernels/cpu/bin_reducer.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "kernels/base/huge_pages.h"
#include "kernels/reduce/peaks.h"
#include "kernels/reduce/quantiles.h"

namespace powderd::cpu {
namespace {

constexpr size_t kAhead = 64;

// A team of one thread, as team.h describes it.
class LoneTeam {
 public:
  LoneTeam(const ReductionPlan& reduction, uint32_t bin, const uint32_t* frame,
           BinReducer::Scratch& scratch)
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
    for (size_t i = 0; i < count; ++i) {
      items_[i] = make(EntryAt(table, start + numbers_[i], bits_[numbers_[i]]));
    }
  }

  template <typename Visit>
  void ForEach(Visit visit) {
    for (Item& item : std::span(items_, count_)) visit(item);
  }

  template <typename Add>
  BinSums Sum(Add add) {
    std::array<BinSums, kStrands> strands;
    const std::span<const uint32_t> next = std::exchange(next_pixels_, {});
    for (size_t i = 0; i < count_; ++i) {
      if (i < next.size()) __builtin_prefetch(frame_ + next[i], 0, 2);
      add(items_[i], strands[numbers_[i] % kStrands]);
    }
    for (uint32_t i = 32; i < kStrands; ++i) AddSums(strands[i], 1, strands[i % 32]);
    for (uint32_t half = 16; half != 0; half /= 2) {
      for (uint32_t i = 0; i < half; ++i) AddSums(strands[i + half], 1, strands[i]);
    }
    return strands[0];
  }

  static bool Any(bool own) { return own; }

  template <typename T>
  static T Merge(const T& own) {
    return own;
  }

  template <typename Fill>
  void Histogram(Fill fill) {
    buckets_ = {};
    ForEach([&](const Item& item) {
      fill(item, [this](uint32_t bucket, uint32_t weight) { buckets_[bucket] += weight; });
    });
  }

  Bucket Find(uint64_t position) const {
    Bucket bucket{0, 0, buckets_[0]};
    while (bucket.before + bucket.weight <= position) {
      bucket = {bucket.index + 1, bucket.before + bucket.weight, buckets_[bucket.index + 1]};
    }
    return bucket;
  }

 private:
  const ReductionPlan& reduction_;
  const BinExtent extent_;
  const uint32_t* const frame_;
  uint32_t* const bits_;
  uint32_t* const numbers_;
  Item* const items_;
  size_t count_ = 0;
  std::span<const uint32_t> next_pixels_;  // Those of the next bin arrive during the first sum.
  std::array<uint64_t, kBuckets> buckets_ = {};
};

struct PlainFrame {
  const uint32_t* pixels;

  uint32_t Bits(uint32_t pixel) const { return pixels[pixel]; }
};

size_t PaddedPixels(const Plan& plan) {
  return (size_t{plan.geometry.pixels} / kStandardBlockBytes + 1) * kStandardBlockBytes;
}

}  // namespace

size_t BinReducer::FrameBytes(const Plan& plan) { return PaddedPixels(plan) * sizeof(uint32_t); }

void BinReducer::Start(const ReductionPlan& reduction, size_t frames) {
  reduction_ = &reduction;
  frames_.resize(std::max(frames_.size(), frames));
  for (Frame& frame : std::span(frames_).first(frames)) {
    frame.invalid_pixels = 0;
    if (frame.pixels.size() >= PaddedPixels(reduction.plan)) continue;
    frame.pixels = Table<uint32_t>(PaddedPixels(reduction.plan));
    // A ring crosses every row, which would take a small page each.
    Prefault(frame.pixels.data(), FrameBytes(reduction.plan));
  }
  scratch_.bits.resize(reduction.table.longest);
  scratch_.numbers.resize(reduction.table.longest);
  scratch_.items.resize(reduction.table.longest);
  backgrounds_.resize(reduction.plan.geometry.bins);
}

void BinReducer::CountInvalid(uint32_t begin, uint32_t end, Frame& frame) const {
  const Plan& plan = reduction_->plan;
  for (uint32_t pixel = begin; pixel < end; ++pixel) {
    if (IsSet(plan.geometry.keep, pixel) && IsInvalid(plan, frame.pixels[pixel])) {
      ++frame.invalid_pixels;
    }
  }
}

void BinReducer::AddTile(uint32_t index, size_t frame, Tile& tile) {
  const Plan& plan = reduction_->plan;
  const uint32_t pixels = kStandardBlockBytes / PixelBytes(plan.pixel_type);
  const uint32_t first = index * pixels;
  const auto* keep = reinterpret_cast<const uint8_t*>(plan.geometry.keep) + first / 8;
  kernels_->survey(tile, pixels / 8, keep, /*zero_is_invalid=*/false, survey_);
  kernels_->unshuffle(tile, pixels / 8, survey_.planes, &frames_[frame].pixels[first]);
  if (survey_.planes > plan.rule.ordinary_bits || IsInvalid(plan, 0)) {
    CountInvalid(first, first + pixels, frames_[frame]);
  }
}

void BinReducer::AddFloats(size_t frame, ByteSpan pixels) {
  std::memcpy(frames_[frame].pixels.data(), pixels.data(), pixels.size());
  CountInvalid(0, reduction_->plan.geometry.pixels, frames_[frame]);
}

uint32_t BinReducer::Finish(size_t frame, double monitor, PatternRows rows) {
  // A copy, which the compiler knows that no store can change.
  const ReductionPlan reduction = *reduction_;
  for (uint32_t bin = 0; bin < reduction.plan.geometry.bins; ++bin) {
    BinResult result;
    if (!std::isnan(monitor)) {
      LoneTeam team(reduction, bin, frames_[frame].pixels.data(), scratch_);
      if (reduction.average == Average::kQuantiles) {
        result = QuantileBin(reduction, bin, team);
      } else {
        const ClippedBin clipped = ClipBin(reduction, bin, team);
        result = clipped.result;
        backgrounds_[bin] = clipped.background;
      }
    }
    StoreBin(reduction.plan, bin, monitor, result, rows);
  }
  return frames_[frame].invalid_pixels;
}

uint32_t BinReducer::FindPeaks(size_t frame, double monitor, std::span<Peak> peaks) const {
  const ReductionPlan reduction = *reduction_;
  const PlainFrame pixels{frames_[frame].pixels.data()};
  const PeakFinder finder(reduction, pixels, backgrounds_.data());
  const uint32_t bins = reduction.plan.geometry.bins;
  std::vector<float> least(bins);
  for (uint32_t bin = 0; bin < bins; ++bin) {
    least[bin] = LeastStrongValue(reduction, backgrounds_.data(), bin);
  }
  uint32_t found = 0;
  for (uint32_t pixel = 0; pixel < reduction.plan.geometry.pixels; ++pixel) {
    if (RawFloat(reduction, pixels.Bits(pixel)) < least[InnerBin(reduction.radii[pixel], bins)]) {
      continue;
    }
    Peak peak = {};
    if (!IsSet(reduction.plan.geometry.keep, pixel) || !finder.Find(pixel, monitor, peak)) continue;
    if (found < peaks.size()) peaks[found] = peak;
    ++found;
  }
  return found;
}

}  // namespace powderd::cpu
