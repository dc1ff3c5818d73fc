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

absl::Status RefuseDistortion(const PoniFields& fields) {
  if (const PoniField* spline = FindText(fields, "splineFile")) {
    return NeedsPyfai("the detector has a distortion spline, ", Quoted(spline->value));
  }
  for (const char* key : {"x_offset_file", "y_offset_file"}) {
    if (const PoniField* file = FindText(fields, key)) {
      return NeedsPyfai("the detector's pixels are displaced by ", key, " ", Quoted(file->value));
    }
  }
  return absl::OkStatus();
}

absl::Status RefuseParallax(const PoniFields& fields, const PoniFields& config,
                            Warnings& warnings) {
  const PoniField* parallax = FindText(fields, "Parallax");
  if (parallax == nullptr || absl::EqualsIgnoreCase(parallax->value, "false") ||
      parallax->value == "0") {
    return absl::OkStatus();
  }
  // JSON may switch it on with any value that Python takes for true.
  if (parallax->line > 0 && !absl::EqualsIgnoreCase(parallax->value, "true")) {
    return BadValue("Parallax", *parallax, "True or False");
  }
  if (Find(config, "sensor") == nullptr) {
    warnings.emplace_back(
        "the PONI asks for Parallax but names no sensor; as in pyFAI, no correction is made");
  } else {
    return NeedsPyfai("the parallax correction is on");
  }
  return absl::OkStatus();
}

absl::StatusOr<DetectorConfig> ReadVersion1Detector(const PoniFields& fields) {
  POWDERD_RETURN_IF_ERROR(RefuseDistortion(fields));
  const PoniField* name = Find(fields, "Detector");
  DetectorConfig config;
  POWDERD_ASSIGN_OR_RETURN(config.model,
                           FindDetectorModel(name != nullptr ? name->value : "Detector"));
  POWDERD_ASSIGN_OR_RETURN(config.pixel1, Length(fields, "PixelSize1"));
  POWDERD_ASSIGN_OR_RETURN(config.pixel2, Length(fields, "PixelSize2"));
  if (config.pixel1.has_value() != config.pixel2.has_value() ||
      (!config.pixel1 && config.model->family->pixel1 == 0)) {
    return Invalid(config.pixel1 ? "PixelSize2" : "PixelSize1",
                   " is missing, so the pixel size is unknown");
  }
  if (config.pixel1 && config.model->family->sizing == Sizing::kFixed) {
    config.model = &GenericDetectorModel();
  }
  return config;
}

// Takes out the keys that pyFAI's class for `model` has no use for.
void DropUnusedKeys(const DetectorModel& model, PoniFields& config, Warnings& warnings) {
  std::vector<std::string> dropped;
  std::erase_if(config, [&](const auto& entry) {
    const std::string& key = entry.first;
    if (key == "orientation" || key == "binning" || key == "sensor") return false;
    if (key == "module_size" && model.family->module.pixels() > 0) return false;
    if (key == "pixel1" || key == "pixel2" || key == "max_shape") {
      if (model.family->sizing != Sizing::kFixed) return false;
      double pixel = 0;
      if (absl::SimpleAtod(entry.second.value, &pixel) && pixel == model.family->pixel1)
        return true;
    }
    if (entry.second.value != "None" && dropped.size() < 10) dropped.push_back(Quoted(key));
    return true;
  });
  if (dropped.empty()) return;
  warnings.push_back(absl::StrCat("as in pyFAI, ", model.name, " makes no use of ",
                                  absl::StrJoin(dropped, ", "), " in the PONI's Detector_config"));
}

absl::StatusOr<DetectorConfig> ReadDetectorConfig(const DetectorModel& model,
                                                  const PoniFields& fields) {
  DetectorConfig config;
  config.model = &model;
  POWDERD_ASSIGN_OR_RETURN(config.pixel1, Length(fields, "pixel1"));
  POWDERD_ASSIGN_OR_RETURN(config.pixel2, Length(fields, "pixel2"));
  if (model.family->pixel1 == 0 && !(config.pixel1 && config.pixel2)) {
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
  return config;
}

absl::StatusOr<DetectorConfig> ReadVersion2Detector(const PoniFields& fields, Warnings& warnings) {
  // SplineFile belongs to version 1, but only a later calibration in the file makes it obsolete.
  const PoniField* spline = Find(fields, "SplineFile");
  const PoniField* version = Find(fields, "poni_version");
  if (spline != nullptr && (version == nullptr || spline->line >= version->line)) {
    POWDERD_RETURN_IF_ERROR(RefuseDistortion(fields));
  }
  PoniFields config;
  if (const PoniField* json = Find(fields, "Detector_config")) {
    absl::StatusOr<PoniFields> read = ReadJsonFields(json->value);
    if (!read.ok()) return Annotate(read.status(), "Detector_config");
    config = *std::move(read);
  }
  POWDERD_RETURN_IF_ERROR(RefuseDistortion(config));
  POWDERD_RETURN_IF_ERROR(RefuseParallax(fields, config, warnings));
  const PoniField* name = FindText(fields, "Detector");
  if (name == nullptr) return Invalid("Detector is missing");
  POWDERD_ASSIGN_OR_RETURN(const DetectorModel* model, FindDetectorModel(name->value));
  DropUnusedKeys(*model, config, warnings);
  absl::StatusOr<DetectorConfig> detector = ReadDetectorConfig(*model, config);
  if (!detector.ok()) return Annotate(detector.status(), "Detector_config");

  const double pixel1 = detector->pixel1.value_or(model->family->pixel1);
  const double pixel2 = detector->pixel2.value_or(model->family->pixel2);
  for (const auto& [key, used] : {std::pair("PixelSize1", pixel1), {"PixelSize2", pixel2}}) {
    const double stated = Number(fields, key).value_or(used).value_or(used);
    if (std::abs(stated - used) > 1e-9 * used) {
      warnings.push_back(absl::StrCat("as in pyFAI, the PONI's ", key, " of ", stated,
                                      " counts only in version 1; Detector_config decides"));
    }
  }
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
  if (!distance) return Invalid("Distance is missing; a PONI has a line like \"Distance: 0.2\"");

  Poni poni;
  poni.distance = *distance;
  POWDERD_RETURN_IF_ERROR(ReadPlacement(fields, poni, warnings));
  // Some programs write 0 for a wavelength that they do not know.
  POWDERD_ASSIGN_OR_RETURN(const std::optional<double> wavelength, Number(fields, "Wavelength"));
  if (wavelength.value_or(0) != 0) {
    POWDERD_ASSIGN_OR_RETURN(poni.wavelength, Length(fields, "Wavelength"));
  }
  POWDERD_ASSIGN_OR_RETURN(poni.detector, version < 2 ? ReadVersion1Detector(fields)
                                                      : ReadVersion2Detector(fields, warnings));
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
