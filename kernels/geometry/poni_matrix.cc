#include "kernels/geometry/poni_matrix.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "kernels/base/status_macros.h"
#include "kernels/geometry/assemble_matrix.h"
#include "kernels/geometry/bin_layout.h"
#include "kernels/geometry/bulk.h"
#include "kernels/geometry/refusals.h"
#include "kernels/geometry/splitters.h"

namespace powderd {
namespace {

// Tells which layouts a pixel may reach, so that the work does not grow with the sectors' number.
class LayoutFinder {
 public:
  LayoutFinder(const PixelPositions& positions, std::span<const BinLayout> layouts)
      : positions_(positions), all_(layouts.size()) {
    std::iota(all_.begin(), all_.end(), 0);
    if (layouts.size() == 1 || !positions.azimuthal.periodic) return;
    by_degree_.resize(360);
    for (const uint32_t i : all_) {
      const Range range = layouts[i].azimuthal.value().range();
      const int first = Degree(range.low) - 1;
      const int count = std::min(Degree(range.high) + 2 - first, 360);
      for (int k = first; k < first + count; ++k) by_degree_[(k + 360) % 360].push_back(i);
    }
  }

  std::span<const uint32_t> Near(const Cell& pixel) const {
    if (by_degree_.empty()) return all_;
    const Range chi = Extent(positions_, positions_.azimuthal, pixel);
    if (!(chi.high - chi.low < kTurn / 360)) return all_;
    return by_degree_[(Degree(std::midpoint(chi.low, chi.high)) + 360) % 360];
  }

 private:
  static int Degree(double chi) { return static_cast<int>(std::floor(chi / kTurn * 360)); }

  const PixelPositions& positions_;
  std::vector<uint32_t> all_;
  std::vector<std::vector<uint32_t>> by_degree_;
};

template <typename Splitter>
absl::StatusOr<CscMatrix> SplitPixels(const PixelPositions& positions,
                                      std::span<const BinLayout> layouts,
                                      std::span<const uint8_t> mask, uint64_t max_entries) {
  const LayoutFinder finder(positions, layouts);
  const auto make_splitters = [&] {
    std::vector<Splitter> splitters;
    splitters.reserve(layouts.size());
    for (const BinLayout& layout : layouts) splitters.emplace_back(positions, layout);
    return splitters;
  };
  std::atomic<uint64_t> counted = 0;
  const auto count = [&](const Piece& piece) {
    std::vector<Splitter> splitters = make_splitters();
    uint64_t entries = 0;
    ForEachCell(piece, positions.shape.columns, [&](const Cell& pixel) {
      // Past the limit, the sum no longer matters, and overlapping sectors can make it take long.
      if (mask[pixel.index] != 0 || counted > max_entries) return;
      for (const uint32_t row : finder.Near(pixel)) entries += splitters[row].Cover(pixel).size();
    });
    if (layouts.size() > 1) counted += entries;
    return entries;
  };
  const auto fill = [&](const Piece& piece, uint32_t entry, CscMatrix& matrix) {
    std::vector<Splitter> splitters = make_splitters();
    const uint32_t radial_bins = layouts.front().radial.bins();
    const auto add = [&](const Cell& pixel, uint32_t row) {
      const Footprint footprint = splitters[row].Cover(pixel);
      if (footprint.size() == 0) return;
      splitters[row].Weigh(footprint, std::span(matrix.weights).subspan(entry, footprint.size()));
      for (uint32_t j = 0; j < footprint.azimuthal.count; ++j) {
        const uint32_t first =
            (row + footprint.azimuthal.first + j) * radial_bins + footprint.radial.first;
        for (uint32_t i = 0; i < footprint.radial.count; ++i) {
          matrix.bin_indices[entry++] = first + i;
        }
      }
    };
    ForEachCell(piece, positions.shape.columns, [&](const Cell& pixel) {
      matrix.column_starts[pixel.index] = entry;
      if (mask[pixel.index] != 0) return;
      for (const uint32_t row : finder.Near(pixel)) add(pixel, row);
    });
  };
  absl::StatusOr<CscMatrix> matrix = AssembleMatrix(mask.size(), max_entries, count, fill);
  if (counted <= max_entries) return matrix;
  return absl::ResourceExhaustedError(
      absl::StrCat("the sectors need too many entries in the matrix: the limit is ", max_entries,
                   "; let fewer overlap, or use fewer bins"));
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

Axis EqualAxis(const Coordinate& coordinate, const BinAxis& bins) {
  Axis axis{coordinate.unit.name, {}};
  for (uint32_t bin = 0; bin <= bins.bins(); ++bin) {
    if (coordinate.log) axis.edges.push_back(coordinate.InUnit(bins.Value(bin)));
    if (bin < bins.bins()) axis.centers.push_back(coordinate.InUnit(bins.Value(bin + 0.5)));
  }
  return axis;
}

Axis EdgedAxis(const AxisUnit& unit, const std::vector<double>& edges) {
  Axis axis{.unit = unit.name, .centers = {}, .edges = edges};
  for (size_t i = 1; i < edges.size(); ++i) {
    axis.centers.push_back(std::midpoint(edges[i - 1], edges[i]));
  }
  return axis;
}

Axis SectorAxis(const AxisUnit& unit, const std::vector<Range>& sectors) {
  Axis axis{.unit = unit.name, .centers = {}, .sectors = sectors};
  if (unit.periodic()) axis.unit = unit.space == AxisSpace::kChi ? kAzimuthUnit : "chigi_deg";
  for (const auto [low, high] : sectors) {
    double middle = std::midpoint(low, high);
    // From 350 to 10 the middle is 0, and from 170 to -170 it is 180.
    if (low > high) middle += middle >= 180 ? -180 : 180;
    axis.centers.push_back(middle);
  }
  return axis;
}

void SetAxes(const Binning& binning, const BinLayout& layout, Geometry& geometry) {
  geometry.radial = binning.edges.empty() ? EqualAxis(binning.radial, layout.radial)
                                          : EdgedAxis(binning.radial.unit, binning.edges);
  if (!binning.sectors.empty()) {
    geometry.azimuthal = SectorAxis(binning.azimuthal.unit, binning.sectors);
  } else if (binning.azimuth_bins && layout.azimuthal) {
    Axis axis = EqualAxis(binning.azimuthal, *layout.azimuthal);
    (binning.round_the_ring ? geometry.radial : geometry.azimuthal.emplace()) = std::move(axis);
  }
}

}  // namespace

absl::Status BuildPoniMatrix(const Poni& poni, const Detector& detector, const Binning& binning,
                             std::span<const uint8_t> range_mask, uint64_t max_entries,
                             Geometry& geometry) {
  const PixelPositions positions = ComputePositions(poni, detector, binning);
  std::vector<double> edges = binning.edges;
  for (double& edge : edges) edge = binning.radial.From(edge);
  POWDERD_ASSIGN_OR_RETURN(const std::vector<BinLayout> layouts,
                           (Coverage{positions, binning, range_mask}.Layouts(edges)));
  const BinLayout& layout = layouts.front();

  auto* split = SplitPixels<BoxSplitter>;
  if (binning.split == Split::kFull) {
    if (positions.own_corners > 4) {
      return Invalid("hexagonal pixels cannot be split by their outline; use the split bbox");
    }
    split = layout.azimuthal ? SplitPixels<CakeOutlineSplitter> : SplitPixels<OutlineSplitter>;
  }
  POWDERD_ASSIGN_OR_RETURN(geometry.matrix, split(positions, layouts, geometry.mask, max_entries));
  if (!binning.part &&
      std::ranges::all_of(geometry.matrix.weights, [](float weight) { return weight == 0; })) {
    return Coverage{positions, binning, geometry.mask}.NoPixelInRanges();
  }
  SetAxes(binning, layout, geometry);
  if (binning.split == Split::kNo && binning.radial.unit.radial() && !binning.azimuth_bins &&
      binning.sectors.empty()) {
    geometry.radii = Radii(positions, layout.radial, geometry.matrix);
  }
  return absl::OkStatus();
}

}  // namespace powderd
