#include "kernels/geometry/bin_axis.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace powderd {
namespace {

constexpr double kStretch = 1.0 + std::numeric_limits<float>::epsilon();

// To [-1, 1) half turns.
double HalfTurns(double degrees) {
  double half_turns = std::fmod(degrees / 180, 2);
  if (half_turns < 0) half_turns += 2;
  return half_turns >= 1 ? half_turns - 2 : half_turns;
}

}  // namespace

BinAxis::BinAxis(Range range, uint32_t bins, bool crops)
    : range_(range),
      bins_(bins),
      crops_(crops),
      end_(range.high > 0 ? range.high * kStretch : range.high / kStretch),
      width_((end_ - range.low) / bins) {}

BinAxis::BinAxis(std::span<const double> edges)
    : BinAxis({edges.front(), edges.back()}, edges.size() - 1, /*crops=*/true) {
  end_ = edges.back();
  edges_ = edges;
}

BinAxis BinAxis::HalfOpen(Range range) {
  BinAxis axis(range, 1, /*crops=*/true);
  axis.end_ = range.high;
  axis.width_ = range.high - range.low;
  return axis;
}

bool BinAxis::usable() const { return std::isnormal(width_) && width_ > 0; }

double BinAxis::AmongEdges(double value) const {
  const auto low = std::upper_bound(edges_.begin() + 1, edges_.end() - 1, value) - 1;
  const auto bin = static_cast<double>(low - edges_.begin());
  const double coordinate = bin + (value - *low) / (low[1] - *low);
  // Rounding must not carry a value into the next bin, and the last bin holds its upper edge.
  return value <= range_.high ? std::min(coordinate, std::nextafter(bin + 1, 0.0)) : coordinate;
}

Range AzimuthRange(Range degrees) {
  const double low = HalfTurns(degrees.low) * std::numbers::pi;
  const double high = HalfTurns(degrees.high) * std::numbers::pi;
  // Rounding must not turn a whole circle, such as 0.1 to 360.1, into a sliver.
  if (std::abs(std::abs(degrees.high - degrees.low) - 360) < 1e-9) return {low, low + kTurn};
  return {low, high > low ? high : high + kTurn};
}

}  // namespace powderd
