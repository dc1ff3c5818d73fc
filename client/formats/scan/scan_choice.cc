#include "client/formats/scan/scan_choice.h"

#include <algorithm>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace powderd::formats {
namespace {

// The names that writers give to darks, flats, masks and the other tables of a detector. Each word
// also stands for its plural.
constexpr std::string_view kRoles[] = {"dark", "flat",    "white",    "background",
                                       "bkg",  "bkgd",    "bg",       "pedestal",
                                       "mask", "trimbit", "badpixel", "bright"};
// Words that add nothing to a role, as in `data_dark` and `flatfield`.
constexpr std::string_view kFillers[] = {
    "data", "image", "img",    "frame", "field", "current", "pixel", "map",     "stack", "raw",
    "pre",  "post",  "before", "after", "start", "end",     "mean",  "average", "avg",   "ref"};
// With one of these, a role tells what was done to the frames, or what was measured.
constexpr std::string_view kScanWords[] = {
    "subtracted", "subtract",   "sub",    "corrected", "corr",    "cor",     "removed", "minus",
    "no",         "without",    "with",   "free",      "applied", "divided", "fielded", "norm",
    "normalized", "normalised", "sample", "plate",     "beam",    "panel"};
// The last words of the names of tables, as in `x_pixel_offset`.
constexpr std::string_view kTableEndings[] = {"error",      "variance", "sigma",  "uncertainty",
                                              "table",      "lut",      "offset", "factor",
                                              "efficiency", "matrix",   "corner"};
// Whole names, without their underscores.
constexpr std::string_view kTables[] = {
    "gain",       "gainmap",        "pixelgain",      "gainsetting",        "distance",
    "polarangle", "azimuthalangle", "solidangle",     "angularcalibration", "xpixelsize",
    "ypixelsize", "deadtime",       "thresholdenergy"};
constexpr std::string_view kTableGroups[] = {"detectorspecific", "detectormodule"};

bool IsAmong(std::string_view word, std::span<const std::string_view> list) {
  return std::ranges::any_of(list, [word](std::string_view listed) {
    return word.starts_with(listed) &&
           (word.size() == listed.size() || word.substr(listed.size()) == "s");
  });
}

// In lower case. Digits and signs part words, and so does the capital in `darkImage`.
std::vector<std::string> Words(const std::string& name) {
  std::vector<std::string> words;
  char last = '_';
  for (const char letter : name) {
    if (absl::ascii_isalpha(letter)) {
      const bool capital = absl::ascii_isupper(letter) && absl::ascii_islower(last);
      if (capital || !absl::ascii_isalpha(last)) words.emplace_back();
      words.back() += absl::ascii_tolower(letter);
    }
    last = letter;
  }
  return words;
}

bool IsRole(std::string_view word) {
  return IsAmong(word, kRoles) || std::ranges::any_of(kFillers, [word](std::string_view filler) {
           if (word.starts_with(filler)) return IsAmong(word.substr(filler.size()), kRoles);
           const size_t at = word.rfind(filler);
           return at != std::string_view::npos && IsAmong(word.substr(at), {&filler, 1}) &&
                  IsAmong(word.substr(0, at), kRoles);
         });
}

bool IsAuxiliaryGroup(const std::vector<std::string>& words) {
  if (IsAmong(absl::StrJoin(words, ""), kTableGroups)) return true;
  return std::ranges::any_of(words, IsRole) && std::ranges::all_of(words, [](const auto& word) {
           return IsRole(word) || IsAmong(word, kFillers);
         });
}

bool IsAuxiliaryDataset(const std::vector<std::string>& words) {
  if (words.empty()) return false;
  if (IsAmong(words.back(), kTableEndings) || IsAmong(absl::StrJoin(words, ""), kTables)) {
    return true;
  }
  return std::ranges::any_of(words, IsRole) &&
         std::ranges::none_of(words, [](const auto& word) { return IsAmong(word, kScanWords); });
}

bool HasFrames(const Dimensions& dimensions) {
  return dimensions.size() >= 2 && dimensions.back() > 1 && dimensions.end()[-2] > 1;
}

// Such as an orientation, a transformation or a covariance.
bool IsMatrix(const Dimensions& frame) {
  return !frame.empty() && std::ranges::max(frame) <= (frame[0] == frame[1] ? 6 : 4);
}

// Such as the channels of a fluorescence detector, a list of positions, or matrices.
bool IsTable(const Candidate& candidate) {
  const Dimensions frame = FrameShape(candidate.dimensions);
  if (frame.empty()) return false;
  const auto [narrow, wide] = std::ranges::minmax(frame);
  return candidate.spectrum || IsMatrix(frame) || (narrow <= 16 && wide >= 32 * narrow);
}

// Whether `part` is, by its look, something measured along with `scan` or computed from it.
bool Accompanies(const Candidate& part, const Candidate& scan) {
  const Dimensions own = FrameShape(part.dimensions);
  const Dimensions frame = FrameShape(scan.dimensions);
  if (own == frame || own.empty() || IsTable(scan)) return false;
  const bool smaller = frame.empty() || Volume(own) < Volume(frame);
  if (IsTable(part)) return scan.stack || smaller;
  if (part.stack || !scan.stack) return false;
  // A map has a value for each frame, and a table has a row.
  return smaller || Volume(own) == FrameCount(scan.dimensions) || own[0] == scan.dimensions[0];
}

// Keeps the candidates that pass `test`, if there are any.
template <typename Test>
void Prefer(std::vector<Candidate>& candidates, Test test) {
  std::vector<Candidate> kept;
  for (const Candidate& candidate : candidates) {
    if (test(candidate)) kept.push_back(candidate);
  }
  if (!kept.empty()) candidates = std::move(kept);
}

void PreferSignals(std::vector<Candidate>& candidates) {
  std::set<std::string> entries;
  std::set<Dimensions> shapes;
  for (const Candidate& candidate : candidates) {
    if (!candidate.signal) continue;
    entries.insert(candidate.entry);
    shapes.insert(FrameShape(candidate.dimensions));
  }
  Prefer(candidates, [&](const Candidate& candidate) {
    // Another entry is another measurement, even if its plot shows a diode.
    return candidate.signal ||
           (candidate.stack && !candidate.entry.empty() && !entries.contains(candidate.entry) &&
            shapes.contains(FrameShape(candidate.dimensions)));
  });
}

void Narrow(std::vector<Candidate>& candidates, const Dimensions& shape) {
  if (!shape.empty()) {
    Prefer(candidates, [&shape](const Candidate& candidate) {
      return candidate.dimensions.empty() || FrameShape(candidate.dimensions) == shape;
    });
  }
  const auto size = [](const Candidate& candidate) {
    return std::tuple(!IsTable(candidate), candidate.stack,
                      Volume(FrameShape(candidate.dimensions)));
  };
  const Candidate largest = std::ranges::max(candidates, {}, size);
  Prefer(candidates, [&](const Candidate& candidate) { return !Accompanies(candidate, largest); });
  PreferSignals(candidates);
  // A stack beside a lone image called `data` may be its darks or flats, under any name.
  std::set<std::string> beside_stacks;
  for (const Candidate& candidate : candidates) {
    const std::string group = candidate.path.substr(0, candidate.path.rfind('/') + 1);
    if (candidate.stack) beside_stacks.insert(group + "data");
  }
  Prefer(candidates, [&](const Candidate& candidate) {
    return candidate.stack || beside_stacks.contains(candidate.path);
  });
}

}  // namespace

bool IsAuxiliary(const std::string& path) {
  const std::vector<std::string> names = absl::StrSplit(path, '/');
  return IsAuxiliaryDataset(Words(names.back())) ||
         std::any_of(names.begin(), names.end() - 1,
                     [](const std::string& name) { return IsAuxiliaryGroup(Words(name)); });
}

absl::StatusOr<Found> FindScan(const Location& location, std::optional<client::Shape> shape,
                               FileSet* files) {
  const Dimensions wanted = shape ? Dimensions{shape->rows, shape->columns} : Dimensions();
  const auto is_other = [&wanted](const std::string& path, const Dimensions& dimensions) {
    const Dimensions frame = FrameShape(dimensions);
    const bool tiny_frames = frame == wanted || (path.ends_with("/data") && Volume(frame) > 9);
    return IsAuxiliary(path) || (IsMatrix(frame) && !tiny_frames);
  };
  const auto narrow = [&wanted](std::vector<Candidate>& all) { Narrow(all, wanted); };
  return FindDataset(
      location,
      {.noun = "scan", .score = HasFrames, .is_other = is_other, .narrow = narrow, .frames = true},
      files);
}

}  // namespace powderd::formats
