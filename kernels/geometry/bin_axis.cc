#include "kernels/geometry/bin_axis.h"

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

bool BinAxis::usable() const { return std::isnormal(width_) && width_ > 0; }

std::vector<double> BinAxis::Centers(double scale) const {
  std::vector<double> centers(bins_);
  for (uint32_t bin = 0; bin < bins_; ++bin) {
    centers[bin] = (range_.low + (bin + 0.5) * width_) * scale;
  }
  return centers;
}

Range AzimuthRange(Range degrees) {
  const double low = HalfTurns(degrees.low) * std::numbers::pi;
  const double high = HalfTurns(degrees.high) * std::numbers::pi;
  // Rounding must not turn a whole circle, such as 0.1 to 360.1, into a sliver.
  if (std::abs(std::abs(degrees.high - degrees.low) - 360) < 1e-9) return {low, low + kTurn};
  return {low, high > low ? high : high + kTurn};
}

}  // namespace powderd
