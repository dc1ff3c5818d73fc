#include "kernels/geometry/pixel_places.h"

#include <cmath>

namespace powderd {
namespace {

// Tabulates `offset(g)`, where g counts pixels from the detector's origin: at each pixel's centre
// or, with `edges`, at each of the lines that bound them.
template <typename Offset>
std::vector<double> Offsets(const DetectorAxis& axis, bool edges, const Offset& offset) {
  std::vector<double> offsets(size_t{axis.length} + (edges ? 1 : 0));
  for (size_t i = 0; i < offsets.size(); ++i) {
    const double g = static_cast<double>(i) + (edges ? 0 : 0.5);
    offsets[i] = offset(axis.mirrored ? axis.length - g : g);
  }
  return offsets;
}

float RoundedPosition(const DetectorAxis& axis, double g) {
  return static_cast<float>(axis.pixel) * static_cast<float>(g);
}

std::vector<double> EdgeOffsets(const DetectorAxis& axis, double poni, bool rounded) {
  return Offsets(axis, /*edges=*/true, [&](double g) {
    return (rounded ? RoundedPosition(axis, g) : axis.pixel * g) - poni;
  });
}

void Project(const Projection& projection, const std::vector<double>& u,
             const std::vector<double>& v, const Piece& piece, std::span<Point> points) {
  ForEachCell(piece, v.size(), [&](const Cell& cell) {
    points[cell.index - piece.begin] = projection.At(u[cell.row], v[cell.column]);
  });
}

}  // namespace

Projection::Projection(const Poni& poni)
    : cos2_(std::cos(poni.rot2)),
      sin2_(std::sin(poni.rot2)),
      cos3_(std::cos(poni.rot3)),
      sin3_(std::sin(poni.rot3)) {
  const double cos1 = std::cos(poni.rot1);
  const double sin1 = std::sin(poni.rot1);
  // The signs of zeros matter here: they put a corner on the cut at +180 or at -180 degrees.
  per_v_ = {cos1 * cos3_ + sin1 * sin2_ * sin3_, cos3_ * sin1 * sin2_ - cos1 * sin3_,
            -(cos2_ * sin1)};
  origin_ = {-(poni.distance * (cos1 * sin2_ * sin3_ - cos3_ * sin1)),
             -(poni.distance * (cos1 * cos3_ * sin2_ + sin1 * sin3_)),
             poni.distance * cos1 * cos2_};
}

std::vector<double> CenterOffsets(const DetectorAxis& axis, double poni) {
  return Offsets(axis, /*edges=*/false, [&](double g) { return axis.pixel * g - poni; });
}

std::vector<double> RoundedCenterOffsets(const DetectorAxis& axis, double poni) {
  return Offsets(axis, /*edges=*/false,
                 [&](double g) { return RoundedPosition(axis, g) - static_cast<float>(poni); });
}

PixelPlaces::PixelPlaces(const Poni& poni, const Detector& detector, bool rounded)
    : projection_(poni),
      center_u_(CenterOffsets(detector.rows, poni.poni1)),
      center_v_(CenterOffsets(detector.columns, poni.poni2)),
      corner_u_(EdgeOffsets(detector.rows, poni.poni1, rounded)),
      corner_v_(EdgeOffsets(detector.columns, poni.poni2, rounded)) {}

void PixelPlaces::Centers(const Piece& piece, std::span<Point> points) const {
  Project(projection_, center_u_, center_v_, piece, points);
}

void PixelPlaces::Corners(const Piece& piece, std::span<Point> points) const {
  Project(projection_, corner_u_, corner_v_, piece, points);
}

}  // namespace powderd
