// How much noisier a mean between quantiles is than the mean of all pixels.
#pragma once

#include <cmath>
#include <limits>
#include <numbers>

namespace powderd {

// The ratio of their variances, for many pixels with normal noise: pi / 2 for the median. It is
// rounded to a float, on which all mathematics libraries agree.
inline float QuantileVarianceRatio(double low, double high) {
  const auto deviate = [](double quantile) {
    double z = 0;
    for (int halving = 0; halving < 60; ++halving) {
      const bool below = std::erfc(-z / std::numbers::sqrt2) / 2 < quantile;
      z += std::ldexp(below ? 4 : -4, -halving);
    }
    return z;
  };
  const auto density = [](double z) {
    return std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
  };
  const double a = deviate(low);
  const double b = deviate(high);
  const double width = high - low;
  if (width < 1e-3) {
    const double middle = (low + high) / 2;
    if (middle == 0 || middle == 1) return std::numeric_limits<float>::infinity();
    return static_cast<float>(middle * (1 - middle) / std::pow(density(deviate(middle)), 2));
  }
  // The variance of a pixel that is moved to the nearer limit if it lies outside them.
  const double mean = low * a + (1 - high) * b + density(a) - density(b);
  const double square = low * a * a + (1 - high) * b * b + width + a * density(a) - b * density(b);
  return static_cast<float>((square - mean * mean) / (width * width));
}

}  // namespace powderd
