#include "kernels/geometry/positions.h"

#include <cmath>
#include <numbers>

#include "kernels/geometry/bulk.h"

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

std::vector<double> EdgeOffsets(const DetectorAxis& axis, double poni, RadialSpace space) {
  // For these spaces pyFAI starts from its table of corner positions, which holds floats.
  const bool rounded = space == RadialSpace::kSpacing || space == RadialSpace::kDStarSquared;
  return Offsets(axis, /*edges=*/true, [&](double g) {
    return (rounded ? RoundedPosition(axis, g) : axis.pixel * g) - poni;
  });
}

// The half-angle formula, in the form that does not cancel. It is several times faster than the
// sine of an arc tangent.
double SineOfTheta(double radius_squared, double z) {
  const double path = std::sqrt(radius_squared + z * z);
  return std::sqrt(z > 0 ? radius_squared / (2 * path * (path + z)) : (path - z) / (2 * path));
}

double Radial(RadialSpace space, const Point& point, double wavelength) {
  const double radius_squared = point.x * point.x + point.y * point.y;
  if (space == RadialSpace::kRadius) return std::sqrt(radius_squared);
  if (space == RadialSpace::kTwoTheta) return std::atan2(std::sqrt(radius_squared), point.z);
  const double sine = SineOfTheta(radius_squared, point.z);
  if (space == RadialSpace::kQ) return 4e-9 * std::numbers::pi / wavelength * sine;
  if (space == RadialSpace::kSpacing) return 0.5 * wavelength / sine;
  const double d_star = 2e-9 / wavelength * sine;
  return d_star * d_star;
}

// Fills `radial`, and `chi` unless it is null, for each pair of a `u` and a `v`.
template <typename T>
void Tabulate(const Poni& poni, RadialSpace space, const std::vector<double>& u,
              const std::vector<double>& v, std::vector<T>& radial, std::vector<T>* chi) {
  radial = LargeVector<T>(u.size() * v.size());
  if (chi != nullptr) *chi = LargeVector<T>(radial.size());
  ForEachPiece(radial.size(), [&](const Piece& piece) {
    const Projection projection(poni);
    const double wavelength = poni.wavelength.value_or(0);
    ForEachCell(piece, v.size(), [&](const Cell& cell) {
      const Point point = projection.At(u[cell.row], v[cell.column]);
      radial[cell.index] = static_cast<T>(Radial(space, point, wavelength));
      if (chi != nullptr) (*chi)[cell.index] = static_cast<T>(std::atan2(point.y, point.x));
    });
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

PixelPositions ComputePositions(const Poni& poni, const Detector& detector, RadialSpace space,
                                WantedPositions wanted) {
  PixelPositions positions;
  positions.shape = detector.shape();
  positions.mirrored = detector.rows.mirrored != detector.columns.mirrored;
  positions.falling = space == RadialSpace::kSpacing;
  if (wanted.centers) {
    Tabulate(poni, space, CenterOffsets(detector.rows, poni.poni1),
             CenterOffsets(detector.columns, poni.poni2), positions.radial.centers,
             wanted.chi ? &positions.chi.centers : nullptr);
  }
  if (wanted.corners) {
    Tabulate(poni, space, EdgeOffsets(detector.rows, poni.poni1, space),
             EdgeOffsets(detector.columns, poni.poni2, space), positions.radial.corners,
             wanted.chi ? &positions.chi.corners : nullptr);
  }
  return positions;
}

}  // namespace powderd
