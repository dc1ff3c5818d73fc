#include "client/formats/scan/file_sequence.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/formats/hdf5/small_values.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr uint64_t kMaxAxes = 3;
constexpr std::string_view kModuleWords[] = {"module", "agipd", "lpd", "dssc", "jngfr"};
// A position that is read back from a motor wavers.
constexpr double kTranslationTolerance = 1e-3;

// "run_data_000002.h5" is "run_data_" and 2.
struct NumberedName {
  std::string stem;
  uint32_t number = 0;
  bool dectris = false;

  static NumberedName Of(const std::string& file) {
    const std::string name = std::filesystem::path(file).replace_extension();
    const size_t digits = name.find_last_not_of("0123456789") + 1;
    NumberedName parts{.stem = name.substr(0, digits)};
    parts.dectris = absl::SimpleAtoi(name.substr(digits), &parts.number) &&
                    parts.stem.ends_with("data_") && name.size() - digits == 6;
    return parts;
  }
};

// slsDetector writes NAME_dMODULE_fFILE_ACQUISITION.h5. Takes the module out of `name`.
std::optional<uint32_t> TakeModule(std::string& name) {
  std::vector<std::string> parts = absl::StrSplit(name, '_');
  uint32_t module = 0;
  uint64_t unused = 0;
  if (parts.size() < 4 || !parts.end()[-3].starts_with('d') || !parts.end()[-2].starts_with('f') ||
      !absl::SimpleAtoi(parts.end()[-3].substr(1), &module) ||
      !absl::SimpleAtoi(parts.end()[-2].substr(1), &unused) ||
      !absl::SimpleAtoi(parts.back(), &unused)) {
    return std::nullopt;
  }
  parts.erase(parts.end() - 3, parts.end() - 1);
  name = absl::StrJoin(parts, "_");
  return module;
}

// The same for a word such as the AGIPD03 of the European XFEL, or the m02 of a Lambda.
std::optional<uint32_t> TakeModuleWord(std::string& name, bool nexus) {
  std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(name), absl::ByAnyChar("_-"));
  for (std::string& word : words) {
    const size_t digits = word.find_last_not_of("0123456789") + 1;
    const std::string kind = word.substr(0, digits);
    const bool is_module =
        std::ranges::count(kModuleWords, kind) > 0 || (nexus && kind == "m" && word.size() == 3);
    uint32_t module = 0;
    if (!is_module || !absl::SimpleAtoi(word.substr(digits), &module)) continue;
    word = kind;
    name = absl::StrJoin(words, "_");
    return module;
  }
  return std::nullopt;
}

std::vector<double> ModuleOrigins(const Object& detector) {
  std::vector<double> origins;
  for (const Link& link : ListLinks(detector).value_or(std::vector<Link>())) {
    if (link.external) continue;
    const std::string path = link.name + "/data_origin";
    if (!detector.Has(path)) continue;
    const std::vector<double> origin = ReadNumbers(detector, path, nullptr, kMaxAxes);
    origins.insert(origins.end(), origin.begin(), origin.end());
  }
  return origins;
}

}  // namespace

absl::Status ModuleCheck::Compare(Place& first, const Place& place, const char* field,
                                  double tolerance) {
  if (first.numbers.empty()) first = place;
  if (place.numbers.size() != first.numbers.size()) return absl::OkStatus();
  double size = 0;
  double shift = 0;
  for (size_t i = 0; i < place.numbers.size(); ++i) {
    size = std::max(size, std::abs(first.numbers[i]));
    shift = std::max(shift, std::abs(first.numbers[i] - place.numbers[i]));
  }
  if (shift <= tolerance * size) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      first.location.ToString(), " and ", place.location.ToString(),
      " are modules of one detector, or a detector that was moved: ", field, " is ",
      absl::StrJoin(first.numbers, ", "), " in one and ", absl::StrJoin(place.numbers, ", "),
      " in the other; integrate each module by itself, with a PONI for that module, or name a "
      "virtual dataset that puts them together, or give each as a --detector"));
}

absl::Status ModuleCheck::Add(const Location& location, const NexusContext& context) {
  if (const std::optional<Object>& detector = context.detector()) {
    POWDERD_RETURN_IF_ERROR(Compare(
        translation_, {location, ReadNumbers(*detector, "translation/distance", nullptr, kMaxAxes)},
        "translation/distance", kTranslationTolerance));
    POWDERD_RETURN_IF_ERROR(
        Compare(origin_, {location, ModuleOrigins(*detector)}, "data_origin", 0));
  }
  std::string name = std::filesystem::path(location.file).stem();
  std::optional<uint32_t> module = TakeModule(name);
  if (!module) module = TakeModuleWord(name, location.file.ends_with(".nxs"));
  if (!module) return absl::OkStatus();
  return Compare(by_name_[name], {location, {static_cast<double>(*module)}},
                 "the module's number in the name", 0);
}

std::optional<uint64_t> ImagesBetween(const NamedDataFile& earlier, const NamedDataFile& later) {
  const NumberedName a = NumberedName::Of(earlier.file);
  const NumberedName b = NumberedName::Of(later.file);
  const uint64_t files = a.stem == b.stem && b.number > a.number ? b.number - a.number : 0;
  const bool dectris = a.dectris && b.dectris;
  if (dectris && files == 0) return std::nullopt;
  if (!earlier.numbers.first || !later.numbers.first) {
    return dectris ? std::optional((files - 1) * earlier.rows) : std::nullopt;
  }
  const uint64_t first = *earlier.numbers.first;
  const uint64_t next = *later.numbers.first;
  if (next < first + earlier.numbers.count.value_or(earlier.rows)) return std::nullopt;
  const uint64_t between = next - std::min(next, first + earlier.rows);
  // Renamed files are of one series only if the gap is about as long as the files left out.
  const uint64_t plausible = std::max<uint64_t>(files, 1) * std::max(earlier.rows, later.rows);
  return dectris || between <= plausible ? std::optional(between) : std::nullopt;
}

}  // namespace powderd::formats
