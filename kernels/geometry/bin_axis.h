// The bins along the radial or the azimuthal coordinate.
#pragma once

#include <cstdint>
#include <numbers>
#include <optional>
#include <span>
#include <vector>

#include "kernels/geometry/build_geometry.h"

namespace powderd {

inline constexpr double kTurn = 2 * std::numbers::pi;

class BinAxis {
 public:
  // As in pyFAI, the last bin ends a float's rounding step above `range.high`, so as to hold it.
  BinAxis(Range range, uint32_t bins, bool crops);
  // Bins with these rising edges, which must outlive the axis. It crops.
  explicit BinAxis(std::span<const double> edges);
  // One bin that leaves `range.high` to its neighbour.
  static BinAxis HalfOpen(Range range);

  const Range& range() const { return range_; }
  double end() const { return end_; }
  uint32_t bins() const { return bins_; }
  // Whether what lies beyond the ends is left out. If not, the axis is meant to hold every pixel,
  // and its end bins take any overhang.
  bool crops() const { return crops_; }
  // False if the range is too narrow or too wide to cut into bins.
  bool usable() const;

  // Bin k reaches from coordinate k up to k + 1. Past the ends, bins like the end ones follow.
  double Coordinate(double value) const {
    return edges_.empty() ? (value - range_.low) / width_ : AmongEdges(value);
  }
  // The reverse, for equal bins.
  double Value(double coordinate) const { return range_.low + coordinate * width_; }

 private:
  double AmongEdges(double value) const;

  Range range_;
  uint32_t bins_;
  bool crops_;
  double end_;
  double width_;
  std::span<const double> edges_;  // Empty for equal bins.
};

// Takes a range of chi in degrees to radians, with its low end in [-pi, pi) and its high end at
// most a turn above that.
Range AzimuthRange(Range degrees);

// The bins of a geometry, or of one of its sectors.
struct BinLayout {
  BinAxis radial;
  std::optional<BinAxis> azimuthal;  // Set for a cake, and with one bin for a sector's pattern.
  bool reaches_cut = false;          // The user's azimuth range touches or crosses 180 degrees.

  // Calls `visit` with each multiple of a turn that may bring a part of the pixel at `chi` onto the
  // azimuthal axis. A pixel can reach both ends of a sector, but is on a whole turn only once.
  template <typename Visit>
  void ForEachTurn(double chi, const Visit& visit) const {
    if (!reaches_cut || !azimuthal) return visit(0.0);
    if (!azimuthal->crops()) {
      const double start = azimuthal->range().low;
      return visit(start > -std::numbers::pi && chi < start ? kTurn : 0.0);
    }
    for (const double turns : {-1, 0, 1, 2}) visit(turns * kTurn);
  }
};

}  // namespace powderd
