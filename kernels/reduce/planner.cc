#include "kernels/reduce/planner.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/base/parallel.h"
#include "kernels/base/status_macros.h"
#include "kernels/exact/accumulate.h"
#include "kernels/exact/pixel_rule.h"
#include "kernels/reduce/check_options.h"
#include "kernels/reduce/peaks.h"
#include "kernels/reduce/quantile_error.h"
#include "kernels/reduce/quantiles.h"

namespace powderd {
namespace {

// The bits of the largest value of the type that is not above `cut`.
uint32_t CutBits(double cut, PixelType type) {
  if (type == PixelType::kFloat32) {
    const auto near = static_cast<float>(std::min<double>(std::abs(cut), FLT_MAX));
    return std::bit_cast<uint32_t>(near > cut ? std::nextafter(near, 0.0F) : near);
  }
  const int bits = static_cast<int>(8 * PixelBytes(type)) - (IsSignedInteger(type) ? 1 : 0);
  return static_cast<uint32_t>(std::min(cut, std::ldexp(1.0, bits) - 1));
}

// Of the pixels that are in a bin.
double MeanNormalization(const Geometry& geometry) {
  double sum = 0;
  double count = 0;
  for (size_t pixel = 0; pixel < geometry.normalization.size(); ++pixel) {
    if (std::isnan(geometry.radii[pixel])) continue;
    sum += geometry.normalization[pixel];
    ++count;
  }
  return count != 0 ? sum / count : 1;
}

absl::StatusOr<Plan> ReadPlan(const Geometry& geometry, const IntegrationOptions& options) {
  Plan plan;
  POWDERD_ASSIGN_OR_RETURN(plan.rule,
                           MakePixelRule(options, geometry.dummy, geometry.negative_markers));
  plan.pixel_type = options.pixel_type;
  const ErrorModel model = options.error_model;
  plan.azimuthal = model == ErrorModel::kAzimuthal;
  plan.variance_floor = model == ErrorModel::kPoisson || model == ErrorModel::kHybrid ? 1 : 0;
  for (size_t kind = 0; kind < kListKinds; ++kind) {
    plan.list_limits[kind] = options.ReductionOf(0).ListLimit(kind, geometry.shape.pixels());
  }
  plan.output_count = options.outputs.size();
  std::ranges::copy(options.outputs, plan.outputs);
  plan.float_type = options.float_type;
  plan.unreached = options.empty.value_or(0);
  plan.emptied = options.empty.value_or(std::numeric_limits<double>::quiet_NaN());
  return plan;
}

absl::StatusOr<ReductionPlan> ReadReduction(const Geometry& geometry,
                                            const IntegrationOptions& options) {
  ReductionPlan reduction;
  POWDERD_ASSIGN_OR_RETURN(reduction.plan, ReadPlan(geometry, options));
  const Reduction asked = options.ReductionOf(0);
  if (asked.sigma_clip) reduction.average = Average::kClipped;
  if (asked.quantiles) reduction.average = Average::kQuantiles;
  reduction.error_model = options.error_model;
  reduction.clip = asked.sigma_clip.value_or(SigmaClip{});
  reduction.quantiles = asked.quantiles.value_or(Quantiles{});
  reduction.quantile_variance_ratio =
      QuantileVarianceRatio(reduction.quantiles.low, reduction.quantiles.high);
  if (asked.peaks) {
    reduction.peaks = *asked.peaks;
    // Or a flat field in raw counts would make the noise hide every peak.
    reduction.peaks.noise /= std::max(MeanNormalization(geometry), 1.0);
  }
  if (asked.pixels) reduction.cut_bits = CutBits(asked.pixels->cut, options.pixel_type);
  if (IsSignedInteger(options.pixel_type)) {
    reduction.sign_bit = 1U << (8 * PixelBytes(options.pixel_type) - 1);
  }
  reduction.columns = geometry.shape.columns;
  reduction.plain_zeros = geometry.dark.empty() && !IsInvalid(reduction.plan, 0);
  const bool may_be_negative =
      options.pixel_type == PixelType::kFloat32 ||
      (IsSignedInteger(options.pixel_type) && reduction.plan.rule.min_valid < 0);
  reduction.plain_counts = reduction.plain_zeros && !may_be_negative;
  return reduction;
}

std::vector<CorrectionBounds> BoundCorrections(const ExactGeometry& exact) {
  const GeometryView geometry = exact.View(kInPlace);
  const std::vector<float>& radii = exact.geometry().radii;
  std::vector<CorrectionBounds> all(geometry.bins);
  for (uint32_t pixel = 0; pixel < geometry.pixels; ++pixel) {
    const auto normalization = static_cast<float>(NormalizationAt(geometry, pixel));
    if (std::isnan(radii[pixel]) || normalization < 0) continue;
    CorrectionBounds& bounds = all[InnerBin(radii[pixel], geometry.bins)];
    bounds.least_normalization = std::min(bounds.least_normalization, normalization);
    bounds.most_normalization = std::max(bounds.most_normalization, normalization);
    bounds.least_dark = std::min(bounds.least_dark, static_cast<float>(DarkAt(geometry, pixel)));
  }
  return all;
}

}  // namespace

absl::StatusOr<Planner> Planner::Create(const ExactGeometry& exact,
                                        const IntegrationOptions& options) {
  POWDERD_RETURN_IF_ERROR(CheckOptions(options, exact));
  Planner planner;
  POWDERD_ASSIGN_OR_RETURN(planner.reduction_, ReadReduction(exact.geometry(), options));
  if (planner.reduction_.average == Average::kMean) {
    POWDERD_RETURN_IF_ERROR(planner.ChooseMatrices(exact, options));
  } else {
    planner.bin_table_ = &exact.bin_table();
  }
  if (options.ReductionOf(0).peaks) {
    planner.radii_ = &exact.geometry().radii;
    planner.bounds_ = BoundCorrections(exact);
  }
  if (options.mask.bits != nullptr) planner.ApplyMask(exact, options.mask);
  if (planner.bin_table_ != nullptr) planner.SumTotals(exact.geometry().bins());
  return planner;
}

absl::Status Planner::ChooseMatrices(const ExactGeometry& exact,
                                     const IntegrationOptions& options) {
  const auto asks = [&](Quantity output) {
    return std::ranges::count(options.outputs, output) > 0;
  };
  const bool azimuthal = reduction_.plan.azimuthal;
  const bool moments = azimuthal || asks(Quantity::kStd) || asks(Quantity::kSumNormalization2);
  if (moments) static_moments_ = &exact.moments();
  const std::array<bool, kWeightKinds> needed = {true, options.error_model != ErrorModel::kNone,
                                                 azimuthal,
                                                 azimuthal && !exact.geometry().dark.empty()};
  for (size_t kind = 0; kind < kWeightKinds; ++kind) {
    if (!needed[kind]) continue;
    POWDERD_ASSIGN_OR_RETURN(matrices_[kind], exact.matrix(static_cast<Weights>(kind)));
  }
  return absl::OkStatus();
}

void Planner::ApplyMask(const ExactGeometry& exact, const StreamMask& mask) {
  const GeometryView geometry = exact.View(kInPlace);
  const auto add = [](int64_t* limb, int64_t term) { *limb += term; };
  for (uint32_t pixel = 0; pixel < geometry.pixels; ++pixel) {
    if (!mask.Masks(pixel) || !IsSet(geometry.keep, pixel)) continue;
    if (keep_.empty()) {
      keep_ = exact.keep();
      masked_sums_.resize(geometry.bins);
      if (static_moments_ != nullptr) masked_moments_.resize(geometry.bins);
    }
    keep_[pixel / 32] &= ~(1U << (pixel % 32));
    AddStaticColumn(StaticSet::kSums, geometry, geometry.statics, pixel,
                    reinterpret_cast<int64_t*>(masked_sums_.data()), add);
    if (static_moments_ == nullptr) continue;
    AddStaticColumn(StaticSet::kMoments, geometry, static_moments_->View(kInPlace), pixel,
                    reinterpret_cast<int64_t*>(masked_moments_.data()), add);
  }
}

void Planner::SumTotals(uint32_t bins) {
  const BinView table = bin_table_->View(kInPlace);
  totals_.resize(bins);
  ParallelFor(bins, [&](size_t bin) {
    const auto [start, size] = table.extents[bin];
    BinTotals totals;
    double largest = FLT_MIN;
    for (uint32_t entry = start; entry < start + size; ++entry) {
      largest = std::max(largest, double{WeightAt(table, entry)} * table.normalization[entry]);
    }
    const int exponent = kRankWeightBits - 1 - std::ilogb(largest);
    totals.weight_scale = std::ldexp(1.0F, std::clamp(exponent, FLT_MIN_EXP, FLT_MAX_EXP - 1));
    for (uint32_t entry = start; entry < start + size; ++entry) {
      if (!keep_.empty() && !IsSet(keep_.data(), table.pixels[entry])) continue;
      AddSample({0, 0, table.normalization[entry]}, WeightAt(table, entry), 1, totals.sums);
      totals.weight += RankWeight(EntryAt(table, entry, 0), totals.weight_scale);
    }
    totals_[bin] = totals;
  });
}

void Planner::LayOutSums(const ResidentTables& resident, Plan& plan) {
  uint32_t words = 0;
  // Whole 32-byte memory sectors, which the atomic additions of neighbouring bins then share.
  const auto take = [&words](uint32_t more) {
    return std::exchange(words, words + (more + 3) / 4 * 4);
  };
  plan.signal = resident.matrices[kPlainWeights];
  take(plan.signal.rows);
  if (matrices_[kSquaredWeights] != nullptr) plan.variance = resident.matrices[kSquaredWeights];
  plan.variance_word = take(plan.variance.rows);

  Moments moments{.statics = resident.moments};
  if (plan.azimuthal) moments.top_word = take(plan.variance.rows);
  for (const Weights kind : {kNormalizedWeights, kDarkWeights}) {
    if (matrices_[kind] == nullptr) continue;
    moments.matrices[moments.matrix_count] = resident.matrices[kind];
    moments.matrix_words[moments.matrix_count++] = take(resident.matrices[kind].rows);
  }
  if (plan.pixel_type != PixelType::kFloat32 &&
      (PixelBytes(plan.pixel_type) == 4 || plan.azimuthal)) {
    plan.high_word = take(words);
  }
  plan.removed_word = take(plan.geometry.bins * kStaticLimbs);
  if (static_moments_ != nullptr) {
    moments.removed_word = take(plan.geometry.bins * kStaticLimbs);
    moments_ = {moments};
  }
  plan.frame_words = words;
}

}  // namespace powderd
