#include "kernels/geometry/corrections.h"

#include <cmath>
#include <utility>

#include "kernels/geometry/bulk.h"
#include "kernels/geometry/pixel_places.h"

namespace powderd {
namespace {

template <typename Function>
std::vector<float> Tabulate(const std::vector<double>& u, const std::vector<double>& v,
                            const Function& function) {
  auto table = LargeVector<float>(u.size() * v.size());
  ForEachPiece(table.size(), [&](const Piece& piece) {
    ForEachCell(piece, v.size(), [&](const Cell& cell) {
      table[cell.index] = static_cast<float>(function(u[cell.row], v[cell.column]));
    });
  });
  return table;
}

}  // namespace

std::vector<float> SolidAngle(const Poni& poni, const Detector& detector) {
  return Tabulate(RoundedCenterOffsets(detector.rows, poni.poni1),
                  RoundedCenterOffsets(detector.columns, poni.poni2),
                  [distance = poni.distance](double u, double v) {
                    const double cosine = distance / std::sqrt(distance * distance + u * u + v * v);
                    return cosine * cosine * cosine;
                  });
}

std::vector<float> Polarization(const Poni& poni, const Detector& detector, double factor) {
  const Projection projection(poni);
  return Tabulate(CenterOffsets(detector.rows, poni.poni1),
                  CenterOffsets(detector.columns, poni.poni2), [&](double u, double v) {
                    // (1 + cos^2 2theta - factor cos 2chi sin^2 2theta) / 2, without the angles.
                    const auto [x, y, z] = projection.At(u, v);
                    return (0.5 * ((1 - factor) * x * x + (1 + factor) * y * y) + z * z) /
                           (x * x + y * y + z * z);
                  });
}

void ApplyCorrections(std::vector<std::vector<float>> factors, std::vector<float> dark,
                      Geometry& geometry) {
  if (factors.empty() && dark.empty()) return;
  ForEachPiece(geometry.mask.size(), [&](const Piece& piece) {
    for (size_t pixel = piece.begin; pixel < piece.end; ++pixel) {
      double product = 1;
      for (const std::vector<float>& factor : factors) product *= factor[pixel];
      const auto normalization = static_cast<float>(product);
      const bool kept = geometry.mask[pixel] == 0 && normalization != 0 &&
                        std::isfinite(normalization) &&
                        (dark.empty() || std::isfinite(dark[pixel]));
      geometry.mask[pixel] = kept ? 0 : 1;
      if (!factors.empty()) factors.front()[pixel] = kept ? normalization : 1;
      if (!dark.empty() && !kept) dark[pixel] = 0;
    }
  });
  if (!factors.empty()) geometry.normalization = std::move(factors.front());
  geometry.dark = std::move(dark);
}

}  // namespace powderd
