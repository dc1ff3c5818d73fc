// Adds one pixel to a frame's sums. `add(pointer, term)` is a plain addition on the CPU and an
// atomic one on a GPU. Integer terms make the order irrelevant.
#pragma once

#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/exact/plan.h"

namespace powderd {

// The weight of a pixel's variance. Rounding it to a float costs 6e-8 of it at most.
POWDERD_HOST_DEVICE float SquaredWeight(float weight) { return weight * weight; }

POWDERD_HOST_DEVICE double NormalizationAt(const GeometryView& geometry, uint32_t pixel) {
  return geometry.normalization != nullptr ? geometry.normalization[pixel] : 1;
}

POWDERD_HOST_DEVICE double DarkAt(const GeometryView& geometry, uint32_t pixel) {
  return geometry.dark != nullptr ? geometry.dark[pixel] : 0;
}

// What a matrix of this kind holds for one of the geometry's entries. The azimuthal variance is a
// small difference of large sums, so the products must be exact, as those of two floats are.
POWDERD_HOST_DEVICE double WeightOf(Weights kind, const GeometryView& geometry, uint32_t pixel,
                                    float weight) {
  if (kind == kPlainWeights) return weight;
  const double squared = SquaredWeight(weight);
  if (kind == kSquaredWeights) return squared;
  return squared *
         (kind == kDarkWeights ? DarkAt(geometry, pixel) : NormalizationAt(geometry, pixel));
}

// One matrix entry's share of each static sum of a set. The products of the first set are exact.
POWDERD_HOST_DEVICE StaticValues StaticTerms(StaticSet set, const GeometryView& geometry,
                                             uint32_t pixel, float weight) {
  const double squared = SquaredWeight(weight);
  const double normalization = NormalizationAt(geometry, pixel);
  const double dark = DarkAt(geometry, pixel);
  if (set == StaticSet::kMoments) {
    return {{squared * normalization * normalization, squared * normalization * dark,
             squared * dark * dark}};
  }
  return {{weight, weight * normalization, weight * dark, squared}};
}

// Adds an entry's static terms, in fixed point, to `limbs`.
template <typename Add>
POWDERD_HOST_DEVICE void AddStaticTerms(const StaticView& statics, const StaticValues& terms,
                                        uint32_t bin, int64_t* limbs, Add add) {
  const StaticValues scales = statics.scales[bin];
  for (int sum = 0; sum < kStaticSums; ++sum, limbs += 2) {
    const double scaled = terms.at[sum] * scales.at[sum];
    const auto high = static_cast<int64_t>(scaled);
    const auto low = static_cast<int64_t>((scaled - static_cast<double>(high)) * statics.radix);
    if (high != 0) add(limbs, high);
    if (low != 0) add(limbs + 1, low);
  }
}

// Adds all of a pixel's static terms to `limbs`, which has a StaticLimbs for each bin.
template <typename Add>
POWDERD_HOST_DEVICE void AddStaticColumn(StaticSet set, const GeometryView& geometry,
                                         const StaticView& statics, uint32_t pixel, int64_t* limbs,
                                         Add add) {
  const uint32_t end = geometry.column_starts[pixel + 1];
  for (uint32_t entry = geometry.column_starts[pixel]; entry < end; ++entry) {
    const uint32_t bin = geometry.bin_indices[entry];
    AddStaticTerms(statics, StaticTerms(set, geometry, pixel, geometry.weights[entry]), bin,
                   limbs + size_t{bin} * kStaticLimbs, add);
  }
}

// Takes an invalid pixel out of the static sums, in the very integers that put it in.
template <bool kMoments, typename Add>
POWDERD_HOST_DEVICE void RemovePixel(const Plan& plan, uint32_t pixel, int64_t* sums, Add add) {
  const GeometryView& geometry = plan.geometry;
  AddStaticColumn(StaticSet::kSums, geometry, geometry.statics, pixel, sums + plan.removed_word,
                  add);
  if (!kMoments || plan.moments == nullptr) return;
  AddStaticColumn(StaticSet::kMoments, geometry, plan.moments->statics, pixel,
                  sums + plan.moments->removed_word, add);
}

template <typename Add>
POWDERD_HOST_DEVICE void AddColumn(const MatrixView& matrix, uint32_t pixel, int64_t value,
                                   uint32_t high_word, int64_t* sums, Add add) {
  // No factor may pass 65535, or a sum could overflow. Negative pixels near 0 need no upper half.
  const auto high = static_cast<int32_t>(value < -0xFFFF || value > 0xFFFF ? value >> 16 : 0);
  const auto low = static_cast<int32_t>(value - int64_t{high} * 0x10000);
  const uint32_t end = matrix.column_starts[pixel + 1];
  for (uint32_t index = matrix.column_starts[pixel]; index < end; ++index) {
    const IntegerEntry entry = matrix.entries[index];
    add(sums + entry.row, int64_t{entry.weight} * low);
    if (high != 0) add(sums + high_word + entry.row, int64_t{entry.weight} * high);
  }
}

// Adds a pixel's share of the azimuthal variance.
template <typename Add>
POWDERD_HOST_DEVICE void AddMoments(const Plan& plan, uint32_t pixel, int64_t value, int64_t* sums,
                                    Add add) {
  const Moments& moments = *plan.moments;
  const uint64_t square = static_cast<uint64_t>(value) * static_cast<uint64_t>(value);
  AddColumn(plan.variance, pixel, static_cast<uint32_t>(square), plan.high_word,
            sums + plan.variance_word, add);
  if (const auto top = static_cast<uint32_t>(square >> 32); top != 0) {
    AddColumn(plan.variance, pixel, top, plan.high_word, sums + moments.top_word, add);
  }
  for (uint32_t i = 0; i < moments.matrix_count; ++i) {
    AddColumn(moments.matrices[i], pixel, value, plan.high_word, sums + moments.matrix_words[i],
              add);
  }
}

// Adds an unmasked pixel, and returns whether it was invalid. A valid 0 adds nothing. A kernel that
// is only for plans without moments is shorter if it says so.
template <bool kMoments = true, typename Add>
POWDERD_HOST_DEVICE bool AddPixel(const Plan& plan, uint32_t pixel, int64_t value, int64_t* sums,
                                  Add add) {
  if (plan.rule.Invalid(value)) {
    RemovePixel<kMoments>(plan, pixel, sums, add);
    return true;
  }
  AddColumn(plan.signal, pixel, value, plan.high_word, sums, add);
  if (kMoments && plan.azimuthal) {
    AddMoments(plan, pixel, value, sums, add);
  } else if (plan.variance.rows != 0 && value > plan.variance_floor) {
    AddColumn(plan.variance, pixel, value - plan.variance_floor, plan.high_word,
              sums + plan.variance_word, add);
  }
  return false;
}

// The same for a float pixel. Here `add` also gets doubles, to add to a word that holds a double.
template <typename Add>
POWDERD_HOST_DEVICE bool AddPixel(const Plan& plan, uint32_t pixel, float value, int64_t* sums,
                                  Add add) {
  if (plan.rule.Invalid(value)) {
    RemovePixel<true>(plan, pixel, sums, add);
    return true;
  }
  const GeometryView& geometry = plan.geometry;
  const double excess =
      plan.azimuthal ? double{value} * value : double{value} - plan.variance_floor;
  const uint32_t end = geometry.column_starts[pixel + 1];
  for (uint32_t entry = geometry.column_starts[pixel]; entry < end; ++entry) {
    const float weight = geometry.weights[entry];
    int64_t* sum = sums + geometry.bin_indices[entry];
    add(sum, double{weight} * value);
    if (plan.variance.rows != 0 && excess > 0) {
      add(sum + plan.variance_word, SquaredWeight(weight) * excess);
    }
    for (uint32_t i = 0; plan.azimuthal && i < plan.moments->matrix_count; ++i) {
      const Weights kind = i == 0 ? kNormalizedWeights : kDarkWeights;
      add(sum + plan.moments->matrix_words[i], WeightOf(kind, geometry, pixel, weight) * value);
    }
  }
  return false;
}

// The value of a pixel whose bits are the low ones of `bits`.
POWDERD_HOST_DEVICE int64_t IntegerPixel(uint32_t bits, PixelType type) {
  switch (type) {
    case PixelType::kInt8:
      return static_cast<int8_t>(bits);
    case PixelType::kInt16:
      return static_cast<int16_t>(bits);
    case PixelType::kInt32:
      return static_cast<int32_t>(bits);
    default:
      return bits;
  }
}

}  // namespace powderd
