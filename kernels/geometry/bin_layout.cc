#include "kernels/geometry/bin_layout.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <optional>
#include <string>

#include "kernels/base/status_macros.h"
#include "kernels/geometry/bulk.h"
#include "kernels/geometry/refusals.h"
#include "kernels/geometry/splitters.h"

namespace powderd {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Range Union(const Range& a, const Range& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

// One of the two directions.
struct Direction {
  const char* name;
  const CoordinateGrid& grid;
  Coordinate ranged;  // With the unit of the user's ranges.
  std::optional<Range> asked;
  std::optional<Range> span;  // Of all parts.

  Range InUnit(const Range& range) const {
    return {ranged.InUnit(range.low), ranged.InUnit(range.high)};
  }
};

Direction Radial(const Coverage& coverage) {
  const Binning& binning = coverage.binning;
  return {"radial", coverage.positions.radial, binning.radial, binning.radial_range,
          binning.part.value_or(Part()).radial_span};
}

Direction Azimuthal(const Coverage& coverage) {
  const Binning& binning = coverage.binning;
  Coordinate ranged = binning.azimuthal;
  if (ranged.unit.periodic()) ranged.unit = {"degrees", ranged.unit.space, 360 / kTurn};
  return {"azimuth", coverage.positions.azimuthal, ranged, binning.azimuth_range,
          binning.part.value_or(Part()).azimuth_span};
}

// What the finite extents of the unmasked pixels cover.
Range Covered(const Coverage& coverage, const Direction& direction) {
  constexpr Range kNothing{kInfinity, -kInfinity};
  const std::vector<Range> parts = MapPieces(coverage.mask.size(), [&](const Piece& piece) {
    Range part = kNothing;
    ForEachCell(piece, coverage.positions.shape.columns, [&](const Cell& pixel) {
      if (coverage.mask[pixel.index] != 0) return;
      const Range extent = Extent(coverage.positions, direction.grid, pixel);
      if (std::isfinite(extent.high - extent.low)) part = Union(part, extent);
    });
    return part;
  });
  const Range covered = std::accumulate(parts.begin(), parts.end(), kNothing, Union);
  constexpr double kPi = std::numbers::pi_v<float>;
  if (direction.grid.periodic) return {std::max(covered.low, -kPi), std::min(covered.high, kPi)};
  const bool positive = direction.ranged.unit.positive() && !direction.ranged.log;
  return {positive ? std::max(covered.low, 0.0) : covered.low, covered.high};
}

// For each degree, what the unmasked pixels with their middle in it cover.
std::vector<Range> CoveredByDegree(const Coverage& coverage, const Direction& direction) {
  constexpr size_t kDegrees = 360;
  std::vector<Range> all(kDegrees, {kInfinity, -kInfinity});
  const auto parts = MapPieces(coverage.mask.size(), [&](const Piece& piece) {
    std::vector<Range> part = all;
    ForEachCell(piece, coverage.positions.shape.columns, [&](const Cell& pixel) {
      if (coverage.mask[pixel.index] != 0) return;
      Range extent = Extent(coverage.positions, direction.grid, pixel);
      if (!std::isfinite(extent.high - extent.low)) return;
      // Its corners lie on both sides of the cut.
      if (extent.high - extent.low > kTurn / 2) extent = {extent.high, extent.low + kTurn};
      const double turns = (extent.low + extent.high) / 2 / kTurn + 0.5;
      const double whole = std::floor(turns);
      Range& its = part[std::min(static_cast<size_t>((turns - whole) * kDegrees), kDegrees - 1)];
      its = Union(its, {extent.low - whole * kTurn, extent.high - whole * kTurn});
    });
    return part;
  });
  for (const std::vector<Range>& part : parts)
    std::ranges::transform(all, part, all.begin(), Union);
  return all;
}

// As Covered(), but round the ring it is all except the widest gap, and so may end past pi.
Range Fan(const Coverage& coverage, const Direction& direction) {
  Range fan = Covered(coverage, direction);
  if (!direction.grid.periodic) return fan;
  std::vector<Range> parts = CoveredByDegree(coverage, direction);
  std::erase_if(parts, [](const Range& part) { return part.low > part.high; });
  std::ranges::sort(parts, {}, &Range::low);
  double widest = std::max(kTurn - (fan.high - fan.low), 0.0);
  double end = parts.empty() ? 0 : parts[0].high;
  for (const Range& part : parts) {
    if (part.low - end > widest) {
      widest = part.low - end;
      fan = {part.low, end + kTurn};
    }
    end = std::max(end, part.high);
  }
  return fan;
}

Range Automatic(const Coverage& coverage, const Direction& direction) {
  if (!direction.span) return Covered(coverage, direction);
  return {direction.ranged.From(direction.span->low), direction.ranged.From(direction.span->high)};
}

absl::StatusOr<BinAxis> Checked(const Direction& direction, const BinAxis& axis) {
  const Range& range = axis.range();
  if (axis.usable() && range.low <= range.high &&
      std::isfinite(direction.ranged.InUnit(axis.end()))) {
    return axis;
  }
  return Invalid(DescribeRange(direction.name, direction.InUnit(range)), " cannot be cut into ",
                 axis.bins(), " bins; check the PONI, or give another range");
}

// For a coordinate that does not wrap, or for one whose range is automatic.
absl::StatusOr<BinAxis> StraightAxis(const Coverage& coverage, const Direction& direction,
                                     uint32_t bins) {
  const Range asked = direction.asked.value_or(Range{-kInfinity, kInfinity});
  Range range{direction.ranged.From(asked.low), direction.ranged.From(asked.high)};
  if (std::isinf(asked.low) || std::isinf(asked.high)) {
    const Range covered = Automatic(coverage, direction);
    if (std::isinf(asked.low)) range.low = covered.low;
    if (std::isinf(asked.high)) range.high = covered.high;
    if (direction.asked && range.low >= range.high) return coverage.NoPixelInRanges();
  }
  return Checked(direction, {range, bins, /*crops=*/direction.asked.has_value()});
}

// Gives `layout` an azimuthal axis of `bins` over the range that is asked for.
absl::Status AddAzimuth(const Coverage& coverage, const Direction& direction, uint32_t bins,
                        BinLayout& layout) {
  if (!direction.asked || !direction.grid.periodic) {
    POWDERD_ASSIGN_OR_RETURN(layout.azimuthal, StraightAxis(coverage, direction, bins));
    return absl::OkStatus();
  }
  Range degrees = *direction.asked;
  if (std::isinf(degrees.low) || std::isinf(degrees.high)) {
    const Range chi = Automatic(coverage, direction);
    const Range covered{std::max(chi.low / kTurn * 360, -180.0),
                        std::min(chi.high / kTurn * 360, 180.0)};
    if (std::isinf(degrees.low)) degrees.low = std::max(covered.low, degrees.high - 360);
    if (std::isinf(degrees.high)) degrees.high = std::min(covered.high, degrees.low + 360);
    if (degrees.low >= degrees.high) return coverage.NoPixelInRanges();
  }
  const Range sector = AzimuthRange(degrees);
  const bool crops = BinAxis(sector, bins, /*crops=*/true).end() < sector.low + kTurn;
  layout.reaches_cut = sector.low <= -kTurn / 2 || sector.high >= kTurn / 2;
  POWDERD_ASSIGN_OR_RETURN(layout.azimuthal, Checked(direction, {sector, bins, crops}));
  return absl::OkStatus();
}

}  // namespace

Part Coverage::Spans() const {
  const Direction radial = Radial(*this);
  const Direction azimuthal = Azimuthal(*this);
  Part spans{.radial_span = radial.InUnit(Covered(*this, radial)), .azimuth_span = {}};
  if (!azimuthal.grid.centers.empty() || !azimuthal.grid.corners.empty()) {
    spans.azimuth_span = azimuthal.InUnit(Covered(*this, azimuthal));
  }
  return spans;
}

absl::Status Coverage::NoPixelInRanges() const {
  const auto covered = [&](const Direction& direction) {
    const Range range = direction.InUnit(Fan(*this, direction));
    return absl::StrCat(range.low, " to ", range.high, " ", direction.ranged.unit.name);
  };
  std::string asked = binning.radial_range ? DescribeRange("radial", *binning.radial_range) : "";
  std::string there = covered(Radial(*this));
  if (binning.azimuth_range || !binning.sectors.empty()) {
    absl::StrAppend(
        &asked, asked.empty() ? "" : " and ",
        binning.azimuth_range ? DescribeRange("azimuth", *binning.azimuth_range) : "any sector");
    absl::StrAppend(&there, " and ", covered(Azimuthal(*this)));
  }
  return Invalid("no pixel lies in ", asked.empty() ? "any bin" : asked,
                 ": the unmasked pixels cover ", there);
}

absl::StatusOr<std::vector<BinLayout>> Coverage::Layouts(std::span<const double> edges) const {
  POWDERD_ASSIGN_OR_RETURN(const BinAxis radial,
                           edges.empty() ? StraightAxis(*this, Radial(*this), binning.bins)
                                         : Checked(Radial(*this), BinAxis(edges)));
  std::vector<BinLayout> layouts(std::max<size_t>(binning.sectors.size(), 1),
                                 {radial, std::nullopt});
  Direction direction = Azimuthal(*this);
  if (binning.azimuth_bins || binning.azimuth_range) {
    BinLayout& layout = layouts.front();
    POWDERD_RETURN_IF_ERROR(AddAzimuth(*this, direction, binning.azimuth_bins.value_or(1), layout));
    // A pattern of the whole turn is a plain one.
    if (!binning.azimuth_bins && layout.azimuthal && !layout.azimuthal->crops()) {
      layout.azimuthal.reset();
    }
  }
  for (size_t i = 0; i < binning.sectors.size(); ++i) {
    direction.asked = binning.sectors[i];
    POWDERD_RETURN_IF_ERROR(AddAzimuth(*this, direction, 1, layouts[i]));
    std::optional<BinAxis>& axis = layouts[i].azimuthal;
    // A centre on the line between two sectors counts once.
    if (binning.split == Split::kNo && axis && axis->crops())
      axis = BinAxis::HalfOpen(axis->range());
  }
  return layouts;
}

}  // namespace powderd
