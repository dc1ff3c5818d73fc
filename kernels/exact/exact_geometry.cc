#include "kernels/exact/exact_geometry.h"

#include <utility>

#include "kernels/base/status_macros.h"
#include "kernels/chunk/format.h"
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

const StaticSums& ExactGeometry::moments() const {
  const Lock lock(mutex_);
  if (moments_) return *moments_;
  return moments_.emplace(SumStaticTerms(StaticSet::kMoments, View(kInPlace)));
}

const BinTable& ExactGeometry::bin_table() const {
  const Lock lock(mutex_);
  return bin_table_ ? *bin_table_ : bin_table_.emplace(View(kInPlace));
}

}  // namespace powderd
