#pragma once

#include <cstddef>
#include <memory>

#include "kernels/cpu/batch_sums.h"
#include "kernels/cpu/vector_kernels.h"
#include "kernels/device.h"
#include "kernels/exact/mask_tables.h"

namespace powderd::cpu {

struct CpuIntegrator : Integrator {
  std::shared_ptr<const ResidentGeometry> geometry;  // Owns what the plan points to.
  MaskTables mask;                                   // And so does this.
  CpuPlan plan;
};

// A slot that runs CpuIntegrators on the calling thread, one tile at a time in its cache.
std::unique_ptr<Slot> NewCpuSlot(const VectorKernels& kernels);

}  // namespace powderd::cpu
