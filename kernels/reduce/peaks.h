// Spots over the clipped background, by the rule of peakfinder8.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/reduce/clip.h"
#include "kernels/reduce/correct.h"

namespace powderd {

// The bin whose centre is the last one at or before a radius, or else the first bin.
POWDERD_HOST_DEVICE uint32_t InnerBin(float radius, uint32_t bins) {
  const auto bin = static_cast<uint32_t>(radius > 0 ? radius : 0);
  return bin < bins ? bin : bins - 1;
}

// No pixel with this InnerBin is strong if its raw value is below this. So most need no closer
// look.
POWDERD_HOST_DEVICE float LeastStrongValue(const ReductionPlan& reduction,
                                           const Background* backgrounds, uint32_t bin) {
  const Background inner = backgrounds[bin];
  const Background outer = backgrounds[bin + 1 < reduction.plan.geometry.bins ? bin + 1 : bin];
  // These two pass over the NaN of an empty bin.
  const double mean = fminf(inner.mean, outer.mean);
  const double spread = fminf(inner.spread, outer.spread);
  const double height =
      reduction.peaks.snr * sqrt(spread * spread + reduction.peaks.noise * reduction.peaks.noise);
  constexpr double kRounding = 1e-5;
  const double size = fmaxf(fabsf(inner.mean), fabsf(outer.mean)) + height +
                      reduction.peaks.snr * fmaxf(inner.spread, outer.spread);
  const double value = mean + height - kRounding * size;
  const CorrectionBounds bounds = reduction.bounds[bin];
  const double signal =
      value * (value > 0 ? bounds.least_normalization : bounds.most_normalization);
  return static_cast<float>(signal + bounds.least_dark -
                            kRounding * (fabs(signal) + fabsf(bounds.least_dark)));
}

// Searches one frame. `frame.Bits(pixel)` gives its pixels.
template <typename Frame>
class PeakFinder {
 public:
  // The plan must outlive this. There is a Background for each bin.
  POWDERD_HOST_DEVICE PeakFinder(const ReductionPlan& reduction, const Frame& frame,
                                 const Background* backgrounds)
      : reduction_(reduction), frame_(frame), backgrounds_(backgrounds) {}

  // Whether an unmasked pixel is the highest of a peak. If so it sets `peak`.
  POWDERD_HOST_DEVICE bool Find(uint32_t pixel, double monitor, Peak& peak) const {
    const Excess center = ExcessAt(pixel);
    if (!IsStrong(center)) return false;
    const uint32_t columns = reduction_.columns;
    const uint32_t row = pixel / columns;
    const uint32_t column = pixel % columns;
    const uint32_t half = reduction_.peaks.patch / 2;
    if (row < half || row + half >= reduction_.plan.geometry.pixels / columns || column < half ||
        column + half >= columns) {
      return false;
    }

    uint32_t strong = 0;
    double sum = 0;
    double down = 0;
    double across = 0;
    double variance = 0;
    for (uint32_t y = row - half; y <= row + half; ++y) {
      for (uint32_t x = column - half; x <= column + half; ++x) {
        const uint32_t other = y * columns + x;
        const Excess excess =
            IsSet(reduction_.plan.geometry.keep, other) ? ExcessAt(other) : Excess{};
        if (excess.height == 0) continue;
        // Of equal maxima only the first counts, or one spot would be several.
        if (excess.height > center.height || (excess.height == center.height && other < pixel)) {
          return false;
        }
        strong += IsStrong(excess) ? 1 : 0;
        sum += excess.height;
        down += static_cast<double>(y) * excess.height;
        across += static_cast<double>(x) * excess.height;
        variance += excess.variance;
      }
    }
    if (strong < reduction_.peaks.connected) return false;
    peak = {pixel, static_cast<float>(down / sum), static_cast<float>(across / sum),
            static_cast<float>(sum / monitor), static_cast<float>(sqrt(variance) / monitor)};
    return true;
  }

 private:
  // How far a pixel lies above the background, or 0 if it does not.
  struct Excess {
    float height = 0;
    float variance = 0;
  };

  POWDERD_HOST_DEVICE bool IsStrong(const Excess& excess) const {
    return excess.height > 0 &&
           excess.height >= static_cast<float>(reduction_.peaks.snr) * sqrtf(excess.variance);
  }

  // Linear between the centres of bins, and constant beyond the ends and towards an empty bin.
  POWDERD_HOST_DEVICE Background BackgroundAt(float radius) const {
    const uint32_t bins = reduction_.plan.geometry.bins;
    const uint32_t bin = InnerBin(radius, bins);
    if (radius <= 0 || bin + 1 == bins) return backgrounds_[bin];
    const Background inner = backgrounds_[bin];
    const Background outer = backgrounds_[bin + 1];
    if (std::isnan(inner.mean)) return outer;
    if (std::isnan(outer.mean)) return inner;
    const float part = radius - static_cast<float>(bin);
    return {inner.mean + part * (outer.mean - inner.mean),
            inner.spread + part * (outer.spread - inner.spread)};
  }

  POWDERD_HOST_DEVICE Excess ExcessAt(uint32_t pixel) const {
    const Plan& plan = reduction_.plan;
    const GeometryView& geometry = plan.geometry;
    const uint32_t bits = frame_.Bits(pixel);
    if (bits == 0 && reduction_.plain_counts) return {};
    const float radius = reduction_.radii[pixel];
    const float normalization =
        geometry.normalization != nullptr ? geometry.normalization[pixel] : 1;
    if (std::isnan(radius) || normalization < 0 || !IsUsable(plan, bits)) return {};
    float signal = RawFloat(reduction_, bits);
    if (geometry.dark != nullptr) signal -= geometry.dark[pixel];
    const Background background = BackgroundAt(radius);
    const float height = signal / normalization - background.mean;
    const auto noise = static_cast<float>(reduction_.peaks.noise);
    return {height > 0 ? height : 0, background.spread * background.spread + noise * noise};
  }

  const ReductionPlan& reduction_;
  const Frame frame_;
  const Background* backgrounds_;
};

}  // namespace powderd
