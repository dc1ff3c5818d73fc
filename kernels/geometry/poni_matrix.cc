#include "kernels/geometry/poni_matrix.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/base/status_macros.h"
#include "kernels/geometry/assemble_matrix.h"
#include "kernels/geometry/bin_axis.h"
#include "kernels/geometry/bulk.h"
#include "kernels/geometry/positions.h"
#include "kernels/geometry/refusals.h"
#include "kernels/geometry/splitters.h"

namespace powderd {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::string Describe(const char* name, const Range& range) {
  return absl::StrCat("the ", name, " range ", range.low, " to ", range.high);
}

// Returns the range, or nothing if both of its ends are automatic.
absl::StatusOr<std::optional<Range>> CheckRange(const char* name,
                                                const std::optional<Range>& range) {
  if (!range) return range;
  if (std::isnan(range->low) || std::isnan(range->high)) {
    return Invalid(Describe(name, *range), " holds a NaN");
  }
  if (range->low == range->high) return Invalid(Describe(name, *range), " is empty");
  if (std::isinf(range->low) && std::isinf(range->high)) return std::nullopt;
  return range;
}

bool IsFinite(const Range& range) { return std::isfinite(range.low) && std::isfinite(range.high); }

Range Union(const Range& a, const Range& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

// What the finite extents of the unmasked pixels cover, within `bounds`.
Range CoveredRange(const PixelPositions& positions, std::span<const uint8_t> mask,
                   Range (*extent_of)(const PixelPositions&, const Cell&), Range bounds) {
  constexpr Range kNothing{kInfinity, -kInfinity};
  const std::vector<Range> parts = MapPieces(mask.size(), [&](const Piece& piece) {
    Range part = kNothing;
    ForEachCell(piece, positions.shape.columns, [&](const Cell& pixel) {
      if (mask[pixel.index] != 0) return;
      const Range extent = extent_of(positions, pixel);
      if (std::isfinite(extent.high - extent.low)) part = Union(part, extent);
    });
    return part;
  });
  const Range covered = std::accumulate(parts.begin(), parts.end(), kNothing, Union);
  return {std::max(covered.low, bounds.low), std::min(covered.high, bounds.high)};
}

Range CoveredRadii(const PixelPositions& positions, std::span<const uint8_t> mask) {
  return CoveredRange(positions, mask, RadialExtent, {0, kInfinity});
}

Range CoveredDegrees(const PixelPositions& positions, std::span<const uint8_t> mask) {
  const Range chi = CoveredRange(positions, mask, ChiExtent, {-kTurn / 2, kTurn / 2});
  return {chi.low / kTurn * 360, chi.high / kTurn * 360};
}

absl::Status NoPixelInRanges(const PixelPositions& positions, const BinningOptions& options,
                             std::span<const uint8_t> mask) {
  const Range radii = CoveredRadii(positions, mask);
  std::string asked = options.radial_range ? Describe("radial", *options.radial_range) : "";
  std::string covered = absl::StrCat(radii.low * options.unit.scale, " to ",
                                     radii.high * options.unit.scale, " ", options.unit.name);
  if (options.azimuth_range) {
    const Range chi = CoveredDegrees(positions, mask);
    absl::StrAppend(&asked, asked.empty() ? "" : " and ",
                    Describe("azimuth", *options.azimuth_range));
    absl::StrAppend(&covered, " and ", chi.low, " to ", chi.high, " degrees");
  }
  return Invalid("no pixel lies in ", asked.empty() ? "any bin" : asked,
                 ": the unmasked pixels cover ", covered);
}

absl::StatusOr<BinAxis> CheckAxis(const char* name, const BinAxis& axis, double scale) {
  const Range& range = axis.range();
  if (axis.usable() && range.low <= range.high && std::isfinite(axis.end() * scale)) return axis;
  return Invalid(Describe(name, {range.low * scale, range.high * scale}), " cannot be cut into ",
                 axis.bins(), " bins; check the PONI, or give another range");
}

absl::StatusOr<BinAxis> RadialAxis(const PixelPositions& positions, const BinningOptions& options,
                                   std::span<const uint8_t> mask) {
  const Range asked = options.radial_range.value_or(Range{-kInfinity, kInfinity});
  Range range{asked.low / options.unit.scale, asked.high / options.unit.scale};
  if (!IsFinite(asked)) {
    const Range covered = CoveredRadii(positions, mask);
    if (std::isinf(asked.low)) range.low = covered.low;
    if (std::isinf(asked.high)) range.high = covered.high;
    if (options.radial_range && range.low >= range.high)
      return NoPixelInRanges(positions, options, mask);
  }
  return CheckAxis("radial", {range, options.bins, /*crops=*/options.radial_range.has_value()},
                   options.unit.scale);
}

absl::StatusOr<BinLayout> MakeLayout(const PixelPositions& positions, const BinningOptions& options,
                                     std::span<const uint8_t> mask) {
  POWDERD_ASSIGN_OR_RETURN(const BinAxis radial, RadialAxis(positions, options, mask));
  BinLayout layout{radial, std::nullopt};
  const uint32_t bins = options.azimuth_bins.value_or(1);
  Range sector;
  bool crops = false;
  if (options.azimuth_range) {
    Range degrees = *options.azimuth_range;
    if (!IsFinite(degrees)) {
      const Range covered = CoveredDegrees(positions, mask);
      if (std::isinf(degrees.low)) degrees.low = std::max(covered.low, degrees.high - 360);
      if (std::isinf(degrees.high)) degrees.high = std::min(covered.high, degrees.low + 360);
      if (degrees.low >= degrees.high) return NoPixelInRanges(positions, options, mask);
    }
    sector = AzimuthRange(degrees);
    crops = BinAxis(sector, bins, /*crops=*/true).end() < sector.low + kTurn;
    layout.reaches_cut = sector.low <= -kTurn / 2 || sector.high >= kTurn / 2;
  } else if (options.azimuth_bins) {
    constexpr double kPi = std::numbers::pi_v<float>;
    sector = CoveredRange(positions, mask, ChiExtent, {-kPi, kPi});
  }
  if (options.azimuth_bins || crops) {
    POWDERD_ASSIGN_OR_RETURN(layout.azimuthal,
                             CheckAxis("azimuth", {sector, bins, crops}, 360 / kTurn));
  }
  return layout;
}

template <typename Splitter>
absl::StatusOr<CscMatrix> SplitPixels(const PixelPositions& positions, const BinLayout& layout,
                                      std::span<const uint8_t> mask, uint64_t max_entries) {
  const auto count = [&](const Piece& piece) {
    Splitter splitter(positions, layout);
    uint64_t entries = 0;
    ForEachCell(piece, positions.shape.columns, [&](const Cell& pixel) {
      if (mask[pixel.index] == 0) entries += splitter.Cover(pixel).size();
    });
    return entries;
  };
  const auto fill = [&](const Piece& piece, uint32_t entry, CscMatrix& matrix) {
    Splitter splitter(positions, layout);
    const uint32_t radial_bins = layout.radial.bins();
    ForEachCell(piece, positions.shape.columns, [&](const Cell& pixel) {
      matrix.column_starts[pixel.index] = entry;
      if (mask[pixel.index] != 0) return;
      const Footprint footprint = splitter.Cover(pixel);
      if (footprint.size() == 0) return;
      splitter.Weigh(footprint, std::span(matrix.weights).subspan(entry, footprint.size()));
      for (uint32_t j = 0; j < footprint.azimuthal.count; ++j) {
        const uint32_t first =
            (footprint.azimuthal.first + j) * radial_bins + footprint.radial.first;
        for (uint32_t i = 0; i < footprint.radial.count; ++i) {
          matrix.bin_indices[entry++] = first + i;
        }
      }
    });
  };
  return AssembleMatrix(mask.size(), max_entries, count, fill);
}

std::vector<float> Radii(const PixelPositions& positions, const BinAxis& axis,
                         const CscMatrix& matrix) {
  std::vector<float> radii = LargeVector<float>(positions.shape.pixels());
  ForEachPiece(radii.size(), [&](const Piece& piece) {
    for (size_t pixel = piece.begin; pixel < piece.end; ++pixel) {
      const bool binned = matrix.column_starts[pixel] != matrix.column_starts[pixel + 1];
      radii[pixel] =
          binned ? static_cast<float>(axis.Coordinate(positions.radial.centers[pixel]) - 0.5)
                 : std::numeric_limits<float>::quiet_NaN();
    }
  });
  return radii;
}

}  // namespace

absl::StatusOr<BinningOptions> ReadBinningOptions(const PoniSource& source, const Poni& poni) {
  POWDERD_ASSIGN_OR_RETURN(const RadialUnit unit, FindRadialUnit(source.unit));
  if (unit.needs_wavelength() && !poni.wavelength) {
    return Invalid("PONI: the unit ", unit.name,
                   " needs a Wavelength; add one, or use 2th_deg or r_mm");
  }
  BinningOptions options{unit, source.split, source.bins, source.azimuth_bins, {}, {}};
  POWDERD_ASSIGN_OR_RETURN(const std::optional<Range> radial,
                           CheckRange("radial", source.radial_range));
  if (radial) {
    options.radial_range = {std::min(radial->low, radial->high),
                            std::max(radial->low, radial->high)};
  }
  POWDERD_ASSIGN_OR_RETURN(options.azimuth_range, CheckRange("azimuth", source.azimuth_range));
  if (const auto& azimuth = options.azimuth_range;
      azimuth && IsFinite(*azimuth) && std::abs(azimuth->high - azimuth->low) > 360 + 1e-9) {
    return Invalid(Describe("azimuth", *azimuth),
                   " is more than a turn; the whole turn is -180 to 180");
  }
  return options;
}

absl::Status BuildPoniMatrix(const Poni& poni, const Detector& detector,
                             const BinningOptions& options, std::span<const uint8_t> range_mask,
                             uint64_t max_entries, Geometry& geometry) {
  const bool full = options.split == Split::kFull;
  const PixelPositions positions =
      ComputePositions(poni, detector, options.unit.space,
                       {.centers = !full,
                        .corners = options.split != Split::kNo,
                        .chi = full || options.azimuth_bins || options.azimuth_range});
  POWDERD_ASSIGN_OR_RETURN(const BinLayout layout, MakeLayout(positions, options, range_mask));

  auto* split = SplitPixels<BoxSplitter>;
  if (full) {
    split = layout.azimuthal ? SplitPixels<CakeOutlineSplitter> : SplitPixels<OutlineSplitter>;
  }
  POWDERD_ASSIGN_OR_RETURN(geometry.matrix, split(positions, layout, geometry.mask, max_entries));
  if (std::ranges::all_of(geometry.matrix.weights, [](float weight) { return weight == 0; })) {
    return NoPixelInRanges(positions, options, geometry.mask);
  }
  geometry.radial = {options.unit.name, layout.radial.Centers(options.unit.scale)};
  if (options.split == Split::kNo && !options.azimuth_bins) {
    geometry.radii = Radii(positions, layout.radial, geometry.matrix);
  }
  if (options.azimuth_bins && layout.azimuthal) {
    geometry.azimuthal = {kAzimuthUnit, layout.azimuthal->Centers(360 / kTurn)};
  }
  return absl::OkStatus();
}

}  // namespace powderd
