#include "kernels/exact/exact_geometry.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"
#include "kernels/chunk/format.h"
#include "kernels/exact/accumulate.h"
#include "kernels/exact/pixel_rule.h"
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

absl::Status CheckOutputs(const IntegrationOptions& options) {
  if (options.outputs.empty()) return absl::InvalidArgumentError("no output is asked for");
  for (const Quantity output : options.outputs) {
    if (std::ranges::count(options.outputs, output) > 1) {
      return absl::InvalidArgumentError("an output is asked for twice");
    }
    if ((output == Quantity::kSigma || output == Quantity::kSumVariance) &&
        options.error_model == ErrorModel::kNone) {
      return absl::InvalidArgumentError("sigma and sum_variance need an error model");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const ExactGeometry>> ExactGeometry::Create(Geometry geometry) {
  POWDERD_ASSIGN_OR_RETURN(IntegerMatrix signal,
                           ToIntegers(geometry.matrix, geometry.bins(), Weights::kPlain));
  return std::shared_ptr<const ExactGeometry>(
      new ExactGeometry(std::move(geometry), std::move(signal)));
}

ExactGeometry::ExactGeometry(Geometry geometry, IntegerMatrix signal)
    : geometry_(std::move(geometry)),
      signal_(std::move(signal)),
      statics_(SumStaticTerms(geometry_)),
      keep_(KeepPlane(geometry_.mask)) {}

absl::StatusOr<const IntegerMatrix*> ExactGeometry::variance() const {
  const Lock lock(variance_mutex_);
  if (variance_) return &*variance_;
  POWDERD_ASSIGN_OR_RETURN(IntegerMatrix matrix,
                           ToIntegers(geometry_.matrix, geometry_.bins(), Weights::kSquared));
  return &variance_.emplace(std::move(matrix));
}

absl::StatusOr<Plan> ExactGeometry::MakePlan(const IntegrationOptions& options,
                                             const GeometryView& geometry, const MatrixView& signal,
                                             const MatrixView& variance) const {
  POWDERD_RETURN_IF_ERROR(CheckOutputs(options));
  Plan plan;
  POWDERD_ASSIGN_OR_RETURN(plan.rule,
                           MakePixelRule(options, geometry_.dummy, geometry_.negative_markers));
  plan.geometry = geometry;
  plan.signal = signal;
  if (options.error_model != ErrorModel::kNone) plan.variance = variance;
  plan.pixel_type = options.pixel_type;
  plan.variance_floor = options.error_model == ErrorModel::kPoisson ? 1 : 0;

  // Whole 32-byte memory sectors, which the atomic additions of neighbouring bins then share.
  const auto round_up = [](uint32_t words) { return (words + 3) / 4 * 4; };
  plan.variance_word = round_up(plan.signal.rows);
  plan.removed_word = plan.variance_word + round_up(plan.variance.rows);
  if (options.pixel_type == PixelType::kUint32 || options.pixel_type == PixelType::kInt32) {
    plan.high_word = plan.removed_word;
    plan.removed_word *= 2;
  }
  plan.frame_words = plan.removed_word + geometry.bins * kStaticLimbs;

  plan.output_count = options.outputs.size();
  std::ranges::copy(options.outputs, plan.outputs);
  plan.float_type = options.float_type;
  plan.unreached = options.empty.value_or(0);
  plan.emptied = options.empty.value_or(std::numeric_limits<double>::quiet_NaN());
  return plan;
}

absl::StatusOr<MaskTables> ExactGeometry::MakeMaskTables(const StreamMask& mask) const {
  MaskTables tables;
  if (mask.bits == nullptr) return tables;
  const size_t pixels = geometry_.mask.size();
  if (mask.bits->size() != (pixels + 7) / 8) {
    return absl::InvalidArgumentError(
        absl::StrCat("the stream's mask has ", mask.bits->size(), " bytes, but frames of ",
                     geometry_.shape.ToString(), " take ", (pixels + 7) / 8));
  }
  const GeometryView view =
      View([](const auto& table) { return table.empty() ? nullptr : table.data(); });
  for (uint32_t pixel = 0; pixel < pixels; ++pixel) {
    if (!mask.Masks(pixel) || geometry_.mask[pixel] != 0) continue;
    if (tables.keep.empty()) tables = {keep_, std::vector<StaticLimbs>(view.bins)};
    tables.keep[pixel / 32] &= ~(1U << (pixel % 32));
    for (uint32_t i = view.column_starts[pixel]; i < view.column_starts[pixel + 1]; ++i) {
      const uint32_t bin = view.bin_indices[i];
      AddStaticTerms(view, pixel, bin, view.weights[i], tables.limbs[bin].at,
                     [](int64_t* limb, int64_t term) { *limb += term; });
    }
  }
  return tables;
}

}  // namespace powderd
