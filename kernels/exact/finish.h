// Turns a frame's sums into its patterns, by IEEE operations in a fixed order.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "kernels/base/host_device.h"
#include "kernels/exact/plan.h"

namespace powderd {

// Where one frame's patterns go. Output i of the plan is at first + i * stride.
struct PatternRows {
  uint8_t* first;
  size_t stride;
};

POWDERD_HOST_DEVICE double StaticValue(int64_t high, int64_t low, double scale, double radix) {
  return (static_cast<double>(high) + static_cast<double>(low) / radix) / scale;
}

// Reads a word and leaves it zero for the next frame, which saves a pass over the memory.
POWDERD_HOST_DEVICE int64_t TakeWord(int64_t* word) {
  const int64_t value = *word;
  if (value != 0) *word = 0;
  return value;
}

// What a row is worth, from the sums of the pixels' lower and upper halves.
POWDERD_HOST_DEVICE double RowValue(int64_t low, int64_t high, double unit) {
  // Carrying first makes the result depend on the total alone, not on how pixels were split.
  high += low >> 16;
  return (static_cast<double>(high) * 0x10000 + static_cast<double>(low & 0xFFFF)) * unit;
}

POWDERD_HOST_DEVICE double TakeRow(const MatrixView& matrix, uint32_t row, uint32_t high_word,
                                   int64_t* sums) {
  const int64_t low = TakeWord(sums + row);
  const int64_t high = high_word != 0 ? TakeWord(sums + high_word + row) : 0;
  return RowValue(low, high, matrix.row_units[row]);
}

POWDERD_HOST_DEVICE double TakeBin(const Plan& plan, const MatrixView& matrix, uint32_t bin,
                                   int64_t* sums) {
  double total = 0;
  if (plan.pixel_type == PixelType::kFloat32) {
    const int64_t bits = TakeWord(sums + bin);
    memcpy(&total, &bits, sizeof total);
    return total;
  }
  for (uint32_t row = matrix.extra_rows[bin + 1]; row > matrix.extra_rows[bin]; --row) {
    total += TakeRow(matrix, row - 1, plan.high_word, sums);
  }
  return total + TakeRow(matrix, bin, plan.high_word, sums);
}

// `removed` is the frame's limbs for this set.
POWDERD_HOST_DEVICE StaticValues TakeStaticSums(const StaticView& statics, uint32_t bin,
                                                bool any_invalid, int64_t* removed) {
  StaticValues values = statics.values[bin];
  if (!any_invalid && statics.masked == nullptr) return values;
  removed += size_t{bin} * kStaticLimbs;
  const int64_t* whole = statics.limbs[bin].at;
  for (int sum = 0; sum < kStaticSums; ++sum, removed += 2, whole += 2) {
    int64_t high = TakeWord(removed);
    int64_t low = TakeWord(removed + 1);
    if (statics.masked != nullptr) {
      const int64_t* masked = statics.masked[bin].at + size_t{2} * sum;
      high += masked[0];
      low += masked[1];
    }
    if (high == 0 && low == 0) continue;
    values.at[sum] =
        StaticValue(whole[0] - high, whole[1] - low, statics.scales[bin].at[sum], statics.radix);
  }
  return values;
}

// Processors disagree on the bits of a NaN, so all are stored as the same one.
POWDERD_HOST_DEVICE void StoreResult(double value, FloatType type, uint8_t* row, uint32_t bin) {
  if (type == FloatType::kFloat32) {
    const auto narrow = static_cast<float>(value);
    uint32_t bits = 0x7FC00000;
    if (!std::isnan(value)) memcpy(&bits, &narrow, sizeof bits);
    reinterpret_cast<uint32_t*>(row)[bin] = bits;
  } else {
    uint64_t bits = 0x7FF8000000000000;
    if (!std::isnan(value)) memcpy(&bits, &value, sizeof bits);
    reinterpret_cast<uint64_t*>(row)[bin] = bits;
  }
}

POWDERD_HOST_DEVICE double EmptyValue(const Plan& plan, uint32_t bin) {
  const bool reached = plan.geometry.statics.values[bin].at[kNormalizationSum] != 0;
  return reached ? plan.emptied : plan.unreached;
}

// What any reduction makes of one bin, before the monitor is applied.
struct BinResult {
  double signal = 0;
  double normalization = 0;
  double count = 0;
  double variance = 0;
  double squared_normalization = 0;
  double clipped = 0;
  double product = 0;  // Only with the azimuthal model.
};

// The sum of (signal - mean * normalization)^2, from the sums of the three products.
POWDERD_HOST_DEVICE double Scatter(double mean, double squared_signal, double product,
                                   double squared_normalization) {
  const double sum = squared_signal - mean * (2 * product - mean * squared_normalization);
  return sum < 0 ? 0 : sum;
}

// Writes one bin of each output. A failed frame is finished with a NaN monitor, and comes out as
// NaN.
POWDERD_HOST_DEVICE void StoreBin(const Plan& plan, uint32_t bin, double monitor,
                                  const BinResult& result, PatternRows rows) {
  const double normalization = result.normalization * monitor;
  for (uint32_t i = 0; i < plan.output_count; ++i) {
    double value = 0;
    switch (plan.outputs[i]) {
      case Quantity::kIntensity:
        value = normalization != 0 ? result.signal / normalization : EmptyValue(plan, bin);
        break;
      case Quantity::kSigma:
        value = normalization != 0 ? sqrt(result.variance) / normalization : EmptyValue(plan, bin);
        break;
      case Quantity::kStd:
        value = normalization != 0 ? sqrt(result.variance / result.squared_normalization) / monitor
                                   : EmptyValue(plan, bin);
        break;
      case Quantity::kSumSignal:
        value = result.signal;
        break;
      case Quantity::kSumNormalization:
        value = normalization;
        break;
      case Quantity::kSumNormalization2:
        value = result.squared_normalization * monitor * monitor;
        break;
      case Quantity::kCount:
        value = result.count;
        break;
      case Quantity::kSumVariance:
        value = result.variance;
        break;
      case Quantity::kClipped:
        value = result.clipped;
        break;
      case Quantity::kSumProduct:
        value = result.product * monitor;
        break;
    }
    StoreResult(std::isnan(monitor) ? monitor : value, plan.float_type,
                rows.first + i * rows.stride, bin);
  }
}

// `signal` and `variance` are as TakeBin gives them.
POWDERD_HOST_DEVICE BinResult MeanOf(const Plan& plan, const StaticValues& statics, double signal,
                                     double variance) {
  if (plan.variance.rows != 0) variance += statics.at[kSquaredWeightSum] * plan.variance_floor;
  return {.signal = signal - statics.at[kDarkSum],
          .normalization = statics.at[kNormalizationSum],
          .count = statics.at[kWeightSum],
          .variance = variance};
}

// Completes `result`, and zeroes the words that it read.
POWDERD_HOST_DEVICE void TakeMoments(const Plan& plan, uint32_t bin, bool any_invalid,
                                     int64_t* sums, BinResult& result) {
  const Moments& moments = *plan.moments;
  const StaticValues statics =
      TakeStaticSums(moments.statics, bin, any_invalid, sums + moments.removed_word);
  result.squared_normalization = statics.at[kSquaredNormalizationSum];
  if (!plan.azimuthal) return;
  double squares = result.variance;
  squares += TakeBin(plan, plan.variance, bin, sums + moments.top_word) * 0x1p32;
  if (moments.matrix_count > 1) {
    squares += statics.at[kSquaredDarkSum] -
               2 * TakeBin(plan, moments.matrices[1], bin, sums + moments.matrix_words[1]);
  }
  result.product = TakeBin(plan, moments.matrices[0], bin, sums + moments.matrix_words[0]) -
                   statics.at[kNormalizedDarkSum];
  const double mean = result.normalization != 0 ? result.signal / result.normalization : 0;
  result.variance = Scatter(mean, squares, result.product, result.squared_normalization);
}

// Writes one bin from a frame's sums, and zeroes the words that it read.
POWDERD_HOST_DEVICE void FinishBin(const Plan& plan, uint32_t bin, double monitor, bool any_invalid,
                                   int64_t* sums, PatternRows rows) {
  const StaticValues statics =
      TakeStaticSums(plan.geometry.statics, bin, any_invalid, sums + plan.removed_word);
  const double signal = TakeBin(plan, plan.signal, bin, sums);
  const double variance =
      plan.variance.rows != 0 ? TakeBin(plan, plan.variance, bin, sums + plan.variance_word) : 0;
  BinResult result = MeanOf(plan, statics, signal, variance);
  if (plan.moments != nullptr) TakeMoments(plan, bin, any_invalid, sums, result);
  StoreBin(plan, bin, monitor, result, rows);
}

}  // namespace powderd
