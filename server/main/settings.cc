#include "server/main/settings.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "kernels/base/edit_distance.h"
#include "kernels/base/status_macros.h"

namespace powderd::server {
namespace {

std::string Normalised(std::string_view name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(std::string(name)), {{"-", "_"}});
}

}  // namespace

std::string SettingSpec::Flag() const { return "--" + absl::StrReplaceAll(key, {{"_", "-"}}); }

std::string SettingSpec::Variable() const { return "POWDERD_" + absl::AsciiStrToUpper(key); }

Settings DefaultSettings() {
  Settings settings;
  for (const SettingSpec& spec : kSettingSpecs) {
    settings[spec.key] = {.values = {spec.default_value}, .origin = "default"};
  }
  return settings;
}

absl::StatusOr<std::string> NormaliseSwitch(const std::string& text) {
  bool on = false;
  if (absl::SimpleAtob(text, &on)) return on ? "true" : "false";
  return absl::InvalidArgumentError(absl::StrCat("\"", text, "\" is neither true nor false"));
}

std::string ReadVariable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : std::string(absl::StripAsciiWhitespace(value));
}

absl::StatusOr<Settings> SettingsFromEnvironment() {
  Settings settings;
  for (const SettingSpec& spec : kSettingSpecs) {
    const std::string text = ReadVariable(spec.Variable());
    if (text.empty()) continue;
    Setting setting = {.values = {text}, .origin = spec.Variable()};
    if (spec.kind == SettingKind::kRepeated) {
      setting.values = absl::StrSplit(text, ',');
      for (std::string& value : setting.values) absl::StripAsciiWhitespace(&value);
    } else if (spec.kind == SettingKind::kSwitch) {
      const absl::StatusOr<std::string> value = NormaliseSwitch(text);
      POWDERD_RETURN_IF_ERROR(Annotate(value.status(), setting.origin));
      setting.values = {*value};
    }
    settings[spec.key] = std::move(setting);
  }
  return settings;
}

std::vector<std::string> MisspeltVariables() {
  std::vector<std::string> known = {kConfigVariable};
  for (const SettingSpec& spec : kSettingSpecs) known.push_back(spec.Variable());
  std::vector<std::string> warnings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    const std::string name(assignment.substr(0, assignment.find('=')));
    if (std::ranges::count(known, name) > 0) continue;
    for (const std::string& meant : known) {
      if (!Resembles(name, meant)) continue;
      warnings.push_back(absl::StrCat(name, " is ignored; did you mean ", meant, "?"));
    }
  }
  return warnings;
}

bool Resembles(std::string_view typed, std::string_view name) {
  return EditDistance(Normalised(typed), Normalised(name)) <= 2;
}

}  // namespace powderd::server
