#include "client/formats/result/text_axis.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "kernels/base/status_macros.h"
#include "kernels/geometry/units.h"

namespace powderd::formats {
namespace {

using Conversion = std::function<double(double)>;

// sin(theta) / wavelength, in 1/m. Only an angle needs the wavelength.
double ToScattering(AxisSpace space, double value, double wavelength) {
  if (space == AxisSpace::kTwoTheta) {
    return value <= std::numbers::pi ? std::sin(value / 2) / wavelength : NAN;
  }
  if (space == AxisSpace::kQ) return value / (4e-9 * std::numbers::pi);
  return space == AxisSpace::kSpacing ? 0.5 / value : std::sqrt(value) / 2e-9;
}

double FromScattering(AxisSpace space, double value, double wavelength) {
  if (value < 0) return NAN;
  if (space == AxisSpace::kTwoTheta) return 2 * std::asin(value * wavelength);
  if (space == AxisSpace::kQ) return value * 4e-9 * std::numbers::pi;
  return space == AxisSpace::kSpacing ? 0.5 / value : std::pow(value * 2e-9, 2);
}

// q is the same whichever way the sample lies.
AxisUnit Plain(AxisUnit unit) {
  if (unit.space == AxisSpace::kQTotal) unit.space = AxisSpace::kQ;
  return unit;
}

bool IsOfScattering(AxisSpace space) {
  return space >= AxisSpace::kTwoTheta && space <= AxisSpace::kDStarSquared;
}

bool IsReached(const client::Geometry& geometry, size_t bin) {
  for (; bin < geometry.unreached.size(); bin += geometry.radial.bins) {
    if (!geometry.unreached[bin]) return true;
  }
  return false;
}

absl::StatusOr<Conversion> FindConversion(const client::Geometry& geometry, const std::string& unit,
                                          double wavelength) {
  const std::string& own = geometry.radial.unit;
  if (own == unit) return Conversion(std::identity());
  POWDERD_ASSIGN_OR_RETURN(const AxisUnit wanted, FindUnit(unit));
  const absl::StatusOr<AxisUnit> found = FindUnit(own);
  const auto refuse = [&](const char* cause) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the axis is ", own.empty() ? "without a unit" : own, ", which ", cause, " ", unit,
        "; integrate with --unit ", unit, ", or keep the axis in a .dat or .csv file"));
  };
  if (!found.ok()) return refuse("cannot be converted to");
  const AxisUnit from = Plain(*found);
  const AxisUnit to = Plain(wanted);
  if (from.space == to.space) {
    return Conversion([from, to](double center) { return center / from.scale * to.scale; });
  }
  const auto has = [&](AxisSpace space) { return from.space == space || to.space == space; };
  if (!IsOfScattering(from.space) || !IsOfScattering(to.space))
    return refuse("cannot be converted to");
  if (has(AxisSpace::kTwoTheta) && wavelength <= 0) {
    return refuse("needs a wavelength that the result lacks to become");
  }
  return Conversion([from, to, wavelength](double center) {
    const double scattering = ToScattering(from.space, center / from.scale, wavelength);
    return FromScattering(to.space, scattering, wavelength) * to.scale;
  });
}

double Apart(size_t a, size_t b) { return static_cast<double>(std::max(a, b) - std::min(a, b)); }

}  // namespace

double TextAxis::Step() const {
  return bins.size() < 2 ? 0 : (centers.back() - centers[0]) / Apart(bins.back(), bins[0]);
}

bool TextAxis::HasEqualSteps() const {
  constexpr double kRounding = 0.01;  // Of a step.
  const double step = Step();
  for (size_t i = 1; i < bins.size(); ++i) {
    const double expected = centers[0] + step * Apart(bins[i], bins[0]);
    if (std::abs(centers[i] - expected) > kRounding * std::abs(step)) return false;
  }
  return true;
}

absl::StatusOr<TextAxis> MakeTextAxis(const ResultDescription& description, const std::string& unit,
                                      std::optional<double> wavelength) {
  const client::Geometry& geometry = description.geometries[0];
  POWDERD_ASSIGN_OR_RETURN(const Conversion convert,
                           FindConversion(geometry, unit, wavelength.value_or(0)));
  TextAxis axis{
      .unit = unit,
      .filled = geometry.unreached.empty() || FindSetting(description, "empty") != nullptr};
  for (size_t bin = 0; bin < geometry.radial.centers.size(); ++bin) {
    const double center = convert(geometry.radial.centers[bin]);
    if (!std::isfinite(center) || (!axis.filled && !IsReached(geometry, bin))) continue;
    axis.bins.push_back(bin);
    axis.centers.push_back(center);
  }
  if (unit != geometry.radial.unit && !axis.bins.empty() && axis.centers[0] > axis.centers.back()) {
    std::ranges::reverse(axis.bins);
    std::ranges::reverse(axis.centers);
  }
  return axis;
}

std::string UnitOfSectors(const client::Axis& rows) {
  const absl::StatusOr<AxisUnit> unit = FindUnit(rows.unit);
  if (!unit.ok() || !unit->periodic()) return rows.unit;
  return unit->grazing() ? "chigi_deg" : "chi_deg";
}

std::vector<std::string> SectorLabels(const ResultDescription& description) {
  const auto& rows = description.geometries[0].azimuthal;
  if (!rows) return {};
  const bool centered = FindSetting(description, "centered_sectors") != nullptr;
  std::vector<std::string> labels;
  for (const auto& [low, high] : rows->sectors) {
    labels.push_back(centered ? absl::StrFormat("%.12g", (low + high) / 2)
                              : absl::StrFormat("%.12g:%.12g", low, high));
  }
  return labels;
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
