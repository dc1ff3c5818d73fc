#include "client/formats/result/text_axis.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <variant>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"
#include "kernels/geometry/units.h"

namespace powderd::formats {
namespace {

using Conversion = std::function<double(double)>;

// sin(theta) / wavelength, in 1/m. Only an angle needs the wavelength.
double ToScattering(RadialSpace space, double value, double wavelength) {
  if (space == RadialSpace::kTwoTheta) {
    return value <= std::numbers::pi ? std::sin(value / 2) / wavelength : NAN;
  }
  if (space == RadialSpace::kQ) return value / (4e-9 * std::numbers::pi);
  return space == RadialSpace::kSpacing ? 0.5 / value : std::sqrt(value) / 2e-9;
}

double FromScattering(RadialSpace space, double value, double wavelength) {
  if (value < 0) return NAN;
  if (space == RadialSpace::kTwoTheta) return 2 * std::asin(value * wavelength);
  if (space == RadialSpace::kQ) return value * 4e-9 * std::numbers::pi;
  return space == RadialSpace::kSpacing ? 0.5 / value : std::pow(value * 2e-9, 2);
}

absl::StatusOr<Conversion> FindConversion(const client::Geometry& geometry,
                                          const std::string& unit) {
  const std::string& own = geometry.radial.unit;
  if (own == unit) return Conversion(std::identity());
  POWDERD_ASSIGN_OR_RETURN(const RadialUnit to, FindRadialUnit(unit));
  const absl::StatusOr<RadialUnit> found = FindRadialUnit(own);
  const auto refuse = [&](const char* cause) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the axis is ", own.empty() ? "without a unit" : own, ", which ", cause, " ", unit,
        "; integrate with --unit ", unit, ", or keep the axis in a .dat or .csv file"));
  };
  if (!found.ok()) return refuse("cannot be converted to");
  const RadialUnit from = *found;
  if (from.space == to.space) {
    return Conversion([from, to](double center) { return center / from.scale * to.scale; });
  }
  const auto has = [&](RadialSpace space) { return from.space == space || to.space == space; };
  if (has(RadialSpace::kRadius)) return refuse("cannot be converted to");
  const double wavelength = geometry.provenance.wavelength.value_or(0);
  if (has(RadialSpace::kTwoTheta) && wavelength <= 0) {
    return refuse("needs a wavelength that the result lacks to become");
  }
  return Conversion([from, to, wavelength](double center) {
    const double scattering = ToScattering(from.space, center / from.scale, wavelength);
    return FromScattering(to.space, scattering, wavelength) * to.scale;
  });
}

}  // namespace

absl::StatusOr<TextAxis> MakeTextAxis(const ResultDescription& description,
                                      const std::string& unit) {
  const client::Geometry& geometry = description.geometries[0];
  POWDERD_ASSIGN_OR_RETURN(const Conversion convert, FindConversion(geometry, unit));
  const bool filled = geometry.unreached.empty() || FindSetting(description, "empty") != nullptr;
  TextAxis axis{.unit = unit};
  for (size_t bin = 0; bin < geometry.radial.centers.size(); ++bin) {
    const double center = convert(geometry.radial.centers[bin]);
    if (!std::isfinite(center) || (!filled && geometry.unreached[bin])) continue;
    axis.bins.push_back(bin);
    axis.centers.push_back(center);
  }
  if (unit != geometry.radial.unit && !axis.bins.empty() && axis.centers[0] > axis.centers.back()) {
    std::ranges::reverse(axis.bins);
    std::ranges::reverse(axis.centers);
  }
  return axis;
}

const Value* FindSetting(const ResultDescription& description, const std::string& name) {
  for (const auto& [its_name, value] : description.settings) {
    if (its_name == name) return &value;
  }
  return nullptr;
}

std::string TextSetting(const ResultDescription& description, const std::string& name) {
  const auto* const text = std::get_if<std::string>(FindSetting(description, name));
  return text != nullptr ? *text : "";
}

}  // namespace powderd::formats
