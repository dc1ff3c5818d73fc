#include "kernels/exact/exact_geometry.h"

#include <cmath>
#include <utility>

#include "kernels/base/status_macros.h"
#include "kernels/chunk/format.h"
#include "kernels/exact/accumulate.h"
#include "kernels/geometry/bulk.h"

namespace powderd {
namespace {

std::vector<uint32_t> KeepPlane(const std::vector<uint8_t>& mask) {
  // A standard block holds the most pixels when they are one byte each.
  const size_t blocks = (mask.size() + kStandardBlockBytes - 1) / kStandardBlockBytes;
  std::vector<uint32_t> keep(blocks * kStandardBlockBytes / 32);
  static_assert(kPieceElements % 32 == 0, "Pieces share no word");
  ForEachPiece(mask.size(), [&](const Piece& piece) {
    for (size_t pixel = piece.begin; pixel < piece.end; ++pixel) {
      keep[pixel / 32] |= (mask[pixel] == 0 ? 1U : 0U) << (pixel % 32);
    }
  });
  return keep;
}

absl::Status CheckMomentsFit(const GeometryView& geometry) {
  const uint64_t too_large = ParallelSum(geometry.pixels, [&](size_t pixel) {
    bool fits = true;
    for (uint32_t i = geometry.column_starts[pixel]; i < geometry.column_starts[pixel + 1]; ++i) {
      for (const Weights kind : {kNormalizedWeights, kDarkWeights}) {
        fits = fits && std::isfinite(WeightOf(kind, geometry, pixel, geometry.weights[i]));
      }
    }
    return fits ? 0 : 1;
  });
  if (too_large == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "for std and the azimuthal error model, each squared weight times its normalization and its "
      "dark must fit a float; scale the matrix down");
}

}  // namespace

absl::StatusOr<std::shared_ptr<const ExactGeometry>> ExactGeometry::Create(Geometry geometry) {
  std::shared_ptr<const ExactGeometry> exact(new ExactGeometry(std::move(geometry)));
  POWDERD_RETURN_IF_ERROR(exact->matrix(kPlainWeights).status());
  return exact;
}

ExactGeometry::ExactGeometry(Geometry geometry)
    : geometry_(std::move(geometry)), keep_(KeepPlane(geometry_.mask)) {
  statics_ = SumStaticTerms(StaticSet::kSums, View(kInPlace));
}

absl::StatusOr<const IntegerMatrix*> ExactGeometry::matrix(Weights kind) const {
  LazyMatrix& lazy = matrices_[kind];
  const Lock lock(lazy.mutex);
  if (lazy.matrix) return &*lazy.matrix;
  POWDERD_ASSIGN_OR_RETURN(IntegerMatrix matrix, ToIntegers(View(kInPlace), kind));
  return &lazy.matrix.emplace(std::move(matrix));
}

absl::StatusOr<const StaticSums*> ExactGeometry::moments() const {
  const Lock lock(mutex_);
  if (moments_) return &*moments_;
  POWDERD_RETURN_IF_ERROR(CheckMomentsFit(View(kInPlace)));
  return &moments_.emplace(SumStaticTerms(StaticSet::kMoments, View(kInPlace)));
}

const BinTable& ExactGeometry::bin_table() const {
  const Lock lock(mutex_);
  return bin_table_ ? *bin_table_ : bin_table_.emplace(View(kInPlace));
}

}  // namespace powderd
