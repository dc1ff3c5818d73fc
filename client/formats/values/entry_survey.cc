#include "client/formats/values/entry_survey.h"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/formats/hdf5/data_series.h"
#include "client/formats/hdf5/dataspace.h"
#include "client/formats/hdf5/small_values.h"
#include "client/formats/scan/nexus_context.h"
#include "client/formats/values/value_list.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

using Words = std::initializer_list<std::string_view>;

constexpr int kMostLinks = 5000;
constexpr int kMostExternalLinks = 256;
constexpr int kMostDepth = 8;
constexpr size_t kMostLinksInRoot = 16;
constexpr uint64_t kMostColumns = 64;

// The best come first. BLISS has the first two, and areaDetector those that start with NDArray.
constexpr std::string_view kClocks[] = {"epoch",     "epoch_trig",   "ndarrayepicstssec",
                                        "timestamp", "time_stamp",   "start_time",
                                        "time",      "elapsed_time", "ndarraytimestamp"};
constexpr std::string_view kExposures[] = {"count_time",   "acq_expo_time", "acquiretime",
                                           "acquire_time", "exposure_time", "exposuretime",
                                           "exposure"};

bool Among(std::string_view word, Words words) { return std::ranges::count(words, word) > 0; }

// NXtransformations and Dectris put several of these beside each axis.
bool IsSideOfAxis(const std::string& name) {
  const Words endings = {"_start",         "_end",           "_increment",
                         "_increment_set", "_range_average", "_range_total"};
  return std::ranges::any_of(endings,
                             [&name](std::string_view end) { return name.ends_with(end); });
}

// What a group makes of the datasets in it and below it.
struct Place {
  size_t level = 0;
  std::string path{};  // From the group of that level, with a slash at its end.
  int depth = 0;
  Offer::Role role = Offer::kOther;
  bool by_point = false;   // Its lists have a value for each point, as far as they go.
  bool unrelated = false;  // Its lists are not by frame, whatever their length.
  bool transforms = false;
  int ownership = 1;  // 2 in the frames' own detector, and 0 in another.
};

class Walk {
 public:
  Walk(const Found& frames, const Scope& scope, client::Shape shape, std::vector<Offer>& offers)
      : scope_(scope), shape_{shape.rows, shape.columns}, offers_(offers) {
    seen_.insert(ObjectIdentity::Of(frames.object));
    if (const NexusContext context(frames, nullptr); context.detector()) {
      detector_ = ObjectIdentity::Of(*context.detector());
      is_one_burst_ = IsOneBurst(*context.detector());
    }
  }

  // `prefix` is the path of `group`. `rest` leads from its child to the frames, which have `rank`.
  void VisitAncestor(const Object& group, size_t level, const std::string& prefix,
                     const std::string& rest, size_t rank) {
    prefix_ = prefix;
    rest_ = rest;
    rank_ = rank;
    seen_.erase(ObjectIdentity::Of(group));
    Visit(group, LastName(prefix.substr(0, prefix.size() - 1)), {.level = level});
  }

  // Returns whether all was looked at.
  bool Finish(const std::string& entry) {
    AddStandard(kTimeField, kClocks);
    AddStandard(kExposureField, kExposures);
    for (Offer& offer : offers_) {
      if (offer.rank == Offer::kStandard) continue;
      offer.names.emplace_back(absl::StripPrefix(offer.origin, entry));
    }
    return links_ <= kMostLinks;
  }

 private:
  Place Enter(const Object& group, const std::string& name, Place place) const {
    const std::string kind = ReadText(group, "@NX_class");
    if (kind == "NXdetector" || ObjectIdentity::Of(group) == detector_) {
      place.ownership = ObjectIdentity::Of(group) == detector_ ? 2 : 0;
    }
    place.unrelated =
        place.unrelated || name.starts_with("positioners_") ||
        Among(name, {"detectorSpecific", "geometry", "module", "translation"}) ||
        Among(kind, {"NXdetector_module", "NXgeometry", "NXtranslation", "NXorientation"});
    place.transforms = kind == "NXtransformations";
    place.by_point = name == "measurement";
    if (Among(kind, {"NXpositioner", "NXtransformations"}) ||
        Among(name, {"positioners", "pre_scan_snapshot"})) {
      place.role = Offer::kMotor;
    } else if (Among(kind, {"NXmonitor", "NXsample", "NXlog", "NXsensor"}) ||
               Among(name, {"measurement", "NDAttributes", "sample"})) {
      place.role = Offer::kCounter;
    } else {
      place.role = Offer::kOther;
    }
    return place;
  }

  // Another scan's entry, or another detector's frames, has values that are not these frames'.
  bool IsOfOtherFrames(const Object& group, const Place& parent) const {
    if (ReadText(group, "@NX_class") == "NXentry") return true;
    if (parent.depth > 0 || rest_.empty()) return false;
    const absl::StatusOr<Object> twin = Follow(group, rest_);
    return twin.ok() && (twin->is_group() ? rank_ == 0 && ReadText(group, "@NX_class").empty()
                                          : DimensionsOf(twin->id()).size() == rank_);
  }

  void Visit(const Object& group, const std::string& name, const Place& outside) {
    if (!seen_.insert(ObjectIdentity::Of(group)).second) return;
    const Place place = Enter(group, name, outside);
    const std::vector<std::string> axes = ReadTexts(group, "@axes");
    for (const Link& link : ListLinks(group).value_or(std::vector<Link>())) {
      if (IsDataLinkName(link.name) || (link.external && ++external_ > kMostExternalLinks))
        continue;
      if (++links_ > kMostLinks) return;
      const absl::StatusOr<Object> object = Follow(group, link.name);
      if (!object.ok()) continue;
      if (HoldsValues(*object)) {
        Place own = place;
        if (std::ranges::count(axes, link.name) > 0) own.role = Offer::kMotor;
        Add(*object, link.name, own);
      } else if (object->is_group() && place.depth < kMostDepth &&
                 !IsOfOtherFrames(*object, place)) {
        Place inside = place;
        inside.path += link.name + "/";
        ++inside.depth;
        Visit(*object, link.name, inside);
      }
    }
  }

  // An aborted scan's counters may have stopped before its detector, or a little after.
  bool IsPartial(const ListShape& shape, const Place& place) const {
    const uint64_t frames = scope_.stored_frames();
    if (shape.size() != 1 || shape[0] == 0 || place.role == Offer::kOther) return false;
    if (shape[0] < frames && place.by_point) return true;
    return shape[0] > 1 && (shape[0] > frames ? shape[0] - frames : frames - shape[0]) <=
                               frames / 20 + (place.by_point ? 2 : 0);
  }

  void Add(const Object& dataset, const std::string& name, const Place& place) {
    const ListShape shape = ShapeOfList(dataset);
    const Dimensions dimensions(shape.begin(), shape.end());
    const bool fits = !shape.empty() && scope_.Fits(shape);
    if (shape.size() > 1 &&
        (FrameShape(dimensions) == shape_ ||
         (!fits && Volume(dimensions) / kMostColumns > scope_.stored_frames()))) {
      return;
    }
    const std::string path = absl::StrCat(prefix_, place.path, name);
    const auto [known, is_new] = places_.try_emplace(ObjectIdentity::Of(dataset), offers_.size());
    if (is_new) {
      offers_.push_back({.origin = path,
                         .key = place.path + name,
                         .level = place.level,
                         .rank = shape.empty() ? Offer::kSetting : Offer::kList,
                         .cost = shape.empty() ? 0 : CostOfList(dataset)});
      ownerships_.push_back(place.ownership);
      is_single_.push_back(Volume(dimensions) == 1);
      is_by_frame_.push_back(false);
    }
    Offer& offer = offers_[known->second];
    if (std::ranges::count(offer.names, ShortName(path)) == 0)
      offer.names.push_back(ShortName(path));
    if (place.unrelated || Among(name, {"channel", "scan_shape", "unit_cell"})) return;
    if (place.transforms && IsSideOfAxis(name)) return;
    offer.role = std::max(offer.role, place.role);
    offer.partial = offer.partial || (!fits && IsPartial(shape, place));
    const bool named = offer.role != Offer::kOther;
    if (Volume(dimensions) > 1 || (named && !shape.empty() && (fits || place.by_point))) {
      is_by_frame_[known->second] = offer.unasked = offer.unasked || fits || offer.partial;
    } else if (Volume(dimensions) == 1 && NumberTypeOf(dataset.id())) {
      // A counter that could have grown may have been cut short.
      const bool beside = place.depth == 0 && place.level <= 1 && place.ownership == 1;
      if (shape.empty() ? !named && !beside : offer.role != Offer::kMotor || offer.partial) return;
      offer.unasked = true;
      offer.rank = Offer::kPosition;
    }
  }

  void AddStandard(const char* field, std::span<const std::string_view> names) {
    const bool is_time = std::string_view(field) == kTimeField;
    std::map<std::pair<int, ptrdiff_t>, size_t> found;
    for (size_t i = 0; i < ownerships_.size(); ++i) {
      const auto name = std::ranges::find(names, absl::AsciiStrToLower(offers_[i].names[0]));
      if (is_time && ownerships_[i] == 2 && offers_[i].names[0] == kFrameTime && is_single_[i] &&
          is_one_burst_) {
        found.try_emplace({2, 0}, i);
      }
      // The start of a series is not the time of each of its frames.
      const bool once = is_single_[i] && (!is_time || scope_.stored_frames() == 1);
      if (name == names.end() || (!is_by_frame_[i] && !once)) continue;
      if (!is_time && ownerships_[i] == 0 && detector_) continue;
      found.try_emplace({is_time ? !is_by_frame_[i] : -ownerships_[i], name - names.begin()}, i);
    }
    if (found.empty()) return;
    Offer offer = offers_[found.begin()->second];
    offer.names = {field};
    offer.rank = Offer::kStandard;
    offer.role = Offer::kOther;
    offer.unasked = true;
    if (is_time) offer.cost = std::max<uint64_t>(offer.cost, 1);
    offers_.push_back(std::move(offer));
  }

  const Scope& scope_;
  const Dimensions shape_;
  std::vector<Offer>& offers_;
  // These three go by offer.
  std::vector<int> ownerships_;
  std::vector<bool> is_single_;
  std::vector<bool> is_by_frame_;
  std::map<ObjectIdentity, size_t> places_;  // In `offers_`.
  std::set<ObjectIdentity> seen_;
  std::optional<ObjectIdentity> detector_;
  std::string prefix_;
  std::string rest_;
  size_t rank_ = 0;
  bool is_one_burst_ = false;
  int links_ = 0;
  int external_ = 0;
};

}  // namespace

bool IsOneBurst(const Object& detector) {
  return ReadCount(detector, "detectorSpecific/ntrigger") == 1U;
}

std::string ShortName(const std::string& path) {
  const std::vector<std::string> names = absl::StrSplit(path, '/', absl::SkipEmpty());
  if (names.empty()) return path;
  return names.size() > 1 && Among(names.back(), {"data", "value"}) ? names.end()[-2]
                                                                    : names.back();
}

absl::StatusOr<Surroundings> Surroundings::Of(const Location& location) {
  Surroundings around;
  POWDERD_ASSIGN_OR_RETURN(Object root, OpenObject({.file = location.file}));
  POWDERD_ASSIGN_OR_RETURN(around.frames_.object, Follow(root, location.dataset));
  around.frames_.location = location;
  around.groups_ = GroupsTo(std::move(root), location.dataset);
  const auto is_entry = [](const Object& group) {
    return ReadText(group, "@NX_class") == "NXentry";
  };
  around.entry_ = std::ranges::find_if(around.groups_, is_entry) - around.groups_.begin();
  return around;
}

absl::StatusOr<Object> Surroundings::Open(const Offer& offer, FileSet* files) const {
  if (offer.level)
    return Follow(groups_[std::min(*offer.level, groups_.size() - 1)], offer.key, files);
  if (offer.key.starts_with('/')) return Follow(groups_.back(), offer.key, files);
  absl::StatusOr<Object> found =
      Follow(groups_[std::min(entry_, groups_.size() - 1)], offer.key, files);
  for (size_t level = groups_.size(); level-- > 0 && absl::IsNotFound(found.status());) {
    if (absl::StatusOr<Object> other = Follow(groups_[level], offer.key, files); other.ok()) {
      found = std::move(other);
    }
  }
  return found;
}

bool Surroundings::Survey(const Scope& scope, client::Shape frames,
                          std::vector<Offer>& offers) const {
  const std::vector<std::string> names =
      absl::StrSplit(frames_.location.dataset, '/', absl::SkipEmpty());
  const size_t rank = frames_.object.is_group() ? 0 : DimensionsOf(frames_.object.id()).size();
  Walk walk(frames_, scope, frames, offers);
  std::string entry;
  for (size_t level = 0; level < groups_.size(); ++level) {
    // A root may hold thousands of entries.
    H5G_info_t info = {};
    if (level > entry_ &&
        (H5Gget_info(groups_[level].id(), &info) < 0 || info.nlinks > kMostLinksInRoot)) {
      break;
    }
    const size_t depth = groups_.size() - 1 - level;
    std::string prefix = "/";
    std::string rest;
    for (size_t i = 0; i < names.size(); ++i) {
      if (i < depth) prefix += names[i] + "/";
      if (i > depth) rest += (rest.empty() ? "" : "/") + names[i];
    }
    if (level == entry_) entry = prefix;
    walk.VisitAncestor(groups_[level], level, prefix, rest, rank);
  }
  return walk.Finish(entry);
}

}  // namespace powderd::formats
