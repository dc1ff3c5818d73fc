#include "client/formats/image/image_reader.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <span>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/formats/hdf5/catalog.h"
#include "client/formats/hdf5/dataset_search.h"
#include "client/formats/hdf5/file_driver.h"
#include "client/formats/hdf5/small_values.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr uint32_t kFirstTag = 1 << 16;

bool IsImage(const Dimensions& dimensions) {
  return (dimensions.size() == 2 || (dimensions.size() == 3 && dimensions[0] == 1)) &&
         std::ranges::count(dimensions, 0) == 0;
}

absl::StatusOr<Array*> OpenInput(const Location& location, const Wanted& wanted, Catalog& catalog,
                                 std::vector<std::string>* files) {
  POWDERD_ASSIGN_OR_RETURN(const Found found, FindDataset(location, wanted, catalog.files()));
  absl::StatusOr<Array*> array = catalog.Add(found.object);
  if (files != nullptr)
    files->insert(files->end(), catalog.files()->begin(), catalog.files()->end());
  return array;
}

absl::StatusOr<std::vector<double>> ReadValues(Array& array, const Box& box) {
  std::vector<double> values(Volume(box.count));
  POWDERD_RETURN_IF_ERROR(array.Read(box, kFloat64, values.data()));
  return values;
}

// float64 keeps every value that is not 0 from becoming 0. A pixel_mask is `tagged`.
std::vector<uint8_t> Masked(std::span<const double> values, bool tagged) {
  std::vector<uint8_t> mask(values.size());
  std::ranges::transform(values, mask.begin(),
                         [tagged](double value) { return tagged ? Rejects(value) : value != 0; });
  return mask;
}

// `Bits` is as wide as the array's integers.
template <typename Bits>
absl::StatusOr<std::vector<uint8_t>> ReadMaskedAs(Array& array, const Box& box, NumberType type,
                                                  bool tagged) {
  std::vector<uint8_t> mask(Volume(box.count));
  const auto values = std::make_unique_for_overwrite<Bits[]>(mask.size());
  POWDERD_RETURN_IF_ERROR(array.Read(box, type, values.get()));
  const auto telling = static_cast<Bits>(tagged ? kFirstTag - 1 : UINT32_MAX);
  std::ranges::transform(std::span(values.get(), mask.size()), mask.begin(),
                         [telling](Bits value) { return (value & telling) != 0; });
  return mask;
}

// The usual integers are taken as they are, which is several times as fast.
absl::StatusOr<std::vector<uint8_t>> ReadMasked(Array& array, const Box& box, bool tagged) {
  if (const NumberType type = array.value_type().value_or(kFloat64);
      type.kind != NumberType::kFloat) {
    if (type.bytes == 1) return ReadMaskedAs<uint8_t>(array, box, type, tagged);
    if (type.bytes == 2) return ReadMaskedAs<uint16_t>(array, box, type, tagged);
    if (type.bytes == 4) return ReadMaskedAs<uint32_t>(array, box, type, tagged);
  }
  POWDERD_ASSIGN_OR_RETURN(const std::vector<double> values, ReadValues(array, box));
  return Masked(values, tagged);
}

// Sets `location` to where the image really is, and then has `read` get its pixels.
template <typename Pixel>
absl::StatusOr<client::Image<Pixel>> ReadHdf5Image(
    Location& location, const ImageLimit& limit, std::vector<std::string>* files,
    absl::FunctionRef<absl::StatusOr<std::vector<Pixel>>(Array&, const Box&)> read) {
  POWDERD_ASSIGN_OR_RETURN(const SlicedLocation named, SlicedLocation::Of(location));
  const bool sliced = !named.slice.empty();
  const auto fits = [sliced](const Dimensions& dimensions) {
    return sliced ? dimensions.size() == 3 : IsImage(dimensions);
  };
  const Hdf5Lock lock;
  Catalog catalog;
  POWDERD_ASSIGN_OR_RETURN(
      Array* const array, OpenInput(named.whole, {.noun = "image", .score = fits}, catalog, files));
  location = array->location();
  const std::string name = location.ToString();
  const Dimensions& dimensions = array->dimensions();
  FrameSelection picked{.count = IsImage(dimensions) ? 1U : 0U};
  if (sliced) {
    const auto selection = named.frames.Select(FrameCount(dimensions));
    if (!selection.ok())
      return absl::InvalidArgumentError(Annotate(selection.status(), name).message());
    picked = *selection;
  }
  if (!fits(dimensions) || picked.count != 1) {
    return absl::InvalidArgumentError(absl::StrCat(
        name, " is ", ToString(dimensions), ", which is not one detector image",
        dimensions.size() == 3 ? "; name one of the stack, as in '" + name + "[0]'" : ""));
  }
  POWDERD_RETURN_IF_ERROR(limit.Check(dimensions.end()[-2], dimensions.back()));
  absl::StatusOr<std::vector<Pixel>> pixels = read(*array, Box::OfFrame(picked.start, dimensions));
  POWDERD_RETURN_IF_ERROR(Annotate(pixels.status(), "cannot read all of the image " + name));
  return client::Image<Pixel>{.shape = {.rows = static_cast<uint32_t>(dimensions.end()[-2]),
                                        .columns = static_cast<uint32_t>(dimensions.back())},
                              .pixels = *std::move(pixels)};
}

// Of a file that is not HDF5, or cannot be read.
absl::StatusOr<client::Image<double>> ReadOtherImage(const Location& location,
                                                     const ImageLimit& limit,
                                                     std::vector<std::string>* files) {
  POWDERD_ASSIGN_OR_RETURN(const std::string head, ReadFile(location.file, kImageHeadBytes));
  if (!LooksLikeImage(head)) {
    return absl::InvalidArgumentError(location.file +
                                      " is not HDF5, CBF, EDF, TIFF, NumPy or a Fit2D mask");
  }
  if (!location.dataset.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(location.file, " is not HDF5, so it has no dataset ", location.dataset));
  }
  if (files != nullptr) files->push_back(location.file);
  POWDERD_ASSIGN_OR_RETURN(const std::string content,
                           ReadFile(location.file, limit.file_bytes() + 1));
  ParsedImage image = ParseImage(content, limit);
  if (image.ok() || absl::IsOutOfRange(image.status())) return image;
  return Annotate(image.status(), location.file);
}

// Whether the dataset is in such a detector's group, or in one below that.
bool IsOfDectris(const Location& location) {
  const Hdf5Lock lock;
  const absl::StatusOr<Object> root = OpenObject({.file = location.file});
  std::string group = location.dataset;
  for (int up = 0; root.ok() && up < 2 && !group.empty(); ++up) {
    group.erase(std::min(group.rfind('/'), group.size()));
    if (GroupAt(*root, group + "/detectorSpecific")) return true;
    const std::string name = absl::AsciiStrToLower(ReadText(*root, group + "/description"));
    for (const char* word : {"dectris", "eiger", "pilatus"}) {
      if (absl::StrContains(name, word)) return true;
    }
  }
  return false;
}

}  // namespace

bool IsHdf5(const std::string& file) { return FindSuperblock(file).has_value(); }

absl::StatusOr<SlicedLocation> SlicedLocation::Of(const Location& location) {
  const std::string& dataset = location.dataset;
  const size_t start = dataset.ends_with(']') ? dataset.rfind('[') : std::string::npos;
  if (start == std::string::npos) return SlicedLocation{.whole = location};
  if (const Hdf5Lock lock; OpenObject(location).ok()) return SlicedLocation{.whole = location};
  std::string text = dataset.substr(start + 1, dataset.size() - start - 2);
  std::erase(text, ' ');
  const std::vector<std::string> axes = absl::StrSplit(text, ',');
  const auto is_whole = [](const std::string& axis) {
    return axis == ":" || axis == "::" || axis == "...";
  };
  if (!std::all_of(axes.begin() + 1, axes.end(), is_whole)) {
    return absl::InvalidArgumentError(location.ToString() +
                                      ": a slice can only pick whole frames, along the first axis");
  }
  SlicedLocation sliced{.whole = {location.file, dataset.substr(0, start)},
                        .slice = is_whole(axes[0]) ? ":" : axes[0]};
  const absl::StatusOr<FrameRange> frames = FrameRange::Parse(sliced.slice);
  if (!frames.ok()) return Annotate(frames.status(), location.ToString());
  sliced.frames = *frames;
  return sliced;
}

absl::Status RefuseSlices(std::span<const Location> scan, const char* flag) {
  for (const Location& location : scan) {
    POWDERD_ASSIGN_OR_RETURN(const SlicedLocation named, SlicedLocation::Of(location));
    if (named.slice.empty()) continue;
    return absl::InvalidArgumentError(absl::StrCat("the name of a scan takes no slice; give ",
                                                   named.whole.ToString(), " with ", flag, "=",
                                                   named.slice));
  }
  return absl::OkStatus();
}

bool IsPixelMaskName(const std::string& name) {
  return name == "pixel_mask" || IsNumbered(name, "pixel_mask_");
}

bool Rejects(double value) { return value != 0 && std::fmod(value, kFirstTag) != 0; }

absl::StatusOr<client::Image<uint8_t>> ReadMask(const Location& location, const ImageLimit& limit,
                                                std::vector<std::string>* files) {
  if (IsHdf5(location.file)) {
    Location found = location;
    return ReadHdf5Image<uint8_t>(found, limit, files, [&](Array& array, const Box& box) {
      const std::string named = location.dataset.substr(0, location.dataset.rfind('['));
      return ReadMasked(
          array, box, IsPixelMaskName(LastName(named)) || IsPixelMaskName(LastName(found.dataset)));
    });
  }
  POWDERD_ASSIGN_OR_RETURN(const client::Image<double> image,
                           ReadOtherImage(location, limit, files));
  client::Image<uint8_t> mask{image.shape, Masked(image.pixels, /*tagged=*/false)};
  const auto ends_with = [&location](const char* ending) {
    return absl::EndsWithIgnoreCase(location.file, ending);
  };
  if (ends_with(".mask") || ends_with(".mask.gz") || ends_with(".mask.bz2")) {
    const auto row = [&mask](size_t i) {
      return std::span(mask.pixels).subspan(i * mask.shape.columns, mask.shape.columns);
    };
    const size_t rows = mask.shape.rows;
    for (size_t i = 0; i < rows / 2; ++i) std::ranges::swap_ranges(row(i), row(rows - 1 - i));
  }
  return mask;
}

absl::StatusOr<client::Image<float>> ReadImage(const Location& location, const ImageLimit& limit,
                                               std::vector<std::string>* files) {
  POWDERD_ASSIGN_OR_RETURN(Flat read, ReadFlat(location, limit, files));
  return std::move(read.image);
}

absl::StatusOr<Flat> ReadFlat(const Location& location, const ImageLimit& limit,
                              std::vector<std::string>* files) {
  Location found = location;
  POWDERD_ASSIGN_OR_RETURN(const client::Image<double> image,
                           IsHdf5(location.file)
                               ? ReadHdf5Image<double>(found, limit, files, ReadValues)
                               : ReadOtherImage(location, limit, files));
  return Flat{.image = {.shape = image.shape, .pixels = {image.pixels.begin(), image.pixels.end()}},
              .multiplies = Multiplies(location) || Multiplies(found)};
}

bool Multiplies(const Location& flat) {
  return LastName(flat.dataset) == "flatfield" && IsOfDectris(flat);
}

absl::StatusOr<LayeredField> LayeredField::Open(const Location& location, client::Shape frames,
                                                std::vector<std::string>* files) {
  const Hdf5Lock lock;
  LayeredField field;
  field.catalog_ = std::make_shared<Catalog>();
  POWDERD_ASSIGN_OR_RETURN(field.array_, OpenInput(location, {.noun = "image", .score = IsImage},
                                                   *field.catalog_, files));
  const Dimensions& dimensions = field.array_->dimensions();
  field.has_images_ = FrameShape(dimensions) == Dimensions{frames.rows, frames.columns};
  field.layers_ = field.has_images_ ? FrameCount(dimensions) : Volume(dimensions);
  return field;
}

std::string LayeredField::shape() const { return ToString(array_->dimensions()); }

absl::StatusOr<std::vector<double>> LayeredField::Read(uint64_t layer) const {
  Dimensions dimensions = array_->dimensions();
  if (!has_images_) dimensions.insert(dimensions.end(), {1, 1});
  Box box = Box::OfFrame(layer, dimensions);
  box.start.resize(array_->dimensions().size());
  box.count.resize(array_->dimensions().size());
  return ReadValues(*array_, box);
}

absl::StatusOr<std::vector<uint8_t>> LayeredField::ReadRejected(uint64_t layer) const {
  return ReadMasked(*array_, Box::OfFrame(layer, array_->dimensions()), /*tagged=*/true);
}

}  // namespace powderd::formats
