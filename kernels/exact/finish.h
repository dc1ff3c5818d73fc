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

POWDERD_HOST_DEVICE StaticValues TakeStaticSums(const Plan& plan, uint32_t bin, bool any_invalid,
                                                int64_t* sums) {
  const GeometryView& geometry = plan.geometry;
  StaticValues values = geometry.static_values[bin];
  if (!any_invalid && plan.masked_limbs == nullptr) return values;
  int64_t* removed = sums + plan.removed_word + size_t{bin} * kStaticLimbs;
  const int64_t* whole = geometry.static_limbs[bin].at;
  for (int sum = 0; sum < kStaticSums; ++sum, removed += 2, whole += 2) {
    int64_t high = TakeWord(removed);
    int64_t low = TakeWord(removed + 1);
    if (plan.masked_limbs != nullptr) {
      const int64_t* masked = plan.masked_limbs[bin].at + size_t{2} * sum;
      high += masked[0];
      low += masked[1];
    }
    if (high == 0 && low == 0) continue;
    values.at[sum] = StaticValue(whole[0] - high, whole[1] - low,
                                 geometry.static_scales[bin].at[sum], geometry.static_radix);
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
  const bool reached = plan.geometry.static_values[bin].at[kNormalizationSum] != 0;
  return reached ? plan.emptied : plan.unreached;
}

// Writes one bin of each output. `signal` and `variance` are as TakeBin gives them. A failed frame
// is finished with a NaN monitor, and comes out as NaN.
POWDERD_HOST_DEVICE void StoreBin(const Plan& plan, uint32_t bin, double monitor,
                                  const StaticValues& statics, double signal, double variance,
                                  PatternRows rows) {
  signal -= statics.at[kDarkSum];
  if (plan.variance.rows != 0) variance += statics.at[kSquaredWeightSum] * plan.variance_floor;
  const double normalization = statics.at[kNormalizationSum] * monitor;
  for (uint32_t i = 0; i < plan.output_count; ++i) {
    double value = 0;
    switch (plan.outputs[i]) {
      case Quantity::kIntensity:
        value = normalization != 0 ? signal / normalization : EmptyValue(plan, bin);
        break;
      case Quantity::kSigma:
        value = normalization != 0 ? sqrt(variance) / normalization : EmptyValue(plan, bin);
        break;
      case Quantity::kSumSignal:
        value = signal;
        break;
      case Quantity::kSumNormalization:
        value = normalization;
        break;
      case Quantity::kCount:
        value = statics.at[kWeightSum];
        break;
      case Quantity::kSumVariance:
        value = variance;
        break;
    }
    StoreResult(std::isnan(monitor) ? monitor : value, plan.float_type,
                rows.first + i * rows.stride, bin);
  }
}

// Does so from a frame's sums, and zeroes the words that it read.
POWDERD_HOST_DEVICE void FinishBin(const Plan& plan, uint32_t bin, double monitor, bool any_invalid,
                                   int64_t* sums, PatternRows rows) {
  const StaticValues statics = TakeStaticSums(plan, bin, any_invalid, sums);
  const double signal = TakeBin(plan, plan.signal, bin, sums);
  const double variance =
      plan.variance.rows != 0 ? TakeBin(plan, plan.variance, bin, sums + plan.variance_word) : 0;
  StoreBin(plan, bin, monitor, statics, signal, variance, rows);
}

}  // namespace powderd
