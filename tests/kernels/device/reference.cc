#include "tests/kernels/device/reference.h"

#include <algorithm>
#include <cmath>

namespace powderd::test {
namespace {

const std::vector<double>& Markers(PixelType type) {
  static const std::vector<double> kMarkers[] = {
      {255},
      {-128, 127},
      {65535},
      {-32768, 32767},
      {4294967294, 4294967295},
      {-2147483648, 2147483647},
      {-0x1p63, -0x1p31, 0x1p31, 0x1p32, 0x1p63, 0x1p64}};
  return kMarkers[static_cast<size_t>(type)];
}

struct Sum {
  long double value = 0;
  long double magnitude = 0;

  void Add(long double term) {
    value += term;
    magnitude += std::abs(term);
  }
};

struct Bin {
  bool reached = false;
  Sum signal, normalization, count, variance;
};

}  // namespace

bool IsInvalid(const Geometry& geometry, const IntegrationOptions& options, double value) {
  if (std::isnan(value) || value > options.max_valid.value_or(value) ||
      value < options.min_valid.value_or(value) ||
      std::ranges::count(options.invalid_values, value) > 0 ||
      (!options.no_dummy && std::ranges::count(Markers(options.pixel_type), value) > 0)) {
    return true;
  }
  if (geometry.negative_markers && !options.no_dummy && !options.min_valid && value < 0 &&
      value == std::round(value)) {
    return true;
  }
  Dummy dummy;
  if (options.dummy) {
    dummy = *options.dummy;
  } else if (geometry.dummy && !options.no_dummy) {
    dummy = *geometry.dummy;
    const auto whole = static_cast<int64_t>(dummy.value);
    if (options.pixel_type == PixelType::kUint8) dummy.value = static_cast<uint8_t>(whole);
    if (options.pixel_type == PixelType::kUint16) dummy.value = static_cast<uint16_t>(whole);
    if (options.pixel_type == PixelType::kUint32) dummy.value = static_cast<uint32_t>(whole);
  } else {
    return false;
  }
  return std::abs(static_cast<float>(value) - static_cast<float>(dummy.value)) <= dummy.delta;
}

Reference Integrate(const Geometry& geometry, const IntegrationOptions& options,
                    const std::vector<double>& pixels, double monitor) {
  Reference result;
  std::vector<Bin> bins(geometry.bins());
  const CscMatrix& matrix = geometry.matrix;
  const double floor = options.error_model == ErrorModel::kPoisson ? 1 : 0;
  for (size_t pixel = 0; pixel < pixels.size(); ++pixel) {
    if (geometry.mask[pixel] != 0) continue;
    // A device leaves it to the engine to count the pixels of the stream's mask.
    const bool masked = options.mask.bits != nullptr && options.mask.Masks(pixel);
    const bool invalid = !masked && IsInvalid(geometry, options, pixels[pixel]);
    result.invalid_pixels += invalid ? 1 : 0;
    for (uint32_t i = matrix.column_starts[pixel]; i < matrix.column_starts[pixel + 1]; ++i) {
      Bin& bin = bins[matrix.bin_indices[i]];
      const long double weight = matrix.weights[i];
      bin.reached = bin.reached || weight != 0;
      if (masked || invalid) continue;
      bin.signal.Add(weight * pixels[pixel]);
      if (!geometry.dark.empty()) bin.signal.Add(-weight * geometry.dark[pixel]);
      bin.normalization.Add(weight * monitor *
                            (geometry.normalization.empty() ? 1 : geometry.normalization[pixel]));
      bin.count.Add(weight);
      bin.variance.Add(static_cast<float>(weight * weight) * std::max(pixels[pixel], floor));
    }
  }
  for (const Bin& bin : bins) {
    const auto set = [&result](Quantity quantity, Sum sum) {
      result.values[static_cast<size_t>(quantity)].push_back(static_cast<double>(sum.value));
      result.magnitudes[static_cast<size_t>(quantity)].push_back(
          static_cast<double>(sum.magnitude));
    };
    const auto normalized = [&](long double value, long double magnitude) {
      const Sum& by = bin.normalization;
      if (by.value == 0) return Sum{options.empty.value_or(bin.reached ? std::nan("") : 0), 0};
      return Sum{value / by.value, magnitude * by.magnitude / (by.value * by.value)};
    };
    set(Quantity::kIntensity, normalized(bin.signal.value, bin.signal.magnitude));
    set(Quantity::kSigma, normalized(std::sqrt(bin.variance.value), std::sqrt(bin.variance.value)));
    set(Quantity::kSumSignal, bin.signal);
    set(Quantity::kSumNormalization, bin.normalization);
    set(Quantity::kCount, bin.count);
    set(Quantity::kSumVariance, bin.variance);
  }
  return result;
}

}  // namespace powderd::test
