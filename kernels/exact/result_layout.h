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
// back end's own use, then for each plan a count of invalid pixels for each frame. The patterns
// follow. `buffer` must be aligned to 8 bytes.
class ResultLayout {
 public:
  // The plans must outlive the layout.
  ResultLayout(std::span<const Plan* const> plans, size_t frames);

  size_t counter_bytes() const { return starts_.front(); }
  size_t bytes() const { return starts_.back(); }

  static uint32_t* FrameWords(uint8_t* buffer) { return reinterpret_cast<uint32_t*>(buffer); }
  uint32_t* InvalidPixels(uint8_t* buffer, size_t plan) const {
    return FrameWords(buffer) + (plan + 1) * frames_;
  }
  PatternRows Rows(uint8_t* buffer, size_t plan, size_t frame) const;
  size_t RowBytes(size_t plan) const;
  // Without `arrays`, the buffer need only hold the counters.
  std::vector<PatternsView> View(uint8_t* buffer, bool arrays = true) const;

 private:
  std::span<const Plan* const> plans_;
  size_t frames_;
  std::vector<size_t> starts_;  // Of each plan's patterns, then the end.
};

}  // namespace powderd
