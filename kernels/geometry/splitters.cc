#include "kernels/geometry/splitters.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace powderd {
namespace {

using Quad = std::array<double, 4>;

// Four of them, from corner `first` on.
Quad StoredCorners(const PixelPositions& positions, const CoordinateGrid& grid, const Cell& pixel,
                   uint32_t first) {
  if (positions.own_corners > 0) {
    const float* own = &grid.corners[pixel.index * positions.own_corners + first];
    return {own[0], own[1], own[2], own[3]};
  }
  const float* top = &grid.corners[pixel.index + pixel.row];
  const float* bottom = top + positions.shape.columns + 1;
  return {top[0], bottom[0], bottom[1], top[1]};
}

Range Span(const Quad& quad) {
  return {std::min(std::min(quad[0], quad[1]), std::min(quad[2], quad[3])),
          std::max(std::max(quad[0], quad[1]), std::max(quad[2], quad[3]))};
}

double Mean(const Quad& quad) { return 0.25 * (quad[0] + quad[1] + quad[2] + quad[3]); }

Quad Corners(const PixelPositions& positions, const CoordinateGrid& grid, const Cell& pixel,
             uint32_t first = 0) {
  Quad corners = StoredCorners(positions, grid, pixel, first);
  if (grid.jumps) {
    const double side = grid.centers.empty() ? Mean(corners) : grid.centers[pixel.index];
    for (double& corner : corners) corner = std::copysign(corner, side);
  }
  return corners;
}

// False for a pixel on the beam in units of d, which has no place among the bins.
bool IsBounded(const Range& coordinates) {
  return coordinates.low > -0x1p63 && coordinates.high < 0x1p63;
}

// Whether a box or an outline has no part on the axis. A point on the low end has.
bool Misses(const Range& coordinates, const BinAxis& axis) {
  if (!IsBounded(coordinates) || coordinates.low >= axis.bins()) return true;
  return axis.crops() ? coordinates.low < 0 && coordinates.high <= 0 : coordinates.high <= -1;
}

// The bins from the whole part of one coordinate to that of the other, as far as they exist.
BinSpan BoxBins(const Range& box, const BinAxis& axis) {
  if (Misses(box, axis)) return {};
  const auto first = static_cast<uint32_t>(std::max(box.low, 0.0));
  const auto last = static_cast<uint32_t>(std::clamp(box.high, 0.0, axis.bins() - 1.0));
  return {first, last - first + 1};
}

// The least span that holds both. `b` is not empty.
BinSpan Join(BinSpan a, BinSpan b) {
  if (a.count == 0) return b;
  const uint32_t first = std::min(a.first, b.first);
  return {first, std::max(a.first + a.count, b.first + b.count) - first};
}

// A box on an axis that it does not miss. Its share of a bin is Length(bin) / width().
class BoxShares {
 public:
  BoxShares(const Range& box, const BinAxis& axis)
      : box_(box),
        bins_(BoxBins(box, axis)),
        inside_(axis.crops()
                    ? Range{std::max(box.low, 0.0), std::min<double>(box.high, axis.bins())}
                    : box),
        whole_(bins_.count == 1 && inside_.low == box.low && inside_.high == box.high) {}

  BinSpan bins() const { return bins_; }
  double width() const { return whole_ ? 1 : box_.high - box_.low; }
  // In bin `i` of bins().
  double Length(uint32_t i) const {
    if (whole_) return 1;
    const double start = bins_.first + i;
    return (i + 1 == bins_.count ? inside_.high : start + 1) - (i == 0 ? inside_.low : start);
  }

 private:
  Range box_;
  BinSpan bins_;
  Range inside_;
  bool whole_;
};

// Whether the cut at 180 degrees runs through an outline, which has corners near both -pi and pi
// then, and is turned inside out.
bool IsCut(const PixelPositions& positions, const Outline& outline) {
  if (!positions.azimuthal.periodic || positions.azimuthal.jumps) return false;
  const Quad& r = outline.radial;
  const Quad& chi = outline.chi;
  if (positions.winding == 0 || positions.own_corners > 0) {
    const Range span = Span(chi);
    const double width = span.high - span.low;
    // Corners that were given may run either way round, so their width decides where it is clear.
    const bool clear = width < kTurn / 8 || width > kTurn * 7 / 8;
    if (positions.winding == 0 || clear) return width > kTurn / 2;
  }
  // The lopsided area is pyFAI's; it decides the pixels next to the beam.
  const double area = 0.5 * ((r[2] - r[0]) * (chi[3] - chi[1])) - (chi[2] - chi[0]) * (r[3] - r[1]);
  return area * positions.winding < 0;
}

// Brings the corners of a pixel on the cut to one side.
Outline UnwrappedOutline(const PixelPositions& positions, const Cell& pixel) {
  Outline outline{Corners(positions, positions.radial, pixel),
                  Corners(positions, positions.azimuthal, pixel)};
  if (!IsCut(positions, outline)) return outline;
  Quad& chi = outline.chi;
  for (double& angle : chi) angle += angle < 0 ? kTurn : 0;
  if (Mean(chi) > std::numbers::pi) {
    for (double& angle : chi) angle -= kTurn;
  }
  return outline;
}

// An edge of an outline, as chi against the radial coordinate.
struct Line {
  double slope;
  double intercept;

  // The signed area below the line from `a` to `b`.
  template <typename T>
  double Area(T a, T b) const {
    return (b - a) * (0.5 * slope * (b + a) + intercept);
  }
};

Line ExactLine(const Outline& outline, size_t start, size_t stop) {
  const double slope =
      (outline.chi[stop] - outline.chi[start]) / (outline.radial[stop] - outline.radial[start]);
  return {slope, outline.chi[start] - slope * outline.radial[start]};
}

Line RoundedLine(const Outline& outline, size_t start, size_t stop) {
  const auto slope = static_cast<float>(ExactLine(outline, start, stop).slope);
  return {slope, static_cast<float>(outline.chi[stop] - slope * outline.radial[stop])};
}

// Calls `visit(i, line, a, b)` for each stretch of the outline, from a to b, that lies within bin
// `i` of `window`.
template <Line kEdge(const Outline&, size_t, size_t), typename Visit>
void ForEachStretch(const Outline& outline, Window window, const Visit& visit) {
  const auto origin = static_cast<double>(window.first);
  const auto bin_of = [&](double coordinate) {
    return static_cast<uint32_t>(
        std::clamp(std::floor(coordinate) - origin, 0.0, window.count - 1.0));
  };
  for (size_t start = 0; start < 4; ++start) {
    const size_t stop = (start + 1) % 4;
    const double from = outline.radial[start];
    const double to = outline.radial[stop];
    if (from == to) continue;
    const Range reach{std::min(from, to), std::max(from, to)};
    const Line line = kEdge(outline, start, stop);
    const uint32_t first = bin_of(reach.low);
    const uint32_t last = bin_of(reach.high);
    for (uint32_t i = first; i <= last; ++i) {
      const double low = i == first ? reach.low : origin + i;
      const double high = i == last ? reach.high : origin + i + 1;
      visit(i, line, from < to ? low : high, from < to ? high : low);
    }
  }
}

// Scales areas to a total of 1. A pixel with no area has no weight.
void Normalize(std::span<float> areas) {
  double total = 0;
  double magnitude = 0;
  for (const double area : areas) {
    total += area;
    magnitude += std::abs(area);
  }
  const bool has_area = std::abs(total) > 1e-12 * magnitude;
  const double scale = 1 / total;
  for (float& area : areas) area = has_area ? static_cast<float>(area * scale) : 0;
}

// Areas are rounded bin by bin, so pyFAI's shares take bins beyond the ends. The margin bounds the
// work for a pixel that is far wider than the range.
Window WindowOf(const Range& coordinates, const BinAxis& axis) {
  constexpr double kMargin = 64;
  if (Misses(coordinates, axis)) return {};
  const double first = std::floor(std::max(coordinates.low, -kMargin));
  const double end = std::ceil(std::min(coordinates.high, axis.bins() + kMargin));
  return {static_cast<int64_t>(first), static_cast<uint32_t>(end - first)};
}

// The bins of a window that exist.
BinSpan Crop(Window window, const BinAxis& axis) {
  const int64_t first = std::max<int64_t>(window.first, 0);
  const int64_t end = std::min<int64_t>(window.first + window.count, axis.bins());
  return {static_cast<uint32_t>(first), static_cast<uint32_t>(end - first)};
}

// Turns corners into bins from the start of their window. An axis that does not crop clamps them.
Window PlaceCorners(const BinAxis& axis, Quad& corners) {
  const Range& range = axis.range();
  if (const Range span = Span(corners); span.high < range.low || span.low >= axis.end()) return {};
  for (double& corner : corners) {
    corner = axis.crops()
                 ? axis.Coordinate(corner)
                 : std::min<double>(axis.Coordinate(std::clamp(corner, range.low, range.high)),
                                    axis.bins());
  }
  const Window window = WindowOf(Span(corners), axis);
  for (double& corner : corners) corner -= static_cast<double>(window.first);
  return window;
}

bool HasNan(const Outline& outline) { return std::isnan(Mean(outline.radial) + Mean(outline.chi)); }

}  // namespace

Range Extent(const PixelPositions& positions, const CoordinateGrid& grid, const Cell& pixel) {
  if (grid.centers.empty()) return Span(Corners(positions, grid, pixel));
  const double center = grid.centers[pixel.index];
  double reach = 0;
  const auto take = [&](uint32_t first) {
    for (const double corner : Corners(positions, grid, pixel, first)) {
      const double distance = std::abs(corner - center);
      reach = std::max(reach, grid.periodic ? std::min(distance, kTurn - distance) : distance);
    }
  };
  if (!grid.corners.empty()) {
    take(0);
    if (positions.own_corners > 4) take(positions.own_corners - 4);
  }
  return {center - reach, center + reach};
}

Footprint BoxSplitter::Cover(const Cell& pixel) {
  const Range radial = Extent(positions_, positions_.radial, pixel);
  radial_ = {layout_.radial.Coordinate(radial.low), layout_.radial.Coordinate(radial.high)};
  Footprint footprint{.radial = BoxBins(radial_, layout_.radial)};
  if (!layout_.azimuthal || footprint.radial.count == 0) return footprint;

  const BinAxis& axis = *layout_.azimuthal;
  const Range chi = Extent(positions_, positions_.azimuthal, pixel);
  footprint.azimuthal = {};
  chi_.clear();
  layout_.ForEachTurn(positions_.azimuthal.centers[pixel.index], [&](double turn) {
    const Range box{axis.Coordinate(chi.low + turn), axis.Coordinate(chi.high + turn)};
    if (Misses(box, axis)) return;
    chi_.push_back(box);
    footprint.azimuthal = Join(footprint.azimuthal, BoxBins(box, axis));
  });
  return footprint;
}

void BoxSplitter::Weigh(const Footprint& footprint, std::span<float> weights) const {
  const BoxShares radial(radial_, layout_.radial);
  const auto add_row = [&](size_t row, double height, double chi_length) {
    const double density = 1 / (radial.width() * height);
    for (uint32_t i = 0; i < footprint.radial.count; ++i) {
      weights[row * footprint.radial.count + i] +=
          static_cast<float>(density * radial.Length(i) * chi_length);
    }
  };
  if (!layout_.azimuthal) return add_row(0, 1, 1);
  for (const Range& box : chi_) {
    const BoxShares chi(box, *layout_.azimuthal);
    for (uint32_t j = 0; j < chi.bins().count; ++j) {
      add_row(chi.bins().first + j - footprint.azimuthal.first, chi.width(), chi.Length(j));
    }
  }
}

Footprint OutlineSplitter::Cover(const Cell& pixel) {
  outline_ = UnwrappedOutline(positions_, pixel);
  if (HasNan(outline_)) return {};
  for (double& corner : outline_.radial) corner = layout_.radial.Coordinate(corner);
  const Range span = Span(outline_.radial);
  if (Misses(span, layout_.radial)) return {};
  // As in pyFAI, an outline that ends on a boundary covers the next bin too.
  window_ = WindowOf({span.low, std::floor(span.high) + 1}, layout_.radial);
  return {.radial = Crop(window_, layout_.radial)};
}

void OutlineSplitter::Weigh(const Footprint& footprint, std::span<float> weights) {
  if (window_.count == 1) {
    weights[0] = 1;
    return;
  }
  // Areas add up in floats, as in pyFAI. They nearly cancel, so doubles would differ by 1e-4.
  areas_.assign(window_.count, 0);
  const auto add = [&](uint32_t i, const Line& line, double a, double b) {
    areas_[i] = static_cast<float>(areas_[i] + line.Area(a, b));
  };
  ForEachStretch<ExactLine>(outline_, window_, add);
  const std::span<float> inside =
      std::span(areas_).subspan(footprint.radial.first - window_.first, weights.size());
  Normalize(layout_.radial.crops() ? areas_ : inside);
  std::ranges::copy(inside, weights.begin());
}

Footprint CakeOutlineSplitter::Cover(const Cell& pixel) {
  Outline outline = UnwrappedOutline(positions_, pixel);
  if (HasNan(outline)) return {};
  radial_ = PlaceCorners(layout_.radial, outline.radial);
  if (radial_.count == 0) return {};

  Footprint footprint{Crop(radial_, layout_.radial), {}};
  placements_.clear();
  layout_.ForEachTurn(Mean(outline.chi), [&](double turn) {
    Outline turned = outline;
    for (double& angle : turned.chi) angle += turn;
    const Window window = PlaceCorners(azimuthal_, turned.chi);
    if (window.count == 0) return;
    placements_.push_back({turned, window});
    footprint.azimuthal = Join(footprint.azimuthal, Crop(window, azimuthal_));
  });
  return footprint;
}

void CakeOutlineSplitter::Weigh(const Footprint& footprint, std::span<float> weights) {
  const size_t columns = footprint.radial.count;
  for (const Placement& placement : placements_) {
    Pour(placement);
    const BinSpan rows = Crop(placement.azimuthal, azimuthal_);
    for (uint32_t row = rows.first; row < rows.first + rows.count; ++row) {
      const size_t from = (row - placement.azimuthal.first) * radial_.count +
                          (footprint.radial.first - radial_.first);
      const size_t to = (row - footprint.azimuthal.first) * columns;
      for (size_t i = 0; i < columns; ++i) weights[to + i] += areas_[from + i];
    }
  }
}

void CakeOutlineSplitter::Pour(const Placement& placement) {
  // pyFAI does not clip the polygon. It pours the area below each stretch into the chi bins from
  // the lowest up. All is in floats, but for the ends of an edge that meets no bin boundary.
  const size_t columns = radial_.count;
  areas_.assign(columns * placement.azimuthal.count, 0);
  // Where the outline leaves the window, the lowest bin has no floor and the highest no lid.
  const Range chi = Span(placement.outline.chi);
  const size_t lidded = areas_.size() - (chi.high > placement.azimuthal.count ? columns : 0);
  const auto pour = [&](uint32_t bin, const Line& line, double a, double b) {
    const bool inside = std::min(a, b) > bin && std::max(a, b) < bin + 1.0;
    const double area = inside ? line.Area<double>(a, b) : line.Area<float>(a, b);
    const auto width = static_cast<float>(std::abs(b - a));
    const bool negative = chi.low < 0 ? b < a : area < 0;
    auto left = static_cast<float>(negative ? -area : area);
    for (size_t entry = bin; entry < areas_.size() && std::abs(left) > 0; entry += columns) {
      const float poured = entry < lidded ? std::min(width, left) : left;
      areas_[entry] += negative ? -poured : poured;
      left -= poured;
    }
  };
  ForEachStretch<RoundedLine>(placement.outline, {0, radial_.count}, pour);
  Normalize(areas_);
}

}  // namespace powderd
