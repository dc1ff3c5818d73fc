#include "kernels/geometry/sensor.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "kernels/geometry/refusals.h"
#include "kernels/geometry/sensor_materials.h"

namespace powderd {
namespace {

constexpr double kKevMetres = 299792458 * 6.62607015e-34 / 1.602176634e-19 / 1000;  // h c.
// Parallax is tabulated as in pyFAI, in this many steps up to a right angle.
constexpr size_t kAngleSteps = 1023;

absl::StatusOr<double> Attenuation(const SensorMaterial& material, double wavelength,
                                   Interpolation interpolation) {
  using Entry = SensorMaterial::Entry;
  const double energy = kKevMetres / wavelength;
  const auto above = std::ranges::upper_bound(material.table, energy, {}, &Entry::energy);
  if (above == material.table.begin() || above == material.table.end()) {
    return Invalid("the attenuation of ", material.name, " is known from ",
                   material.table.front().energy, " to ", material.table.back().energy,
                   " keV, but the wavelength is that of ", energy, " keV; give the attenuation");
  }
  const auto [e0, m0] = above[-1];
  const auto [e1, m1] = *above;
  const double mass = interpolation == Interpolation::kLinear
                          ? std::lerp(m0, m1, (energy - e0) / (e1 - e0))
                          : m0 * std::pow(m1 / m0, std::log(energy / e0) / std::log(e1 / e0));
  return mass * material.density * 100;
}

// The mean distance along the sensor that a ray travels before it is absorbed.
double Displacement(const Absorber& absorber, double angle) {
  const double unbounded = std::sin(angle) / absorber.attenuation;
  if (!absorber.thickness) return unbounded;
  const double depth = absorber.attenuation * *absorber.thickness / std::cos(angle);
  return unbounded * (1 - depth / std::expm1(depth));
}

// `xs` rise. Beyond their ends, the value is that at the end.
double Interpolate(double x, std::span<const double> xs, std::span<const double> ys) {
  const size_t above = std::ranges::upper_bound(xs, x) - xs.begin();
  if (above == 0) return ys.front();
  if (above == xs.size()) return ys.back();
  const size_t below = above - 1;
  return (ys[above] - ys[below]) / (xs[above] - xs[below]) * (x - xs[below]) + ys[below];
}

}  // namespace

double Absorber::Efficiency(double cosine) const {
  if (!thickness) return 1;
  return std::expm1(-attenuation * *thickness / cosine) / std::expm1(-attenuation * *thickness);
}

absl::Status CheckSensor(const Sensor& sensor) {
  if (sensor.thickness && !(*sensor.thickness >= 1e-9 && *sensor.thickness <= 0.1)) {
    return Invalid("the sensor's thickness is ", *sensor.thickness,
                   " but must be in metres, such as 450e-6, and at most 0.1");
  }
  if (sensor.attenuation && !(*sensor.attenuation >= 1 && *sensor.attenuation <= 1e9)) {
    return Invalid("the sensor's attenuation is ", *sensor.attenuation,
                   " but must be in 1/m, from 1 to 1e9");
  }
  return absl::OkStatus();
}

absl::StatusOr<Absorber> FindAbsorber(const Sensor& sensor, std::optional<double> wavelength,
                                      Interpolation interpolation) {
  if (absl::Status status = CheckSensor(sensor); !status.ok()) return status;
  if (sensor.attenuation) return Absorber{*sensor.attenuation, sensor.thickness};
  const std::span<const SensorMaterial> all = SensorMaterials();
  const auto material = std::ranges::find_if(
      all, [&](const auto& one) { return absl::EqualsIgnoreCase(one.name, sensor.material); });
  if (material == all.end()) {
    const auto name = [](std::string* out, const SensorMaterial& one) { out->append(one.name); };
    return Invalid("the sensor's material is ",
                   sensor.material.empty() ? "not stated" : Quoted(sensor.material),
                   "; give its attenuation, or one of ", absl::StrJoin(all, ", ", name));
  }
  if (!wavelength) return Invalid("the sensor's attenuation needs a Wavelength, or must be given");
  const absl::StatusOr<double> attenuation = Attenuation(*material, *wavelength, interpolation);
  if (!attenuation.ok()) return attenuation.status();
  return Absorber{*attenuation, sensor.thickness};
}

Parallax::Parallax(const Absorber& absorber, double distance) {
  std::vector<double> entered;
  std::vector<double> recorded;
  for (size_t i = 0; i < kAngleSteps; ++i) {
    const double angle = static_cast<double>(i) * (std::numbers::pi / 2 / kAngleSteps);
    const double sine = sines_.emplace_back(std::sin(angle));
    entered.push_back(distance * sine / std::sqrt(1 - sine * sine));
    recorded.push_back(entered.back() + Displacement(absorber, angle));
  }
  for (const double radius : entered) {
    shifts_.push_back(Interpolate(radius, recorded, entered) - radius);
  }
}

double Parallax::Shift(double sine) const { return Interpolate(sine, sines_, shifts_); }

}  // namespace powderd
