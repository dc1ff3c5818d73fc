// Makes the plan for a stream's options, for either back end.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/base/options.h"
#include "kernels/exact/exact_geometry.h"
#include "kernels/reduce/reduction_plan.h"

namespace powderd {

// Where a back end has a geometry's tables. It adds them as plans need them, and none changes once
// it is set.
struct ResidentTables {
  GeometryView geometry;
  std::array<MatrixView, kWeightKinds> matrices{};
  StaticView moments{};
  BinView bin_table{};
  const float* radii = nullptr;
};

// Use: Create, AddTables, Finish. It holds the tables that are the stream's own.
class Planner {
 public:
  // Fails with InvalidArgument if the options do not suit each other or the geometry. Builds on the
  // host what the plan needs, which can take a second.
  static absl::StatusOr<Planner> Create(const ExactGeometry& exact,
                                        const IntegrationOptions& options);

  // Null unless the plan needs the geometry's matrix of that kind.
  const IntegerMatrix* matrix(size_t kind) const { return matrices_[kind]; }

  // Places those of the geometry's tables that the plan needs and `resident` lacks. `place` is as
  // for ExactGeometry::View().
  template <typename Place>
  void AddTables(ResidentTables& resident, Place&& place) const {
    for (size_t kind = 0; kind < kWeightKinds; ++kind) {
      if (matrices_[kind] == nullptr || resident.matrices[kind].rows != 0) continue;
      resident.matrices[kind] = matrices_[kind]->View(place);
    }
    if (static_moments_ != nullptr && resident.moments.values == nullptr) {
      resident.moments = static_moments_->View(place);
    }
    if (bin_table_ != nullptr && resident.bin_table.extents == nullptr) {
      resident.bin_table = bin_table_->View(place);
    }
    if (radii_ != nullptr && resident.radii == nullptr) resident.radii = place(*radii_);
  }

  // `place(table)` returns the address at which the back end will find one of the stream's tables,
  // or null if it is empty. If it leaves them where they are, this must outlive the plan.
  template <typename Place>
  ReductionPlan Finish(const ResidentTables& resident, Place&& place) {
    ReductionPlan reduction = reduction_;
    Plan& plan = reduction.plan;
    plan.geometry = resident.geometry;
    if (!keep_.empty()) plan.geometry.keep = place(keep_);
    plan.geometry.statics.masked = place(masked_sums_);
    if (reduction.average == Average::kMean) LayOutSums(resident, plan);
    for (Moments& moments : moments_) moments.statics.masked = place(masked_moments_);
    plan.moments = place(moments_);
    reduction.table = resident.bin_table;
    reduction.totals = place(totals_);
    reduction.bounds = place(bounds_);
    reduction.radii = resident.radii;
    return reduction;
  }

 private:
  Planner() = default;

  absl::Status ChooseMatrices(const ExactGeometry& exact, const IntegrationOptions& options);
  void ApplyMask(const ExactGeometry& exact, const StreamMask& mask);
  void SumTotals(uint32_t bins);
  void LayOutSums(const ResidentTables& resident, Plan& plan);

  ReductionPlan reduction_;  // Without its pointers.
  std::array<const IntegerMatrix*, kWeightKinds> matrices_ = {};
  const StaticSums* static_moments_ = nullptr;
  const BinTable* bin_table_ = nullptr;
  const std::vector<float>* radii_ = nullptr;
  // Empty unless the stream's mask adds a pixel to the geometry's:
  std::vector<uint32_t> keep_;
  std::vector<StaticLimbs> masked_sums_;
  std::vector<StaticLimbs> masked_moments_;
  std::vector<Moments> moments_;  // One or none.
  std::vector<BinTotals> totals_;
  std::vector<CorrectionBounds> bounds_;
};

}  // namespace powderd
