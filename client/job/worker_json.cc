#include "client/job/worker_json.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "kernels/base/status_macros.h"
#include "kernels/base/text.h"
#include "kernels/geometry/poni_fields.h"

namespace powderd::job {
namespace {

// What ParsePoni() reads, and what older versions have in its place. In lower case.
constexpr const char* kGeometryKeys[] = {
    "poni",     "poni_version", "dist",       "distance",    "poni1",
    "poni2",    "rot1",         "rot2",       "rot3",        "wavelength",
    "detector", "splinefile",   "parallax",   "orientation", "pixel1",
    "pixel2",   "pixelsize1",   "pixelsize2", "shape",       "detector_config"};

}  // namespace

bool IsUnset(const Json& value) {
  return value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty();
}

absl::StatusOr<Json> ParseWorkerJson(const std::string& text) {
  // This also bounds the depth of the JSON.
  const absl::StatusOr<PoniFields> geometry = ReadPoniFields(text);
  if (!geometry.ok() && absl::StrContains(text, "Infinity")) {
    return absl::InvalidArgumentError(
        "it has Infinity, which is no JSON; give a range two finite ends, or make it null");
  }
  POWDERD_RETURN_IF_ERROR(Annotate(geometry.status(), "PONI"));
  Json keys = Json::object();
  if (geometry->empty() || geometry->begin()->second.line > 0) return keys;
  POWDERD_ASSIGN_OR_RETURN(std::string json, PlainText(text));
  absl::StripAsciiWhitespace(&json);  // What ReadPoniFields() has parsed, so this cannot throw.
  const Json all = Json::parse(json);
  for (const auto& item : all.items()) {
    if (!IsUnset(item.value())) keys[item.key()] = item.value();
  }
  return keys;
}

Json WithoutGeometry(const Json& keys) {
  Json settings = Json::object();
  for (const auto& item : keys.items()) {
    if (std::ranges::count(kGeometryKeys, absl::AsciiStrToLower(item.key())) == 0) {
      settings[item.key()] = item.value();
    }
  }
  return settings;
}

bool IsOfWorker(const Json& keys) {
  return keys.contains("application") ? keys["application"] != "poni" : keys.contains("poni");
}

}  // namespace powderd::job
