#include "client/bench/simulator.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <set>

#include "client/bench/poisson.h"
#include "kernels/base/parallel.h"
#include "kernels/base/status_macros.h"
#include "kernels/chunk/codec.h"
#include "kernels/geometry/pixel_map.h"

namespace powderd::bench {
namespace {

// Lengths are in nm, and q in 1/nm.
constexpr double kCeriaLattice = 0.541165;
constexpr int kLargestMillerIndex = 12;
constexpr double kRingWidth = 0.12;
constexpr double kProfileStep = kRingWidth / 32;

constexpr double kLowestIntensity = 0.3;
constexpr double kLevelsPerEFold = 256;

// Only rings are this many times as bright as the mean pixel.
constexpr double kRingRate = 2;
// A spot is a Gaussian with a sigma of one pixel. Its height is in units of the ring's noise.
constexpr int kSpotReach = 3;
constexpr double kLowestSpot = 5;
constexpr double kHighestSpot = 200;

// The values of h^2 + k^2 + l^2 at which a face-centred cubic lattice reflects.
std::set<int> Reflections() {
  std::set<int> sums;
  for (int h = 1; h <= kLargestMillerIndex; ++h) {
    for (int k = h; k >= 0; k -= 2) {
      for (int l = k; l >= 0; l -= 2) sums.insert(h * h + k * k + l * l);
    }
  }
  return sums;
}

// The level of the intensity at each multiple of kProfileStep, to just past `q_max`.
std::vector<uint16_t> ProfileLevels(double q_max) {
  const std::set<int> reflections = Reflections();
  std::vector<uint16_t> levels(static_cast<size_t>(q_max / kProfileStep) + 2);
  for (size_t step = 0; step < levels.size(); ++step) {
    const double q = static_cast<double>(step) * kProfileStep;
    double intensity = kLowestIntensity + std::exp(-q / 40);
    for (const int reflection : reflections) {
      const double ring = 2 * std::numbers::pi * std::sqrt(reflection) / kCeriaLattice;
      const double widths = (q - ring) / kRingWidth;
      if (std::abs(widths) < 8) intensity += 12 * std::exp(-ring / 35 - widths * widths / 2);
    }
    levels[step] = std::lround(kLevelsPerEFold * std::log(intensity / kLowestIntensity));
  }
  return levels;
}

// The output function of SplitMix64. Applied to multiples of kStride, it gives random bits.
uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}
constexpr uint64_t kStride = 0x9E3779B97F4A7C15;

}  // namespace

std::vector<StandardScan> SelectScans(const std::vector<std::string>& names, uint32_t spots) {
  std::vector<StandardScan> scans;
  for (StandardScan scan : kStandardScans) {
    scan.spots = spots;
    if (names.empty() || std::ranges::find(names, scan.name) != names.end()) scans.push_back(scan);
  }
  return scans;
}

std::string StandardPoni() {
  return "# The geometry of the scans from `powder simulate`\n"
         "poni_version: 2.1\n"
         "Detector: Eiger2CdTe_4M\n"
         "Detector_config: {\"orientation\": 3}\n"
         "Distance: 0.139514\n"
         "Poni1: 0.083859\n"
         "Poni2: 0.079374\n"
         "Rot1: -0.003337\n"
         "Rot2: -0.000946\n"
         "Rot3: -0.000851\n"
         "Wavelength: 2.844011e-11\n";
}

absl::StatusOr<Simulator> Simulator::Create() {
  POWDERD_ASSIGN_OR_RETURN(PixelMap map, MapPixels(StandardPoni()));
  const std::vector<uint16_t> profile = ProfileLevels(std::ranges::max(map.q));

  Simulator simulator;
  simulator.mask_ = {{map.shape.rows, map.shape.columns}, std::move(map.mask)};
  std::vector<double>& rates = simulator.level_rates_;
  const int top_level = std::ranges::max(profile);
  for (int level = 0; level <= top_level; ++level) {
    rates.push_back(std::exp(level / kLevelsPerEFold));
  }
  double total = 0;
  simulator.pixel_levels_.reserve(map.q.size());
  for (const double q : map.q) {
    const uint16_t level = profile[std::lround(q / kProfileStep)];
    simulator.pixel_levels_.push_back(level);
    total += rates[level];
  }
  for (double& rate : rates) rate *= static_cast<double>(map.q.size()) / total;
  return simulator;
}

template <typename Pixel>
void Simulator::AddSpots(const StandardScan& scan, uint64_t state,
                         std::vector<Pixel>& pixels) const {
  const auto uniform = [&state] {
    return static_cast<double>(Mix(state += kStride) >> 11) * 0x1p-53;
  };
  const int64_t rows = mask_.shape.rows;
  const int64_t columns = mask_.shape.columns;
  for (uint32_t made = 0; made < scan.spots;) {
    const double y = kSpotReach + uniform() * static_cast<double>(rows - 2 * kSpotReach - 1);
    const double x = kSpotReach + uniform() * static_cast<double>(columns - 2 * kSpotReach - 1);
    const int64_t row = std::lround(y);
    const int64_t column = std::lround(x);
    const double rate = level_rates_[pixel_levels_[row * columns + column]];
    if (rate < kRingRate || mask_.pixels[row * columns + column] != 0) continue;
    ++made;
    const double height = kLowestSpot * std::pow(kHighestSpot / kLowestSpot, uniform()) *
                          std::sqrt(1 + rate * scan.mean_counts);
    for (int64_t r = row - kSpotReach; r <= row + kSpotReach; ++r) {
      for (int64_t c = column - kSpotReach; c <= column + kSpotReach; ++c) {
        if (mask_.pixels[r * columns + c] != 0) continue;
        const double distance = std::hypot(static_cast<double>(r) - y, static_cast<double>(c) - x);
        Pixel& pixel = pixels[r * columns + c];
        const double counts = pixel + height * std::exp(-distance * distance / 2) + uniform();
        pixel = static_cast<Pixel>(std::min(counts, std::numeric_limits<Pixel>::max() - 2.0));
      }
    }
  }
}

std::vector<client::SharedBytes> Simulator::Frames(const StandardScan& scan, uint64_t seed,
                                                   uint64_t first, size_t count) const {
  std::vector<PoissonTable> tables;
  for (const double rate : level_rates_) tables.emplace_back(rate * scan.mean_counts);

  const auto simulate = [&]<typename Pixel>(std::vector<Pixel> pixels, uint64_t frame) {
    const Pixel gap = scan.gaps_at_maximum ? std::numeric_limits<Pixel>::max() : 0;
    uint64_t state = Mix(Mix(seed + kStride) + frame);
    for (size_t p = 0; p < pixels.size(); ++p) {
      state += kStride;
      pixels[p] = mask_.pixels[p] != 0 ? gap : tables[pixel_levels_[p]].Draw(Mix(state) >> 32);
    }
    AddSpots(scan, state, pixels);
    const ByteSpan bytes(reinterpret_cast<const uint8_t*>(pixels.data()),
                         pixels.size() * sizeof(Pixel));
    return client::SharedBytes::From(EncodeBitshuffleLz4(bytes, sizeof(Pixel)));
  };
  std::vector<client::SharedBytes> chunks(count);
  ParallelFor(count, [&](size_t i) {
    chunks[i] = scan.pixel_type == client::PixelType::kUint16
                    ? simulate(std::vector<uint16_t>(pixel_levels_.size()), first + i)
                    : simulate(std::vector<uint32_t>(pixel_levels_.size()), first + i);
  });
  return chunks;
}

}  // namespace powderd::bench
