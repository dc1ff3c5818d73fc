#include "client/job/orientation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "kernels/base/parallel.h"
#include "kernels/geometry/pixel_places.h"

namespace powderd::job {
namespace {

// Real rings that need the flip are some 17 times as sharp with it, or more.
constexpr double kPlainly = 4;
constexpr size_t kMostSamples = size_t{1} << 19;
constexpr size_t kMostBins = 1000;

struct Sample {
  uint32_t row;
  uint32_t column;
  float value;  // The root of the summed counts, whose noise does not depend on the count.
  uint8_t half;
};

std::vector<Sample> TakeSamples(FrameShape shape, std::span<const Pixels> frames,
                                std::span<const uint8_t> mask, bool counts_negatives) {
  const auto step = static_cast<uint32_t>(
      std::ceil(std::sqrt(static_cast<double>(shape.pixels()) / kMostSamples)));
  std::vector<Sample> samples;
  for (uint32_t row = 0; row < shape.rows; row += step) {
    for (uint32_t column = 0; column < shape.columns; column += step) {
      const size_t pixel = size_t{row} * shape.columns + column;
      if (!mask.empty() && mask[pixel] != 0) continue;
      float sum = 0;
      for (const Pixels& frame : frames) sum += frame[pixel];
      if (!std::isfinite(sum) || (sum < 0 && !counts_negatives)) continue;
      samples.push_back({row, column, std::copysign(std::sqrt(std::abs(sum)), sum),
                         static_cast<uint8_t>((row / step + column / step) % 2)});
    }
  }
  return samples;
}

// A few hot pixels would pass for more noise than any ring could rise above.
void ClipExtremes(std::vector<Sample>& samples) {
  const std::ptrdiff_t few = std::ssize(samples) / 1000;
  std::ranges::nth_element(samples, samples.begin() + few, {}, &Sample::value);
  const float low = samples.begin()[few].value;
  std::ranges::nth_element(samples, samples.end() - 1 - few, {}, &Sample::value);
  const float high = samples.end()[-1 - few].value;
  for (Sample& sample : samples) sample.value = std::clamp(sample.value, low, high);
}

struct Sharpness {
  double value = 0;
  double noise = 0;  // What chance alone may give.
};

// The sum of the squared steps between neighbouring bins, each times the pixels of the smaller. The
// two factors of a square come from the two halves of a chessboard, so noise and hot pixels cancel.
Sharpness Measure(const Poni& poni, Detector detector, std::span<const Sample> samples,
                  bool mirrored) {
  detector.rows.mirrored = mirrored;
  const PixelPlaces places(poni, detector, /*rounded=*/false);
  std::vector<double> angles(samples.size());
  std::ranges::transform(samples, angles.begin(), [&](const Sample& sample) {
    const auto [x, y, z] = places.Center(sample.row, sample.column);
    return std::atan2(std::sqrt(x * x + y * y), z);
  });
  const auto [low, high] = std::ranges::minmax(angles);
  if (!std::isnormal(high - low)) return {};

  struct Bin {
    std::array<double, 2> sum{};
    std::array<double, 2> count{};
    double squares = 0;
  };
  const size_t longer = std::max(detector.rows.length, detector.columns.length);
  std::vector<Bin> bins(std::clamp<size_t>(longer * 2 / 3, 2, kMostBins));
  const double scale = static_cast<double>(bins.size()) / (high - low);
  for (size_t i = 0; i < samples.size(); ++i) {
    Bin& bin = bins[std::min(static_cast<size_t>((angles[i] - low) * scale), bins.size() - 1)];
    const double value = samples[i].value;
    bin.sum[samples[i].half] += value;
    bin.count[samples[i].half] += 1;
    bin.squares += value * value;
  }

  std::erase_if(bins, [](const Bin& bin) { return bin.count[0] == 0 || bin.count[1] == 0; });
  Sharpness sharpness;
  double scatter = 0;
  for (size_t i = 0; i < bins.size(); ++i) {
    const Bin& bin = bins[i];
    const double count = bin.count[0] + bin.count[1];
    scatter += bin.squares - std::pow(bin.sum[0] + bin.sum[1], 2) / count;
    if (i == 0) continue;
    const Bin& before = bins[i - 1];
    const auto step = [&](size_t half) {
      return bin.sum[half] / bin.count[half] - before.sum[half] / before.count[half];
    };
    sharpness.value += step(0) * step(1) * std::min(count, before.count[0] + before.count[1]);
  }
  // Two standard deviations of the sum, were all scatter within the bins noise.
  sharpness.noise = 8 * scatter / static_cast<double>(samples.size()) * std::sqrt(bins.size());
  return sharpness;
}

}  // namespace

bool FitsUpsideDown(const Poni& poni, const Detector& detector, std::span<const Pixels> frames,
                    std::span<const uint8_t> mask, bool counts_negatives) {
  std::vector<Sample> samples = TakeSamples(detector.shape(), frames, mask, counts_negatives);
  if (frames.empty() || samples.empty()) return false;
  ClipExtremes(samples);
  const auto [least, most] = std::ranges::minmax(samples, {}, &Sample::value);
  if (least.value == most.value) return false;
  std::array<Sharpness, 2> both;
  ParallelFor(both.size(),
              [&](size_t i) { both[i] = Measure(poni, detector, samples, /*mirrored=*/i == 1); });
  const auto& [stored, flipped] = both;
  return flipped.value > kPlainly * std::max({stored.value, flipped.noise, 0.0});
}

}  // namespace powderd::job
