#include "kernels/cpu/batch_sums.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "kernels/exact/accumulate.h"

namespace powderd::cpu {
namespace {

// Hits wait until there are this many, which makes for fewer and longer loops.
constexpr size_t kWaitingHits = 64;

// Measured costs, in units of one Step of the gather.
constexpr uint64_t kScatterCost = 4;
constexpr uint64_t kInterleaveCost = 400;

struct PlainAdd {
  void operator()(int64_t* sum, int64_t term) const { *sum += term; }
  void operator()(int64_t* sum, double term) const {
    *sum = std::bit_cast<int64_t>(std::bit_cast<double>(*sum) + term);
  }
};

void PrefetchColumn(const MatrixView& matrix, uint32_t pixel) {
  __builtin_prefetch(matrix.entries + matrix.column_starts[pixel]);
}

// How far into a frame's sums the gathering reaches.
size_t GatheredWords(const Plan& plan) {
  return (plan.azimuthal ? plan.high_word : 0) + plan.variance_word + plan.variance.rows;
}

// Float pixels go in runs, one for each word of the mask.
constexpr uint32_t kRun = 32;
constexpr uint32_t kShortColumn = 4;

// Limits within which only the dummy makes a float invalid.
std::pair<float, float> PlainFloats(const PixelRule& rule) {
  const auto inward = [](double limit, float to) {
    const auto near = static_cast<float>(std::clamp(limit, -0x1p30, 0x1p30));
    return near == limit ? near : std::nextafter(near, to);
  };
  if (rule.value_count != 0 || rule.float_min_valid > 0 || rule.float_max_valid < 0) return {1, 0};
  return {rule.negative_markers ? 0 : inward(rule.float_min_valid, 0),
          inward(rule.float_max_valid, 0)};
}

// Makes the same additions as AddPixel, with no branch for each pixel. Returns false, and adds
// nothing, if a pixel may be invalid, a column is long, most pixels are 0 and cheaper to skip, or
// the variance is azimuthal.
bool AddPlainRun(const Plan& plan, float least, float most, uint32_t first, const uint8_t* run,
                 int64_t* sums) {
  if (plan.azimuthal) return false;
  const GeometryView& geometry = plan.geometry;
  const uint32_t* const starts = geometry.column_starts + first;
  std::array<float, kRun> values;
  std::memcpy(values.data(), run, sizeof values);
  for (uint32_t masked = ~geometry.keep[first / kRun]; masked != 0; masked &= masked - 1) {
    values[std::countr_zero(masked)] = 0;
  }
  uint32_t lit = 0;
  for (const float value : values) lit += uint32_t{value != 0};
  if (lit < kRun / 4) return lit == 0 && !plan.rule.Invalid(0.0F);
  uint32_t plain = 0;
  for (uint32_t i = 0; i < kRun; ++i) {
    plain += uint32_t{values[i] >= least} & uint32_t{values[i] <= most} &
             uint32_t{std::abs(values[i] - plan.rule.dummy) > plan.rule.delta} &
             uint32_t{starts[i + 1] - starts[i] <= kShortColumn};
  }
  if (plain < kRun) return false;

  std::array<float, kRun * kShortColumn> of_entry;
  for (uint32_t i = 0; i < kRun; ++i) {
    std::fill_n(&of_entry[starts[i] - starts[0]], kShortColumn, values[i]);
  }
  const std::span weights(geometry.weights + starts[0], starts[kRun] - starts[0]);
  const uint32_t* const bins = geometry.bin_indices + starts[0];
  for (size_t i = 0; i < weights.size(); ++i) {
    PlainAdd{}(sums + bins[i], double{weights[i]} * of_entry[i]);
  }
  if (plan.variance.rows == 0) return true;
  for (size_t i = 0; i < weights.size(); ++i) {
    const double excess = std::max(double{of_entry[i]} - plan.variance_floor, 0.0);
    PlainAdd{}(sums + plan.variance_word + bins[i], SquaredWeight(weights[i]) * excess);
  }
  return true;
}

}  // namespace

void BatchSums::Start(const CpuPlan& plan, size_t frames) {
  if (unfinished_ != 0) {  // An exception cut the last batch short.
    frames_.clear();
    groups_.clear();
    bright_tiles_ = {};
  }
  plan_ = &plan;
  plane_bytes_ = kStandardBlockBytes / 8 / PixelBytes(plan.pixel_type);
  zero_is_invalid_ = plan.rule.Invalid(int64_t{0});
  frame_count_ = frames;
  unfinished_ = frames;
  frames_.resize(std::max(frames_.size(), frames));
  groups_.resize((frames_.size() + kLanes - 1) / kLanes);
  for (Frame& frame : std::span(frames_).first(frames)) {
    frame.sums.resize(std::max<size_t>(frame.sums.size(), plan.frame_words));
    if (frame.hits.size() == 0) frame.hits = Table<Hit>(kWaitingHits + kStandardBlockBytes);
  }
}

void BatchSums::AddTile(uint32_t index, size_t frame, Tile& tile) {
  const auto* keep =
      reinterpret_cast<const uint8_t*>(plan_->geometry.keep) + size_t{index} * plane_bytes_;
  Survey& survey = surveys_[frame % kLanes];
  kernels_->survey(tile, plane_bytes_, keep, zero_is_invalid_, survey);
  if (survey.count != 0) {
    bright_tiles_[frame % kLanes] = &tile;
  } else {
    // At once, so that the columns arrive while the next tile is worked on.
    List(index, tile, survey.planes, survey.hits, frames_[frame]);
  }
}

void BatchSums::EndGroup(uint32_t index, size_t group) {
  Frame* frames = &frames_[group * kLanes];
  const auto tiles = std::exchange(bright_tiles_, {});
  uint64_t bright_hits = 0;
  for (size_t lane = 0; lane < kLanes; ++lane) {
    if (tiles[lane] != nullptr) bright_hits += surveys_[lane].count;
  }
  if (bright_hits == 0) return;

  const bool gather = GatherPays(index, bright_hits);
  const uint32_t ordinary = plan_->rule.ordinary_bits;
  std::array<Lane, kLanes> lanes;
  for (size_t lane = 0; lane < kLanes; ++lane) {
    if (tiles[lane] == nullptr) continue;
    Survey& survey = surveys_[lane];
    const Tile& tile = *tiles[lane];
    if (!gather) {
      List(index, tile, survey.planes, survey.hits, frames[lane]);
      continue;
    }
    if (survey.planes > ordinary || zero_is_invalid_) {
      kernels_->split(tile, plane_bytes_, ordinary, survey, workspace_->unusual);
      List(index, tile, survey.planes, workspace_->unusual, frames[lane]);
    }
    lanes[lane] = {tile.planes.data(), survey.hits.bytes(), std::min(survey.planes, ordinary)};
  }
  if (gather) Gather(index, lanes, groups_[group]);
}

void BatchSums::List(uint32_t index, const Tile& tile, uint32_t planes, const PixelSet& pixels,
                     Frame& frame) {
  if (frame.hit_count > kWaitingHits) Scatter(frame);
  static_assert(sizeof(ShortColumn) == 1 << 4);
  const PixelTable table = plan_->short_columns != nullptr
                               ? PixelTable{plan_->short_columns, 4}
                               : PixelTable{plan_->signal.column_starts, 2};
  const bool all_ones = planes == 1 && !zero_is_invalid_;
  const Hit* end = kernels_->list(tile, plane_bytes_, planes, all_ones, pixels,
                                  index * plane_bytes_ * 8, table, &frame.hits[frame.hit_count]);
  frame.hit_count = end - frame.hits.data();
}

void BatchSums::Scatter(Frame& frame) const {
  const CpuPlan& plan = *plan_;
  const ShortColumn* const columns = plan.short_columns;
  int64_t* const sums = frame.sums.data();
  const std::span hits(frame.hits.data(), std::exchange(frame.hit_count, 0));
  // The values from 1 to this one are valid, and add nothing to the variance.
  uint32_t plain = (1U << plan.rule.ordinary_bits) - 1;
  if (plan.variance.rows != 0) plain = std::min<uint32_t>(plain, plan.variance_floor);
  if (columns == nullptr) plain = 0;

  for (const Hit hit : hits) {
    if (hit.bits - 1 >= plain || columns[hit.pixel].first_row == ShortColumn::kLong) [[unlikely]] {
      __builtin_prefetch(plan.signal.column_starts + hit.pixel);
      if (plan.variance.rows != 0) __builtin_prefetch(plan.variance.column_starts + hit.pixel);
      frame.slow_hits.push_back(hit);
      continue;
    }
    // A weight of 0 may reach past the last row, but the removed sums follow that.
    const ShortColumn& column = columns[hit.pixel];
    int64_t* const rows = sums + column.first_row;
    for (size_t i = 0; i < column.weights.size(); ++i) {
      rows[i] += int64_t{column.weights[i]} * hit.bits;
    }
  }
  if (frame.slow_hits.size() > kWaitingHits) ScatterSlowHits(frame);
}

void BatchSums::ScatterSlowHits(Frame& frame) const {
  const Plan& plan = *plan_;
  // A loop of their own lets the misses overlap.
  for (const Hit hit : frame.slow_hits) {
    PrefetchColumn(plan.signal, hit.pixel);
    if (plan.variance.rows != 0) PrefetchColumn(plan.variance, hit.pixel);
  }
  for (const Hit hit : frame.slow_hits) {
    const int64_t value = IntegerPixel(hit.bits, plan.pixel_type);
    frame.invalid_pixels += AddPixel(plan, hit.pixel, value, frame.sums.data(), PlainAdd{});
  }
  frame.slow_hits.clear();
}

bool BatchSums::GatherPays(uint32_t index, uint64_t hits) const {
  const size_t strips = plane_bytes_ * 8 / kStripPixels;
  uint64_t cost = 0;
  for (size_t strip = index * strips; strip < (index + 1) * strips; ++strip) {
    cost += kInterleaveCost + plan_->strips[kPlainWeights]->strip(strip).steps.size();
  }
  // Without short columns a hit costs more, the more entries it has.
  const uint64_t pixels = strips * kStripPixels;
  const uint64_t entries = plan_->short_columns != nullptr ? 0 : cost * kSliceRows / pixels;
  return hits * (kScatterCost + entries) > cost;
}

void BatchSums::Gather(uint32_t index, std::array<Lane, kLanes> lanes, Group& group) {
  const CpuPlan& plan = *plan_;
  if (!group.used) {
    group.sums.resize(std::max<size_t>(group.sums.size(), GatheredWords(plan)));
    group.used = true;
  }
  Strip& pixels = workspace_->strip;
  const bool wide = std::ranges::max(lanes, {}, &Lane::count).count > 8;
  const size_t strips = plane_bytes_ * 8 / kStripPixels;
  for (size_t strip = index * strips; strip < (index + 1) * strips; ++strip) {
    kernels_->interleave(lanes, plane_bytes_, pixels);
    kernels_->gather(plan.strips[kPlainWeights]->strip(strip), pixels, group.sums.data());
    if (plan.azimuthal) {
      GatherMoments(strip, wide, group);
    } else if (plan.variance.rows != 0) {
      if (plan.variance_floor != 0) kernels_->subtract(plan.variance_floor, pixels);
      kernels_->gather(plan.strips[kSquaredWeights]->strip(strip), pixels,
                       &group.sums[plan.variance_word]);
    }
    for (Lane& lane : lanes) {
      if (lane.count == 0) continue;
      lane.planes += kStripPixels / 8;
      lane.wanted += kStripPixels / 8;
    }
  }
}

void BatchSums::GatherMoments(size_t strip, bool wide, Group& group) {
  const CpuPlan& plan = *plan_;
  const auto gather = [&](size_t kind, const Strip& pixels, uint32_t word) {
    kernels_->gather(plan.strips[kind]->strip(strip), pixels, &group.sums[word]);
  };
  for (uint32_t i = 0; i < plan.moments->matrix_count; ++i) {
    gather(kNormalizedWeights + i, workspace_->strip, plan.moments->matrix_words[i]);
  }
  kernels_->square(workspace_->strip, workspace_->upper);
  gather(kSquaredWeights, workspace_->strip, plan.variance_word);
  if (wide) gather(kSquaredWeights, workspace_->upper, plan.high_word + plan.variance_word);
}

void BatchSums::Ungroup(size_t index) {
  Group& group = groups_[index];
  if (!std::exchange(group.used, false)) return;
  const auto frames = std::span(frames_).first(frame_count_).subspan(index * kLanes);
  const size_t lanes = std::min<size_t>(frames.size(), kLanes);
  for (size_t word = 0; word < GatheredWords(*plan_); ++word) {
    const LaneSums sums = std::exchange(group.sums[word], {});
    for (size_t lane = 0; lane < lanes; ++lane) frames[lane].sums[word] += sums.at[lane];
  }
}

void BatchSums::AddFloats(size_t frame, ByteSpan pixels) {
  const Plan plan = *plan_;  // A copy, which the compiler knows that the additions cannot change.
  int64_t* const sums = frames_[frame].sums.data();
  const bool skip_zeros = !plan.rule.Invalid(0.0F);
  const auto [least, most] = PlainFloats(plan.rule);
  for (uint32_t first = 0; first < plan.geometry.pixels; first += kRun) {
    const uint32_t end = std::min(first + kRun, plan.geometry.pixels);
    const uint8_t* const run = &pixels[first * sizeof(float)];
    if (end - first == kRun && AddPlainRun(plan, least, most, first, run, sums)) continue;
    for (uint32_t pixel = first; pixel < end; ++pixel) {
      float value = 0;
      std::memcpy(&value, &pixels[pixel * sizeof value], sizeof value);
      if ((value == 0 && skip_zeros) || (plan.geometry.keep[pixel / 32] >> (pixel % 32) & 1) == 0) {
        continue;
      }
      frames_[frame].invalid_pixels += AddPixel(plan, pixel, value, sums, PlainAdd{});
    }
  }
}

uint32_t BatchSums::Finish(size_t frame, double monitor, PatternRows rows) {
  Frame& state = frames_[frame];
  Scatter(state);
  ScatterSlowHits(state);
  Ungroup(frame / kLanes);
  const Plan plan = *plan_;
  const uint32_t invalid = std::exchange(state.invalid_pixels, 0);
  for (uint32_t bin = 0; bin < plan.geometry.bins; ++bin) {
    FinishBin(plan, bin, monitor, invalid != 0, state.sums.data(), rows);
  }
  --unfinished_;
  return invalid;
}

}  // namespace powderd::cpu
