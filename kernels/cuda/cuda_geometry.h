// A geometry in a GPU's memory.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/cuda/resources.h"
#include "kernels/cuda/sum_frames.h"
#include "kernels/device.h"
#include "kernels/exact/exact_geometry.h"
#include "kernels/reduce/reduction_plan.h"

namespace powderd {

struct CudaIntegrator : Integrator {
  std::shared_ptr<const ResidentGeometry> geometry;  // Owns what the plans point to.
  std::vector<DeviceBuffer> tables;                  // And so does this.
  StreamMask stream_mask;                            // Keeps its address from being used again.
  int device = -1;
  ReductionPlan reduction;
  GpuPlan mean;  // Its plan again, with this back end's tables.
};

// Uploads the geometry on a stream of its own, so that batches go on running. The result prepares
// CudaIntegrators.
absl::StatusOr<std::shared_ptr<ResidentGeometry>> UploadGeometry(
    int device, std::shared_ptr<const ExactGeometry> geometry);

}  // namespace powderd
