#include "client/io/virtual_array.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/io/pixel_markers.h"
#include "kernels/base/status_macros.h"

namespace powderd::io {
namespace {

constexpr uint64_t kMaxBoxValues = uint64_t{1} << 28;

// The part of `selection` that lies in `box`.
Handle Intersect(hid_t selection, const Box& box) {
  Handle part(H5Scopy(selection));
  box.Select(part.id(), H5S_SELECT_AND);
  return part;
}

// `selection`, which lies in `box`, as one in a buffer that holds only the box.
Handle RelativeTo(const Box& box, hid_t selection) {
  Handle space = SimpleSpace(box.count);
  const std::vector<hssize_t> shift(box.start.begin(), box.start.end());
  if (H5Sselect_copy(space.id(), selection) < 0 || H5Sselect_adjust(space.id(), shift.data()) < 0) {
    space.Close();
  }
  return space;
}

bool Mark(hid_t selection, uint8_t value, std::vector<uint8_t>& marks) {
  return H5Dfill(&value, H5T_NATIVE_UINT8, marks.data(), H5T_NATIVE_UINT8, selection) >= 0;
}

// The selection that stands for all of a source: as much as the target takes, which is more than
// there is if the source was cut short.
absl::StatusOr<Handle> AllOf(const Array& source, uint64_t points) {
  Dimensions wanted = source.dimensions();
  const uint64_t each = wanted.empty() ? 0 : Volume({wanted.begin() + 1, wanted.end()});
  if (each == 0 || points % each != 0) {
    return absl::DataLossError(absl::StrCat(source.location().ToString(), " is ", ToString(wanted),
                                            ", which does not fit its virtual dataset"));
  }
  wanted[0] = points / each;
  Handle space = SimpleSpace(wanted);
  Box::All(wanted).Select(space.id());
  return space;
}

// The values of the source for `part` of the mapping's target, in order.
absl::StatusOr<std::vector<uint8_t>> Gather(const VirtualArray::Source& source, hid_t part,
                                            NumberType type) {
  Array& array = *source.array;
  POWDERD_RETURN_IF_ERROR(array.problem());
  const std::string name = array.location().ToString();
  const hid_t target = source.mapping.target.id();
  Handle all;
  if (!source.mapping.source.valid()) {
    POWDERD_ASSIGN_OR_RETURN(all, AllOf(array, H5Sget_select_npoints(target)));
  }
  const Handle wanted(H5Sselect_project_intersection(
      target, (all.valid() ? all : source.mapping.source).id(), part));
  const absl::StatusOr<Box> box = BoundsOf(wanted.id());
  if (!box.ok() || box->count.size() != array.dimensions().size() ||
      Volume(box->count) > kMaxBoxValues ||
      H5Sget_select_npoints(wanted.id()) != H5Sget_select_npoints(part)) {
    return absl::DataLossError(name + " does not fit its virtual dataset");
  }
  for (size_t axis = 0; axis < box->count.size(); ++axis) {
    if (box->start[axis] + box->count[axis] <= array.dimensions()[axis]) continue;
    return absl::NotFoundError(absl::StrCat(name, " is only ", ToString(array.dimensions())));
  }
  std::vector<uint8_t> boxed(Volume(box->count) * type.bytes);
  POWDERD_RETURN_IF_ERROR(array.Read(*box, type, boxed.data()));
  KeepMarkers(array.value_type().value_or(type), type, boxed);
  const size_t bytes = H5Sget_select_npoints(part) * type.bytes;
  if (bytes == boxed.size()) return boxed;
  std::vector<uint8_t> values(bytes);
  if (H5Dgather(RelativeTo(*box, wanted.id()).id(), boxed.data(), Hdf5Type(type), bytes,
                values.data(), nullptr, nullptr) < 0) {
    return absl::DataLossError(name + " does not fit its virtual dataset");
  }
  return values;
}

bool Scatter(std::vector<uint8_t>& values, NumberType type, hid_t selection, void* buffer) {
  const auto supply = [](const void** bytes, size_t* size, void* vector) -> herr_t {
    *bytes = static_cast<std::vector<uint8_t>*>(vector)->data();
    *size = static_cast<std::vector<uint8_t>*>(vector)->size();
    return 0;
  };
  return H5Dscatter(supply, &values, Hdf5Type(type), selection, buffer) >= 0;
}

FrameInterval FramesOf(const Box& box, const Dimensions& dimensions) {
  Dimensions last = box.start;
  for (size_t axis = 0; axis < last.size(); ++axis) last[axis] += box.count[axis] - 1;
  return {.first = FrameAt(box.start, dimensions), .end = FrameAt(last, dimensions) + 1};
}

}  // namespace

VirtualArray::VirtualArray(const Object& dataset, std::vector<Source> sources)
    : Array(dataset.location, DimensionsOf(dataset.id())), sources_(std::move(sources)) {
  ChooseValueType();
  bool any_whole = false;
  for (uint32_t source = 0; source < sources_.size(); ++source) {
    if (H5Sget_select_npoints(sources_[source].mapping.target.id()) <= 0) {
      if (!sources_[source].array->problem().ok()) lost_ends_.push_back(sources_[source].array);
    } else if (AddWholeFrames(source)) {
      any_whole = true;
    } else if (const auto bounds = BoundsOf(sources_[source].mapping.target.id()); bounds.ok()) {
      extents_.push_back({.frames = FramesOf(*bounds, dimensions()), .source = source});
    }
  }
  std::ranges::sort(extents_, {}, [](const Extent& extent) { return extent.frames.first; });
  uint64_t reach = 0;
  for (Extent& extent : extents_) extent.reach = reach = std::max(reach, extent.frames.end);
  if (!any_whole) FindGaps();
  if (!gaps_.empty()) {
    H5Pget_fill_value(Handle(H5Dget_create_plist(dataset.id())).id(), H5T_NATIVE_DOUBLE, &fill_);
  }
}

void VirtualArray::ChooseValueType() {
  std::optional<NumberType> common;
  for (const Source& source : sources_) {
    const std::optional<NumberType>& type = source.array->value_type();
    if (type) common = CommonType(common.value_or(*type), *type);
  }
  if (common) set_value_type(*common);
}

bool VirtualArray::AddWholeFrames(uint32_t source) {
  const auto& [mapping, array] = sources_[source];
  const auto targets = WholeFrames(mapping.target.id(), dimensions());
  if (!targets) return false;
  std::optional<std::vector<FrameInterval>> origins = {{{.first = 0, .end = UINT64_MAX}}};
  if (array->problem().ok()) {
    const Dimensions& shape = array->dimensions();
    if (shape.size() < 2 || !std::equal(shape.end() - 2, shape.end(), dimensions().end() - 2)) {
      return false;
    }
    if (mapping.source.valid()) origins = WholeFrames(mapping.source.id(), shape);
    if (!origins) return false;
  }
  auto origin = origins->begin();
  for (FrameInterval target : *targets) {
    while (target.first < target.end && origin != origins->end()) {
      const uint64_t count = std::min(target.end - target.first, origin->end - origin->first);
      extents_.push_back({.frames = {target.first, target.first + count},
                          .source_first = origin->first,
                          .source = source,
                          .whole = true});
      target.first += count;
      origin->first += count;
      if (origin->first >= origin->end) ++origin;
    }
  }
  return true;
}

void VirtualArray::FindGaps() {
  if (dimensions().size() < 2 || extents_.empty() || frames() == 0) return;
  const uint64_t pixels = Volume({dimensions().end() - 2, dimensions().end()});
  if (pixels > kMaxBoxValues) return;
  std::vector<uint8_t> gaps(pixels, 1);
  for (const Extent& extent : extents_) {
    const Box frame = Box::OfFrame(extent.frames.first, dimensions());
    const Handle part = Intersect(sources_[extent.source].mapping.target.id(), frame);
    if (H5Sget_select_npoints(part.id()) > 0) Mark(RelativeTo(frame, part.id()).id(), 0, gaps);
  }
  if (std::ranges::count(gaps, 1) > 0) gaps_ = std::move(gaps);
}

template <typename Visit>
void VirtualArray::ForEachExtent(FrameInterval frames, Visit visit) const {
  auto extent = std::ranges::partition_point(
      extents_, [&](const Extent& other) { return other.frames.first < frames.end; });
  while (extent != extents_.begin() && extent[-1].reach > frames.first) {
    --extent;
    if (extent->frames.end > frames.first) visit(*extent);
  }
}

std::vector<Array*> VirtualArray::sources() const {
  std::vector<Array*> arrays;
  for (const Source& source : sources_) arrays.push_back(source.array);
  return arrays;
}

FramePlace VirtualArray::Locate(uint64_t frame) {
  const Extent* last = nullptr;
  ForEachExtent({frame, frame + 1}, [&last](const Extent& extent) {
    if (last == nullptr || extent.source > last->source) last = &extent;
  });
  if (last == nullptr) {
    return {this, frame,
            absl::NotFoundError(location().ToString() + ": no source is mapped there")};
  }
  if (!last->whole) return {this, frame};
  return LocateIn(*sources_[last->source].array, last->source_first + frame - last->frames.first);
}

absl::Status VirtualArray::Read(const Box& box, NumberType type, void* values) {
  return Compose(box, /*allow_gaps=*/false, type, values);
}

absl::Status VirtualArray::ReadFrames(const Box& box, NumberType type, void* values) {
  return Compose(box, /*allow_gaps=*/true, type, values);
}

absl::Status VirtualArray::Compose(const Box& box, bool allow_gaps, NumberType type, void* values) {
  const Hdf5Lock lock;
  absl::Status damaged = absl::DataLossError(location().ToString() + " cannot be put together");
  const NumberType own = value_type().value_or(type);
  const uint64_t count = Volume(box.count);
  if (count > kMaxBoxValues || box.count.empty()) return damaged;
  std::set<uint32_t> numbers;
  ForEachExtent(FramesOf(box, dimensions()),
                [&numbers](const Extent& extent) { numbers.insert(extent.source); });

  std::vector<uint8_t> buffer(count * std::max(own.bytes, type.bytes));
  if (fill_ != 0) {
    H5Dfill(&fill_, H5T_NATIVE_DOUBLE, buffer.data(), Hdf5Type(own), SimpleSpace(box.count).id());
  }
  std::vector<uint8_t> filled(count);
  for (size_t at = 0; allow_gaps && !gaps_.empty() && at < count; at += gaps_.size()) {
    std::ranges::copy(gaps_, &filled[at]);
  }
  for (const uint32_t number : numbers) {
    const Handle part = Intersect(sources_[number].mapping.target.id(), box);
    if (H5Sget_select_npoints(part.id()) <= 0) continue;
    POWDERD_ASSIGN_OR_RETURN(std::vector<uint8_t> found, Gather(sources_[number], part.id(), own));
    const Handle place = RelativeTo(box, part.id());
    if (!Scatter(found, own, place.id(), buffer.data()) || !Mark(place.id(), 1, filled)) {
      return damaged;
    }
  }
  if (std::memchr(filled.data(), 0, count) != nullptr) {
    return absl::NotFoundError(location().ToString() + ": no source is mapped to a part of it");
  }
  if (H5Tconvert(Hdf5Type(own), Hdf5Type(type), count, buffer.data(), nullptr, H5P_DEFAULT) < 0) {
    return damaged;
  }
  std::memcpy(values, buffer.data(), count * type.bytes);
  return absl::OkStatus();
}

}  // namespace powderd::io
