#include "client/job/several_options.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/charconv.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/formats/units.h"
#include "client/job/frame_source.h"
#include "client/job/option_table.h"
#include "client/job/reductions.h"
#include "client/job/reworded.h"
#include "client/job/value_names.h"
#include "client/job/worker_settings.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

constexpr std::string_view kOfDetector[] = {"dataset",
                                            "channel",
                                            "as_stored",
                                            "monitor",
                                            "table",
                                            "position",
                                            "mask",
                                            "mask_only",
                                            "dark",
                                            "flat",
                                            "dark_scale",
                                            "absorption",
                                            "orientation",
                                            "sensor",
                                            "attenuation",
                                            "dummy",
                                            "sensor_thickness",
                                            "delta_dummy",
                                            "no_dummy",
                                            "min_valid",
                                            "max_valid",
                                            "polarization",
                                            "polarization_offset"};
// An energy between these may be of soft X-rays in eV, or of hard ones in keV.
constexpr double kMostKev = 200;
constexpr double kLeastEv = 1000;

template <typename... Parts>
absl::Status Refuse(const Parts&... parts) {
  return UsageError(absl::StrCat(parts...));
}

const char* SeveralFlag(const Options& options) {
  if (!options.detectors.empty()) return "--detector";
  if (!options.positions.empty()) return "--position";
  if (!ScansWavelength(options)) return nullptr;
  return options.energy.empty() ? "a --wavelength for each frame" : "an --energy for each frame";
}

std::span<const formats::Unit> BeamUnits(const Options& options) {
  if (options.energy.empty()) return formats::kLengthUnits;
  return formats::kEnergyUnits;
}

// To metres or to eV.
absl::StatusOr<double> BeamFactor(const Options& options, const std::string& units,
                                  std::span<const double> values) {
  const bool is_energy = !options.energy.empty();
  if (const std::optional<double> factor = formats::FactorOf(units, BeamUnits(options))) {
    return *factor;
  }
  if (!units.empty()) {
    return is_energy ? Refuse("--energy ", options.energy, " is in ", units, ", not in eV or keV")
                     : Refuse("--wavelength ", options.wavelength_value, " is in ", units,
                              ", which is no length; for an energy give --energy");
  }
  if (!is_energy || std::ranges::none_of(values, [](double e) { return e > 0 && e < kLeastEv; })) {
    return 1;
  }
  if (std::ranges::none_of(values, [](double e) { return e > kMostKev; })) return 1e3;
  return Refuse("--energy ", options.energy,
                " may be in eV or in keV; state its unit, as in 285eV or 'energy (eV)=VALUE'");
}

// A number with a unit or with none, such as 12.4keV, needs no scan.
absl::Status SettleWavelength(Options& options) {
  if (!options.energy.empty()) options.wavelength = WavelengthOf::kGiven;
  if (options.wavelength != WavelengthOf::kGiven) return absl::OkStatus();
  if (!options.stream.geometries.empty()) {
    return Refuse(options.energy.empty() ? "--wavelength" : "--energy",
                  " needs --poni: a registered geometry keeps its own wavelength");
  }
  const std::string& word = options.energy.empty() ? options.wavelength_value : options.energy;
  double number = 0;
  const char* const end = absl::from_chars(word.data(), word.data() + word.size(), number).ptr;
  const std::string units(absl::StripAsciiWhitespace(end));
  const bool is_unit = formats::FactorOf(units, formats::kLengthUnits) ||
                       formats::FactorOf(units, formats::kEnergyUnits);
  if (end == word.data() || !(units.empty() || is_unit)) return absl::OkStatus();
  POWDERD_ASSIGN_OR_RETURN(const formats::FrameValues metres,
                           ToWavelengths(options, {{.units = units, .constant = number}}));
  options.source.wavelength = metres[0];
  return absl::OkStatus();
}

// Returns whether it is a goniometer's.
absl::StatusOr<bool> CheckCalibration(const Options& options, bool has_own_positions) {
  POWDERD_ASSIGN_OR_RETURN(const auto arm, ReadGoniometer(options));
  if (!arm) {
    if (!has_own_positions) return false;
    return Refuse("--position needs pyFAI's goniometer file in place of a PONI, and ",
                  options.poni.empty() ? "a --geometry" : options.poni, " is none");
  }
  if (options.scan.locations.empty()) {
    return Refuse(options.poni, " is a goniometer file, which only `powder integrate` and ",
                  "powderd.integrate take; give the PONI of one position");
  }
  POWDERD_RETURN_IF_ERROR(PositionWords(options, arm->motors()).status());
  return true;
}

// A flag after the last --detector may well be meant for all.
absl::Status CheckAllOrNone(const char* flag, size_t count, size_t detectors, const char* neutral) {
  if (count == 0 || count == detectors) return absl::OkStatus();
  return Refuse("only ", count, " of the ", detectors, " detectors have a ", flag,
                "; give one for all before the first --detector, or give each its own", neutral);
}

absl::Status CheckDetectors(const Options& options) {
  size_t monitored = 0;
  size_t polarized = 0;
  bool any_arm = false;
  for (size_t i = 0; i < options.detectors.size(); ++i) {
    POWDERD_ASSIGN_OR_RETURN(const Options own, DetectorOptions(options, i));
    POWDERD_ASSIGN_OR_RETURN(const bool is_arm,
                             CheckCalibration(own, options.detectors[i].contains("position")));
    any_arm |= is_arm;
    monitored += own.monitors.empty() ? 0 : 1;
    polarized += own.source.polarization_factor ? 1 : 0;
    if (own.source.polarization_offset && !own.source.polarization_factor) {
      return Refuse("detector ", i + 1, ": --polarization-offset requires --polarization");
    }
    if (!is_arm && !RefuseWorkerSettings(own).ok()) {
      return Refuse("--detector: ", own.poni, " is pyFAI's worker JSON, whose settings are for a ",
                    "job of one detector; give a PONI, and the settings as flags");
    }
  }
  if (!any_arm && !options.positions.empty()) {
    return Refuse("--position needs a --detector with pyFAI's goniometer file as its PONI");
  }
  const size_t all = options.detectors.size();
  POWDERD_RETURN_IF_ERROR(CheckAllOrNone("--monitor", monitored, all, ", if only 1"));
  return CheckAllOrNone("--polarization", polarized, all, "");
}

}  // namespace

bool IsOfDetector(const std::string& name) { return std::ranges::count(kOfDetector, name) > 0; }

bool ScansWavelength(const Options& options) {
  return options.wavelength == WavelengthOf::kGiven && !options.source.wavelength;
}

bool IsSeveral(const Options& options) { return SeveralFlag(options) != nullptr; }

absl::StatusOr<bool> SettleSeveral(Options& options) {
  POWDERD_RETURN_IF_ERROR(SettleWavelength(options));
  if (options.detectors.empty()) {
    POWDERD_ASSIGN_OR_RETURN(const bool is_arm,
                             CheckCalibration(options, !options.positions.empty()));
    return is_arm ? false : ApplyWorkerSettings(options);
  }
  if (!options.scan.locations.empty()) {
    return Refuse("--detector names one scan and its PONI, so ", options.scan.locations[0].file,
                  " is left over; quote a pattern, or give the file a --detector of its own");
  }
  POWDERD_RETURN_IF_ERROR(CheckDetectors(options));
  POWDERD_ASSIGN_OR_RETURN(const Options first, DetectorOptions(options, 0));
  options.poni = first.poni;
  options.scan.locations = first.scan.locations;
  return false;
}

absl::Status CheckSeveral(const Options& options) {
  const char* const several = SeveralFlag(options);
  if (several == nullptr) return absl::OkStatus();
  for (const char* flag : {AverageFlag(options), ListFlag(options)}) {
    if (flag == nullptr) continue;
    return Refuse(flag, " needs the pixels of one geometry, so it excludes ", several,
                  "; leave it out, or integrate each detector or position by itself");
  }
  if (options.background.locations.empty()) return absl::OkStatus();
  return Refuse("--background has one geometry, so it excludes ", several,
                "; run the same command on the background's frames, with one --radial-range for "
                "both, and subtract its intensities");
}

absl::StatusOr<Options> DetectorOptions(const Options& options, size_t index) {
  Options own = options;
  own.detectors.clear();
  own.given.erase("--detector");
  own.scan.locations.clear();
  absl::Status status;
  for (const Option& option : OptionTable(own)) {
    const auto found = options.detectors[index].find(option.name);
    if (found != options.detectors[index].end()) status.Update(option.Set(found->second, own));
  }
  // These add to those of all detectors, and the rest take their place.
  for (const auto& [name, list] : {std::pair("mask", &Options::masks),
                                   {"monitor", &Options::monitors},
                                   {"table", &Options::tables}}) {
    if (!options.detectors[index].contains(name)) continue;
    (own.*list).insert((own.*list).begin(), (options.*list).begin(), (options.*list).end());
  }
  status.Update(CheckCombination(own));
  if (status.ok()) return own;
  return Reworded(status, absl::StrCat("detector ", index + 1, ": ", status.message()));
}

absl::StatusOr<std::optional<formats::Goniometer>> ReadGoniometer(const Options& options) {
  if (options.poni.empty()) return std::nullopt;
  POWDERD_ASSIGN_OR_RETURN(const std::string text, options.ReadPoni());
  if (!formats::IsGoniometer(text)) return std::nullopt;
  absl::StatusOr<formats::Goniometer> arm = formats::Goniometer::Parse(text);
  POWDERD_RETURN_IF_ERROR(Annotate(arm.status(), "the goniometer file " + options.poni));
  return *std::move(arm);
}

void ReplacePoni(std::string text, Options& options) {
  options.poni = options.AbsoluteName(options.poni);
  options.contents[options.poni] =
      std::make_shared<const Content>(Content{.text = std::move(text)});
}

absl::StatusOr<std::vector<std::string>> PositionWords(const Options& options,
                                                       const std::vector<std::string>& motors) {
  const std::string list = absl::StrJoin(motors, ", ");
  if (options.positions.size() != motors.size()) {
    return Refuse(options.poni,
                  " is a goniometer file, and needs one --position for each motor: ", list,
                  "; `powder inspect` lists the values that the scan has");
  }
  std::vector<std::string> words(motors.size());
  std::vector<std::string> unnamed;
  for (const std::string& word : options.positions) {
    const std::string name = Definition::Of(word).name;
    const size_t motor = std::ranges::find(motors, name) - motors.begin();
    if (name.empty()) {
      unnamed.push_back(word);
    } else if (motor < motors.size() && words[motor].empty()) {
      words[motor] = word;
    } else {
      return Refuse("--position ", word, ": name each of the goniometer's motors once: ", list);
    }
  }
  for (const std::string& word : unnamed) *std::ranges::find(words, "") = word;
  return words;
}

absl::StatusOr<formats::FrameValues> ToWavelengths(const Options& options,
                                                   formats::FrameValues values) {
  const bool is_energy = !options.energy.empty();
  const std::string given =
      is_energy ? "--energy " + options.energy : "--wavelength " + options.wavelength_value;
  const std::span<double> numbers =
      values.field.constant ? std::span(&*values.field.constant, 1) : std::span(values.values);
  POWDERD_ASSIGN_OR_RETURN(const double factor, BeamFactor(options, values.field.units, numbers));
  for (double& number : numbers) {
    const double metres =
        is_energy ? formats::kElectronVoltMetres / (number * factor) : number * factor;
    // Writers leave 0 where they have no reading.
    const bool absent = !values.field.constant && !(number > 0 && std::isfinite(number));
    if (!absent && !formats::IsXRayWavelength(metres)) {
      return Refuse(given, " gives a wavelength of ", metres, " m, which is not that of X-rays; ",
                    is_energy ? "state its unit, as in 12.4keV or 'energy (keV)=VALUE'"
                              : "state its unit, as in 0.7A or 'wavelength (A)=VALUE'");
    }
    number = absent ? NAN : metres;
  }
  return values;
}

}  // namespace powderd::job
