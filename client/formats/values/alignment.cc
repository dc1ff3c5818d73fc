#include "client/formats/values/alignment.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/formats/hdf5/dataspace.h"
#include "client/formats/scan/image_series.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

Dimensions Squeezed(const ListShape& shape) {
  Dimensions axes(shape.begin(), shape.end());
  std::erase(axes, 1);
  return axes;
}

std::string Describe(const ListShape& shape) { return ToString({shape.begin(), shape.end()}); }

// With --channel all, the frames of an image follow each other.
bool TakesAllChannels(const ScanReader& scan) {
  const auto second = scan.total_frames() > 1 ? scan.Origin(1) : std::nullopt;
  return second && second->location == 0 && second->image == 0;
}

}  // namespace

absl::StatusOr<Slice> Slice::Take(std::string& word) {
  Slice slice;
  const size_t open = word.rfind('[');
  if (open == std::string::npos || open == 0 || !word.ends_with(']') ||
      word.find_first_not_of("0123456789-:, ", open + 1) != word.size() - 1) {
    return slice;
  }
  slice.text_ = word.substr(open);
  for (const absl::string_view part :
       absl::StrSplit(absl::string_view(word).substr(open + 1, word.size() - open - 2), ',')) {
    const auto range = FrameRange::Parse(std::string(absl::StripAsciiWhitespace(part)));
    POWDERD_RETURN_IF_ERROR(Annotate(range.status(), word));
    slice.axes_.push_back({.range = *range, .single = !absl::StrContains(part, ':')});
  }
  word.erase(open);
  return slice;
}

uint64_t Slice::View::At(uint64_t index) const {
  if (axes.size() == 1) return axes[0][index];
  uint64_t place = 0;
  uint64_t stride = 1;
  for (size_t axis = axes.size(); axis-- > 0;) {
    place += axes[axis][index % axes[axis].count] * stride;
    index /= axes[axis].count;
    stride *= whole[axis];
  }
  return place;
}

absl::StatusOr<Slice::View> Slice::Of(const ListShape& shape) const {
  const auto refuse = [&] {
    return absl::InvalidArgumentError(
        absl::StrCat("it is ", Describe(shape), ", of which ", text_, " takes nothing"));
  };
  if (axes_.size() > shape.size()) return refuse();
  View view{.whole = shape};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    FrameSelection taken{.count = shape[axis]};
    if (axis < axes_.size()) {
      const auto length = static_cast<int64_t>(std::min<uint64_t>(shape[axis], INT64_MAX));
      FrameRange range = axes_[axis].range;
      if (!axes_[axis].single) {
        range.start = std::max(range.start, -length);
        range.stop = std::min(range.stop.value_or(length), length);
      }
      const absl::StatusOr<FrameSelection> selected = range.Select(length);
      if (!selected.ok()) return refuse();
      taken = *selected;
    }
    view.axes.push_back(taken);
    if (axis >= axes_.size() || !axes_[axis].single) view.shape.push_back(taken.count);
  }
  return view;
}

Gap Gap::Of(const ScanReader& scan) {
  const ImageFiles* const images = scan.images();
  if (images == nullptr) return {};
  const std::vector<std::string> after = AfterGaps(scan.files());
  if (after.empty()) return {};
  const size_t file = std::ranges::find(scan.files(), after[0]) - scan.files().begin();
  uint64_t frame = 0;
  while (frame < scan.total_frames() && images->Source(frame).first < file) ++frame;
  return {frame, absl::StrCat("the files' numbers have a gap before ", LastName(after[0]),
                              ", past which the values may be those of other images; give a "
                              "--table with the files' names or numbers in a column called file")};
}

Scope Scope::Whole(const ScanReader& scan) {
  Scope scope(scan);
  scope.frames_ = scope.images_ = scan.total_frames();
  scope.tail_ = scan.structure().tail;
  if (const ImageFiles* images = scan.images()) {
    scope.files_ = images->Source(scan.total_frames() - 1).first + 1;
  } else if (!scan.files().empty()) {
    scope.images_ = 0;
    for (const FileFields& file : scan.metadata().files) {
      scope.images_before_.push_back(scope.images_);
      scope.images_ += file.size.images;
      scope.channels_ = std::max(scope.channels_, file.size.channels);
    }
    scope.all_channels_ = TakesAllChannels(scan);
    const std::vector<uint64_t>& lengths = scan.structure().files;
    std::partial_sum(lengths.begin(), lengths.end(), std::back_inserter(scope.file_ends_));
    scope.files_ = lengths.size();
  }
  return scope;
}

std::vector<Scope> Scope::OfLocations(const ScanReader& scan) {
  const size_t count = scan.locations().size();
  if (count == 1) return {Whole(scan)};
  const std::vector<uint64_t>& lengths = scan.structure().files;
  const bool all_channels = TakesAllChannels(scan);
  std::vector<Scope> scopes(count, Scope(scan));
  uint64_t first = 0;
  for (size_t i = 0; i < count; ++i) {
    Scope& scope = scopes[i];
    scope.file_ = scan.locations()[i].file;
    scope.images_ = scan.metadata().files[i].size.images;
    scope.channels_ = scan.metadata().files[i].size.channels;
    scope.all_channels_ = all_channels;
    if (lengths.size() != count) continue;
    scope.first_ = first;
    scope.frames_ = lengths[i];
    first += lengths[i];
  }
  scopes.back().tail_ = scan.structure().tail;
  return scopes;
}

std::optional<Scope::Rule> Scope::ExactRule(const ListShape& shape) const {
  const Dimensions axes = Squeezed(shape);
  const uint64_t length = Volume(axes);
  if (axes.size() > 1 && file_.empty()) {
    // An aborted mesh has fewer frames than points.
    const std::vector<uint64_t>& mesh = this->mesh();
    if (std::ranges::equal(axes, mesh) && length >= frames_) return Rule::kByNumber;
    if (axes.size() == mesh.size() && length == Volume(Squeezed(mesh))) return std::nullopt;
  }
  if (frames_ && (length == *frames_ || length == *frames_ + tail_)) return Rule::kByNumber;
  if (length == images_) return Rule::kByImage;
  if (length == images_ * channels_ && (all_channels_ || axes.size() > 1)) {
    return Rule::kByStoredFrame;
  }
  return std::nullopt;
}

uint64_t Scope::Index(Rule rule, uint64_t frame) const {
  if (rule == Rule::kByFile) {
    if (const ImageFiles* images = scan_->images()) return images->Source(frame).first;
    return std::ranges::upper_bound(file_ends_, frame) - file_ends_.begin();
  }
  if (rule == Rule::kByNumber || (file_.empty() && images_before_.empty())) return frame - first_;
  const std::optional<FrameOrigin> origin = scan_->Origin(frame);
  if (!origin) return kNoValue;
  const uint64_t image = origin->image + (file_.empty() ? images_before_[origin->location] : 0);
  return rule == Rule::kByImage ? image : image * channels_ + origin->channel;
}

bool Scope::IsGrid(const ListShape& shape) const {
  return channels_ == 1 && Squeezed(shape).size() > 1;
}

std::vector<size_t> Scope::AxesLike(const ListShape& shape) const {
  const std::vector<uint64_t>& mesh = this->mesh();
  std::vector<size_t> axes;
  if (!all_channels_ || shape.size() != 1 || Volume(Squeezed(mesh)) != stored_frames()) return axes;
  for (size_t axis = 0; axis < mesh.size(); ++axis) {
    if (mesh[axis] == shape[0]) axes.push_back(axis);
  }
  return axes;
}

absl::StatusOr<std::vector<uint64_t>> Scope::AlongAxis(const std::string& name,
                                                       const Slice::View& view,
                                                       const FrameSelection& frames) const {
  const std::vector<uint64_t>& mesh = this->mesh();
  std::vector<size_t> axes = AxesLike(view.shape);
  if (axes.size() > 1 && images_ == mesh[0]) {
    std::erase_if(axes, [&view](size_t axis) { return axis != view.along; });
  }
  if (axes.size() != 1) {
    return absl::InvalidArgumentError(absl::StrCat(
        name, " has ", view.shape[0], " values, which fit several axes of the mesh of ",
        Describe(mesh), "; say which in its group's attribute axes, as NXdata does, or give it ",
        "the mesh's shape"));
  }
  uint64_t stride = 1;
  for (size_t axis = axes[0] + 1; axis < mesh.size(); ++axis) stride *= mesh[axis];
  std::vector<uint64_t> places(frames.count);
  for (uint64_t k = 0; k < frames.count; ++k) {
    places[k] = view.At(frames[k] / stride % view.shape[0]);
  }
  return places;
}

absl::Status Scope::Refuse(const std::string& name, const ListShape& shape,
                           const FrameSelection& selected) const {
  const uint64_t frames = frames_.value_or(stored_frames());
  const Dimensions axes = Squeezed(shape);
  const uint64_t length = Volume(axes);
  std::string held = absl::StrCat(frames, frames == 1 ? " frame" : " frames");
  if (const auto& mesh = this->mesh(); !mesh.empty() && axes.size() > 1) {
    absl::StrAppend(&held, " in a mesh of ", Describe(mesh));
  }
  std::string way;
  if (axes.size() > 1 || (length > frames && shape[0] == 1)) {
    way = absl::StrCat("say which values are meant, as in ", name, "[:, 0] or ", name, "[0]");
  } else if (length == selected.count && selected[length - 1] - first_ >= length) {
    way = absl::StrCat("values count from frame 0 of the ", file_.empty() ? "scan" : "file",
                       ", selected or not, so give one for each of its frames");
  } else if (Gap gap = Gap::Of(*scan_); length > gap.frame) {
    way = std::move(gap.advice);
  } else if (length > frames) {
    way = absl::StrCat("say which values are meant: ", name, "[:", frames, "] for the first, ",
                       name, "[", length - frames, ":] for the last");
    if (length % frames == 0 && frames > 1) {
      absl::StrAppend(&way, ", or ", name, "[::", length / frames, "]");
    }
  } else if (length == 0) {
    way = "name another value";
  } else {
    way = absl::StrCat("if they are those of the first frames, give --frames ",
                       first_ > 0 ? absl::StrCat(first_) : "", ":", first_ + length,
                       length == 1 ? ", or for one value of all frames, " + name + "[0]" : "");
  }
  return absl::InvalidArgumentError(absl::StrCat(
      name,
      shape.size() > 1 ? " is " + Describe(shape)
                       : absl::StrCat(" has ", length, length == 1 ? " value" : " values"),
      " for ", held, file_.empty() ? "" : " in " + file_, "; ", way));
}

absl::StatusOr<std::vector<uint64_t>> Scope::Places(const std::string& name,
                                                    const Slice::View& view,
                                                    const FrameSelection& frames,
                                                    bool partial) const {
  const Dimensions axes = Squeezed(view.shape);
  const uint64_t length = Volume(axes);
  if (!AxesLike(view.shape).empty()) return AlongAxis(name, view, frames);
  std::optional<Rule> rule = ExactRule(view.shape);
  if (!rule && axes.size() > 1) return Refuse(name, view.shape, frames);
  if (!rule && !partial && files_ > 1 && length == files_) {
    if (frames[frames.count - 1] < length) {
      return absl::InvalidArgumentError(absl::StrCat(
          name, " has ", length, " values, which may be those of the files or of the first frames",
          "; select more frames for the former, or name only the first files for the latter"));
    }
    rule = Rule::kByFile;
  }
  const bool is_short = !rule && !partial;
  if (is_short && (length > stored_frames() || frames[frames.count - 1] >= Gap::Of(*scan_).frame)) {
    return Refuse(name, view.shape, frames);
  }
  const Rule by = rule.value_or(all_channels_ ? Rule::kByStoredFrame : Rule::kByImage);
  std::vector<uint64_t> places(frames.count, kNoValue);
  for (uint64_t k = 0; k < frames.count; ++k) {
    const uint64_t index = Index(by, frames[k]);
    if (index == kNoValue) continue;
    // After a dropped frame, nothing says whether a short list lacks that one too.
    if (is_short && (index >= length || (frames_ && index != frames[k] - first_))) {
      return Refuse(name, view.shape, frames);
    }
    if (index < length) places[k] = view.At(index);
  }
  return places;
}

}  // namespace powderd::formats
