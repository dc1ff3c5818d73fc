#include "client/job/worker_axes.h"

#include <cmath>
#include <numbers>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "kernels/geometry/units.h"

namespace powderd::job::worker {
namespace {

Setting Take(Json& keys, const char* name) {
  Setting setting{.key = name, .value = keys.value(name, Json())};
  keys.erase(name);
  return setting;
}

// In-plane or out-of-plane.
struct FiberAxis {
  Setting unit{};
  std::string name{};
  bool periodic = false;
  Json bins{};
  Json range{};
};

absl::StatusOr<FiberAxis> TakeFiberAxis(Json& keys, const std::string& which) {
  FiberAxis axis{.unit = Take(keys, ("unit_" + which).c_str()), .name = "q" + which + "_nm^-1"};
  if (const Json& unit = axis.unit.value; axis.unit) {
    axis.name = Setting{.value = unit.is_object() ? unit.value("name", Json()) : unit}.text();
  }
  const absl::StatusOr<AxisUnit> unit = FindUnit(axis.name);
  if (!unit.ok() || !unit->grazing() || (unit->periodic() && which == "ip")) {
    return axis.unit.Refuse("which cannot be applied; name a unit such as q" + which + "_nm^-1");
  }
  axis.periodic = unit->periodic();
  const Setting bins = Take(keys, ("npt_" + which).c_str());
  axis.bins = client::PoniSource().bins;
  if (bins) {
    POWDERD_ASSIGN_OR_RETURN(axis.bins, Count(bins));
  }
  const Setting range = Take(keys, (which + "_range").c_str());
  axis.range = range.value;
  if (!range || (axis.range.is_array() && axis.range.size() == 2 && axis.range[0].is_number() &&
                 axis.range[1].is_number())) {
    return axis;
  }
  return range.Refuse("but must be two numbers, or null");
}

// As in pyFAI, those of the in-plane unit count. Its angles are in radians.
absl::Status ApplySample(const Json& unit, Options& options) {
  const auto setting = [&](const char* name, const char* flag) {
    if (!unit.is_object() || options.given.contains(flag)) return Setting();
    return Setting{.key = absl::StrCat(name, " in unit_ip"), .value = unit.value(name, Json())};
  };
  client::PoniSource& source = options.source;
  const std::pair<Setting, std::optional<double>*> angles[] = {
      {setting("incident_angle", "--incident-angle"), &source.incident_angle},
      {setting("tilt_angle", "--tilt-angle"), &source.tilt_angle}};
  for (const auto& [angle, degrees] : angles) {
    if (!angle) continue;
    POWDERD_ASSIGN_OR_RETURN(const double radians, Number(angle));
    *degrees = std::remainder(radians * 180 / std::numbers::pi, 360);
  }
  if (const Setting orientation = setting("sample_orientation", "--sample-orientation")) {
    POWDERD_ASSIGN_OR_RETURN(source.sample_orientation, Count(orientation));
  }
  return absl::OkStatus();
}

// Gives `range`, which is in `own`, in the unit `used`.
absl::StatusOr<client::Range> Converted(const char* which, client::Range range,
                                        const std::string& own, const std::string& used) {
  const absl::StatusOr<AxisUnit> from = FindUnit(own);
  POWDERD_ASSIGN_OR_RETURN(const AxisUnit to, FindUnit(used));
  if (!from.ok() || from->space != to.space) {
    return absl::InvalidArgumentError(absl::StrCat(which, "_range is in ", own,
                                                   ", but the flags make that axis ", used,
                                                   "; give --", which, "-range LO HI too"));
  }
  const double scale = to.periodic() ? 1 : to.scale / from->scale;  // Chi is always in degrees.
  return client::Range{.low = range.low * scale, .high = range.high * scale};
}

// The names of a pixel's two coordinates.
struct Names {
  std::string radial = kPyfaiUnit;
  std::string azimuth = "chi_deg";
  bool round_ring = false;
};

Names NamesIn(const Setting& unit) {
  const bool pair = unit.value.is_array() && unit.value.size() == 2;
  Names names;
  if (unit) names.radial = pair ? Setting{.value = unit.value[0]}.text() : unit.text();
  if (pair) names.azimuth = Setting{.value = unit.value[1]}.text();
  const absl::StatusOr<AxisUnit> first = FindUnit(names.radial);
  if (!first.ok() || !first->periodic()) return names;
  return {.radial = pair ? names.azimuth : "", .azimuth = names.radial, .round_ring = true};
}

absl::Status ChooseUnits(const Setting& unit, const Names& own, client::PoniSource& source) {
  const std::string& along = own.round_ring ? own.azimuth : own.radial;
  const std::string& across = own.round_ring ? own.radial : own.azimuth;
  const absl::StatusOr<AxisUnit> found = FindUnit(along);
  if (!found.ok() || (unit.value.is_array() && !FindUnit(across).ok())) {
    return unit.Refuse("which cannot be applied; give --unit, such as 2th_deg");
  }
  source.unit = along;
  std::string& other = own.round_ring ? source.radial_unit : source.azimuth_unit;
  if (other.empty() && across != found->partner) other = across;
  return absl::OkStatus();
}

}  // namespace

absl::Status TranslateFiber(Json& keys, Options& options) {
  for (const char* key : {"integrator_method", "integrator_name"}) {
    const std::string name = Setting{.value = keys.value(key, Json())}.text();
    if (absl::EndsWith(name, "_fiber") || absl::EndsWith(name, "_grazing_incidence"))
      keys.erase(key);
  }
  POWDERD_ASSIGN_OR_RETURN(FiberAxis along, TakeFiberAxis(keys, "ip"));
  POWDERD_ASSIGN_OR_RETURN(FiberAxis across, TakeFiberAxis(keys, "oop"));
  const absl::StatusOr<AxisUnit> chosen = FindUnit(options.source.unit);
  if (!options.given.contains("--unit") || (chosen.ok() && chosen->grazing())) {
    POWDERD_RETURN_IF_ERROR(ApplySample(along.unit.value, options));
  }
  const bool is_cut = Take(keys, "integration_1d").value == true;
  if (Take(keys, "vertical_integration").value != false && is_cut) std::swap(along, across);
  keys["unit"] = Json::array({along.name, across.name});
  keys["nbpt_rad"] = along.bins;
  keys["nbpt_azim"] = is_cut ? Json() : across.bins;
  keys["radial_range"] = along.periodic ? across.range : along.range;
  keys["azimuth_range"] = along.periodic ? along.range : across.range;
  return absl::OkStatus();
}

absl::Status ApplyUnits(const Setting& unit, std::optional<client::Range> radial,
                        std::optional<client::Range> azimuth, Options& options) {
  client::PoniSource& source = options.source;
  const Names own = NamesIn(unit);
  if (radial && own.radial.empty()) {
    return unit.Refuse("so radial_range has no unit; give --radial-range LO HI and --radial-unit");
  }
  if ((unit || radial) && !options.given.contains("--unit")) {
    POWDERD_RETURN_IF_ERROR(ChooseUnits(unit, own, source));
  }
  if (!radial && !azimuth) return absl::OkStatus();
  POWDERD_ASSIGN_OR_RETURN(const AxisUnit used, FindUnit(source.unit));
  if (radial) {
    if (used.periodic() && source.radial_unit.empty()) source.radial_unit = own.radial;
    POWDERD_ASSIGN_OR_RETURN(source.radial_range,
                             Converted("radial", *radial, own.radial,
                                       used.periodic() ? source.radial_unit : source.unit));
  }
  if (azimuth) {
    const std::string rows = source.azimuth_unit.empty() ? used.partner : source.azimuth_unit;
    POWDERD_ASSIGN_OR_RETURN(source.azimuth_range, Converted("azimuth", *azimuth, own.azimuth,
                                                             used.periodic() ? source.unit : rows));
  }
  return absl::OkStatus();
}

}  // namespace powderd::job::worker
