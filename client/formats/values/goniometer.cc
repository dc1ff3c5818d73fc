#include "client/formats/values/goniometer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <numbers>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/formats/digits.h"
#include "client/formats/printable.h"
#include "client/formats/units.h"
#include "kernels/base/status_macros.h"
#include "kernels/base/text.h"

namespace powderd::formats {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

constexpr int kMostDepth = 8;
constexpr size_t kMostNames = 1000;
constexpr size_t kLongestQuote = 80;
constexpr double kElementaryCharge = 1.602176634e-19;
constexpr char kVersion1[] = "Goniometer calibration v1.1";
constexpr char kVersion2[] = "Goniometer calibration v2";
constexpr std::array kFormulaKeys = {"dist_expr", "poni1_expr", "poni2_expr",     "rot1_expr",
                                     "rot2_expr", "rot3_expr",  "wavelength_expr"};
constexpr std::array kPoniKeys = {"Distance", "Poni1", "Poni2", "Rot1", "Rot2", "Rot3"};

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(Printable(absl::StrCat(parts...)));
}

// Null if it is absent, or if `object` is none.
const Json& At(const Json& object, const char* key) {
  static const Json& null = *new Json;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

absl::Status Wrong(const std::string& key, const Json& value, const char* wanted) {
  if (value.is_null()) return Invalid(key, " is missing; it must be ", wanted);
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return Invalid(key, " is ", text.substr(0, kLongestQuote),
                 text.size() > kLongestQuote ? "..." : "", " but must be ", wanted);
}

absl::StatusOr<Json> ParseJson(const std::string& bytes) {
  POWDERD_ASSIGN_OR_RETURN(const std::string text, PlainText(bytes));
  bool deep = false;
  const auto keep = [&deep](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    deep |= depth > kMostDepth;
    return !deep;
  };
  try {
    Json all = Json::parse(text, keep, /*allow_exceptions=*/true, /*ignore_comments=*/true);
    if (deep) return Invalid("it is nested too deeply");
    return all;
  } catch (const Json::exception& error) {
    const std::string message = error.what();
    return Invalid("it is no JSON: ", message.substr(message.find(' ') + 1, 2 * kLongestQuote));
  }
}

absl::StatusOr<std::string> DetectorLines(const Json& all) {
  const Json& name = At(all, "detector");
  if (!name.is_string() || std::ranges::any_of(name.get<std::string>(), absl::ascii_iscntrl)) {
    return Wrong("detector", name, "the name of a detector");
  }
  Json config = At(all, "detector_config");
  if (config.is_null()) config = Json::object();
  if (!config.is_object()) return Wrong("detector_config", config, "an object");
  for (const char* key : {"pixel1", "pixel2", "max_shape", "splineFile", "orientation"}) {
    if (At(all, "content") == kVersion1 && all.contains(key)) config[key] = At(all, key);
  }
  // Only pyFAI fits goniometers, and it takes frames as they are stored.
  if (At(config, "orientation").is_null()) config["orientation"] = 3;
  return absl::StrCat("poni_version: 2.1\nDetector: ", name.get<std::string>(),
                      "\nDetector_config: ", config.dump(), "\n");
}

absl::StatusOr<Names> ReadNames(const Json& function, const char* key, Names otherwise) {
  const Json& list = At(function, key);
  if (list.is_null()) return otherwise;
  if (!list.is_array() || list.size() > kMostNames ||
      !std::all_of(list.begin(), list.end(), [](const Json& each) { return each.is_string(); })) {
    return Wrong(key, list, "a list of up to 1000 names");
  }
  return list.get<Names>();
}

// The parameters and the constants.
absl::StatusOr<std::map<std::string, double>> ReadFixed(const Json& all, const Names& motors,
                                                        bool extended) {
  const Json& function = At(all, "trans_function");
  std::map<std::string, double> fixed = {{"pi", std::numbers::pi}};
  if (extended) fixed.insert({{"hc", kElectronVoltMetres * 1e7}, {"q", kElementaryCharge}});
  const Json& constants = At(function, "constants");
  if (!constants.is_null() && (!constants.is_object() || constants.size() > kMostNames)) {
    return Wrong("constants", constants, "an object of up to 1000 numbers");
  }
  for (const auto& item : constants.items()) {
    if (!item.value().is_number()) return Wrong(item.key(), item.value(), "a number");
    fixed[item.key()] = item.value().get<double>();
  }
  POWDERD_ASSIGN_OR_RETURN(const Names names, ReadNames(function, "param_names", {}));
  const Json& values = At(all, "param");
  if (values.is_primitive() && !values.is_null()) return Wrong("param", values, "a list");
  if (values.size() != names.size()) {
    return Invalid("param has ", values.size(), " values for the ", names.size(), " param_names");
  }
  for (size_t i = 0; i < names.size(); ++i) {
    const Json& value = values.is_array() ? values[i] : At(values, names[i].c_str());
    if (!value.is_number()) return Wrong("the parameter " + names[i], value, "a number");
    if (!fixed.emplace(names[i], value.get<double>()).second) {
      return Invalid("the name ", names[i], " is defined twice");
    }
  }
  std::set<std::string> seen;
  for (const std::string& motor : motors) {
    if (fixed.contains(motor) || !seen.insert(motor).second) {
      return Invalid("the name ", motor, " is defined twice");
    }
  }
  return fixed;
}

absl::StatusOr<bool> IsExtended(const Json& all) {
  const Json& version = At(all, "content");
  if (version != kVersion1 && version != kVersion2) {
    return Wrong("content", version, "\"Goniometer calibration v2\", or v1.1");
  }
  const Json& function = At(all, "trans_function");
  if (!function.is_object()) {
    return Wrong("trans_function", function,
                 "the formulas, which pyFAI saves only for a GeometryTransformation or an "
                 "ExtendedTransformation");
  }
  const Json& kind = At(function, "content");
  if (kind == "ExtendedTransformation") return true;
  if (kind.is_null() || kind == "GeometryTransformation" || kind == "GeometryTranslation") {
    return false;
  }
  return Wrong("the content of trans_function", kind,
               "GeometryTransformation or ExtendedTransformation");
}

absl::StatusOr<std::optional<double>> ReadWavelength(const Json& all) {
  const Json& value = At(all, "wavelength");
  if (value.is_null() || value == 0) return std::nullopt;
  if (value.is_number() && IsXRayWavelength(value.get<double>())) return value.get<double>();
  return Wrong("wavelength", value, "that of X-rays, in metres");
}

}  // namespace

bool IsGoniometer(const std::string& text) {
  return absl::StrContains(text, "\"Goniometer calibration") ||
         absl::StrContains(text, "\"trans_function\"");
}

std::string Goniometer::Pose::Lines() const {
  std::string lines;
  for (size_t i = 0; i < numbers.size(); ++i) {
    absl::StrAppend(&lines, kPoniKeys[i], ": ", Digits(numbers[i]), "\n");
  }
  if (wavelength) absl::StrAppend(&lines, "Wavelength: ", Digits(*wavelength), "\n");
  return lines;
}

absl::StatusOr<Goniometer> Goniometer::Parse(const std::string& text) {
  POWDERD_ASSIGN_OR_RETURN(const Json all, ParseJson(text));
  POWDERD_ASSIGN_OR_RETURN(const bool extended, IsExtended(all));
  const Json& function = At(all, "trans_function");
  Goniometer arm;
  POWDERD_ASSIGN_OR_RETURN(arm.detector_, DetectorLines(all));
  POWDERD_ASSIGN_OR_RETURN(arm.wavelength_, ReadWavelength(all));
  POWDERD_ASSIGN_OR_RETURN(arm.motors_, ReadNames(function, "pos_names", {"pos"}));
  if (arm.motors_.empty()) return Invalid("pos_names names no motor");
  POWDERD_ASSIGN_OR_RETURN(const auto fixed, ReadFixed(all, arm.motors_, extended));
  Names names = arm.motors_;
  for (const auto& [name, value] : fixed) {
    names.push_back(name);
    arm.fixed_.push_back(value);
  }
  for (size_t i = 0; i < kFormulaKeys.size(); ++i) {
    const Json& formula = At(function, kFormulaKeys[i]);
    if (formula.is_null() && (extended || i == kPoniKeys.size())) continue;
    if (!formula.is_string()) return Wrong(kFormulaKeys[i], formula, "a formula in quotes");
    absl::StatusOr<ArmFormula> parsed = ArmFormula::Parse(formula.get<std::string>(), names);
    POWDERD_RETURN_IF_ERROR(Annotate(parsed.status(), kFormulaKeys[i]));
    arm.formulas_[i] = *std::move(parsed);
  }
  return arm;
}

absl::StatusOr<Goniometer::Pose> Goniometer::PoseAt(std::span<const double> positions) const {
  if (positions.size() != motors_.size()) {
    return Invalid("give one position for each of the motors ", absl::StrJoin(motors_, ", "));
  }
  for (size_t i = 0; i < positions.size(); ++i) {
    if (!std::isfinite(positions[i])) return Invalid("the motor ", motors_[i], " has no position");
  }
  std::vector<double> values(positions.begin(), positions.end());
  values.insert(values.end(), fixed_.begin(), fixed_.end());
  Pose pose{.wavelength = wavelength_};
  for (size_t i = 0; i < formulas_.size(); ++i) {
    const std::optional<ArmFormula>& formula = formulas_[i];
    if (!formula) continue;
    const double value = formula->Evaluate(values) + 0.0;  // Never -0.
    const bool is_wavelength = i == pose.numbers.size();
    if (is_wavelength ? !IsXRayWavelength(value)
                      : !std::isfinite(value) || (i == 0 && value <= 0)) {
      return Invalid(kFormulaKeys[i], " gives ", value, " at the position ",
                     absl::StrJoin(positions, ", "),
                     is_wavelength ? ", which is no X-ray wavelength in metres" : "");
    }
    (is_wavelength ? pose.wavelength.emplace() : pose.numbers[i]) = value;
  }
  return pose;
}

absl::StatusOr<std::string> Goniometer::PoniAt(std::span<const double> positions) const {
  POWDERD_ASSIGN_OR_RETURN(const Pose pose, PoseAt(positions));
  return Poni(pose);
}

}  // namespace powderd::formats
