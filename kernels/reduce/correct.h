// From a decoded pixel to what a reduction works with.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "kernels/base/host_device.h"
#include "kernels/exact/accumulate.h"
#include "kernels/exact/finish.h"
#include "kernels/reduce/reduction_plan.h"

namespace powderd {

POWDERD_HOST_DEVICE bool IsSet(const uint32_t* plane, uint32_t index) {
  return (plane[index / 32] >> index % 32 & 1) != 0;
}

POWDERD_HOST_DEVICE float BitsToFloat(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

POWDERD_HOST_DEVICE uint32_t FloatToBits(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

// Here and below, `bits` holds a pixel in its low bits, and zeros above them.
POWDERD_HOST_DEVICE bool IsOrdinary(const Plan& plan, uint32_t bits) {
  return bits - 1 < (1U << plan.rule.ordinary_bits) - 1;
}

POWDERD_HOST_DEVICE bool IsInvalid(const Plan& plan, uint32_t bits) {
  if (IsOrdinary(plan, bits)) return false;
  if (plan.pixel_type == PixelType::kFloat32) return plan.rule.Invalid(BitsToFloat(bits));
  return plan.rule.Invalid(IntegerPixel(bits, plan.pixel_type));
}

// Whether the pixel can be compared with others: it is valid, and not infinite.
POWDERD_HOST_DEVICE bool IsUsable(const Plan& plan, uint32_t bits) {
  if (IsOrdinary(plan, bits)) return true;
  return !IsInvalid(plan, bits) &&
         (plan.pixel_type != PixelType::kFloat32 || fabsf(BitsToFloat(bits)) <= FLT_MAX);
}

POWDERD_HOST_DEVICE double RawValue(const ReductionPlan& reduction, uint32_t bits) {
  if (reduction.plan.pixel_type == PixelType::kFloat32) return BitsToFloat(bits);
  return static_cast<double>(bits ^ reduction.sign_bit) - reduction.sign_bit;
}

// The same, rounded.
POWDERD_HOST_DEVICE float RawFloat(const ReductionPlan& reduction, uint32_t bits) {
  if (reduction.plan.pixel_type == PixelType::kFloat32) return BitsToFloat(bits);
  if (reduction.sign_bit == 0) return static_cast<float>(bits);
  return static_cast<float>(static_cast<int32_t>((bits ^ reduction.sign_bit) - reduction.sign_bit));
}

// A pixel's part in a bin.
struct Sample {
  double raw;
  double signal;  // Less the dark.
  double normalization;
};

POWDERD_HOST_DEVICE Sample Correct(const BinView& table, uint32_t entry, double raw) {
  return {raw, table.dark != nullptr ? raw - table.dark[entry] : raw, table.normalization[entry]};
}

POWDERD_HOST_DEVICE float WeightAt(const BinView& table, uint32_t entry) {
  return table.weights != nullptr ? table.weights[entry] : 1;
}

// Adds the `share` of an entry with this matrix weight, to all sums but the Poisson variances.
POWDERD_HOST_DEVICE void AddProducts(const Sample& sample, double weight, double share,
                                     BinSums& sums) {
  const double signal = weight * sample.signal;
  const double normalization = weight * sample.normalization;
  sums.at[BinSums::kSignal] += share * signal;
  sums.at[BinSums::kNormalization] += share * normalization;
  sums.at[BinSums::kSquaredSignal] += share * signal * signal;
  sums.at[BinSums::kProduct] += share * signal * normalization;
  sums.at[BinSums::kSquaredNormalization] += share * normalization * normalization;
  sums.at[BinSums::kCount] += share;
}

// The same, to all sums.
POWDERD_HOST_DEVICE void AddSample(const Sample& sample, double weight, double share,
                                   BinSums& sums) {
  AddProducts(sample, weight, share, sums);
  sums.at[BinSums::kPoisson] += share * weight * weight * (sample.raw > 1 ? sample.raw : 1);
  sums.at[BinSums::kPoissonCounts] += share * weight * weight * (sample.raw > 0 ? sample.raw : 0);
}

POWDERD_HOST_DEVICE void AddSums(const BinSums& more, double share, BinSums& sums) {
  for (int i = 0; i < BinSums::kSize; ++i) sums.at[i] += share * more.at[i];
}

// The azimuthal variance of the entries.
POWDERD_HOST_DEVICE double ScatterOf(const BinSums& sums) {
  if (sums.at[BinSums::kNormalization] == 0) return 0;
  return Scatter(sums.at[BinSums::kSignal] / sums.at[BinSums::kNormalization],
                 sums.at[BinSums::kSquaredSignal], sums.at[BinSums::kProduct],
                 sums.at[BinSums::kSquaredNormalization]);
}

POWDERD_HOST_DEVICE BinResult ResultOf(ErrorModel model, const BinSums& sums) {
  return {.signal = sums.at[BinSums::kSignal],
          .normalization = sums.at[BinSums::kNormalization],
          .count = sums.at[BinSums::kCount],
          .variance = model == ErrorModel::kAzimuthal       ? ScatterOf(sums)
                      : model == ErrorModel::kPoissonCounts ? sums.at[BinSums::kPoissonCounts]
                                                            : sums.at[BinSums::kPoisson],
          .squared_normalization = sums.at[BinSums::kSquaredNormalization],
          .product = model == ErrorModel::kAzimuthal ? sums.at[BinSums::kProduct] : 0};
}

}  // namespace powderd
