#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "kernels/cpu/batch_sums.h"
#include "kernels/cpu/vector_kernels.h"
#include "kernels/device.h"
#include "kernels/reduce/planner.h"

namespace powderd::cpu {

struct CpuIntegrator : Integrator {
  explicit CpuIntegrator(Planner made) : planner(std::move(made)) {}

  std::shared_ptr<const ResidentGeometry> geometry;  // Owns what the plans point to.
  Planner planner;                                   // And so does this.
  ReductionPlan reduction;
  CpuPlan mean;  // Its plan again, with this back end's tables.
};

// A slot that runs CpuIntegrators on the calling thread, one tile at a time in its cache.
std::unique_ptr<Slot> NewCpuSlot(const VectorKernels& kernels);

}  // namespace powderd::cpu
