#include "client/formats/values/value_list.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/formats/hdf5/catalog.h"
#include "client/formats/hdf5/dataset_search.h"
#include "client/formats/hdf5/small_values.h"
#include "client/formats/hdf5/virtual_mapping.h"
#include "client/formats/printable.h"
#include "client/formats/values/text_values.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr uint64_t kMostInRow = uint64_t{1} << 25;
constexpr uint64_t kBytesInRead = uint64_t{8} << 20;
// HDF5 takes kilobytes for each chunk of one read.
constexpr uint64_t kChunksInRead = 4096;
constexpr uint64_t kWidestGap = 256;  // So many unwanted values are cheaper than another read.
constexpr int64_t kChunkCost = 32;
constexpr int64_t kFailureCost = 1024;

H5T_class_t ClassOf(const Object& dataset) {
  return H5Tget_class(Handle(H5Dget_type(dataset.id())).id());
}

// Empty unless it has chunks.
Dimensions ChunkOf(const Object& dataset) {
  const Handle creation(H5Dget_create_plist(dataset.id()));
  if (H5Pget_layout(creation.id()) != H5D_CHUNKED) return {};
  Dimensions chunk(H5S_MAX_RANK);
  chunk.resize(std::max(H5Pget_chunk(creation.id(), H5S_MAX_RANK, chunk.data()), 0));
  return Volume(chunk) > 0 ? chunk : Dimensions();
}

// Empty for plain numbers and for booleans.
std::map<double, std::string> EnumNames(const Object& dataset) {
  std::map<double, std::string> names;
  if (ClassOf(dataset) != H5T_ENUM) return names;
  const Handle type(H5Dget_type(dataset.id()));
  const Handle base(H5Tget_super(type.id()));
  std::vector<double> value(H5Tget_size(base.id()) / sizeof(double) + 1);
  bool boolean = true;
  for (int i = 0; i < H5Tget_nmembers(type.id()); ++i) {
    H5Tget_member_value(type.id(), i, value.data());
    H5Tconvert(base.id(), H5T_NATIVE_DOUBLE, 1, value.data(), nullptr, H5P_DEFAULT);
    char* const name = H5Tget_member_name(type.id(), i);
    const std::string& text = names[value[0]] = name != nullptr ? name : "";
    H5free_memory(name);
    boolean = boolean && absl::EqualsIgnoreCase(text, value[0] == 0 ? "false" : "true");
  }
  if (boolean) names.clear();
  return names;
}

// The number that a result of ours has for all rows, which it stores as a fill value alone.
std::optional<double> ResultConstant(const Object& dataset) {
  const Handle creation(H5Dget_create_plist(dataset.id()));
  H5D_fill_value_t fill = H5D_FILL_VALUE_UNDEFINED;
  double value = 0;
  const bool is_constant =
      dataset.location.dataset.starts_with("/entry/metadata/") &&
      H5Pget_layout(creation.id()) == H5D_CONTIGUOUS && H5Dget_storage_size(dataset.id()) == 0 &&
      H5Pfill_value_defined(creation.id(), &fill) >= 0 && fill == H5D_FILL_VALUE_USER_DEFINED &&
      H5Pget_fill_value(creation.id(), H5T_NATIVE_DOUBLE, &value) >= 0;
  return is_constant ? std::optional(value) : std::nullopt;
}

// Which of the `rank` axes of a mesh the list's NXdata gives it.
std::optional<size_t> AxisOf(const Object& list, size_t rank) {
  const auto& [file, path] = list.location;
  const std::string name = LastName(path);
  const absl::StatusOr<Object> group = OpenObject({file, path.substr(0, path.rfind('/'))});
  if (!group.ok()) return std::nullopt;
  if (const auto index = ReadWhole(*group, "@" + name + "_indices")) return index;
  const std::vector<std::string> axes =
      absl::StrSplit(absl::StrJoin(ReadTexts(*group, "@axes"), ":"), absl::ByAnyChar(":,"));
  if (axes.size() != rank && axes.size() != rank + 2) return std::nullopt;
  return std::ranges::find(axes, name) - axes.begin();
}

// Reads whole steps along the first axis, which are rows here.
class ListReader {
 public:
  ListReader(const Object& dataset, int64_t* allowance)
      : dataset_(dataset),
        dimensions_(DimensionsOf(dataset.id())),
        chunk_(ChunkOf(dataset)),
        allowance_(allowance) {}

  absl::StatusOr<FrameValues> Read(std::span<const uint64_t> places, FileSet& files) && {
    if (ClassOf(dataset_) != H5T_STRING) {
      const absl::StatusOr<Array*> array = catalog_.Add(dataset_);
      files.merge(*catalog_.files());
      POWDERD_ASSIGN_OR_RETURN(array_, array);
    }
    const uint64_t rows = dimensions_.empty() ? 1 : std::max<uint64_t>(dimensions_[0], 1);
    const uint64_t row = std::max<uint64_t>(Volume(dimensions_) / rows, 1);
    const uint64_t value_bytes =
        std::max(sizeof(double), H5Tget_size(Handle(H5Dget_type(dataset_.id())).id()));
    if (Volume({row, value_bytes}) > kMostInRow * sizeof(double)) {
      return absl::InvalidArgumentError(
          absl::StrCat(dataset_.location.ToString(), " is ", ToString(dimensions_), ", too large"));
    }
    const uint64_t block = chunk_.empty() ? 1 : chunk_[0];
    const uint64_t most = std::clamp<uint64_t>(kBytesInRead / (row * value_bytes), 1,
                                               chunk_.empty() ? UINT64_MAX : kChunksInRead * block);
    // A chunk is decoded once, unless it is huge.
    const uint64_t align = block <= kMostInRow * sizeof(double) / (row * value_bytes) ? block : 1;
    read_.values.assign(places.size(), NAN);
    std::vector<double> window;
    uint64_t start = 0;
    for (size_t k = 0; k < places.size(); ++k) {
      if (places[k] == Scope::kNoValue) continue;
      if (places[k] < start || places[k] - start >= window.size()) {
        const uint64_t first = places[k] / row / align * align;
        const uint64_t last = LastNearby(places.subspan(k), (first + most) * row) / row;
        const uint64_t end = std::min(rows, (last / align + 1) * align);
        start = first * row;
        window.assign((end - first) * row, NAN);
        POWDERD_RETURN_IF_ERROR(ReadRows(first, end, window));
      }
      read_.values[k] = window[places[k] - start];
    }
    NameEnums();
    return std::move(read_);
  }

 private:
  static uint64_t LastNearby(std::span<const uint64_t> places, uint64_t end) {
    uint64_t last = places[0];
    for (const uint64_t place : places) {
      if (place == Scope::kNoValue) continue;
      if (place < last || place - last > kWidestGap || place >= end) break;
      last = place;
    }
    return last;
  }

  absl::Status Spend(int64_t cost) const {
    if (allowance_ == nullptr) return absl::OkStatus();
    *allowance_ -= cost;
    return *allowance_ >= 0 ? absl::OkStatus() : absl::ResourceExhaustedError("it is too costly");
  }

  absl::Status ReadRows(uint64_t first, uint64_t end, std::span<double> values) {
    Box box = Box::All(dimensions_);
    if (!dimensions_.empty()) {
      box.start[0] = first;
      box.count[0] = end - first;
    }
    if (array_ != nullptr) return ReadNumbersIn(box, values);
    POWDERD_ASSIGN_OR_RETURN(const std::vector<std::string> texts, ReadTextsIn(dataset_, box));
    for (size_t i = 0; i < texts.size(); ++i) {
      if (texts[i].empty()) continue;
      const size_t known = read_.field.texts.size();
      values[i] = places_.Of(FitToKeep(texts[i]), read_.field);
      if (read_.field.texts.size() > known) {
        POWDERD_RETURN_IF_ERROR(Spend(2 * (std::ssize(texts[i]) + sizeof(std::string))));
      }
    }
    return absl::OkStatus();
  }

  // Halves a box that lacks some values, along its first axis that is longer than 1.
  absl::Status ReadNumbersIn(const Box& box, std::span<double> values) {
    absl::Status status = array_->Read(box, kFloat64, values.data());
    if (!absl::IsNotFound(status)) return status;
    POWDERD_RETURN_IF_ERROR(Spend(kFailureCost));
    std::ranges::fill(values, NAN);
    bool one_piece = !chunk_.empty() || !IsVirtual(dataset_);
    for (size_t i = 0; i < chunk_.size(); ++i) {
      one_piece = one_piece && box.start[i] % chunk_[i] + box.count[i] <= chunk_[i];
    }
    if (const auto constant = ResultConstant(dataset_)) std::ranges::fill(values, *constant);
    if (one_piece || values.size() == 1) return absl::OkStatus();
    const size_t axis =
        std::ranges::find_if(box.count, [](hsize_t n) { return n > 1; }) - box.count.begin();
    Box front = box;
    Box back = box;
    front.count[axis] /= 2;
    if (!chunk_.empty() && front.count[axis] > chunk_[axis]) {
      front.count[axis] -= front.count[axis] % chunk_[axis];
    }
    back.start[axis] += front.count[axis];
    back.count[axis] -= front.count[axis];
    POWDERD_RETURN_IF_ERROR(ReadNumbersIn(front, values.first(Volume(front.count))));
    return ReadNumbersIn(back, values.last(Volume(back.count)));
  }

  void NameEnums() {
    const std::map<double, std::string> names = EnumNames(dataset_);
    if (names.empty()) return;
    for (double& value : read_.values) {
      if (std::isnan(value)) continue;
      const auto name = names.find(value);
      value = places_.Of(name != names.end() ? Printable(name->second) : absl::StrCat(value),
                         read_.field);
    }
  }

  const Object& dataset_;
  const Dimensions dimensions_;
  const Dimensions chunk_;
  int64_t* const allowance_;
  Catalog catalog_;
  Array* array_ = nullptr;  // Null for texts.
  FrameValues read_;
  TextPlaces places_;
};

}  // namespace

double TextPlaces::Of(const std::string& text, MetadataField& field) {
  const auto [place, is_new] = places_.try_emplace(text, field.texts.size());
  if (is_new) field.texts.push_back(text);
  return place->second;
}

bool HoldsValues(const Object& dataset) {
  return dataset.is_dataset() && (NumberTypeOf(dataset.id()) || ClassOf(dataset) == H5T_STRING);
}

ListShape ShapeOfList(const Object& dataset) {
  const Dimensions dimensions = DimensionsOf(dataset.id());
  if (Volume(dimensions) == 1) {
    Dimensions limits(dimensions.size());
    H5Sget_simple_extent_dims(Handle(H5Dget_space(dataset.id())).id(), nullptr, limits.data());
    if (limits == dimensions) return {};
  }
  return {dimensions.begin(), dimensions.end()};
}

uint64_t CostOfList(const Object& dataset) {
  const Dimensions chunk = ChunkOf(dataset);
  return 1 + (chunk.empty() ? 0 : kChunkCost / Volume(chunk)) +
         (ClassOf(dataset) == H5T_STRING ? kChunkCost / 2 : 0);
}

absl::StatusOr<FrameValues> ReadList(const Object& dataset, const std::string& name,
                                     const ValueRequest& request, const Scope& scope,
                                     const FrameSelection& frames, FileSet& files) {
  if (!HoldsValues(dataset)) {
    return absl::InvalidArgumentError(dataset.location.ToString() +
                                      " is no dataset of numbers or texts");
  }
  const Dimensions dimensions = DimensionsOf(dataset.id());
  absl::StatusOr<Slice::View> view = request.slice.Of({dimensions.begin(), dimensions.end()});
  POWDERD_RETURN_IF_ERROR(Annotate(view.status(), name));
  // Some writers give every field room to grow.
  const bool is_single =
      view->shape.empty() || ShapeOfList(dataset).empty() ||
      (Volume(dimensions) == 1 && request.offer.rank != Offer::kList && !request.offer.partial);
  std::vector<uint64_t> places;
  if (is_single) {
    places = {view->At(0)};
  } else {
    if (scope.AxesLike(view->shape).size() > 1) view->along = AxisOf(dataset, scope.mesh().size());
    if (request.is_grid != nullptr && request.slice.text().empty() && scope.IsGrid(view->shape)) {
      *request.is_grid = true;
    }
    POWDERD_ASSIGN_OR_RETURN(places, scope.Places(name + request.slice.text(), *view, frames,
                                                  request.offer.partial && request.allowance));
  }
  POWDERD_ASSIGN_OR_RETURN(FrameValues read,
                           ListReader(dataset, request.allowance).Read(places, files));
  read.field.units = Printable(ReadText(dataset, "@units"));
  if (is_single) read.field.constant = std::exchange(read.values, {})[0];
  return read;
}

absl::StatusOr<FrameValues> ReadListAt(const Location& location, const ValueRequest& request,
                                       const ScanReader& scan, std::vector<std::string>& files) {
  const Scope scope = Scope::Whole(scan);
  const auto fits = [&](const Dimensions& dimensions) {
    const absl::StatusOr<Slice::View> view =
        request.slice.Of({dimensions.begin(), dimensions.end()});
    if (!view.ok() || view->shape.size() > 2) return 0;
    // Any other list is taken only to say why it does not fit, or if it covers the selection.
    if (!scope.Fits(view->shape)) return view->shape.size() == 1 ? 1 : 0;
    return view->shape.size() == 2 && view->shape[1] > 1 ? 2 : 3;
  };
  const Hdf5Lock lock;
  FileSet opened;
  const Wanted wanted{.noun = absl::StrCat("list for ", scan.total_frames(), " frames"),
                      .score = fits};
  POWDERD_ASSIGN_OR_RETURN(const Found found, FindDataset(location, wanted, &opened));
  if (location.dataset.empty() && fits(DimensionsOf(found.object.id())) < 2) {
    return absl::InvalidArgumentError(absl::StrCat(
        location.file, " has no ", wanted.noun, ": ", found.location.ToString(), " is ",
        ToString(DimensionsOf(found.object.id())), "; name it if it is meant"));
  }
  absl::StatusOr<FrameValues> read =
      ReadList(found.object, found.location.ToString(), request, scope, scan.selection(), opened);
  files.insert(files.end(), opened.begin(), opened.end());
  if (read.ok()) read->field.name = found.location.dataset;
  return read;
}

}  // namespace powderd::formats
