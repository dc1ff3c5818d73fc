#include "client/job/scan_beam.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/formats/units.h"
#include "client/job/geometry_inputs.h"
#include "client/job/scan_checks.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

constexpr char kWavelength[] = "wavelength";
constexpr std::string_view kOfBeam[] = {"energy",          "nrj",         "mono_energy",
                                        "monoenergy",      "beam_energy", "photon_energy",
                                        "incident_energy", kWavelength};
constexpr double kDrift = 2e-3;  // As for the wavelength of a monochromator.

// Of the readings. Writers leave 0 where they have none.
struct Extent {
  double low = INFINITY;
  double high = 0;

  void Add(double value) {
    if (value > 0) low = std::min(low, value);
    high = std::fmax(high, value);
  }
  bool varies() const { return high > low * (1 + kDrift); }
};

Extent ExtentOf(const formats::FrameValues& beam) {
  Extent extent;
  for (const double value : beam.values) extent.Add(value);
  return extent;
}

bool IsEnergy(const formats::MetadataField& field) {
  return absl::AsciiStrToLower(field.name) != kWavelength;
}

// The unit in which the rings must stand still. Empty if all of them are added anyway.
std::string RadialUnit(const client::PoniSource& source) {
  if (!source.unit.starts_with("chi")) return source.unit;
  return source.radial_range ? source.radial_unit : "";
}

// A motor or a column that says that the wavelength changes, or null.
const formats::FrameValues* FindChangingBeam(std::span<const formats::FrameValues> kept) {
  for (const formats::FrameValues& each : kept) {
    const formats::MetadataField& field = each.field;
    std::span<const formats::Unit> units = formats::kLengthUnits;
    if (IsEnergy(field)) units = formats::kEnergyUnits;
    if (std::ranges::count(kOfBeam, absl::AsciiStrToLower(field.name)) > 0 && field.texts.empty() &&
        (field.units.empty() || formats::FactorOf(field.units, units)) && ExtentOf(each).varies()) {
      return &each;
    }
  }
  return nullptr;
}

std::string FlagFor(const formats::FrameValues& beam) {
  return (IsEnergy(beam.field) ? "--energy " : "--wavelength ") + beam.field.name;
}

absl::Status RefuseChangingBeam(const formats::FrameValues& beam) {
  const Extent extent = ExtentOf(beam);
  return absl::FailedPreconditionError(
      absl::StrCat(beam.field.name, " changes along the scan, from ", extent.low, " to ",
                   extent.high, ", so no one wavelength fits q or d; give ", FlagFor(beam),
                   " for each frame's own, or --wavelength poni to use the PONI's for all"));
}

}  // namespace

// By pyFAI's names: q, d and d*2, and whatever is made of q.
bool NeedsWavelength(const std::string& unit) {
  return absl::StrContains(unit, "q") || unit.starts_with('d');
}

// Of a pattern round the ring, only a radial range can.
bool NeedsWavelength(const client::PoniSource& source) {
  const bool has_band = source.unit.starts_with("chi") && source.radial_range;
  return NeedsWavelength(source.unit) || NeedsWavelength(source.azimuth_unit) ||
         (has_band && (source.radial_unit.empty() || NeedsWavelength(source.radial_unit)));
}

absl::Status CheckOneBeamInRows(const client::PoniSource& source,
                                const formats::ResultDescription& rows,
                                std::span<const formats::FrameValues> beams,
                                const std::string& cure) {
  const std::string unit = RadialUnit(source);
  if (unit.empty() || NeedsWavelength(unit)) return absl::OkStatus();
  for (uint64_t row = 0; row < rows.rows(); ++row) {
    Extent extent;
    for (uint64_t k = rows.Start(row); k < rows.Start(row + 1); ++k) {
      for (const formats::FrameValues& beam : beams)
        extent.Add(beam[rows.PlaceOf(rows.FrameId(k))]);
    }
    if (!extent.varies()) continue;
    const formats::MetadataField& field = beams[0].field;
    return absl::FailedPreconditionError(absl::StrCat(
        "row ", row, " would add frames whose ", field.name, " is from ", extent.low, " to ",
        extent.high, field.units.empty() ? "" : " ", field.units, ", which smears the peaks in ",
        unit, "; give ", unit == source.unit ? "--unit" : "--radial-unit",
        " q_A^-1 (as text, in a .qye, .dat or .csv file)", cure));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> CheckBeam(const Options& options, std::span<const client::Geometry> registered,
                               const formats::ScanReader& scan,
                               std::span<const formats::FrameValues> kept,
                               const formats::ResultDescription& rows) {
  if (options.wavelength != WavelengthOf::kBoth) return false;
  client::PoniSource source = options.source;
  std::optional<double> wavelength;
  if (!registered.empty()) {
    source = {.unit = registered[0].radial.unit};
    wavelength = registered[0].provenance.wavelength;
  } else if (const auto read = ReadDetector(options.ReadPoni().value_or(""), scan.shape())) {
    wavelength = read->first.wavelength;
  }
  const formats::FrameValues* const motor = FindChangingBeam(kept);
  if (NeedsWavelength(source)) {
    if (motor != nullptr) return RefuseChangingBeam(*motor);
    return false;
  }
  if (const auto beam = motor != nullptr ? std::optional(*motor) : ChangingWavelengths(scan)) {
    const std::string flag =
        motor != nullptr ? FlagFor(*motor) : "--wavelength VALUE or --energy VALUE";
    POWDERD_RETURN_IF_ERROR(CheckOneBeamInRows(
        source, rows, {&*beam, 1},
        absl::StrCat(" with ", registered.empty() ? "" : "--poni and ", flag,
                     ", or --wavelength poni if the wavelength did not change")));
  }
  return wavelength &&
         (motor != nullptr || !CheckWavelength(scan, wavelength, !registered.empty()).ok());
}

void KeepWavelengths(std::vector<double> metres, std::vector<formats::FrameValues>& kept) {
  const auto find = [&kept](const std::string& name) {
    return std::ranges::find(kept, name, [](const auto& each) { return each.field.name; });
  };
  if (const auto own = find(kWavelength); own != kept.end()) {
    std::string name = "scan_wavelength";
    while (find(name) != kept.end()) name += "_";
    own->field.name = std::move(name);
  }
  kept.push_back({{.name = kWavelength, .units = "m", .asked = true}, std::move(metres)});
}

}  // namespace powderd::job
