// Where the results of a batch lie in one buffer, so that a single copy brings them off a GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/device.h"
#include "kernels/exact/finish.h"
#include "kernels/exact/plan.h"

namespace powderd {

// The buffer starts with counters, which a back end zeroes first: a word for each frame for the
// back end's own use, then for each plan and frame the invalid pixels, and how many entries each
// list has found. The patterns follow. `buffer` must be aligned to 8 bytes.
//
// The lists lie in a buffer of their own, with room for the longest in each frame.
class ResultLayout {
 public:
  // The plans must outlive the layout.
  ResultLayout(std::span<const Plan* const> plans, size_t frames);

  size_t counter_bytes() const { return starts_.front(); }
  size_t bytes() const { return starts_.back(); }
  size_t list_bytes() const { return list_starts_.back(); }

  static uint32_t* FrameWords(uint8_t* buffer) { return reinterpret_cast<uint32_t*>(buffer); }
  uint32_t* InvalidPixels(uint8_t* buffer, size_t plan) const {
    return FrameWords(buffer) + counter_starts_[plan];
  }
  uint32_t* Found(uint8_t* buffer, size_t plan, size_t kind) const {
    return InvalidPixels(buffer, plan) + (kind + 1) * frames_;
  }
  PatternRows Rows(uint8_t* buffer, size_t plan, size_t frame) const;
  size_t RowBytes(size_t plan) const;
  uint8_t* List(uint8_t* lists, size_t plan, size_t kind, size_t frame) const {
    return lists + list_starts_[plan * kListKinds + kind] + frame * ListStride(plan, kind);
  }
  size_t ListStride(size_t plan, size_t kind) const;  // A multiple of 16.
  // Without `arrays`, the buffer need only hold the counters.
  std::vector<PatternsView> View(uint8_t* buffer, uint8_t* lists, bool arrays = true) const;

 private:
  std::span<const Plan* const> plans_;
  size_t frames_;
  std::vector<size_t> starts_;          // Of each plan's patterns, then the end.
  std::vector<size_t> counter_starts_;  // In words.
  std::vector<size_t> list_starts_ = {0};
};

}  // namespace powderd
