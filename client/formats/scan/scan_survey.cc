// The checks of a selection of frames against its ScanLayout.
#include <algorithm>
#include <functional>
#include <set>
#include <unordered_map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/formats/hdf5/stored_array.h"
#include "client/formats/scan/scan_layout.h"

namespace powderd::formats {
namespace {

constexpr size_t kMaxNamed = 100;
constexpr const char* kImageKinds[] = {"", "a flat", "a dark", "invalid"};
constexpr size_t kMaxRanges = 10;

// The selected frames that end at one dataset.
struct Use {
  Array* array = nullptr;
  uint64_t frames = 0;  // Those that it can give.
  uint64_t lost = 0;
  uint64_t first_lost = 0;
  absl::Status problem{};
};

// In the order of their first frames.
std::vector<Use> FindUses(const ScanLayout& layout, const FrameSelection& selection) {
  std::vector<Use> uses;
  std::unordered_map<const Array*, size_t> places;
  size_t at = 0;
  for (uint64_t i = 0; i < selection.count; ++i) {
    const FramePlace place = layout.Locate(selection[i]);
    if (uses.empty() || uses[at].array != place.array) {
      at = places.try_emplace(place.array, uses.size()).first->second;
      if (at == uses.size()) uses.push_back({.array = place.array});
    }
    Use& use = uses[at];
    if (place.problem.ok()) {
      ++use.frames;
    } else if (use.lost++ == 0) {
      use.first_lost = selection[i];
      use.problem = place.problem;
    }
  }
  return uses;
}

std::string DescribeLoss(const Use& use) {
  const bool missing = absl::IsNotFound(use.problem);
  if (use.lost == 1) {
    return absl::StrCat("warning: frame ", use.first_lost,
                        missing ? " is missing: " : " cannot be read: ", use.problem.message());
  }
  return absl::StrCat("warning: ", use.lost, " frames from ", use.first_lost, " on",
                      missing ? " are missing: " : " cannot be read: ", use.problem.message());
}

// Which frames they spoil shows only when those are put together.
void AddLostSources(const Array& array, std::set<const Array*>& seen,
                    std::vector<std::string>& losses) {
  for (const Array* source : array.sources()) {
    if (!seen.insert(source).second) continue;
    AddLostSources(*source, seen, losses);
    if (source->problem().ok()) continue;
    losses.push_back(absl::StrCat("warning: a source of ", array.location().ToString(),
                                  " is lost: ", source->problem().message()));
  }
}

std::string WayOn(const ScanLayout& layout) {
  std::vector<std::string> ranges;
  for (uint64_t frame = 0; frame < layout.frames && ranges.size() < kMaxRanges; ++frame) {
    const uint64_t first = frame;
    while (frame < layout.frames && layout.ImageKey(frame) == 0) ++frame;
    if (frame > first) ranges.push_back(absl::StrCat("--frames ", first, ":", frame));
  }
  if (ranges.empty()) return "no frame is of the sample, so name another scan";
  return "take those of the sample with " + absl::StrJoin(ranges, ", and then with ");
}

}  // namespace

ScanSurvey Survey(const ScanLayout& layout, const FrameSelection& selection) {
  ScanSurvey survey;
  std::set<const Array*> seen;
  std::string decoded;
  size_t more_decoded = 0;
  for (const Use& use : FindUses(layout, selection)) {
    if (use.lost > 0) survey.remarks.push_back(DescribeLoss(use));
    if (use.frames == 0) continue;
    const auto* const stored = dynamic_cast<const StoredArray*>(use.array);
    const char* const reason = stored != nullptr ? stored->WhyDecoded(layout.type)
                                                 : "its frames are not whole frames of its sources";
    if (reason == nullptr) continue;
    survey.decodes = true;
    if (decoded.empty()) {
      const bool one_core = stored != nullptr && !stored->HasOwnDecoder();
      decoded = absl::StrCat("note: ", use.array->location().ToString(), " is decoded here",
                             one_core ? " on one core" : "", ", which is slower, because ", reason);
    } else {
      ++more_decoded;
    }
    AddLostSources(*use.array, seen, survey.remarks);
    const std::span<const uint8_t> gaps = use.array->gaps();
    survey.gaps.resize(std::max(survey.gaps.size(), gaps.size()));
    std::ranges::transform(gaps, survey.gaps, survey.gaps.begin(), std::bit_or<>());
  }
  if (const size_t losses = survey.remarks.size(); losses > kMaxNamed) {
    survey.remarks.resize(kMaxNamed);
    survey.remarks.push_back(
        absl::StrCat("warning: ", losses - kMaxNamed, " more files lack frames"));
  }
  if (more_decoded > 0) absl::StrAppend(&decoded, "; so are ", more_decoded, " more datasets");
  if (!decoded.empty()) survey.remarks.push_back(decoded);
  survey.remarks.insert(survey.remarks.begin(), layout.remarks.begin(), layout.remarks.end());
  return survey;
}

absl::Status CheckImageKeys(const ScanLayout& layout, const FrameSelection& selection) {
  if (std::ranges::all_of(layout.image_keys, [](const auto& keys) { return keys.empty(); })) {
    return absl::OkStatus();
  }
  for (uint64_t place = 0; place < selection.count; ++place) {
    const uint64_t frame = selection[place];
    if (const uint8_t key = layout.ImageKey(frame); key != 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("frame ", frame, " is ", kImageKinds[key], ", says the image_key of ",
                       layout.locations[layout.Origin(frame)->location].file, "; ", WayOn(layout)));
    }
  }
  return absl::OkStatus();
}

}  // namespace powderd::formats
