#include "client/job/axes.h"

#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/formats/values/bin_edges.h"
#include "client/job/frame_source.h"
#include "kernels/base/status_macros.h"
#include "kernels/geometry/units.h"

namespace powderd::job {
namespace {

constexpr double kTurn = 360;

template <typename... Parts>
absl::Status Refuse(const Parts&... parts) {
  return UsageError(absl::StrCat(parts...));
}

// A pixel's two coordinates. The pattern runs along one of them.
struct Units {
  AxisUnit radial;
  AxisUnit azimuth;
  bool round_ring = false;

  bool grazing() const { return radial.grazing() || azimuth.grazing(); }
};

absl::StatusOr<AxisUnit> UnitOf(const char* flag, const std::string& name, const char* otherwise) {
  absl::StatusOr<AxisUnit> unit = FindUnit(name.empty() ? otherwise : name);
  if (unit.ok()) return unit;
  return Refuse(flag, ": ", unit.status().message());
}

absl::StatusOr<Units> UnitsOf(const client::PoniSource& source, const AxisUnit& unit) {
  Units units{.radial = unit, .azimuth = unit, .round_ring = unit.periodic()};
  if (units.round_ring) {
    POWDERD_ASSIGN_OR_RETURN(units.radial, UnitOf("--radial-unit", source.radial_unit, "q_nm^-1"));
  } else {
    POWDERD_ASSIGN_OR_RETURN(units.azimuth,
                             UnitOf("--azimuth-unit", source.azimuth_unit, unit.partner));
  }
  return units;
}

absl::Status CheckRoundRing(const Options& options, const Units& units) {
  const client::PoniSource& source = options.source;
  const std::pair<bool, const char*> others[] = {
      {source.azimuth_bins.has_value(), "--azimuth-bins"},
      {options.given.contains("--sectors"), "--sectors"},
      {!source.azimuth_unit.empty(), "--azimuth-unit"},
      {source.spacing != client::Spacing::kLinear, "--spacing log"},
      {!options.edges.empty(), "--edges"}};
  for (const auto& [used, flag] : others) {
    if (!used) continue;
    return Refuse("--unit ", source.unit, " makes one pattern of --bins equal bins round the ring",
                  ", so it excludes ", flag, "; leave that out, or give a radial --unit");
  }
  if (!units.radial.periodic()) return absl::OkStatus();
  return Refuse("--radial-unit: ", source.radial_unit,
                " goes round the ring too; give one such as q_A^-1 or 2th_deg");
}

absl::Status CheckUnits(const Options& options, const Units& units) {
  const client::PoniSource& source = options.source;
  if (units.round_ring) {
    POWDERD_RETURN_IF_ERROR(CheckRoundRing(options, units));
  } else if (!source.radial_unit.empty()) {
    return Refuse("--radial-unit is for a pattern round the ring, as of --unit chi_deg; any other",
                  " has --radial-range in its --unit, so leave it out");
  } else if (units.radial.space == units.azimuth.space ||
             (units.radial.radial() && units.azimuth.radial())) {
    return Refuse("--azimuth-unit ", source.azimuth_unit, " runs the same way as --unit ",
                  source.unit, "; leave it out for ", units.radial.partner);
  }
  const std::pair<bool, const char*> of_sample[] = {
      {source.incident_angle.has_value(), "--incident-angle"},
      {source.tilt_angle.has_value(), "--tilt-angle"},
      {source.sample_orientation.has_value(), "--sample-orientation"}};
  for (const auto& [used, flag] : of_sample) {
    if (!used || units.grazing()) continue;
    return Refuse(flag, " does not change ", source.unit,
                  "; give a --unit of grazing incidence, such as ",
                  units.round_ring ? "chigi_deg" : "qip_A^-1, qoop_A^-1 or qtot_A^-1");
  }
  return absl::OkStatus();
}

absl::Status CheckLogRange(const client::PoniSource& source) {
  if (source.spacing != client::Spacing::kLog || !source.radial_range) return absl::OkStatus();
  for (const double end : {source.radial_range->low, source.radial_range->high}) {
    if (std::isinf(end) || end > 0 || std::isnan(end)) continue;
    return Refuse("--spacing log needs a --radial-range above 0, but one end is ", end);
  }
  return absl::OkStatus();
}

absl::Status ReadEdges(Options& options) {
  client::PoniSource& source = options.source;
  if (options.edges.empty() || !source.edges.empty()) return absl::OkStatus();
  for (const char* flag : {"--bins", "--spacing", "--radial-range"}) {
    if (!options.given.contains(flag)) continue;
    return Refuse("--edges excludes ", flag, ", since the edges decide that; leave one out");
  }
  const Content* const content = options.ContentOf(options.edges);
  absl::StatusOr<std::vector<double>> edges =
      content != nullptr ? formats::RisingEdges(content->values.values)
                         : formats::ReadBinEdges(options.edges, source.unit);
  POWDERD_RETURN_IF_ERROR(AsInputError(Annotate(edges.status(), "--edges")));
  source.edges = *std::move(edges);
  source.bins = static_cast<uint32_t>(source.edges.size() - 1);
  return absl::OkStatus();
}

// The range that equal sectors divide, rising.
absl::StatusOr<client::Range> WholeOfSectors(const Options& options, const Units& units) {
  const std::optional<client::Range>& given = options.source.azimuth_range;
  const bool periodic = units.azimuth.periodic();
  if (options.equal_sectors.centered) {
    if (given || !periodic) {
      return Refuse("--centered-sectors divides the whole ring, so it excludes ",
                    periodic ? "--azimuth-range" : units.azimuth.name,
                    "; list the sectors, as in --sectors -10:10,80:100");
    }
    const double half = kTurn / 2 / options.equal_sectors.count;
    return client::Range{-half, kTurn - half};
  }
  if (!given && periodic) return client::Range{-kTurn / 2, kTurn / 2};
  if (!given || !std::isfinite(given->high - given->low) || given->low == given->high) {
    return Refuse("--sectors ", options.equal_sectors.count,
                  " needs an --azimuth-range to divide, with two finite ends that differ, in ",
                  periodic ? "degrees" : units.azimuth.name);
  }
  if (periodic && std::abs(given->high - given->low) > kTurn) {
    return Refuse("--azimuth-range is more than a turn; the whole turn is -180 to 180");
  }
  if (given->low < given->high) return *given;
  if (!periodic) return client::Range{given->high, given->low};
  const double high = given->high + kTurn;
  return client::Range{given->low, high > given->low ? high : high + kTurn};
}

absl::Status ListSectors(Options& options, const Units& units) {
  client::PoniSource& source = options.source;
  EqualSectors& equal = options.equal_sectors;
  if (equal.centered && equal.count == 0) {
    return Refuse("--centered-sectors requires a count, as in --sectors 4");
  }
  if (equal.count == 0 && source.sectors.empty()) return absl::OkStatus();
  if (source.azimuth_bins) {
    return Refuse("--sectors excludes --azimuth-bins, since both make the rows; give one of them");
  }
  if (!source.sectors.empty()) {
    if (!source.azimuth_range) return absl::OkStatus();
    return Refuse("a list of --sectors excludes --azimuth-range; leave that out, or give a count");
  }
  POWDERD_ASSIGN_OR_RETURN(const client::Range whole, WholeOfSectors(options, units));
  // Each is rounded once, so that an edge at 0.3 is called that.
  const auto edge = [&](double k) {
    const double count = equal.count;
    if (equal.centered) return (2 * k - 1) * (kTurn / 2) / count;
    if (k == 0 || k == count) return k == 0 ? whole.low : whole.high;
    return (whole.low * (count - k) + whole.high * k) / count;
  };
  for (uint32_t k = 0; k < equal.count; ++k) source.sectors.push_back({edge(k), edge(k + 1)});
  equal.whole = std::exchange(source.azimuth_range, std::nullopt);
  return absl::OkStatus();
}

}  // namespace

absl::Status SettleAxes(Options& options) {
  client::PoniSource& source = options.source;
  if (source.polarization_offset && !source.polarization_factor) {
    return Refuse("--polarization-offset requires --polarization");
  }
  POWDERD_RETURN_IF_ERROR(CheckLogRange(source));
  // What builds the geometry refuses an unknown unit, unless that is pyFAI and knows it.
  const absl::StatusOr<AxisUnit> unit = FindUnit(source.unit);
  POWDERD_ASSIGN_OR_RETURN(const Units units,
                           UnitsOf(source, unit.ok() ? *unit : *FindUnit("q_nm^-1")));
  if (unit.ok()) POWDERD_RETURN_IF_ERROR(CheckUnits(options, units));
  POWDERD_RETURN_IF_ERROR(ListSectors(options, units));
  if (units.grazing() && !options.given.contains("--split")) source.split = client::Split::kNo;
  return ReadEdges(options);
}

void SayAxisDefaults(const Options& options, bool unit_in_file, const Say& say) {
  const client::PoniSource& source = options.source;
  const absl::StatusOr<AxisUnit> unit = FindUnit(source.unit);
  const absl::StatusOr<Units> units = unit.ok() ? UnitsOf(source, *unit) : unit.status();
  if (options.poni.empty() || !units.ok()) return;
  if (!source.edges.empty() && !unit_in_file && !options.given.contains("--unit")) {
    say("note: the unit is " + source.unit + ", and so is that of --edges");
  }
  if (units->round_ring && source.radial_range && source.radial_unit.empty()) {
    say(absl::StrCat("note: --radial-range is in ", units->radial.name,
                     "; --radial-unit names another unit"));
  }
  const auto turns = [](const AxisUnit& each) {
    return each.space >= AxisSpace::kExitVertical && each.space != AxisSpace::kQTotal;
  };
  const bool both = units->round_ring || HasRows(source) || source.azimuth_range;
  if (!source.incident_angle && (turns(units->radial) || (both && turns(units->azimuth)))) {
    say("note: the incident angle is taken as 0; --incident-angle gives it in degrees");
  }
}

std::string DescribeRanges(const Options& options) {
  const client::PoniSource& source = options.source;
  const absl::StatusOr<AxisUnit> unit = FindUnit(source.unit);
  const absl::StatusOr<Units> units = unit.ok() ? UnitsOf(source, *unit) : unit.status();
  if (!units.ok()) return "";
  std::vector<std::string> parts;
  const auto add = [&](const char* flag, const client::Range& range, const AxisUnit& its) {
    parts.push_back(absl::StrCat(flag, " ", range.low, " to ", range.high, " ",
                                 its.periodic() ? "degrees" : its.name));
  };
  if (source.radial_range) add("--radial-range", *source.radial_range, units->radial);
  if (source.radial_range && units->round_ring && source.radial_unit.empty()) {
    parts.back() += " (--radial-unit names another unit)";
  }
  if (!source.edges.empty()) add("--edges", {source.edges[0], source.edges.back()}, units->radial);
  if (source.azimuth_range) add("--azimuth-range", *source.azimuth_range, units->azimuth);
  if (!source.sectors.empty()) {
    const AxisUnit& its = units->azimuth;
    parts.push_back(absl::StrCat("the --sectors, in ", its.periodic() ? "degrees" : its.name));
  }
  return absl::StrJoin(parts, " and ");
}

bool HasRows(const client::PoniSource& source) {
  return source.azimuth_bins || !source.sectors.empty();
}

std::vector<client::PoniSource> SourcesFor(const Options& options,
                                           const client::PoniSource& source) {
  if (!options.with_pattern || !HasRows(source)) return {source};
  client::PoniSource pattern = source;
  pattern.azimuth_bins.reset();
  pattern.sectors.clear();
  if (options.equal_sectors.whole) pattern.azimuth_range = options.equal_sectors.whole;
  return {pattern, source};
}

}  // namespace powderd::job
