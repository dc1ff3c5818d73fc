// What a frame's answer should be, by plain loops in double precision. It shares the geometry with
// the daemon, and none of the arithmetic.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "client/bench/reference_bin.h"
#include "client/bench/reference_peaks.h"
#include "client/bench/workload.h"
#include "kernels/geometry/geometry.h"
#include "powderd/stream.h"

namespace powderd::bench {

struct Reference {
  std::vector<std::vector<Expected>> arrays;  // Intensity, then sigma with an error model.
  uint64_t invalid_pixels = 0;
  std::vector<client::ListedPixel> pixels;  // Up to the limit.
  uint32_t pixels_found = 0;
  std::vector<ExpectedPeak> peaks;  // All of them.
};

// Immutable.
class ReferenceMaker {
 public:
  // The geometry has no dark, and must outlive this.
  explicit ReferenceMaker(const Geometry& geometry);

  // Heeds the pixel type, `error_model` and `no_dummy` of `options`. Fails if the chunk is damaged.
  absl::StatusOr<Reference> Compute(const client::StreamOptions& options,
                                    const client::Reduction& reduction,
                                    const WorkloadFrame& frame) const;

 private:
  struct WeightedPixel {
    uint32_t pixel;
    float weight;
  };

  std::vector<BinReference> ReduceBins(std::span<const double> counts,
                                       const client::Reduction& reduction,
                                       client::ErrorModel model) const;

  const Geometry* geometry_;
  std::vector<std::vector<WeightedPixel>> bins_;
};

}  // namespace powderd::bench
