#include "kernels/geometry/binning.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/base/status_macros.h"
#include "kernels/geometry/refusals.h"
#include "kernels/geometry/size_checks.h"

namespace powderd {
namespace {

constexpr size_t kMostSectors = 3600;

// Returns the range, or nothing if both of its ends are automatic.
absl::StatusOr<std::optional<Range>> CheckRange(const char* name, const std::optional<Range>& range,
                                                const AxisUnit& unit) {
  if (!range) return range;
  const auto [low, high] = *range;
  if (std::isnan(low) || std::isnan(high)) {
    return Invalid(DescribeRange(name, *range), " holds a NaN");
  }
  if (low == high) return Invalid(DescribeRange(name, *range), " is empty");
  if (std::isinf(low) && std::isinf(high)) return std::nullopt;
  if (!unit.periodic()) return Range{std::min(low, high), std::max(low, high)};
  if (std::isfinite(low) && std::isfinite(high) && std::abs(high - low) > 360 + 1e-9) {
    return Invalid(DescribeRange(name, *range),
                   " is more than a turn; the whole turn is -180 to 180");
  }
  return range;
}

// The units, and the bins along each.
absl::StatusOr<Binning> ReadAxes(const PoniSource& source) {
  POWDERD_ASSIGN_OR_RETURN(const AxisUnit unit, FindUnit(source.unit));
  if (!unit.periodic()) {
    if (!source.radial_unit.empty() && source.radial_unit != source.unit) {
      return Invalid(
          "a radial unit is only for a pattern round the ring, as in chi_deg; this one's ",
          "radial range is in ", unit.name);
    }
    POWDERD_ASSIGN_OR_RETURN(
        const AxisUnit other,
        FindUnit(source.azimuth_unit.empty() ? unit.partner : source.azimuth_unit));
    if (other.space == unit.space || (other.radial() && unit.radial())) {
      return Invalid("the units ", unit.name, " and ", other.name, " run the same way");
    }
    return Binning{.radial = {unit, source.spacing == Spacing::kLog},
                   .azimuthal = {other},
                   .bins = source.bins,
                   .azimuth_bins = source.azimuth_bins};
  }
  if (source.azimuth_bins || !source.sectors.empty() ||
      (!source.azimuth_unit.empty() && source.azimuth_unit != source.unit)) {
    return Invalid("a pattern in ", unit.name, " runs round the ring already; for a cake or for ",
                   "sectors, choose a radial unit such as q_A^-1");
  }
  if (source.spacing == Spacing::kLog || !source.edges.empty()) {
    return Invalid("the bins of a pattern in ", unit.name,
                   " are equal; for others, give a list of sectors and one radial bin");
  }
  POWDERD_ASSIGN_OR_RETURN(
      const AxisUnit ring,
      FindUnit(source.radial_unit.empty() ? PoniSource().unit : source.radial_unit));
  if (ring.periodic()) return Invalid("the unit ", ring.name, " is not radial");
  return Binning{.radial = {ring},
                 .azimuthal = {unit},
                 .bins = 1,
                 .azimuth_bins = source.bins,
                 .round_the_ring = true};
}

absl::Status ReadGrazing(const PoniSource& source, Binning& binning) {
  const bool grazing = binning.radial.unit.grazing() || binning.azimuthal.unit.grazing();
  binning.split = source.split;
  if (source.split == Split::kAuto) binning.split = grazing ? Split::kNo : Split::kBbox;
  if (!grazing && (source.incident_angle || source.tilt_angle || source.sample_orientation)) {
    return Invalid("an incident angle, a tilt or a sample orientation has no effect on ",
                   source.unit, "; use a unit of grazing incidence, such as qip_A^-1, qoop_A^-1, ",
                   "qtot_A^-1 or chigi_deg");
  }
  const double incident = source.incident_angle.value_or(0);
  const double tilt = source.tilt_angle.value_or(0);
  const uint32_t orientation = source.sample_orientation.value_or(1);
  if (!std::isfinite(incident) || !std::isfinite(tilt)) {
    return Invalid("the incident angle is ", incident, " and the tilt ", tilt,
                   "; both must be finite");
  }
  if (orientation < 1 || orientation > 8) {
    return Invalid("the sample orientation is ", orientation, " but must be from 1 to 8");
  }
  constexpr double kRadians = std::numbers::pi / 180;
  binning.grazing = {incident * kRadians, tilt * kRadians, orientation};
  return absl::OkStatus();
}

absl::Status ReadEdges(const PoniSource& source, Binning& binning) {
  const std::vector<double>& edges = source.edges;
  if (edges.empty()) return absl::OkStatus();
  if (binning.radial.log || source.radial_range) {
    return Invalid("the bins' edges take the place of a spacing and a radial range; give one or ",
                   "the other");
  }
  if (edges.size() == 1) return Invalid("the bins have one edge, but need at least two");
  for (size_t i = 0; i < edges.size(); ++i) {
    if (!std::isfinite(edges[i])) return Invalid("the bins' edge ", i + 1, " is ", edges[i]);
    if (i > 0 && edges[i] <= edges[i - 1]) {
      return Invalid("the bins' edges must rise, but edge ", i + 1, " is ", edges[i], " after ",
                     edges[i - 1]);
    }
  }
  binning.edges = edges;
  binning.bins = static_cast<uint32_t>(edges.size() - 1);
  binning.radial_range = {edges.front(), edges.back()};
  return absl::OkStatus();
}

absl::Status CheckLogBins(const Binning& binning) {
  if (!binning.radial.log) return absl::OkStatus();
  const AxisUnit& unit = binning.radial.unit;
  const std::optional<Range>& range = binning.radial_range;
  if (range && std::isfinite(range->low) ? range->low <= 0 : range && range->high <= 0) {
    return Invalid(DescribeRange("radial", *range), " must lie above 0 for logarithmic bins");
  }
  if (unit.positive() || unit.space == AxisSpace::kQTotal) return absl::OkStatus();
  if (range && std::isfinite(range->low) && binning.split == Split::kNo) return absl::OkStatus();
  return Invalid(unit.name, " passes through 0, so logarithmic bins need a radial range above 0, ",
                 "and no splitting");
}

absl::Status ReadSectors(const PoniSource& source, Binning& binning) {
  if (source.sectors.empty()) return absl::OkStatus();
  if (source.azimuth_bins || source.azimuth_range) {
    return Invalid("sectors take the place of azimuthal bins and of an azimuth range; give one or ",
                   "the other");
  }
  if (source.sectors.size() > kMostSectors) {
    return absl::ResourceExhaustedError(
        absl::StrCat("there are ", source.sectors.size(), " sectors; the limit is ", kMostSectors));
  }
  for (const Range& sector : source.sectors) {
    if (std::isinf(sector.low) || std::isinf(sector.high)) {
      return Invalid(DescribeRange("sector's", sector), " needs two finite ends");
    }
    POWDERD_ASSIGN_OR_RETURN(const std::optional<Range> checked,
                             CheckRange("sector's", sector, binning.azimuthal.unit));
    binning.sectors.push_back(checked.value_or(sector));
  }
  return absl::OkStatus();
}

absl::Status CheckPart(const Part& part) {
  for (const std::optional<Range>& span : {part.radial_span, part.azimuth_span}) {
    if (!span || (std::isfinite(span->high - span->low) && span->low <= span->high)) continue;
    return Invalid(DescribeRange("parts'", *span), " must be finite, and rise");
  }
  return absl::OkStatus();
}

}  // namespace

std::string DescribeRange(const char* name, const Range& range) {
  return absl::StrCat("the ", name, " range ", range.low, " to ", range.high);
}

absl::StatusOr<Binning> ReadBinning(const PoniSource& source, const Poni& poni,
                                    const GeometryLimits& limits) {
  POWDERD_ASSIGN_OR_RETURN(Binning binning, ReadAxes(source));
  POWDERD_RETURN_IF_ERROR(ReadGrazing(source, binning));
  POWDERD_ASSIGN_OR_RETURN(binning.radial_range,
                           CheckRange("radial", source.radial_range, binning.radial.unit));
  POWDERD_ASSIGN_OR_RETURN(binning.azimuth_range,
                           CheckRange("azimuth", source.azimuth_range, binning.azimuthal.unit));
  POWDERD_RETURN_IF_ERROR(ReadEdges(source, binning));
  POWDERD_RETURN_IF_ERROR(CheckLogBins(binning));
  POWDERD_RETURN_IF_ERROR(ReadSectors(source, binning));
  std::optional<uint32_t> rows = source.azimuth_bins;
  if (!binning.sectors.empty()) rows = binning.sectors.size();
  POWDERD_RETURN_IF_ERROR(
      CheckBinCount(binning.round_the_ring ? source.bins : binning.bins, rows, limits.max_bins));
  if (source.part) POWDERD_RETURN_IF_ERROR(CheckPart(*source.part));
  binning.part = source.part;
  // A whole ring is the same in any unit, and this one needs no wavelength.
  if (binning.round_the_ring && !binning.radial_range && !poni.wavelength) {
    POWDERD_ASSIGN_OR_RETURN(binning.radial.unit, FindUnit("2th_rad"));
  }
  for (const AxisUnit& unit : {binning.radial.unit, binning.azimuthal.unit}) {
    if (!unit.needs_wavelength() || poni.wavelength) continue;
    return Invalid("PONI: the unit ", unit.name,
                   " needs a Wavelength; add one, or use 2th_deg or r_mm");
  }
  return binning;
}

}  // namespace powderd
