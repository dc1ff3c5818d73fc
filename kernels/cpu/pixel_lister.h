// Lists one frame's pixels above the cut, a tile at a time.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/base/frame.h"
#include "kernels/cpu/tile.h"
#include "kernels/cpu/vector_kernels.h"
#include "kernels/reduce/reduction_plan.h"

namespace powderd::cpu {

class PixelLister {
 public:
  PixelLister() = default;
  // Fills `list` from its start. The plan must outlive this.
  PixelLister(const ReductionPlan& reduction, std::span<ListedPixel> list)
      : reduction_(&reduction), list_(list) {}

  // The tiles come in order.
  void AddTile(const VectorKernels& kernels, uint32_t index, Tile& tile);
  void AddFloats(ByteSpan pixels);

  uint32_t found() const { return found_; }

 private:
  void Add(uint32_t pixel, uint32_t bits);

  const ReductionPlan* reduction_ = nullptr;
  std::span<ListedPixel> list_;
  uint32_t found_ = 0;
};

}  // namespace powderd::cpu
