// All that one integrator makes of the frames of a pass.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/batch_sums.h"
#include "kernels/cpu/bin_reducer.h"
#include "kernels/cpu/cpu_slot.h"
#include "kernels/cpu/pixel_lister.h"
#include "kernels/exact/result_layout.h"

namespace powderd::cpu {

// Where an integrator's results for a pass go.
struct Outputs {
  const ResultLayout* layout = nullptr;
  uint8_t* results = nullptr;
  uint8_t* lists = nullptr;
  size_t plan = 0;
  size_t first = 0;  // The place of the pass's first frame in the batch.
};

// It is used as BatchSums is. Not thread-safe.
class Reducer {
 public:
  // Both must outlive this.
  Reducer(const VectorKernels& kernels, Workspace& workspace)
      : sums_(kernels, workspace), bins_(kernels), kernels_(&kernels) {}

  // The memory that each frame of a pass takes.
  static size_t FrameBytes(const CpuIntegrator& integrator);

  void Start(const CpuIntegrator& integrator, size_t frames, const Outputs& outputs);
  void AddTile(uint32_t index, size_t frame, Tile& tile);
  void EndGroup(uint32_t index, size_t group);
  void AddFloats(size_t frame, ByteSpan pixels);
  // A failed frame has a NaN monitor.
  void Finish(size_t frame, double monitor);

 private:
  bool is_mean() const { return reduction_->average == Average::kMean; }
  bool lists(ListKind kind) const { return reduction_->plan.list_limits[kind] != 0; }
  template <typename Entry>
  std::span<Entry> List(ListKind kind, size_t frame) const;

  BatchSums sums_;
  BinReducer bins_;
  std::array<PixelLister, kPassFrames> listers_;
  const VectorKernels* kernels_;
  const ReductionPlan* reduction_ = nullptr;
  Outputs outputs_;
};

}  // namespace powderd::cpu
