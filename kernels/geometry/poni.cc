#include "kernels/geometry/poni.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/base/status_macros.h"
#include "kernels/geometry/poni_fields.h"
#include "kernels/geometry/refusals.h"

namespace powderd {
namespace {

using Warnings = std::vector<std::string>;

constexpr const char* kNexusEndings[] = {".h5", ".hdf5", ".hdf", ".nxs", ".nx", ".nx5"};

bool HasSizesInFile(const DetectorConfig& config) {
  return !config.files.spline.empty() || !config.files.nexus.empty();
}

// Null if the key is absent or set to None. Callers spell `key` as messages should.
const PoniField* Find(const PoniFields& fields, absl::string_view key) {
  const auto found = fields.find(absl::AsciiStrToLower(key));
  if (found == fields.end() || absl::EqualsIgnoreCase(found->second.value, "none")) return nullptr;
  return &found->second;
}

// Null also if the value is empty.
const PoniField* FindText(const PoniFields& fields, absl::string_view key) {
  const PoniField* field = Find(fields, key);
  return field != nullptr && !field->value.empty() ? field : nullptr;
}

absl::Status BadValue(absl::string_view key, const PoniField& field, absl::string_view wanted) {
  return Invalid(key, field.line > 0 ? absl::StrCat(" on line ", field.line) : "", " is ",
                 Quoted(field.value), " but must be ", wanted);
}

absl::StatusOr<std::optional<double>> Number(const PoniFields& fields, absl::string_view key) {
  const PoniField* field = Find(fields, key);
  if (field == nullptr) return std::nullopt;
  double number = 0;
  if (!absl::SimpleAtod(field->value, &number) || !std::isfinite(number)) {
    return BadValue(key, *field, "a finite number such as 0.25 or 1e-10, with nothing after it");
  }
  return number;
}

absl::StatusOr<std::optional<double>> Length(const PoniFields& fields, absl::string_view key) {
  POWDERD_ASSIGN_OR_RETURN(const std::optional<double> length, Number(fields, key));
  if (length && *length <= 0) return BadValue(key, *Find(fields, key), "positive");
  return length;
}

std::optional<uint32_t> WholeNumber(absl::string_view text) {
  double number = 0;
  if (!absl::SimpleAtod(text, &number) || number != std::floor(number) || number < 0 ||
      number > std::numeric_limits<uint32_t>::max()) {
    return std::nullopt;
  }
  return static_cast<uint32_t>(number);
}

// Reads [rows, columns]; with `one_for_both`, also a lone number.
absl::StatusOr<std::optional<FrameShape>> Pair(const PoniFields& fields, absl::string_view key,
                                               bool one_for_both = false) {
  const PoniField* field = Find(fields, key);
  if (field == nullptr) return std::nullopt;
  const std::vector<absl::string_view> parts =
      absl::StrSplit(absl::StripSuffix(absl::StripPrefix(field->value, "["), "]"), ',');
  const FrameShape pair{WholeNumber(parts.front()).value_or(0),
                        WholeNumber(parts.back()).value_or(0)};
  if (pair.pixels() == 0 || parts.size() > 2 || (parts.size() == 1 && !one_for_both)) {
    return BadValue(key, *field, "two positive whole numbers, [rows, columns]");
  }
  return pair;
}

absl::StatusOr<double> Version(const PoniFields& fields) {
  POWDERD_ASSIGN_OR_RETURN(const std::optional<double> stated, Length(fields, "poni_version"));
  const double version = stated.value_or(1);
  if (version > 3) {
    return absl::UnimplementedError(
        absl::StrCat("poni_version ", version,
                     " is newer than 3; load it with the pyFAI that wrote it, and pass that "
                     "integrator to `client.register(ai)` in Python"));
  }
  if (fields.contains("parallax")) return 3;
  return fields.contains("detector_config") ? std::max(version, 2.0) : version;
}

std::string Text(const PoniFields& fields, absl::string_view key) {
  const PoniField* field = Find(fields, key);
  return field != nullptr ? field->value : "";
}

absl::StatusOr<bool> AsksForParallax(const PoniFields& fields) {
  const PoniField* parallax = FindText(fields, "Parallax");
  if (parallax == nullptr || absl::EqualsIgnoreCase(parallax->value, "false") ||
      parallax->value == "0") {
    return false;
  }
  // JSON may switch it on with any value that Python takes for true.
  if (parallax->line > 0 && !absl::EqualsIgnoreCase(parallax->value, "true")) {
    return BadValue("Parallax", *parallax, "True or False");
  }
  return true;
}

absl::StatusOr<Sensor> ReadSensor(const PoniFields& config) {
  const PoniField* json = FindText(config, "sensor");
  if (json == nullptr) return Sensor();
  POWDERD_ASSIGN_OR_RETURN(const PoniFields fields, ReadJsonFields(json->value));
  Sensor sensor;
  sensor.material = Text(fields, "material");
  POWDERD_ASSIGN_OR_RETURN(sensor.thickness, Number(fields, "thickness"));
  if (sensor.thickness == 0) sensor.thickness.reset();
  return sensor;
}

// Sets the model, or else the NeXus file. That of a NexusDetector is named in its `config`.
absl::Status Identify(const std::string& name, const PoniFields& config, DetectorConfig& detector) {
  const absl::StatusOr<const DetectorModel*> model = FindDetectorModel(name);
  if (model.ok()) {
    detector.model = *model;
    return absl::OkStatus();
  }
  if (absl::EqualsIgnoreCase(name, "NexusDetector")) {
    detector.files.nexus = Text(config, "filename");
    if (!detector.files.nexus.empty()) return absl::OkStatus();
    return Invalid("a NexusDetector needs the \"filename\" of its NeXus file in Detector_config");
  }
  const auto ends_name = [&](const char* ending) { return absl::EndsWithIgnoreCase(name, ending); };
  if (name.find_first_of("/\\") == std::string::npos &&
      std::ranges::none_of(kNexusEndings, ends_name)) {
    return model.status();
  }
  detector.files.nexus = name;
  return absl::OkStatus();
}

absl::Status CheckFiles(const DetectorConfig& config) {
  const NamedFiles& files = config.files;
  if (files.x_offsets.empty() != files.y_offsets.empty()) {
    return Invalid("x_offset_file and y_offset_file go together; name both or neither");
  }
  const DetectorFamily& family = *config.model->family;
  if (files.spline.empty() ||
      (files.nexus.empty() && family.design == Design::kGrid && family.module.pixels() == 0)) {
    return absl::OkStatus();
  }
  return Invalid("the spline ", Quoted(files.spline), " cannot go with ",
                 files.nexus.empty() ? config.model->name : "a NeXus detector",
                 "; remove it, or name the detector \"Detector\"");
}

absl::StatusOr<DetectorConfig> ReadVersion1Detector(const PoniFields& fields) {
  const PoniField* name = Find(fields, "Detector");
  DetectorConfig config;
  if (name != nullptr) POWDERD_RETURN_IF_ERROR(Identify(name->value, {}, config));
  NamedFiles& files = config.files;
  files.spline = Text(fields, "SplineFile");
  if (config.model->family->takes_offsets && absl::StrContains(files.spline, ',')) {
    const std::pair<std::string, std::string> both =
        absl::StrSplit(std::exchange(files.spline, ""), ',');
    files.x_offsets = std::string(absl::StripAsciiWhitespace(both.first));
    files.y_offsets = std::string(absl::StripAsciiWhitespace(both.second));
  }
  POWDERD_ASSIGN_OR_RETURN(config.pixel1, Length(fields, "PixelSize1"));
  POWDERD_ASSIGN_OR_RETURN(config.pixel2, Length(fields, "PixelSize2"));
  if (!HasSizesInFile(config) && (config.pixel1.has_value() != config.pixel2.has_value() ||
                                  (!config.pixel1 && config.model->family->pixel1 == 0))) {
    return Invalid(config.pixel1 ? "PixelSize2" : "PixelSize1",
                   " is missing, so the pixel size is unknown");
  }
  if (config.pixel1 && config.model->family->sizing == Sizing::kFixed) {
    config.model = &GenericDetectorModel();
  }
  return config;
}

// Whether pyFAI's class makes use of a key of Detector_config.
bool Uses(const DetectorConfig& detector, const std::string& key) {
  const DetectorFamily& family = *detector.model->family;
  if (key == "pixel1" || key == "pixel2" || key == "max_shape") {
    return family.sizing != Sizing::kFixed || HasSizesInFile(detector);
  }
  if (key == "module_size") return family.module.pixels() > 0;
  if (key == "x_offset_file" || key == "y_offset_file") return family.takes_offsets;
  if (key == "radius") return family.design == Design::kCylinder;
  if (key == "pitch") return family.design == Design::kHexagons;
  if (key == "filename") return !detector.files.nexus.empty();
  return key == "orientation" || key == "binning" || key == "sensor" || key == "splinefile";
}

void DropUnusedKeys(const DetectorConfig& detector, PoniFields& config, Warnings& warnings) {
  const DetectorModel& model = *detector.model;
  std::vector<std::string> dropped;
  std::erase_if(config, [&](const auto& entry) {
    const auto& [key, field] = entry;
    if (Uses(detector, key)) return false;
    double pixel = 0;
    const bool native = absl::SimpleAtod(field.value, &pixel) && pixel == model.family->pixel1;
    const bool idle = field.value == "None" || (native && absl::StartsWith(key, "pixel"));
    if (!idle && dropped.size() < 10) dropped.push_back(Quoted(key));
    return true;
  });
  if (dropped.empty()) return;
  warnings.push_back(absl::StrCat("as in pyFAI, ", model.name, " makes no use of ",
                                  absl::StrJoin(dropped, ", "), " in the PONI's Detector_config"));
}

absl::Status ReadDetectorConfig(const PoniFields& fields, bool needs_sensor,
                                DetectorConfig& config) {
  POWDERD_ASSIGN_OR_RETURN(config.pixel1, Length(fields, "pixel1"));
  POWDERD_ASSIGN_OR_RETURN(config.pixel2,
                           Length(fields, Find(fields, "pitch") ? "pitch" : "pixel2"));
  if (config.model->family->pixel1 == 0 && !(config.pixel1 && config.pixel2) &&
      !HasSizesInFile(config)) {
    return Invalid(config.pixel1 ? "pixel2" : "pixel1",
                   " is missing, so the pixel size is unknown");
  }
  POWDERD_ASSIGN_OR_RETURN(config.max_shape, Pair(fields, "max_shape"));
  POWDERD_ASSIGN_OR_RETURN(config.module_size, Pair(fields, "module_size"));
  POWDERD_ASSIGN_OR_RETURN(config.binning, Pair(fields, "binning", /*one_for_both=*/true));
  if (const PoniField* field = Find(fields, "orientation")) {
    const std::optional<uint32_t> orientation = WholeNumber(field->value);
    if (!orientation || *orientation > 4) return BadValue("orientation", *field, "1, 2, 3 or 4");
    config.orientation = *orientation;
  }
  POWDERD_ASSIGN_OR_RETURN(config.radius, Length(fields, "radius"));
  config.files.x_offsets = Text(fields, "x_offset_file");
  config.files.y_offsets = Text(fields, "y_offset_file");
  const absl::StatusOr<Sensor> sensor = ReadSensor(fields);
  config.sensor = sensor.value_or(Sensor());
  return needs_sensor ? Annotate(sensor.status(), "sensor") : absl::OkStatus();
}

void WarnOfOldPixelSizes(const PoniFields& fields, const DetectorConfig& detector,
                         Warnings& warnings) {
  if (HasSizesInFile(detector)) return;
  const double pixel1 = detector.pixel1.value_or(detector.model->family->pixel1);
  const double pixel2 = detector.pixel2.value_or(detector.model->family->pixel2);
  for (const auto& [key, used] : {std::pair("PixelSize1", pixel1), {"PixelSize2", pixel2}}) {
    const double stated = Number(fields, key).value_or(used).value_or(used);
    if (std::abs(stated - used) > 1e-9 * used) {
      warnings.push_back(absl::StrCat("as in pyFAI, the PONI's ", key, " of ", stated,
                                      " counts only in version 1; Detector_config decides"));
    }
  }
}

absl::StatusOr<DetectorConfig> ReadVersion2Detector(const PoniFields& fields, bool parallax,
                                                    Warnings& warnings) {
  PoniFields config;
  if (const PoniField* json = Find(fields, "Detector_config")) {
    absl::StatusOr<PoniFields> read = ReadJsonFields(json->value);
    if (!read.ok()) return Annotate(read.status(), "Detector_config");
    config = *std::move(read);
  }
  DetectorConfig detector;
  detector.files.spline = Text(config, "splineFile");
  // SplineFile belongs to version 1, but only a later calibration in the file makes it obsolete.
  const PoniField* spline = FindText(fields, "SplineFile");
  const PoniField* version = Find(fields, "poni_version");
  if (spline != nullptr && detector.files.spline.empty() &&
      (version == nullptr || spline->line >= version->line)) {
    return Invalid(
        "its SplineFile, ", Quoted(spline->value),
        ", counts only in version 1; move it into Detector_config as \"splineFile\", or remove it");
  }
  const PoniField* name = FindText(fields, "Detector");
  if (name == nullptr) return Invalid("Detector is missing");
  POWDERD_RETURN_IF_ERROR(Identify(name->value, config, detector));
  DropUnusedKeys(detector, config, warnings);
  POWDERD_RETURN_IF_ERROR(
      Annotate(ReadDetectorConfig(config, parallax, detector), "Detector_config"));
  WarnOfOldPixelSizes(fields, detector, warnings);
  return detector;
}

absl::Status ReadPlacement(const PoniFields& fields, Poni& poni, Warnings& warnings) {
  std::vector<std::string> missing;
  for (const auto& [key, target] : {std::pair("Poni1", &poni.poni1),
                                    {"Poni2", &poni.poni2},
                                    {"Rot1", &poni.rot1},
                                    {"Rot2", &poni.rot2},
                                    {"Rot3", &poni.rot3}}) {
    POWDERD_ASSIGN_OR_RETURN(const std::optional<double> number, Number(fields, key));
    if (!number && absl::StartsWith(key, "Poni")) {
      return Invalid(key, " is missing; a PONI has a line like \"", key, ": 0.08\"");
    }
    if (!number) missing.emplace_back(key);
    *target = number.value_or(0);
  }
  if (!missing.empty()) {
    warnings.push_back(
        absl::StrCat("the PONI has no ", absl::StrJoin(missing, ", "), "; as in pyFAI, 0 is used"));
  }
  return absl::OkStatus();
}

absl::StatusOr<Poni> Parse(absl::string_view file, Warnings& warnings) {
  POWDERD_ASSIGN_OR_RETURN(const PoniFields fields, ReadPoniFields(file));
  POWDERD_ASSIGN_OR_RETURN(const double version, Version(fields));
  POWDERD_ASSIGN_OR_RETURN(const std::optional<double> distance,
                           Length(fields, fields.contains("distance") ? "Distance" : "dist"));
  if (!distance && absl::StrContains(file, "\"Goniometer calibration")) {
    return Invalid(
        "this is a goniometer file, which is a PONI only at a position; give it to "
        "powderd.integrate() with --position, or take Goniometer.sload(FILE).get_ai(POSITION) "
        "from powderd.pyfai.goniometer");
  }
  if (!distance) return Invalid("Distance is missing; a PONI has a line like \"Distance: 0.2\"");

  Poni poni;
  poni.distance = *distance;
  POWDERD_RETURN_IF_ERROR(ReadPlacement(fields, poni, warnings));
  // Some programs write 0 for a wavelength that they do not know.
  POWDERD_ASSIGN_OR_RETURN(const std::optional<double> wavelength, Number(fields, "Wavelength"));
  if (wavelength.value_or(0) != 0) {
    POWDERD_ASSIGN_OR_RETURN(poni.wavelength, Length(fields, "Wavelength"));
  }
  POWDERD_ASSIGN_OR_RETURN(poni.parallax, AsksForParallax(fields));
  POWDERD_ASSIGN_OR_RETURN(poni.detector,
                           version < 2 ? ReadVersion1Detector(fields)
                                       : ReadVersion2Detector(fields, poni.parallax, warnings));
  POWDERD_RETURN_IF_ERROR(CheckFiles(poni.detector));
  const PoniField* orientation = FindText(fields, "orientation");
  // pyFAI skips this key, and so either reading could be what its writer meant.
  if (orientation != nullptr && orientation->value != "3" &&
      WholeNumber(orientation->value) != poni.detector.orientation) {
    return Invalid("its orientation, ", Quoted(orientation->value),
                   ", counts only inside Detector_config; move it there, or remove it");
  }
  return poni;
}

}  // namespace

absl::StatusOr<Poni> ParsePoni(absl::string_view file, std::vector<std::string>& warnings) {
  absl::StatusOr<Poni> poni = Parse(file, warnings);
  if (!poni.ok()) return Annotate(poni.status(), "PONI");
  return poni;
}

}  // namespace powderd
