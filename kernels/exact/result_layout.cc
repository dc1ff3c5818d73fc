#include "kernels/exact/result_layout.h"

namespace powderd {

ResultLayout::ResultLayout(std::span<const Plan* const> plans, size_t frames)
    : plans_(plans), frames_(frames) {
  const auto round_up = [](size_t bytes) { return (bytes + 7) / 8 * 8; };
  size_t counters = frames;
  for (size_t i = 0; i < plans.size(); ++i) {
    const size_t before = list_bytes();
    for (size_t kind = 0; kind < kListKinds; ++kind) {
      list_starts_.push_back(list_bytes() + frames * ListStride(i, kind));
    }
    counter_starts_.push_back(counters);
    counters += frames * (list_bytes() != before ? 1 + kListKinds : 1);
  }
  starts_.push_back(round_up(counters * sizeof(uint32_t)));
  for (size_t i = 0; i < plans.size(); ++i) {
    starts_.push_back(starts_.back() + round_up(plans[i]->output_count * frames * RowBytes(i)));
  }
}

size_t ResultLayout::RowBytes(size_t plan) const {
  return plans_[plan]->geometry.bins * FloatBytes(plans_[plan]->float_type);
}

PatternRows ResultLayout::Rows(uint8_t* buffer, size_t plan, size_t frame) const {
  return {buffer + starts_[plan] + frame * RowBytes(plan), frames_ * RowBytes(plan)};
}

size_t ResultLayout::ListStride(size_t plan, size_t kind) const {
  return (plans_[plan]->list_limits[kind] * EntryBytes(kind) + 15) / 16 * 16;
}

std::vector<PatternsView> ResultLayout::View(uint8_t* buffer, uint8_t* lists, bool arrays) const {
  std::vector<PatternsView> views(plans_.size());
  for (size_t plan = 0; plan < plans_.size(); ++plan) {
    for (size_t i = 0; arrays && i < plans_[plan]->output_count; ++i) {
      const PatternRows rows = Rows(buffer, plan, 0);
      views[plan].arrays.emplace_back(rows.first + i * rows.stride, rows.stride);
    }
    views[plan].invalid_pixels = {InvalidPixels(buffer, plan), frames_};
    for (size_t kind = 0; kind < kListKinds; ++kind) {
      if (ListStride(plan, kind) == 0) continue;
      views[plan].lists[kind] = {.found = {Found(buffer, plan, kind), frames_},
                                 .entries = List(lists, plan, kind, 0),
                                 .stride = ListStride(plan, kind)};
    }
  }
  return views;
}

}  // namespace powderd
