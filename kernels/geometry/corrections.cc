#include "kernels/geometry/corrections.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numbers>
#include <utility>

#include "kernels/base/status_macros.h"
#include "kernels/geometry/bulk.h"
#include "kernels/geometry/pixel_layout.h"
#include "kernels/geometry/pixel_places.h"
#include "kernels/geometry/refusals.h"

namespace powderd {
namespace {

// `function(row, column)` for each pixel of a frame.
template <typename Function>
std::vector<float> Tabulate(FrameShape shape, const Function& function) {
  auto table = LargeVector<float>(shape.pixels());
  ForEachPiece(table.size(), [&](const Piece& piece) {
    ForEachCell(piece, shape.columns, [&](const Cell& cell) {
      table[cell.index] = static_cast<float>(function(cell.row, cell.column));
    });
  });
  return table;
}

Place operator-(const Place& a, const Place& b) { return {a.y - b.y, a.x - b.x, a.z - b.z}; }

double Dot(const Place& a, const Place& b) { return a.y * b.y + a.x * b.x + a.z * b.z; }

Place Normal(const PixelLayout& layout, size_t row, size_t column) {
  const auto corner = [&](uint32_t number, size_t down, size_t across) {
    return layout.traits().own_corners > 0 ? layout.Corner(row, column, number)
                                           : layout.Corner(row + down, column + across, 0);
  };
  const Place a = corner(2, 1, 1) - corner(0, 0, 0);
  const Place b = corner(3, 0, 1) - corner(1, 1, 0);
  return {a.x * b.z - a.z * b.x, a.z * b.y - a.y * b.z, a.y * b.x - a.x * b.y};
}

// The offsets from the PONI of a grid's centres. pyFAI forms them in float for the solid angle.
std::vector<double> RoundedOffsets(const DetectorAxis& axis, double poni) {
  std::vector<double> offsets(axis.length);
  for (size_t i = 0; i < offsets.size(); ++i) {
    const auto line = static_cast<float>(static_cast<double>(i) + 0.5);
    offsets[i] = static_cast<float>(axis.pixel) * line - static_cast<float>(poni);
  }
  return offsets;
}

// `function` of the cosine of the angle between each pixel's normal and its ray.
template <typename Function>
std::vector<float> ByIncidence(const Experiment& experiment, const Function& function) {
  const Poni& poni = experiment.poni;
  const Detector& detector = experiment.detector;
  const auto tabulate = [&](const auto& cosine) {
    return Tabulate(detector.shape(), [&](size_t row, size_t column) {
      return function(cosine(detector.rows.OnDetector(row), detector.columns.OnDetector(column)));
    });
  };
  const auto on_plane = [distance = poni.distance](double u, double v) {
    return distance / std::sqrt(distance * distance + u * u + v * v);
  };
  if (detector.is_grid()) {
    const std::vector<double> u = RoundedOffsets(detector.rows, poni.poni1);
    const std::vector<double> v = RoundedOffsets(detector.columns, poni.poni2);
    return tabulate([&](size_t row, size_t column) { return on_plane(u[row], v[column]); });
  }
  const std::unique_ptr<const PixelLayout> layout = LayOut(detector);
  const Place sample{poni.poni1, poni.poni2, -poni.distance};
  return tabulate([&](size_t row, size_t column) {
    const Place ray = layout->Center(row, column) - sample;
    if (!detector.curved) return on_plane(ray.y, ray.x);
    const Place normal = Normal(*layout, row, column);
    return std::abs(Dot(ray, normal)) / std::sqrt(Dot(ray, ray) * Dot(normal, normal));
  });
}

// Each pixel's area after the spline, relative to that before. 0 where the spline folds it over.
std::vector<float> SplineAreas(const Detector& detector) {
  const SplineGrid x_shift(detector.spline->x_shift, detector.shape(), 0.5, 0);
  const SplineGrid y_shift(detector.spline->y_shift, detector.shape(), 0, 0.5);
  return Tabulate(detector.shape(), [&](size_t frame_row, size_t frame_column) {
    const size_t row = detector.rows.OnDetector(frame_row);
    const size_t column = detector.columns.OnDetector(frame_column);
    const float width = x_shift.At(row, column + 1) - x_shift.At(row, column) + 1;
    const float height = y_shift.At(row + 1, column) - y_shift.At(row, column) + 1;
    return std::max(width, 0.0F) * std::max(height, 0.0F);
  });
}

absl::StatusOr<std::vector<float>> Polarization(const PoniSource& source,
                                                const Experiment& experiment) {
  if (!source.polarization_factor)
    return Invalid("a polarization offset needs a polarization factor");
  const double factor = *source.polarization_factor;
  if (!(std::abs(factor) <= 1)) {
    return Invalid("the polarization factor is ", factor, " but must be from -1 to 1");
  }
  const double degrees = source.polarization_offset.value_or(0);
  if (!(std::abs(degrees) <= 360)) {
    return Invalid("the polarization offset is ", degrees, " but must be from -360 to 360 degrees");
  }
  const double cosine = std::cos(degrees * std::numbers::pi / 180);
  const double sine = std::sin(degrees * std::numbers::pi / 180);
  const PixelPlaces places(experiment.poni, experiment.detector, /*rounded=*/false);
  return Tabulate(experiment.detector.shape(), [&](size_t row, size_t column) {
    const Point point = places.Center(row, column);
    const double x = point.x * cosine - point.y * sine;
    const double y = point.y * cosine + point.x * sine;
    const double z = point.z;
    // (1 + cos^2 2theta - factor cos 2chi sin^2 2theta) / 2, without the angles.
    return (0.5 * ((1 - factor) * x * x + (1 + factor) * y * y) + z * z) / (x * x + y * y + z * z);
  });
}

absl::StatusOr<std::vector<float>> Efficiency(const Experiment& experiment) {
  const Sensor& sensor = experiment.poni.detector.sensor;
  if (!sensor.thickness) {
    return Invalid("the efficiency needs a sensor and its thickness, and the PONI has none; give ",
                   sensor.material.empty() && !sensor.attenuation ? "--sensor and " : "",
                   "--sensor-thickness");
  }
  const absl::StatusOr<Absorber> absorber =
      FindAbsorber(sensor, experiment.poni.wavelength, Interpolation::kPower);
  if (!absorber.ok()) return Annotate(absorber.status(), "efficiency");
  return ByIncidence(experiment, [&](double cosine) { return absorber->Efficiency(cosine); });
}

}  // namespace

absl::StatusOr<std::vector<std::vector<float>>> Corrections(const PoniSource& source,
                                                            const Experiment& experiment) {
  std::vector<std::vector<float>> factors;
  if (source.solid_angle) {
    factors.push_back(
        ByIncidence(experiment, [](double cosine) { return cosine * cosine * cosine; }));
    if (experiment.detector.spline) factors.push_back(SplineAreas(experiment.detector));
  }
  if (source.polarization_factor || source.polarization_offset) {
    POWDERD_ASSIGN_OR_RETURN(factors.emplace_back(), Polarization(source, experiment));
  }
  if (source.efficiency) {
    POWDERD_ASSIGN_OR_RETURN(factors.emplace_back(), Efficiency(experiment));
  }
  return factors;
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
