#include "client/formats/values/edge_heading.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/formats/printable.h"
#include "kernels/geometry/units.h"

namespace powderd::formats {
namespace {

using Spelling = std::pair<absl::string_view, absl::string_view>;

constexpr size_t kLongestLine = 200;

// With the two parts of pyFAI's names.
constexpr Spelling kQuantities[] = {
    {"q", "q"},        {"qtot", "q"},       {"qip", "qip"},  {"qoop", "qoop"}, {"2th", "2th"},
    {"2theta", "2th"}, {"twotheta", "2th"}, {"tth", "2th"},  {"d", "d"},       {"dspacing", "d"},
    {"d*2", "d*2"},    {"r", "r"},          {"radius", "r"}, {"chi", "chi"}};
constexpr Spelling kUnits[] = {
    {"a", "A"},         {"aa", "A"},       {"ang", "A"},      {"nm", "nm"},
    {"mm", "mm"},       {"m", "m"},        {"deg", "deg"},    {"degree", "deg"},
    {"degrees", "deg"}, {"rad", "rad"},    {"radian", "rad"}, {"radians", "rad"},
    {"a-1", "A^-1"},    {"aa-1", "A^-1"},  {"ang-1", "A^-1"}, {"nm-1", "nm^-1"},
    {"a-2", "A^-2"},    {"nm-2", "nm^-2"}, {"inva", "A^-1"},  {"invnm", "nm^-1"}};

absl::string_view Find(std::span<const Spelling> spellings, absl::string_view word) {
  const auto found = std::ranges::find(spellings, word, &Spelling::first);
  return found == spellings.end() ? "" : found->second;
}

// In lower case. A bracket or a slash becomes "in", and a reciprocal "per".
std::vector<std::string> Words(absl::string_view line) {
  std::string text = absl::AsciiStrToLower(line);
  absl::StrReplaceAll(
      {{"\u00c5", "ang"}, {"\u212b", "ang"}, {"\u00e5", "ang"}, {"θ", "theta"}, {"Θ", "theta"},
       {"χ", "chi"},      {"°", " deg"},     {"⁻¹", "-1"},      {"−", "-"},     {"^", ""},
       {"**", ""},        {"{", ""},         {"}", ""},         {"$", ""},      {"\\", ""},
       {"_", " "},        {"1/", " per "},   {"/", " in "},     {"(", " in "},  {"[", " in "},
       {"（", " in "},    {"）", " "},       {"=", " = "}},
      &text);
  absl::StrReplaceAll({{"ngstroms", "ng"},
                       {"ngstrom", "ng"},
                       {"ngström", "ng"},
                       {"ang-2", "a-2"},
                       {"2 theta", "2theta"},
                       {"2-theta", "2theta"},
                       {"2*theta", "2theta"},
                       {"two theta", "2theta"},
                       {"two-theta", "2theta"},
                       {"d spacing", "dspacing"},
                       {"d-spacing", "dspacing"},
                       {"inverse ", "per "},
                       {"inv ", "per "},
                       {"reciprocal ", "per "},
                       {"q-", "q "},
                       {". ", " "}},
                      &text);
  return absl::StrSplit(absl::StripSuffix(text, "."), absl::ByAnyChar(" \t\r,;:#\"')]|"),
                        absl::SkipEmpty());
}

struct Stated {
  std::vector<absl::string_view> quantities;
  std::vector<std::string> units;
};

// Not that of another number, as in "at 0.2 deg", nor the word "a".
std::string UnitAt(std::span<const std::string> words, size_t i, bool has_capital_a) {
  const absl::string_view unit = Find(kUnits, words[i]);
  if (unit.empty() || absl::StrContains(unit, '^')) return std::string(unit);
  const absl::string_view before = i > 0 ? absl::string_view(words[i - 1]) : "";
  const bool is_angle = unit == "deg" || unit == "rad";
  if (before == "per") return unit == "A" || unit == "nm" ? absl::StrCat(unit, "^-1") : "";
  if (words[i] == "a" && i + 1 < words.size() && !has_capital_a) return "";
  const bool placed = before == "in" || before == "unit" || before == "units" ||
                      !Find(kQuantities, before).empty() || (is_angle && words.size() == 1);
  return placed ? std::string(unit) : "";
}

// Not one that has a value, as in "2theta = 20", nor a letter that may mean anything.
absl::string_view QuantityAt(std::span<const std::string> words, size_t i, bool has_unit) {
  const absl::string_view quantity = Find(kQuantities, words[i]);
  const absl::string_view next = i + 1 < words.size() ? absl::string_view(words[i + 1]) : " ";
  if (next == "=" || absl::ascii_isdigit(next[0]) || (i > 0 && words[i - 1] == "per")) return "";
  const bool vague = words[i] == "d" || quantity == "r" || quantity == "chi";
  return vague && !has_unit && words.size() > 1 ? "" : quantity;
}

Stated Read(std::span<const std::string> words, bool has_capital_a) {
  Stated stated;
  for (size_t i = 0; i < words.size(); ++i) {
    std::string unit = UnitAt(words, i, has_capital_a);
    if (!unit.empty()) stated.units.push_back(std::move(unit));
  }
  for (size_t i = 0; i < words.size(); ++i) {
    const absl::string_view quantity = QuantityAt(words, i, !stated.units.empty());
    if (!quantity.empty()) stated.quantities.push_back(quantity);
  }
  // Alone, these may be of a wavelength, a distance or a motor.
  if (stated.quantities.empty()) {
    const bool of_edges = words.size() < 4 || std::ranges::count(words, "edges") > 0;
    std::erase_if(stated.units, [&](const std::string& unit) {
      return !absl::StrContains(unit, '^') && !(of_edges && (unit == "deg" || unit == "rad"));
    });
  }
  return stated;
}

bool Fits(const Stated& stated, absl::string_view name) {
  const size_t cut = name.rfind('_');
  const absl::string_view quantity = name.substr(0, cut);
  const absl::string_view unit = name.substr(cut + 1);
  // "q" stands for any component too, and "q / A" is written for 1/A.
  const auto is_quantity = [&](absl::string_view each) {
    return each == quantity || ((each == "q" || each == "chi") && absl::StartsWith(quantity, each));
  };
  const auto is_unit = [&](const std::string& each) {
    return each == unit || (!stated.quantities.empty() && each + "^-1" == unit);
  };
  return (stated.quantities.empty() || std::ranges::any_of(stated.quantities, is_quantity)) &&
         (stated.units.empty() || std::ranges::any_of(stated.units, is_unit));
}

// Those that fit, of the first quantity that has any.
std::vector<std::string> Fitting(const Stated& stated, absl::string_view used) {
  std::vector<absl::string_view> quantities = {used.substr(0, used.rfind('_'))};
  for (const auto& [word, quantity] : kQuantities) quantities.push_back(quantity);
  std::vector<std::string> names;
  for (size_t i = 0; i < quantities.size() && names.empty(); ++i) {
    for (const char* unit :
         {"A^-1", "nm^-1", "A^-2", "nm^-2", "deg", "rad", "A", "nm", "mm", "m"}) {
      std::string name = absl::StrCat(quantities[i], "_", unit);
      if (FindUnit(name).ok() && Fits(stated, name)) names.push_back(std::move(name));
    }
  }
  return names;
}

}  // namespace

std::optional<absl::Status> CheckEdgeHeading(absl::string_view line, absl::string_view unit) {
  line = absl::StripAsciiWhitespace(line.substr(0, kLongestLine));
  const std::vector<std::string> words = Words(line);
  const Stated stated = Read(words, absl::StrContains(line, 'A'));
  if (stated.quantities.empty() && stated.units.empty()) return std::nullopt;
  const auto is_function = [](const std::string& word) {
    return word == "ln" || word.starts_with("log") || word.ends_with("sinh");
  };
  if (Fits(stated, unit) ||
      (absl::EndsWith(unit, "_None") && std::ranges::any_of(words, is_function))) {
    return absl::OkStatus();
  }
  const std::vector<std::string> fitting = Fitting(stated, unit);
  if (fitting.empty()) return std::nullopt;
  return absl::InvalidArgumentError(absl::StrCat(
      "says \"", Printable(line), "\", but the unit in use is ", unit, "; give --unit ",
      absl::StrJoin(fitting, " or --unit "), ", or correct that line"));
}

}  // namespace powderd::formats
