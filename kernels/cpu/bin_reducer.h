// Clipping, quantiles and peaks: decodes whole frames, and then goes through them bin by bin.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/base/frame.h"
#include "kernels/cpu/tile.h"
#include "kernels/cpu/vector_kernels.h"
#include "kernels/exact/finish.h"
#include "kernels/exact/table.h"
#include "kernels/reduce/clip.h"
#include "kernels/reduce/reduction_plan.h"

namespace powderd::cpu {

// Use: Start, add the frames' pixels, Finish each frame; and again. Not thread-safe.
class BinReducer {
 public:
  // The kernels must outlive this.
  explicit BinReducer(const VectorKernels& kernels) : kernels_(&kernels) {}

  // The memory that each frame takes.
  static size_t FrameBytes(const Plan& plan);

  // The plan must stay alive until the last Finish.
  void Start(const ReductionPlan& reduction, size_t frames);
  void AddTile(uint32_t index, size_t frame, Tile& tile);
  void AddFloats(size_t frame, ByteSpan pixels);

  // Writes the patterns, and returns the number of invalid pixels. A NaN monitor is a failed frame.
  uint32_t Finish(size_t frame, double monitor, PatternRows rows);
  // Follows the Finish of a good frame. Fills `peaks` from its start, and returns how many it
  // found.
  uint32_t FindPeaks(size_t frame, double monitor, std::span<Peak> peaks) const;

 private:
  struct Frame {
    Table<uint32_t> pixels;  // Masked ones may hold anything.
    uint32_t invalid_pixels = 0;
  };

  void CountInvalid(uint32_t begin, uint32_t end, Frame& frame) const;

  Survey survey_ = {};
  const VectorKernels* kernels_;
  const ReductionPlan* reduction_ = nullptr;
  std::vector<Frame> frames_;
  BinScratch scratch_;
  std::vector<Background> backgrounds_;
};

}  // namespace powderd::cpu
