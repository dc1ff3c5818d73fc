#include "client/formats/image/image_header.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"

namespace powderd::formats {
namespace {

using Json = nlohmann::json;

constexpr int kDeepestJson = 8;
constexpr size_t kLongestJsonName = 256;

absl::string_view Stripped(absl::string_view text) {
  const absl::string_view blanks(" \t\r\n\0", 5);
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

// A name ends at its first blank, unless plain words lead up to a sign: "Ring current: 200 mA".
size_t NameLength(absl::string_view line) {
  const size_t blank = std::min(line.find_first_of(" \t:="), line.size());
  const size_t sign = line.find_first_of(":=");
  if (sign == absl::string_view::npos || sign == blank) return blank;
  const bool in_value = line[sign] == ':' && sign + 1 < line.size() && line[sign + 1] != ' ';
  const absl::string_view between = line.substr(blank, sign - blank);
  const bool words = std::ranges::all_of(
      between, [](char c) { return absl::ascii_isalpha(c) || absl::StrContains(" \t_()[]", c); });
  return words && !in_value ? sign : blank;
}

void AddMembers(const Json& object, const std::string& prefix, int depth, ImageHeader& header) {
  for (const auto& member : object.items()) {
    const std::string name = prefix + member.key();
    const Json& value = member.value();
    if (name.size() > kLongestJsonName) continue;
    if (value.is_object()) {
      if (depth < kDeepestJson) AddMembers(value, name + ".", depth + 1, header);
    } else if (value.is_string()) {
      header.Set(name, value.get_ref<const std::string&>());
    } else if (!value.is_null() && std::all_of(value.begin(), value.end(),
                                               [](const Json& v) { return v.is_primitive(); })) {
      header.Set(name, value.dump());
    }
  }
}

}  // namespace

void ImageHeader::Set(absl::string_view name, absl::string_view text) {
  name = Stripped(name);
  if (name.empty()) return;
  const auto [found, added] = places_.try_emplace(std::string(name), entries_.size());
  if (added) entries_.push_back({found->first, ""});
  entries_[found->second].text = std::string(Stripped(text));
}

bool ImageHeader::AddLines(absl::string_view text) {
  constexpr absl::string_view kThickness = " sensor, thickness ";
  bool any = false;
  for (absl::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"))) {
    line = Stripped(line);
    const bool pilatus = absl::ConsumePrefix(&line, "#");
    line = Stripped(line);
    if (line.empty()) continue;
    const size_t length = pilatus ? NameLength(line) : line.find_first_of(":=");
    if (absl::ascii_isdigit(line[0]) && ParseDate(line)) {
      Set("Date", line);
    } else if (const size_t at = line.find(kThickness); pilatus && at != absl::string_view::npos) {
      Set("Sensor", line.substr(0, at));
      Set("Sensor_thickness", line.substr(at + kThickness.size()));
    } else if (length != absl::string_view::npos) {
      absl::string_view value = Stripped(line.substr(length));
      if (!absl::ConsumePrefix(&value, ":")) absl::ConsumePrefix(&value, "=");
      if (absl::EndsWith(value, " deg.")) value.remove_suffix(1);
      Set(line.substr(0, length), value);
    } else {
      continue;
    }
    any = true;
  }
  return any;
}

bool ImageHeader::AddJson(absl::string_view text) {
  if (!absl::StartsWith(Stripped(text), "{")) return false;
  const Json object = Json::parse(text.begin(), text.end(), nullptr, /*allow_exceptions=*/false);
  if (object.is_object()) AddMembers(object, "", 0, *this);
  return object.is_object();
}

absl::string_view FindEntry(const std::vector<HeaderEntry>& header, absl::string_view name) {
  const auto found = std::find_if(header.rbegin(), header.rend(), [name](const HeaderEntry& entry) {
    return absl::EqualsIgnoreCase(entry.name, name);
  });
  return found == header.rend() ? absl::string_view() : found->text;
}

std::optional<double> ParseDate(absl::string_view text) {
  for (const char* format :
       {"%Y-%m-%dT%H:%M:%E*S", "%Y-%m-%dT%H:%M:%E*S%Ez", "%Y-%m-%d %H:%M:%E*S",
        "%Y-%m-%d %H:%M:%E*S%Ez", "%Y:%m:%d %H:%M:%E*S", "%Y/%b/%d %H:%M:%E*S",
        "%Y-%b-%dT%H:%M:%E*S", "%Y/%m/%d %H:%M:%E*S", "%a %b %d %H:%M:%E*S %Y"}) {
    absl::Time time;
    // Abseil also takes "infinite-future".
    if (absl::StrContains(text, ':') && absl::ParseTime(format, text, &time, nullptr)) {
      return absl::ToDoubleSeconds(time - absl::UnixEpoch());
    }
  }
  return std::nullopt;
}

}  // namespace powderd::formats
