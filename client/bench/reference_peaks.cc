#include "client/bench/reference_peaks.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace powderd::bench {
namespace {

// What a few operations in float32 may lose.
constexpr double kRounding = 1e-6;
constexpr double kSpreadTolerance = 1e-4;

struct Excess {
  double height = 0;  // Over the background.
  double noise = 0;
  double slack = 0;  // How far rounding may move the height.
  bool strong = false;
  bool doubtful = false;
};

class PeakFinder {
 public:
  PeakFinder(const Geometry& geometry, std::span<const double> counts,
             std::span<const BinReference> background, const client::PeakSearch& search)
      : geometry_(geometry), counts_(counts), background_(background), search_(search) {}

  // Its patch lies within the frame.
  std::optional<ExpectedPeak> PeakAt(int64_t row, int64_t column) const {
    const int64_t width = geometry_.shape.columns;
    const int64_t index = row * width + column;
    const Excess top = ExcessOf(index);
    if (!top.strong && !(top.doubtful && top.height > search_.snr * top.noise / 2)) return {};

    ExpectedPeak peak{.index = static_cast<uint32_t>(index)};
    const int64_t half = search_.patch / 2;
    uint32_t strong = 0;
    double variance = 0;
    Expected& sum = peak.intensity;
    for (int64_t down = -half; down <= half; ++down) {
      for (int64_t across = -half; across <= half; ++across) {
        const Excess pixel = ExcessOf(index + down * width + across);
        const bool near_tie =
            (down != 0 || across != 0) && std::abs(pixel.height - top.height) <= 2 * top.slack;
        peak.doubtful = peak.doubtful || pixel.doubtful || near_tie;
        if (pixel.height > top.height && !peak.doubtful) return {};
        sum.tolerance += pixel.slack;
        if (pixel.height <= 0) continue;
        strong += pixel.strong ? 1 : 0;
        sum.value += pixel.height;
        variance += pixel.noise * pixel.noise;
        peak.row.value += static_cast<double>(down) * pixel.height;
        peak.column.value += static_cast<double>(across) * pixel.height;
      }
    }
    if (strong < search_.connected && !peak.doubtful) return {};
    const auto centre = [&](int64_t pixel, double moment) {
      const double value = static_cast<double>(pixel) + moment / sum.value;
      return Expected{value, search_.patch * sum.tolerance / sum.value + kRounding * value};
    };
    peak.row = centre(row, peak.row.value);
    peak.column = centre(column, peak.column.value);
    peak.sigma = {std::sqrt(variance), kSpreadTolerance * std::sqrt(variance)};
    return peak;
  }

 private:
  Excess ExcessOf(int64_t pixel) const {
    if (std::isnan(counts_[pixel]) || std::isnan(geometry_.radii[pixel])) return {};
    const double radius =
        std::clamp<double>(geometry_.radii[pixel], 0, static_cast<double>(background_.size() - 1));
    const BinReference* below = &background_[static_cast<size_t>(radius)];
    const BinReference* above = &background_[static_cast<size_t>(std::ceil(radius))];
    if (std::isnan(below->intensity.value)) below = above;
    if (std::isnan(above->intensity.value)) above = below;
    if (std::isnan(below->intensity.value)) return {};

    const double part = radius - std::floor(radius);
    const double slope = above->intensity.value - below->intensity.value;
    const double mean = below->intensity.value + part * slope;
    const double spread = below->spread + part * (above->spread - below->spread);
    const double value =
        counts_[pixel] / (geometry_.normalization.empty() ? 1 : geometry_.normalization[pixel]);
    Excess excess{
        .height = value - mean,
        .noise = std::sqrt(spread * spread + search_.noise * search_.noise),
        .slack = kRounding * (std::abs(value) + std::abs(mean) + std::abs(slope) * (radius + 1))};
    const double needed = search_.snr * excess.noise;
    excess.strong = excess.height > 0 && excess.height >= needed;
    excess.doubtful = below->doubtful || above->doubtful ||
                      std::abs(excess.height) < excess.slack ||
                      std::abs(excess.height - needed) < excess.slack + kSpreadTolerance * needed;
    return excess;
  }

  const Geometry& geometry_;
  std::span<const double> counts_;
  std::span<const BinReference> background_;
  client::PeakSearch search_;
};

}  // namespace

std::vector<ExpectedPeak> FindPeaks(const Geometry& geometry, std::span<const double> counts,
                                    std::span<const BinReference> background,
                                    const client::PeakSearch& search) {
  const PeakFinder finder(geometry, counts, background, search);
  const int64_t half = search.patch / 2;
  std::vector<ExpectedPeak> peaks;
  for (int64_t row = half; row + half < geometry.shape.rows; ++row) {
    for (int64_t column = half; column + half < geometry.shape.columns; ++column) {
      if (const auto peak = finder.PeakAt(row, column)) peaks.push_back(*peak);
    }
  }
  return peaks;
}

}  // namespace powderd::bench
