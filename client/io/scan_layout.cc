#include "client/io/scan_layout.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/io/data_series.h"
#include "client/io/dataset_search.h"
#include "client/io/small_values.h"
#include "client/io/surroundings.h"
#include "client/io/virtual_array.h"
#include "kernels/base/status_macros.h"

namespace powderd::io {
namespace {

constexpr uint64_t kMaxPixels = uint64_t{1} << 30;
constexpr uint64_t kMaxFrames = uint64_t{1} << 32;

// A stack of frames goes before a lone image, which beside it is a mask or a flat.
int ScanScore(const Dimensions& dimensions) {
  const size_t rank = dimensions.size();
  if (rank < 2 || dimensions[rank - 1] < 2 || dimensions[rank - 2] < 2) return 0;
  return rank == 2 ? 1 : 2;
}

// Types that the daemon lacks become float32, as every pixel does in pyFAI.
NumberType SentType(NumberType stored) {
  return stored.bytes > 4 ? NumberType{NumberType::kFloat, 4} : stored;
}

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
                                      channels.count - 1, ", or all"));
  }
  return channels;
}

class Builder {
 public:
  Builder(const ScanRequest& request, Catalog& catalog) : request_(request), catalog_(catalog) {}

  absl::Status Add(const Location& location) {
    const Wanted wanted{.noun = "scan",
                        .score = ScanScore,
                        .other_names = {"pixel_mask", "mask", "flatfield", "trimbit"},
                        .data_series = true};
    POWDERD_ASSIGN_OR_RETURN(Found found, FindDataset(location, wanted, catalog_.files()));
    layout_.locations.push_back(found.location);
    const Surroundings around(found, catalog_.files());
    NoteRepeat(found);
    std::vector<SeriesMember> members;
    if (found.object.is_group()) {
      POWDERD_ASSIGN_OR_RETURN(members, OpenDataSeries(found.object, around.AnnouncedImages(),
                                                       catalog_, layout_.remarks));
      if (!announced_shape_) announced_shape_ = around.AnnouncedShape();
    } else {
      NoteGap(found);
      POWDERD_ASSIGN_OR_RETURN(Array* const array, catalog_.Add(std::move(found.object)));
      const Dimensions& dimensions = array->dimensions();
      members.push_back({array, dimensions.size() > 2 ? dimensions[0] : 1});
      if (const auto* const growing = dynamic_cast<const VirtualArray*>(array)) {
        // A row each, so that the scan does not pass for complete.
        for (Array* const lost : growing->lost_ends()) members.push_back({lost, 1});
      }
      named_.push_back(array);
    }
    POWDERD_ASSIGN_OR_RETURN(const Channels channels, Inspect(members, around.ChannelNames()));
    uint64_t images = 0;
    for (const SeriesMember& member : members) {
      const uint64_t frames = Volume({member.images, channels.all ? channels.count : 1});
      if (frames > kMaxFrames - layout_.frames) {
        return absl::InvalidArgumentError(location.file + " announces more than 2^32 frames");
      }
      layout_.parts.push_back({.first = layout_.frames,
                               .array = member.array,
                               .offset = channels.chosen,
                               .step = channels.all ? 1 : channels.count,
                               .location = layout_.locations.size() - 1,
                               .first_image = images,
                               .channels = channels.count});
      images += member.images;
      layout_.frames += frames;
    }
    around.AddMetadata(found, {.images = images, .channels = channels.count}, layout_.metadata);
    return absl::OkStatus();
  }

  absl::StatusOr<ScanLayout> Finish() && {
    for (const Array* array : named_) {
      if (!catalog_.IsSource(array)) continue;
      return absl::InvalidArgumentError(
          array->location().ToString() +
          " holds frames of another of the files, so they would count twice; name only the master");
    }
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
    std::string text = "no data file can be opened, and nothing gives the shape of the frames:";
    for (const ScanLayout::Part& part : layout_.parts) {
      absl::StrAppend(&text, "\n  ", part.array->problem().message());
    }
    return absl::NotFoundError(text);
  }

  // A wildcard may take in a link such as latest.h5.
  void NoteRepeat(const Found& found) {
    const auto [first, is_new] =
        names_.emplace(ObjectIdentity::Of(found.object), found.location.file);
    if (is_new || std::exchange(repeats_, true)) return;
    layout_.remarks.push_back(absl::StrCat("warning: ", first->second, " and ", found.location.file,
                                           " are the same frames, which so count twice"));
  }

  // A wildcard leaves out an absent data file without a word.
  void NoteGap(const Found& found) {
    const auto low = ReadCount(found.object, "@image_nr_low", catalog_.files());
    if (low && last_image_ && *low - 1 > *last_image_) {
      layout_.remarks.push_back(absl::StrCat(
          "warning: images ", *last_image_ + 1, " to ", *low - 1, ", before ", found.location.file,
          ", are in none of the files and get no rows; name the master to keep them"));
    }
    last_image_ = ReadCount(found.object, "@image_nr_high", catalog_.files());
  }

  absl::StatusOr<Channels> Inspect(const std::vector<SeriesMember>& members,
                                   const std::vector<std::string>& names) {
    std::optional<Channels> first;
    for (const SeriesMember& member : members) {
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
  Catalog& catalog_;
  ScanLayout layout_;
  std::vector<const Array*> named_;  // By the user, and not through a master.
  const Array* shaped_ = nullptr;    // The first that gave the shape, and the type.
  const Array* typed_ = nullptr;
  std::optional<client::Shape> announced_shape_;
  std::map<ObjectIdentity, std::string> names_;
  std::optional<uint32_t> last_image_;  // Of the file before, by Dectris's numbers.
  bool repeats_ = false;
};

}  // namespace

absl::StatusOr<ScanLayout> ScanLayout::Open(const ScanRequest& request, Catalog& catalog) {
  if (request.locations.empty()) return absl::InvalidArgumentError("no file is named as the scan");
  std::vector<Location> locations = request.locations;
  std::ranges::sort(locations, [](const Location& a, const Location& b) {
    return a.file != b.file ? NaturallyBefore(a.file, b.file)
                            : NaturallyBefore(a.dataset, b.dataset);
  });
  const Hdf5Lock lock;
  Builder builder(request, catalog);
  for (const Location& location : locations) POWDERD_RETURN_IF_ERROR(builder.Add(location));
  return std::move(builder).Finish();
}

FramePlace ScanLayout::Locate(uint64_t frame) const {
  const Part& part = std::ranges::upper_bound(parts, frame, {}, &Part::first)[-1];
  return LocateIn(*part.array, part.offset + (frame - part.first) * part.step);
}

std::optional<FrameOrigin> ScanLayout::Origin(uint64_t frame) const {
  const Part& part = std::ranges::upper_bound(parts, frame, {}, &Part::first)[-1];
  const uint64_t stored = part.offset + (frame - part.first) * part.step;
  return FrameOrigin{.location = part.location,
                     .image = part.first_image + stored / part.channels,
                     .channel = stored % part.channels};
}

}  // namespace powderd::io
