#include "client/formats/scan/scan_layout.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/formats/hdf5/frame_ids.h"
#include "client/formats/printable.h"
#include "client/formats/scan/file_fields.h"
#include "client/formats/scan/file_sequence.h"
#include "client/formats/scan/scan_choice.h"
#include "client/formats/scan/scan_images.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr uint64_t kMaxPixels = uint64_t{1} << 30;
constexpr uint64_t kMaxFrames = uint64_t{1} << 32;

// Types that the daemon lacks become float32, as every pixel does in pyFAI.
NumberType SentType(NumberType stored) { return stored.bytes > 4 ? kFloat32 : stored; }

absl::Status Refuse(const Array& array, const std::string& reason) {
  return absl::InvalidArgumentError(absl::StrCat(array.location().ToString(), " is ",
                                                 ToString(array.dimensions()), ", ", reason));
}

// Which of the frames of each image, along the axes after the first, belong to the scan.
struct Channels {
  uint64_t count = 1;
  uint64_t chosen = 0;
  bool all = false;
};

absl::StatusOr<Channels> ChooseChannel(const Array& array, const std::string& wanted,
                                       std::vector<std::string> names) {
  const Dimensions& dimensions = array.dimensions();
  if (dimensions.size() < 4) {
    if (wanted.empty()) return Channels();
    return Refuse(array, "so it has no channels for --channel to choose from");
  }
  Channels channels{.count = FrameCount({dimensions.begin() + 1, dimensions.end()}),
                    .all = wanted == "all"};
  if (channels.count == 0) return Refuse(array, "so it holds no frame");
  if (channels.all) return channels;
  if (names.size() != channels.count) names.clear();
  channels.chosen = std::ranges::find(names, wanted) - names.begin();
  if (wanted.empty() && channels.count == 1) {
    channels.chosen = 0;
  } else if (channels.chosen == names.size() &&
             (!absl::SimpleAtoi(wanted, &channels.chosen) || channels.chosen >= channels.count)) {
    return Refuse(array, absl::StrCat(wanted.empty() ? "with several channels" : "with no channel ",
                                      wanted, "; give --channel ", absl::StrJoin(names, ", "),
                                      names.empty() ? "" : ", ", "a number from 0 to ",
                                      channels.count - 1, ", or all, as for the points of a mesh"));
  }
  return channels;
}

class Builder {
 public:
  Builder(const ScanRequest& request, bool one_acquisition, Catalog& catalog)
      : request_(request), one_acquisition_(one_acquisition), catalog_(catalog) {}

  absl::Status Add(const Location& location) {
    POWDERD_ASSIGN_OR_RETURN(const Found found,
                             FindScan(location, request_.shape, catalog_.files()));
    layout_.locations.push_back(found.location);
    const NexusContext context(found, catalog_.files());
    if (request_.locations.size() > 1)
      POWDERD_RETURN_IF_ERROR(modules_.Add(found.location, context));
    POWDERD_ASSIGN_OR_RETURN(std::vector<Stretch> stretches,
                             OpenImages(found, context, catalog_, layout_.remarks));
    const Array& first = *stretches.front().array;
    if (found.object.is_dataset()) named_.push_back(&first);
    if (found.object.is_group() && !announced_shape_) announced_shape_ = context.AnnouncedShape();
    const std::vector<std::string> names = context.ChannelNames();
    POWDERD_ASSIGN_OR_RETURN(const Channels channels, Inspect(stretches, names));
    if (!Continues(found, stretches)) layout_.structure.files.push_back(0);
    uint64_t images = 0;  // That have a place in the file.
    for (const Stretch& stretch : stretches) images += stretch.placed ? stretch.images : 0;
    POWDERD_RETURN_IF_ERROR(AddParts(std::move(stretches), channels));
    if (request_.locations.size() > (one_acquisition_ ? 1 : 2) &&
        ids_.size() + 1 == layout_.locations.size() && found.object.is_dataset() &&
        channels.count == 1) {
      std::vector<int64_t> ids =
          ReadFrameIds(found.object, found.location, images, catalog_.files());
      if (ids.size() == images) ids_.push_back(std::move(ids));
    }
    if (layout_.locations.size() == 1) {
      const Dimensions& dimensions = first.dimensions();
      const bool meshed = channels.all && names.empty() && found.object.is_dataset();
      layout_.structure.mesh = ReadMesh(
          found, meshed ? Dimensions(dimensions.begin(), dimensions.end() - 2) : Dimensions(),
          layout_.frames, catalog_.files());
    }
    layout_.image_keys.push_back(ReadImageKeys(found, context, images, catalog_.files()));
    layout_.metadata.files.push_back(ReadFileFields(
        context, found, {.images = images, .channels = channels.count}, catalog_.files()));
    context.AddNames(layout_.metadata);
    return absl::OkStatus();
  }

  absl::StatusOr<ScanLayout> Finish() && {
    for (const Array* array : named_) {
      if (!catalog_.IsSource(array)) continue;
      return absl::InvalidArgumentError(
          array->location().ToString() +
          " holds frames of another of the files, so they would count twice; name only the master");
    }
    POWDERD_RETURN_IF_ERROR(CheckRepeats());
    AddDroppedBetweenFiles();
    if (shaped_ == nullptr) {
      if (!announced_shape_ || announced_shape_->pixels() > kMaxPixels) return NoDataError();
      layout_.shape = *announced_shape_;
    } else if (layout_.frames == 0) {
      return Refuse(*shaped_, "so it holds no frame");
    }
    // With no pixel to send, any type will do.
    if (typed_ == nullptr) layout_.type = {NumberType::kUnsigned, 4};
    return std::move(layout_);
  }

 private:
  absl::Status NoDataError() const {
    std::vector<std::string> lines;
    for (const ScanLayout::Part& part : layout_.parts) {
      lines.push_back(absl::StrCat("  ", part.array->problem().message()));
    }
    return WithLines(absl::NotFoundError(
                         "no data file can be opened, and nothing gives the shape of the frames:"),
                     lines);
  }

  // The frames that the request names, beyond those that the layout has.
  uint64_t FramesWanted() const {
    const FrameRange& range = request_.frames;
    uint64_t wanted = std::max<int64_t>(range.stop.value_or(0), 0);
    if (wanted == 0 && request_.least_frames > 0) {
      wanted = std::max<int64_t>(range.start, 0) + (request_.least_frames - 1) * range.step + 1;
    }
    return wanted - std::min(wanted, layout_.frames);
  }

  absl::Status AddParts(std::vector<Stretch> stretches, Channels channels) {
    const uint64_t each = channels.all ? channels.count : 1;
    const uint64_t cut =
        CutMissingTail(stretches, (FramesWanted() + each - 1) / each, layout_.remarks);
    layout_.structure.tail = cut * each;
    uint64_t images = 0;
    for (const Stretch& stretch : stretches) {
      const uint64_t frames = Volume({stretch.images, each});
      if (frames > kMaxFrames - layout_.frames) {
        return absl::InvalidArgumentError(layout_.locations.back().file +
                                          " announces more than 2^32 frames");
      }
      layout_.parts.push_back({.first = layout_.frames,
                               .array = stretch.array,
                               .offset = stretch.first * channels.count + channels.chosen,
                               .step = channels.all ? 1 : channels.count,
                               .location = layout_.locations.size() - 1,
                               .first_image = images - stretch.first,
                               .channels = channels.count,
                               .placed = stretch.placed});
      if (stretch.placed) images += stretch.images;
      layout_.frames += frames;
      layout_.structure.files.back() += frames;
    }
    if (cut > 0) layout_.tails.push_back({.before = layout_.frames, .frames = cut * each});
    return absl::OkStatus();
  }

  // Whether this is the next data file of the series before. A wildcard leaves out an absent one
  // without a word, so its images are put in front of `stretches`.
  bool Continues(const Found& found, std::vector<Stretch>& stretches) {
    const std::optional<NamedDataFile> earlier = std::exchange(last_file_, std::nullopt);
    if (found.object.is_group()) return false;
    last_file_ = {.file = found.location.file, .numbers = ImageNumbers::Of(found.object)};
    for (const Stretch& stretch : stretches) last_file_->rows += stretch.images;
    const auto between = earlier ? ImagesBetween(*earlier, *last_file_) : std::nullopt;
    if (between > 0) {
      Array* const absent = catalog_.AddAbsent(
          found.location, absl::StrCat("the images between ", earlier->file, " and ",
                                       found.location.file, " are in none of the files"));
      stretches.insert(stretches.begin(), {.array = absent, .images = *between, .placed = false});
    }
    return between.has_value();
  }

  void AddDroppedBetweenFiles() {
    std::vector<uint64_t>& files = layout_.structure.files;
    if (ids_.size() != layout_.locations.size() || ids_.size() != files.size()) return;
    std::vector<uint64_t> dropped = FindDroppedBetween(ids_, one_acquisition_);
    std::vector<ScanLayout::Part> parts;
    uint64_t added = 0;
    for (ScanLayout::Part part : layout_.parts) {
      if (const uint64_t count = std::exchange(dropped[part.location], 0); count > 0) {
        const Location& location = layout_.locations[part.location];
        Array* const absent = catalog_.AddAbsent(
            location, "the NDArrayUniqueId or sequence_number has a gap before " + location.file);
        parts.push_back({.first = part.first + added,
                         .array = absent,
                         .location = part.location,
                         .placed = false});
        files[part.location - 1] += count;
        added += count;
      }
      part.first += added;
      parts.push_back(part);
    }
    layout_.parts = std::move(parts);
    layout_.frames += added;
  }

  // A wildcard may take in a link such as latest.h5, or two masters of the same data files.
  absl::Status CheckRepeats() {
    std::map<std::pair<ObjectIdentity, uint64_t>, size_t> owners;
    bool warned = false;
    for (const ScanLayout::Part& part : layout_.parts) {
      const FramePlace place = LocateIn(*part.array, part.offset);
      if (!place.array->problem().ok()) continue;
      const size_t owner =
          owners.try_emplace({catalog_.IdentityOf(place.array), place.frame}, part.location)
              .first->second;
      if (owner == part.location) continue;
      const Location& a = layout_.locations[owner];
      const Location& b = layout_.locations[part.location];
      if (a != b) {
        return absl::InvalidArgumentError(
            absl::StrCat(a.ToString(), " and ", b.ToString(),
                         " are the same frames, which would count twice; name only one of them"));
      }
      if (!std::exchange(warned, true)) {
        layout_.remarks.push_back("warning: " + a.file + " is named again, so it counts again");
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Channels> Inspect(const std::vector<Stretch>& members,
                                   const std::vector<std::string>& names) {
    std::optional<Channels> first;
    for (const Stretch& member : members) {
      if (!member.array->problem().ok()) continue;
      POWDERD_RETURN_IF_ERROR(CheckFrames(*member.array));
      POWDERD_ASSIGN_OR_RETURN(const Channels channels,
                               ChooseChannel(*member.array, request_.channel, names));
      if (!first) first = channels;
      if (channels.count != first->count) {
        return Refuse(*member.array,
                      absl::StrCat("but other files have ", first->count, " channels"));
      }
    }
    return first.value_or(Channels());
  }

  absl::Status CheckFrames(const Array& array) {
    const Dimensions& dimensions = array.dimensions();
    if (dimensions.size() < 2) return Refuse(array, "but frames have 2 dimensions");
    const hsize_t rows = dimensions.end()[-2];
    const hsize_t columns = dimensions.back();
    if (rows == 0 || columns == 0) return Refuse(array, "so it holds no frame");
    if (columns > kMaxPixels / rows) return Refuse(array, "which is too large for frames");
    const client::Shape shape{static_cast<uint32_t>(rows), static_cast<uint32_t>(columns)};
    if (shaped_ == nullptr) {
      shaped_ = &array;
      layout_.shape = shape;
    } else if (shape != layout_.shape) {
      return Refuse(array, absl::StrCat("but the frames of ", shaped_->location().file, " are ",
                                        layout_.shape.ToString()));
    }
    if (!array.value_type()) return absl::OkStatus();
    if (typed_ == nullptr) {
      typed_ = &array;
      layout_.type = SentType(*array.value_type());
    } else if (SentType(*array.value_type()) != layout_.type) {
      return absl::InvalidArgumentError(
          absl::StrCat(array.location().file, " holds ", array.value_type()->ToString(), " but ",
                       typed_->location().file, " holds ", typed_->value_type()->ToString(),
                       ", in which other values mark invalid pixels; integrate them separately"));
    }
    return absl::OkStatus();
  }

  const ScanRequest& request_;
  const bool one_acquisition_;
  Catalog& catalog_;
  ScanLayout layout_;
  std::vector<const Array*> named_;  // By the user, and not through a master.
  const Array* shaped_ = nullptr;    // The first that gave the shape, and the type.
  const Array* typed_ = nullptr;
  std::optional<client::Shape> announced_shape_;
  ModuleCheck modules_;
  std::optional<NamedDataFile> last_file_;
  std::vector<std::vector<int64_t>> ids_;  // Of each file, up to the first that lacks some.
};

}  // namespace

absl::StatusOr<ScanLayout> ScanLayout::Open(const ScanRequest& request, bool one_acquisition,
                                            Catalog& catalog) {
  if (request.locations.empty()) return absl::InvalidArgumentError("no file is named as the scan");
  std::vector<Location> locations = request.locations;
  std::ranges::sort(locations, [](const Location& a, const Location& b) {
    return a.file != b.file ? NaturallyBefore(a.file, b.file)
                            : NaturallyBefore(a.dataset, b.dataset);
  });
  const Hdf5Lock lock;
  Builder builder(request, one_acquisition, catalog);
  for (const Location& location : locations) POWDERD_RETURN_IF_ERROR(builder.Add(location));
  return std::move(builder).Finish();
}

FramePlace ScanLayout::Locate(uint64_t frame) const {
  const Part& part = std::ranges::upper_bound(parts, frame, {}, &Part::first)[-1];
  return LocateIn(*part.array, part.offset + (frame - part.first) * part.step);
}

std::optional<FrameOrigin> ScanLayout::Origin(uint64_t frame) const {
  const Part& part = std::ranges::upper_bound(parts, frame, {}, &Part::first)[-1];
  if (!part.placed) return std::nullopt;
  const uint64_t stored = part.offset + (frame - part.first) * part.step;
  return FrameOrigin{.location = part.location,
                     .image = part.first_image + stored / part.channels,
                     .channel = stored % part.channels};
}

uint8_t ScanLayout::ImageKey(uint64_t frame) const {
  const std::optional<FrameOrigin> origin = Origin(frame);
  if (!origin) return 0;
  const std::vector<uint8_t>& keys = image_keys[origin->location];
  return origin->image < keys.size() ? keys[origin->image] : 0;
}

}  // namespace powderd::formats
