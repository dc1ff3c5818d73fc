#include "kernels/geometry/positions.h"

#include <algorithm>
#include <span>

#include "kernels/geometry/bulk.h"

namespace powderd {
namespace {

using Locate = void (PixelPlaces::*)(const Piece&, std::span<Point>) const;

template <typename T>
struct Table {
  CoordinateMeter meter;
  std::vector<T>* values;
};

template <typename T>
void Tabulate(const PixelPlaces& places, Locate locate, size_t count,
              std::span<const Table<T>> tables) {
  for (const Table<T>& table : tables) *table.values = LargeVector<T>(count);
  ForEachPiece(count, [&](const Piece& piece) {
    std::vector<Point> points(piece.end - piece.begin);
    (places.*locate)(piece, points);
    for (const Table<T>& table : tables) {
      std::ranges::transform(points, table.values->data() + piece.begin, [&](const Point& point) {
        return static_cast<T>(table.meter(point));
      });
    }
  });
}

CoordinateGrid EmptyGrid(const AxisUnit& unit) {
  return {.centers = {},
          .corners = {},
          .periodic = unit.periodic(),
          .jumps = unit.space == AxisSpace::kQInPlane || unit.space == AxisSpace::kChiGrazing};
}

CoordinateMeter MeterOf(const Coordinate& coordinate, const Poni& poni, const Detector& detector,
                        const Grazing& grazing) {
  return {coordinate, poni.wavelength.value_or(0), grazing,
          std::min(detector.rows.pixel, detector.columns.pixel)};
}

}  // namespace

PixelPositions ComputePositions(const Poni& poni, const Detector& detector,
                                const Binning& binning) {
  const AxisUnit& unit = binning.radial.unit;
  // pyFAI has a fast path for r, 2theta and q, and otherwise starts from its table of corners.
  const PixelPlaces places(poni, detector,
                           /*rounded=*/unit.space > AxisSpace::kQ || binning.radial.log);
  PixelPositions positions{.shape = detector.shape(),
                           .own_corners = places.own_corners(),
                           .radial = EmptyGrid(unit),
                           .azimuthal = EmptyGrid(binning.azimuthal.unit)};
  if (unit.radial()) {
    const bool mirrored = detector.rows.mirrored != detector.columns.mirrored;
    positions.winding = mirrored != (unit.space == AxisSpace::kSpacing) ? 1 : -1;
  }
  const bool full = binning.split == Split::kFull;
  const bool both =
      full || binning.azimuth_bins || binning.azimuth_range || !binning.sectors.empty();
  const CoordinateMeter radial = MeterOf(binning.radial, poni, detector, binning.grazing);
  const CoordinateMeter azimuthal = MeterOf(binning.azimuthal, poni, detector, binning.grazing);
  const FrameShape shape = positions.shape;
  if (!full) {
    const Table<double> tables[] = {{radial, &positions.radial.centers},
                                    {azimuthal, &positions.azimuthal.centers}};
    Tabulate<double>(places, &PixelPlaces::Centers, shape.pixels(), {tables, both ? 2U : 1U});
  }
  if (binning.split != Split::kNo) {
    const Table<float> tables[] = {{radial, &positions.radial.corners},
                                   {azimuthal, &positions.azimuthal.corners}};
    const size_t count = places.own_corners() > 0
                             ? shape.pixels() * places.own_corners()
                             : (size_t{shape.rows} + 1) * (size_t{shape.columns} + 1);
    Tabulate<float>(places, &PixelPlaces::Corners, count, {tables, both ? 2U : 1U});
  }
  return positions;
}

std::vector<double> PixelCenters(const Poni& poni, const Detector& detector, const AxisUnit& unit,
                                 const Grazing& grazing) {
  std::vector<double> centers;
  const Table<double> table{MeterOf({unit}, poni, detector, grazing), &centers};
  Tabulate<double>(PixelPlaces(poni, detector, /*rounded=*/false), &PixelPlaces::Centers,
                   detector.shape().pixels(), {&table, 1});
  for (double& center : centers) center *= unit.scale;
  return centers;
}

}  // namespace powderd
