#include "client/formats/values/sidecars.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/formats/location.h"
#include "client/formats/printable.h"
#include "client/formats/unpacked_name.h"
#include "client/formats/values/text_values.h"
#include "kernels/base/status_macros.h"
#include "kernels/base/text.h"

namespace powderd::formats {
namespace {

constexpr size_t kMaxBytes = size_t{4} << 20;
constexpr size_t kMaxNameBytes = 128;

// In the order of the file.
class Entries {
 public:
  // A name that comes again with another value is listed as NAME_2, NAME_3 and so on.
  void Add(absl::string_view name, absl::string_view text) {
    if (name.empty() || name.size() > kMaxNameBytes) return;
    const std::string first = Printable(name);
    std::string unique = first;
    while (true) {
      const auto [place, is_new] = places_.try_emplace(unique, list_.size());
      if (is_new) break;
      if (list_[place->second].text == text) return;
      unique = absl::StrCat(first, "_", ++repeats_[first] + 1);
    }
    list_.push_back({.name = std::move(unique), .text = std::string(text)});
  }
  std::vector<HeaderEntry> Take() && { return std::move(list_); }

 private:
  std::vector<HeaderEntry> list_;
  std::map<std::string, size_t> places_;
  std::map<std::string, size_t> repeats_;
};

// Of NAME=TEXT, without quotes around the text or a comment after a number. Without the sign, there
// is no name.
std::pair<absl::string_view, absl::string_view> SplitPair(absl::string_view pair) {
  const size_t sign = pair.find('=');
  if (sign == absl::string_view::npos) return {};
  absl::string_view text = absl::StripAsciiWhitespace(pair.substr(sign + 1));
  const absl::string_view bare = text.substr(0, std::min(text.find(" # "), text.find(" ; ")));
  if (bare.size() < text.size() && ReadQuantity(bare)) text = bare;
  if (text.size() > 1 && text.front() == '"' && text.back() == '"') {
    text = text.substr(1, text.size() - 2);
  }
  return {absl::StripAsciiWhitespace(pair.substr(0, sign)), text};
}

// SSRL's: pairs on lines of their own or between semicolons, also behind a "#". The newer form ends
// with the time in seconds.
void ReadPdi(absl::string_view text, Entries& entries) {
  absl::string_view last;
  for (absl::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    line = absl::StripAsciiWhitespace(line);
    last = line;
    absl::ConsumePrefix(&line, "#");
    for (const absl::string_view pair : absl::StrSplit(line, ';')) {
      const auto [name, value] = SplitPair(pair);
      // A title such as "Direct Beam Pixel at TTH/DEL = 0 and GAM/NU = 0:" is no pair.
      if (!value.empty() && !absl::StrContains(value, '=')) entries.Add(name, value);
    }
  }
  if (ReadQuantity(last)) entries.Add("epoch", last);
}

// QXRD's, as Qt's QSettings writes them. Of its lists, only those of readings are taken.
void ReadIni(absl::string_view text, Entries& entries) {
  std::string prefix;
  for (absl::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    line = absl::StripAsciiWhitespace(line);
    if (line[0] == '#' || line[0] == ';') continue;
    if (absl::ConsumePrefix(&line, "[")) {
      const absl::string_view section = line.substr(0, line.find(']')).substr(0, kMaxNameBytes);
      const bool is_main =
          absl::EqualsIgnoreCase(section, "metadata") || absl::EqualsIgnoreCase(section, "general");
      prefix = is_main ? "" : absl::StrCat(section, ".");
      continue;
    }
    const auto [name, value] = SplitPair(line);
    const bool is_binary = absl::StartsWith(value, "@") && absl::EndsWith(value, ")");
    if (name.empty() || is_binary) continue;
    const std::string plain = absl::StrReplaceAll(value, {{"\\\\", "\\"}, {"\\\"", "\""}});
    const std::vector<absl::string_view> parts = absl::StrSplit(name, absl::MaxSplits('\\', 3));
    if (parts.size() == 1) {
      entries.Add(absl::StrCat(prefix, name), plain);
    } else if (parts.size() == 3 && parts[0] == parts[2]) {
      entries.Add(absl::StrCat(prefix, parts[0], "_", parts[1]), plain);
    }
  }
}

}  // namespace

std::vector<std::string> SidecarsOf(const std::string& image) {
  // The name, then without ".gz", then without the image's ending.
  std::vector<std::string> bases = {image};
  const std::string base = Unpacked(image);
  if (base != image) bases.push_back(base);
  const size_t dot = base.find_last_of("./");
  if (dot != std::string::npos && base[dot] == '.' && dot + 1 < base.size() &&
      absl::ascii_isalpha(base[dot + 1])) {
    bases.emplace_back(base.substr(0, dot));
  }
  std::vector<std::string> found;
  const auto add = [&](const std::string& path) {
    struct stat info = {};
    if (stat(path.c_str(), &info) != 0) return false;
    found.push_back(path);
    return true;
  };
  for (const char* ending : {".pdi", ".metadata"}) {
    for (const std::string& each : bases) {
      if (add(each + ending)) break;
    }
  }
  // SSRL's images are often converted from NAME.raw.
  if (found.empty()) add(bases.back() + ".raw.pdi");
  return found;
}

absl::StatusOr<std::vector<HeaderEntry>> ReadSidecar(const std::string& path) {
  POWDERD_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxBytes + 1));
  return ParseSidecar(path, bytes);
}

absl::StatusOr<std::vector<HeaderEntry>> ParseSidecar(const std::string& path,
                                                      const std::string& bytes) {
  if (bytes.size() > kMaxBytes) {
    return absl::InvalidArgumentError(path + " is larger than 4 MiB, so it is no image's metadata");
  }
  const absl::StatusOr<std::string> text = PlainText(bytes);
  if (!text.ok()) return Annotate(text.status(), path);
  Entries entries;
  (absl::EndsWithIgnoreCase(path, ".pdi") ? ReadPdi : ReadIni)(*text, entries);
  return std::move(entries).Take();
}

}  // namespace powderd::formats
