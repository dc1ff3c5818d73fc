#include "client/formats/result/job_record.h"

#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "client/formats/digits.h"
#include "client/formats/result/nxazint.h"

namespace powderd::formats {
namespace {

using Entries = std::vector<std::pair<std::string, std::string>>;

constexpr char kGeometry[] = "the geometry";
constexpr char kStored[] = "what is stored";
constexpr char kKept[] = "what is kept";
constexpr size_t kLongestShownValue = 160;
constexpr size_t kMaxShownDifferences = 5;

std::string Text(bool value) { return value ? "true" : "false"; }
std::string Text(int64_t value) { return absl::StrCat(value); }
std::string Text(const std::string& value) { return value; }
std::string Text(double value) { return Digits(value); }
template <typename T>
std::string Text(const std::vector<T>& values) {
  return absl::StrJoin(values, ", ",
                       [](std::string* text, const T& value) { *text += Text(value); });
}

template <typename T>
std::string ChecksumOf(std::span<const T> values) {
  return absl::StrCat(
      absl::Hex(crc32_z(0, reinterpret_cast<const Bytef*>(values.data()), values.size_bytes())));
}

// The values of the metadata are no part of the description, but for its stamps.
void RecordMetadata(const ResultDescription& description, Entries& entries) {
  std::vector<std::string> names;
  for (const MetadataField& field : description.metadata) {
    names.push_back(field.name);
    if (!field.units.empty()) entries.emplace_back("the unit of " + field.name, field.units);
    if (field.constant) entries.emplace_back("the value of " + field.name, Text(*field.constant));
    if (field.texts.empty()) continue;
    const std::string texts = absl::StrJoin(field.texts, absl::string_view("\0", 1));
    entries.emplace_back("the checksum of the texts of " + field.name, ChecksumOf<char>(texts));
  }
  if (!names.empty()) entries.emplace_back(kKept, Text(names));
}

void RecordGroups(const Grouping& groups, Entries& entries) {
  std::vector<uint64_t> all = groups.ids();
  for (uint64_t row = 0; row < groups.rows(); ++row) all.push_back(groups.Start(row));
  entries.emplace_back("the checksum of the groups", ChecksumOf<uint64_t>(all));
}

void RecordAnalysis(const ResultDescription& description, Entries& entries) {
  std::vector<std::string> words;
  for (const Region& region : description.regions) {
    words.push_back(absl::StrCat(region.name, " ", Text(region.low), " ", Text(region.high)));
  }
  if (!words.empty()) entries.emplace_back("the choice of regions", Text(words));
  if (description.background.empty()) return;
  words.clear();
  for (const BackgroundPattern& pattern : description.background) {
    words.push_back(Checksum(pattern.intensity) + Checksum(pattern.sigma));
  }
  entries.emplace_back("the checksum of the pattern of the background", Text(words));
  entries.emplace_back("the scale of the background", Text(description.background_scale));
}

// Users choose parts of the names, so one may come again. It then gets a number.
Entries Parse(const std::string& record) {
  Entries entries;
  std::map<std::string, int> uses;
  for (const absl::string_view line : absl::StrSplit(record, '\n', absl::SkipEmpty())) {
    std::string& name =
        entries.emplace_back(std::pair<std::string, std::string>(absl::StrSplit(line, '\t'))).first;
    if (const int use = ++uses[name]; use > 1) absl::StrAppend(&name, " (", use, ")");
  }
  return entries;
}

std::string Shown(const std::string& escaped) {
  std::string text;
  return absl::CUnescape(escaped, &text) ? absl::Utf8SafeCEscape(text) : escaped;
}

std::string Difference(const std::string& name, const std::string& was, const std::string& is) {
  if (std::max(was.size(), is.size()) > kLongestShownValue) return Shown(name) + " differs";
  return absl::StrCat(Shown(name), " was ", Shown(was), " and is now ", Shown(is));
}

}  // namespace

std::string JobRecord(const ResultDescription& description) {
  Entries entries;
  const auto add = [&entries](std::string name, std::string value) {
    entries.emplace_back(std::move(name), std::move(value));
  };
  for (const auto& [name, value] : description.settings) {
    add(name, std::visit([](const auto& held) { return Text(held); }, value));
  }
  std::vector<std::string> words;
  for (const client::Quantity quantity : description.outputs) {
    words.emplace_back(StorageOf(quantity).field);
  }
  add(kStored, absl::StrCat("[", Text(words), "]"));
  if (description.pixels)
    add("the type of the pixels", NumberTypeOf(*description.pixels).ToString());
  add("float_type", description.float_type == client::FloatType::kFloat32 ? "float32" : "float64");
  add("the choice of frames",
      absl::StrCat(description.first_frame, ":",
                   description.first_frame + description.frames * description.frame_step, ":",
                   description.frame_step));
  if (description.merge > 1) add("the size of a group", absl::StrCat(description.merge));
  if (description.groups) RecordGroups(*description.groups, entries);
  if (const auto& map = description.map) {
    add("map", absl::StrCat(map->rows, " x ", map->columns));
    add("snake", Text(map->snake));
    for (const MapAxis& axis : map->axes) {
      add("an axis of the map",
          absl::StrCat(axis.name, " with checksum ", Checksum(axis.positions)));
    }
  }
  RecordAnalysis(description, entries);
  RecordMetadata(description, entries);
  if (description.no_dummy) add("no_dummy", "true");
  if (const auto& dummy = description.dummy) {
    add("dummy", Text(dummy->value));
    add("delta_dummy", Text(dummy->delta));
  }
  add("the daemon's version", description.daemon_version);
  for (const auto& [name, stamp] : description.stamps) add(name, stamp);
  words.clear();
  for (const client::Geometry& geometry : description.geometries) words.push_back(geometry.name);
  add(kGeometry, Text(words));
  std::string record;
  for (const auto& [name, value] : entries) {
    absl::StrAppend(&record, absl::CEscape(name), "\t", absl::CEscape(value), "\n");
  }
  return record;
}

bool HasJobRecord(const std::string& text) {
  return absl::StrContains(text.substr(0, text.find("\n\n")), absl::StrCat(kStored, "\t["));
}

absl::Status CannotResume(const std::string& path, absl::string_view cause) {
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot resume ", path, ": ", cause, ". To start again, give --force in place of --resume"));
}

absl::Status CheckSameJob(const std::string& path, const std::string& earlier,
                          const std::string& now) {
  const Entries entries = Parse(earlier);
  const std::map<std::string, std::string> before(entries.begin(), entries.end());
  std::map<std::string, std::string> unmatched = before;
  std::vector<std::string> differences;
  bool other_geometry = false;
  for (const auto& [name, value] : Parse(now)) {
    unmatched.erase(name);
    const auto found = before.find(name);
    if (found != before.end() && found->second == value) continue;
    if (name == kKept && found == before.end()) {
      return CannotResume(path, "it was begun without metadata, as by an earlier release");
    }
    if (name == kGeometry) {
      other_geometry = true;
    } else {
      differences.push_back(
          Difference(name, found == before.end() ? "not given" : found->second, value));
    }
  }
  for (const auto& [name, value] : unmatched) {
    differences.push_back(Difference(name, value, "not given"));
  }
  // Most settings change the geometry, so it is news only if they are the same.
  if (differences.empty() && other_geometry) {
    differences.emplace_back(
        "the geometry differs, as it does once a mask, dark, flat or absorption file has changed, "
        "or a spline or detector file that the PONI names");
  }
  if (differences.empty()) return absl::OkStatus();
  if (const size_t count = differences.size(); count > kMaxShownDifferences) {
    differences.resize(kMaxShownDifferences);
    differences.push_back(absl::StrCat("and ", count - kMaxShownDifferences, " more"));
  }
  return CannotResume(path, absl::StrJoin(differences, "; "));
}

std::string AbsolutePath(const std::string& path) {
  std::filesystem::path clean;
  for (const std::filesystem::path& part : std::filesystem::absolute(path)) {
    if (part != ".") clean /= part;
  }
  return clean;
}

std::string Checksum(std::span<const double> values) { return ChecksumOf(values); }

std::string FileStamp(const std::string& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) return "absent";
  return absl::StrCat(info.st_size, " bytes from ",
                      absl::FormatTime("%Y-%m-%dT%H:%M:%E*SZ", absl::TimeFromTimespec(info.st_mtim),
                                       absl::UTCTimeZone()));
}

}  // namespace powderd::formats
