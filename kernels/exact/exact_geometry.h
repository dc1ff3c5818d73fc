// A geometry with the tables that the back ends compute with.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/base/mutex.h"
#include "kernels/exact/bin_table.h"
#include "kernels/exact/integer_matrix.h"
#include "kernels/exact/plan.h"
#include "kernels/exact/static_sums.h"
#include "kernels/geometry/geometry.h"

namespace powderd {

// Lives on the host, and is shared by all devices. Thread-safe.
class ExactGeometry {
 public:
  // Builds the tables of the plain mean, on all cores.
  static absl::StatusOr<std::shared_ptr<const ExactGeometry>> Create(Geometry geometry);

  const Geometry& geometry() const { return geometry_; }
  // Whether any unmasked pixel has a share in the bin.
  bool Reaches(uint32_t bin) const { return statics_.values[bin].at[kNormalizationSum] != 0; }

  // The first call that needs one of these builds it.
  absl::StatusOr<const IntegerMatrix*> matrix(Weights kind) const;
  const StaticSums& moments() const;
  const BinTable& bin_table() const;

  // `place(table)` returns the address at which the back end will find the table, or null if it is
  // empty.
  template <typename Place>
  GeometryView View(Place&& place) const {
    return {.pixels = static_cast<uint32_t>(geometry_.shape.pixels()),
            .bins = geometry_.bins(),
            .keep = place(keep_),
            .column_starts = place(geometry_.matrix.column_starts),
            .bin_indices = place(geometry_.matrix.bin_indices),
            .weights = place(geometry_.matrix.weights),
            .normalization = place(geometry_.normalization),
            .dark = place(geometry_.dark),
            .statics = statics_.View(place)};
  }
  const std::vector<uint32_t>& keep() const { return keep_; }

 private:
  explicit ExactGeometry(Geometry geometry);

  Geometry geometry_;
  StaticSums statics_;
  std::vector<uint32_t> keep_;
  // What they guard is set only once. A long build of one table does not hold up the others.
  struct LazyMatrix {
    Mutex mutex;
    std::optional<IntegerMatrix> matrix ABSL_GUARDED_BY(mutex);
  };
  mutable std::array<LazyMatrix, kWeightKinds> matrices_;
  mutable Mutex mutex_;
  mutable std::optional<StaticSums> moments_ ABSL_GUARDED_BY(mutex_);
  mutable std::optional<BinTable> bin_table_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace powderd
