#include "client/formats/scan/module_files.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/formats/hdf5/small_values.h"
#include "client/formats/result/output_files.h"
#include "client/formats/scan/nexus_context.h"
#include "client/formats/scan/scan_choice.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr double kFarthest = 1 << 15;  // In pixels.
constexpr uint64_t kMostSequenceNumbers = 1 << 22;
constexpr size_t kMostDigits = 2;

struct Placed {
  double row = 0;
  double column = 0;
  std::optional<double> first_image{};  // Its sequence number.
};

std::optional<Placed> PlaceOf(const Location& location) {
  const absl::StatusOr<Found> found = FindScan(location, std::nullopt, nullptr);
  if (!found.ok()) return std::nullopt;
  const NexusContext context(*found, nullptr);
  const std::optional<Object>& detector = context.detector();
  if (!detector || !detector->Has("translation/distance")) return std::nullopt;
  const absl::StatusOr<Object> field = Follow(*detector, "translation/distance", nullptr);
  if (!field.ok()) return std::nullopt;
  const std::string units = ReadText(*field, "@units");
  const bool in_pixels = units.empty() ? ReadText(*detector, "description") == "Lambda"
                                       : absl::StartsWithIgnoreCase(units, "pixel");
  // x, y and z.
  const std::vector<double> shift = ReadNumbers(*detector, "translation/distance", nullptr, 3);
  const auto is_whole = [](double x) { return std::abs(x) < kFarthest && x == std::floor(x); };
  if (!in_pixels || shift.size() < 2 || !is_whole(shift[0]) || !is_whole(shift[1]) ||
      (shift.size() > 2 && shift[2] != 0)) {
    return std::nullopt;
  }
  const std::vector<double> numbers =
      ReadNumbers(*detector, "sequence_number", nullptr, kMostSequenceNumbers);
  return Placed{shift[1], shift[0], numbers.empty() ? std::nullopt : std::optional(numbers[0])};
}

// "run_m2_part00000.nxs" is "run_m", 2 and "_part00000.nxs".
struct ModuleName {
  std::string head;
  std::string tail;
  int number = 0;
  int digits = 0;

  static std::optional<ModuleName> Of(const std::string& file) {
    const size_t at = file.rfind("_m");
    if (at == std::string::npos || file.find('/', at) != std::string::npos) return std::nullopt;
    const size_t start = at + 2;
    const size_t end = std::min(file.find_first_not_of("0123456789", start), file.size());
    ModuleName name{file.substr(0, start), file.substr(end), 0, static_cast<int>(end - start)};
    if (end - start > kMostDigits ||
        !absl::SimpleAtoi(file.substr(start, end - start), &name.number)) {
      return std::nullopt;
    }
    return name;
  }

  std::string With(int other) const {
    return absl::StrFormat("%s%0*d%s", head, digits, other, tail);
  }
};

// The PONI is for all modules together, so one that is left out would move the others.
absl::Status CheckNames(const std::vector<ModuleFiles>& modules) {
  std::set<std::string> files;
  std::vector<ModuleName> names;
  std::set<int> numbers;
  for (const ModuleFiles& module : modules) {
    for (const Location& location : module.locations) {
      std::optional<ModuleName> name = ModuleName::Of(location.file);
      if (!name) return absl::OkStatus();
      files.insert(location.file);
      numbers.insert(name->number);
      names.push_back(*std::move(name));
    }
  }
  // Each module may have a folder of its own.
  const auto is_elsewhere = [](const ModuleFiles& module, const std::string& file) {
    const std::string& own = module.locations[0].file;
    return own.substr(0, own.rfind('/') + 1) != file.substr(0, file.rfind('/') + 1);
  };
  if (is_elsewhere(modules[1], modules[0].locations[0].file)) return absl::OkStatus();
  const int last = *numbers.rbegin() + (Exists(names[0].With(*numbers.rbegin() + 1)) ? 1 : 0);
  for (const ModuleName& name : names) {
    for (int number = std::min(*numbers.begin(), 1); number <= last; ++number) {
      if (files.contains(name.With(number))) continue;
      return absl::InvalidArgumentError(
          absl::StrCat("the files are the modules of one detector, but ", name.With(number),
                       " is not among them; name the same files of all modules, or those of one "
                       "module with a PONI for that module"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<ModuleFiles>> FindModules(std::vector<Location> locations) {
  std::vector<ModuleFiles> modules;
  if (locations.size() < 2) return modules;
  std::ranges::stable_sort(locations, NaturallyBefore, &Location::file);
  std::vector<Placed> places;
  const Hdf5Lock lock;
  for (const Location& location : locations) {
    const std::optional<Placed> place = PlaceOf(location);
    if (!place) return std::vector<ModuleFiles>();
    const auto same = std::ranges::find_if(places, [&place](const Placed& other) {
      return other.row == place->row && other.column == place->column;
    });
    const size_t index = same - places.begin();
    if (same == places.end()) places.push_back(*place);
    modules.resize(places.size());
    modules[index].locations.push_back(location);
  }
  if (modules.size() < 2) return std::vector<ModuleFiles>();
  POWDERD_RETURN_IF_ERROR(CheckNames(modules));
  const double top = std::ranges::min(places, {}, &Placed::row).row;
  const double left = std::ranges::min(places, {}, &Placed::column).column;
  for (size_t i = 0; i < modules.size(); ++i) {
    modules[i].row = static_cast<uint32_t>(places[i].row - top);
    modules[i].column = static_cast<uint32_t>(places[i].column - left);
    if (places[i].first_image == places[0].first_image) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        modules[0].locations[0].file, " and ", modules[i].locations[0].file,
        " are modules of one detector, but start at different values of sequence_number, so their "
        "frames do not belong together; integrate each module by itself"));
  }
  return modules;
}

}  // namespace powderd::formats
