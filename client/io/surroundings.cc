#include "client/io/surroundings.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_split.h"
#include "client/io/small_values.h"

namespace powderd::io {
namespace {

std::optional<Object> GroupAt(const Object& from, const std::string& path,
                              FileSet* files = nullptr) {
  absl::StatusOr<Object> found = Follow(from, path, files);
  if (found.ok() && found->is_group()) return *std::move(found);
  return std::nullopt;
}

bool HasClass(const Object& group, const char* nx_class) {
  return ReadText(group, "@NX_class", nullptr) == nx_class;
}

// Links to other files are passed over: a master may have thousands.
std::vector<Object> GroupsOfClass(const Object& parent, const char* nx_class) {
  std::vector<Object> groups;
  for (const Link& link : ListLinks(parent).value_or(std::vector<Link>())) {
    std::optional<Object> group = link.external ? std::nullopt : GroupAt(parent, link.name);
    if (group && HasClass(*group, nx_class)) groups.push_back(*std::move(group));
  }
  return groups;
}

// The group of that name, or else the only one of that class.
std::optional<Object> Child(const Object& parent, const char* name, const char* nx_class,
                            FileSet* files) {
  if (std::optional<Object> named = GroupAt(parent, name, files)) return named;
  std::vector<Object> groups = GroupsOfClass(parent, nx_class);
  if (groups.size() == 1) return std::move(groups.front());
  return std::nullopt;
}

// The groups on the way to `location`, nearest first, with itself if it is one.
std::vector<Object> Ancestors(const Location& location) {
  std::vector<Object> groups;
  absl::StatusOr<Object> root = OpenObject({.file = location.file});
  if (!root.ok()) return groups;
  groups.push_back(*std::move(root));
  for (const absl::string_view name : absl::StrSplit(location.dataset, '/', absl::SkipEmpty())) {
    std::optional<Object> group = GroupAt(groups.back(), std::string(name));
    if (!group) break;
    groups.push_back(*std::move(group));
  }
  std::ranges::reverse(groups);
  return groups;
}

std::optional<double> ReadLimit(const Object& group, const char* path, FileSet* files) {
  const double limit = ReadNumber(group, path, files).value_or(0);
  return limit > 0 && std::isfinite(limit) ? std::optional(limit) : std::nullopt;
}

}  // namespace

Surroundings::Surroundings(const Found& scan, FileSet* files)
    : files_(files), ancestors_(Ancestors(scan.location)) {
  // The frames may have been named through a link from a file that says nothing about them.
  if (scan.object.location != scan.location) {
    std::ranges::move(Ancestors(scan.object.location), std::back_inserter(ancestors_));
  }
  for (const Object& group : ancestors_) {
    // The root holds the entries, of which there may be thousands.
    instrument_ = group.location.dataset == "/"
                      ? GroupAt(group, "instrument", files_)
                      : Child(group, "instrument", "NXinstrument", files_);
    if (!instrument_) continue;
    entry_ = GroupAt(group, ".");
    break;
  }
  FindDetector(scan);
}

void Surroundings::FindDetector(const Found& scan) {
  std::vector<Object> detectors;
  if (instrument_) detectors = GroupsOfClass(*instrument_, "NXdetector");
  const ObjectIdentity frames = ObjectIdentity::Of(scan.object);
  bool others_have_data = false;
  for (Object& detector : detectors) {
    const absl::StatusOr<Object> data = Follow(detector, "data");
    if (!data.ok()) continue;
    others_have_data = true;
    if (ObjectIdentity::Of(*data) != frames) continue;
    detector_ = std::move(detector);
    return;
  }
  for (const Object& group : ancestors_) {
    if (!HasClass(group, "NXdetector")) continue;
    detector_ = GroupAt(group, ".");
    return;
  }
  // Another detector's mask must not be taken for this one's.
  if (instrument_ && (detectors.size() <= 1 || !others_have_data)) {
    detector_ = Child(*instrument_, "detector", "NXdetector", files_);
  }
}

std::vector<std::string> Surroundings::ChannelNames() const {
  // The frames may be linked from several groups, of which one names the channels.
  for (const Object& group : ancestors_) {
    std::vector<std::string> names = ReadTexts(group, "channel", files_);
    if (!names.empty()) return names;
  }
  return {};
}

std::optional<uint64_t> Surroundings::AnnouncedImages() const {
  if (!detector_) return std::nullopt;
  const std::optional<uint32_t> images = ReadCount(*detector_, "detectorSpecific/nimages", files_);
  const std::optional<uint32_t> triggers =
      ReadCount(*detector_, "detectorSpecific/ntrigger", files_);
  // In the modes "inte" and "exte", each trigger gives one image.
  if (ReadText(*detector_, "detectorSpecific/trigger_mode", files_).ends_with("te"))
    return triggers;
  if (!images) return std::nullopt;
  return uint64_t{*images} * triggers.value_or(1);
}

std::optional<client::Shape> Surroundings::AnnouncedShape() const {
  if (!detector_) return std::nullopt;
  const auto rows = ReadCount(*detector_, "detectorSpecific/y_pixels_in_detector", files_);
  const auto columns = ReadCount(*detector_, "detectorSpecific/x_pixels_in_detector", files_);
  if (!rows || !columns) return std::nullopt;
  return client::Shape{.rows = *rows, .columns = *columns};
}

void Surroundings::AddMetadata(const Found& /*scan*/, StackSize /*size*/, ScanMetadata& all) const {
  const ScanMetadata own = Metadata("");
  for (const auto text : {&ScanMetadata::instrument_name, &ScanMetadata::source_name,
                          &ScanMetadata::source_type, &ScanMetadata::source_probe}) {
    if ((all.*text).empty()) all.*text = own.*text;
  }
  all.pixel_masks.insert(all.pixel_masks.end(), own.pixel_masks.begin(), own.pixel_masks.end());
  all.saturation = std::max(all.saturation, own.saturation);
}

ScanMetadata Surroundings::Metadata(const std::string& channel) const {
  ScanMetadata metadata;
  if (instrument_ && entry_) {
    metadata.instrument_name = ReadText(*instrument_, "name", files_);
    if (metadata.instrument_name.empty()) {
      metadata.instrument_name = ReadText(*instrument_, "@short_name", files_);
    }
    std::optional<Object> source = Child(*instrument_, "source", "NXsource", files_);
    if (!source) source = Child(*entry_, "source", "NXsource", files_);
    if (source) {
      metadata.source_name = ReadText(*source, "name", files_);
      metadata.source_type = ReadText(*source, "type", files_);
      metadata.source_probe = ReadText(*source, "probe", files_);
    }
  }
  if (!detector_) return metadata;
  std::vector<std::string> paths = {".", "detectorSpecific"};
  if (!channel.empty()) paths.insert(paths.begin(), {channel + "_channel", channel});
  for (const std::string& path : paths) {
    const std::optional<Object> group = GroupAt(*detector_, path, files_);
    if (!group) continue;
    if (!metadata.saturation) metadata.saturation = ReadLimit(*group, "saturation_value", files_);
    if (metadata.pixel_masks.empty() && H5Lexists(group->id(), "pixel_mask", H5P_DEFAULT) > 0) {
      metadata.pixel_masks = {{group->location.file, group->location.dataset + "/pixel_mask"}};
      // Its file is an input even if another mask is used.
      Follow(*group, "pixel_mask", files_).IgnoreError();
    }
  }
  if (!metadata.saturation) {
    // The first Eigers give it only under this name.
    metadata.saturation =
        ReadLimit(*detector_, "detectorSpecific/countrate_correction_count_cutoff", files_);
  }
  return metadata;
}

}  // namespace powderd::io
