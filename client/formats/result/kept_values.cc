#include "client/formats/result/kept_values.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/formats/printable.h"

namespace powderd::formats {
namespace {

constexpr double kZeroCelsius = 273.15;

std::vector<size_t> Places(size_t count) {
  std::vector<size_t> places(count);
  std::iota(places.begin(), places.end(), 0);
  return places;
}

// Such as "T", "TEMP", "cryo_temp" and "sampleTemperature", but not "attempt".
bool NamesATemperature(const std::string& name) {
  const size_t at = absl::AsciiStrToLower(name).find("temp");
  if (at == std::string::npos) return name == "T";
  return at == 0 || !absl::ascii_isalpha(name[at - 1]) ||
         (name[at] == 'T' && absl::ascii_islower(name[at - 1]));
}

// What makes kelvin of a value in these units.
std::optional<double> KelvinOffset(const std::string& units) {
  const std::string lower = absl::AsciiStrToLower(units);
  if (lower == "k" || lower == "kelvin") return 0;
  if (lower == "c" || lower == "°c" || lower == "degc" || lower == "celsius") return kZeroCelsius;
  return std::nullopt;
}

}  // namespace

std::string CsvCell(const std::string& text) {
  std::string cell;
  bool at_start = true;
  for (const char next : Printable(text)) {
    if (at_start && absl::StrContains("=+-@", next)) cell += '\'';
    // Where the decimal mark is a comma, spreadsheets start a cell after each semicolon.
    at_start = next == ';' || (at_start && (next == ' ' || next == '"'));
    cell += next;
  }
  if (cell.find_first_of(",\"") == std::string::npos) return cell;
  return absl::StrCat("\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"");
}

KeptValues::KeptValues(const ResultDescription& description)
    : description_(description),
      fields_(Places(description.metadata.size())),
      regions_(Places(description.regions.size())) {
  std::ranges::stable_sort(fields_, {}, [&description](size_t place) {
    const MetadataField& field = description.metadata[place];
    return field.asked ? std::string_view() : field.name;
  });
  std::ranges::sort(regions_, {}, [&description](size_t place) -> const std::string& {
    return description.regions[place].name;
  });
}

bool KeptValues::any_asked() const {
  return std::ranges::any_of(description_.metadata, &MetadataField::asked);
}

const MetadataField* KeptValues::TemperatureWithoutUnits() const {
  const MetadataField* first = nullptr;
  for (const MetadataField& field : description_.metadata) {
    if (!field.asked || !field.texts.empty() || !NamesATemperature(field.name)) continue;
    if (KelvinOffset(field.units)) return nullptr;
    if (first == nullptr && field.units.empty()) first = &field;
  }
  return first;
}

KeptValue KeptValues::Find(const RowView& row, size_t field) const {
  const MetadataField& its = description_.metadata[field];
  const double value = row.kept(description_, field);
  if (!std::isfinite(value)) return {&its};
  if (its.texts.empty()) return {&its, value, Digits(value)};
  return {.field = &its, .text = Printable(its.texts[static_cast<size_t>(value)])};
}

std::vector<KeptValue> KeptValues::Of(const RowView& row) const {
  std::vector<KeptValue> values;
  for (const size_t field : fields_) {
    if (KeptValue value = Find(row, field); !value.text.empty()) values.push_back(std::move(value));
  }
  return values;
}

std::string KeptValues::Headings() const {
  std::string line = kFirstHeadings;
  std::set<std::string> taken = {"result_file", "frame", "status"};
  const auto add = [&](const std::string& name, const std::string& units) {
    std::string heading = units.empty() ? name : absl::StrCat(name, " (", units, ")");
    while (!taken.insert(heading).second) heading += '_';
    absl::StrAppend(&line, ",", CsvCell(heading));
  };
  if (description_.merges()) add("frames_merged", "");
  for (const size_t field : fields_) {
    add(description_.metadata[field].name, description_.metadata[field].units);
  }
  for (const size_t region : regions_) {
    const std::string& name = description_.regions[region].name;
    add(name + "_area", "");
    add(name + "_area_error", "");
    add(name + "_centroid", description_.geometries[0].radial.unit);
    add(name + "_width", description_.geometries[0].radial.unit);
  }
  return line;
}

std::string KeptValues::Line(const RowView& row, const std::string& name) const {
  std::string line = absl::StrCat(row.good() ? CsvCell(name) : "", ",", row.row().frame_id, ",",
                                  static_cast<int>(row.row().status));
  if (description_.merges()) absl::StrAppend(&line, ",", row.row().good_frames);
  for (const size_t field : fields_) {
    const KeptValue value = Find(row, field);
    absl::StrAppend(&line, ",", value.number ? value.text : CsvCell(value.text));
  }
  for (const size_t region : regions_) {
    const Peak& peak = row.peak(region);
    for (const double number : {peak.area, peak.area_error, peak.centroid, peak.width}) {
      absl::StrAppend(&line, ",", std::isfinite(number) ? Digits(number) : "");
    }
  }
  return line;
}

std::optional<double> TemperatureOf(const std::vector<KeptValue>& values) {
  for (const auto& [field, number, text] : values) {
    if (!field->asked || !number || !NamesATemperature(field->name)) continue;
    const std::optional<double> offset = KelvinOffset(field->units);
    if (offset && *number + *offset > 0) return *number + *offset;
  }
  return std::nullopt;
}

}  // namespace powderd::formats
