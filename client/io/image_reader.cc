#include "client/io/image_reader.h"

#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/io/catalog.h"
#include "client/io/dataset_search.h"
#include "client/io/file_driver.h"
#include "client/io/image_formats.h"
#include "kernels/base/status_macros.h"

namespace powderd::io {
namespace {

constexpr NumberType kDouble{NumberType::kFloat, 8};

bool IsImage(const Dimensions& dimensions) {
  return (dimensions.size() == 2 || (dimensions.size() == 3 && dimensions[0] == 1)) &&
         std::ranges::count(dimensions, 0) == 0;
}

absl::StatusOr<Array*> OpenInput(const Location& location, const Wanted& wanted, Catalog& catalog,
                                 std::vector<std::string>* files) {
  POWDERD_ASSIGN_OR_RETURN(Found found, FindDataset(location, wanted, catalog.files()));
  absl::StatusOr<Array*> array = catalog.Add(std::move(found.object));
  if (files != nullptr)
    files->insert(files->end(), catalog.files()->begin(), catalog.files()->end());
  return array;
}

// Of the part `image` of the array.
absl::StatusOr<client::Shape> ShapeOf(const Array& array, const Dimensions& image) {
  if (!IsImage(image) || Volume(image) > kMaxImagePixels) {
    return absl::InvalidArgumentError(absl::StrCat(array.location().ToString(), " is ",
                                                   ToString(array.dimensions()),
                                                   ", which is not one detector image"));
  }
  return client::Shape{.rows = static_cast<uint32_t>(image.end()[-2]),
                       .columns = static_cast<uint32_t>(image.back())};
}

absl::StatusOr<client::Image<double>> ReadHdf5Image(const Location& location,
                                                    std::vector<std::string>* files) {
  const Hdf5Lock lock;
  Catalog catalog;
  POWDERD_ASSIGN_OR_RETURN(
      Array* const array, OpenInput(location, {.noun = "image", .score = IsImage}, catalog, files));
  const std::string name = array->location().ToString();
  const Dimensions& dimensions = array->dimensions();
  client::Image<double> image;
  POWDERD_ASSIGN_OR_RETURN(image.shape, ShapeOf(*array, dimensions));
  image.pixels.resize(image.shape.pixels());
  const absl::Status status = array->Read(Box::All(dimensions), kDouble, image.pixels.data());
  POWDERD_RETURN_IF_ERROR(Annotate(status, "cannot read all of the image " + name));
  return image;
}

// Leaves the values that are missing as they are. `values` starts at place `first`.
absl::Status ReadValues(Array& array, uint64_t first, std::span<double> values) {
  Box box = Box::All(array.dimensions());
  if (!box.start.empty()) {
    box.start[0] = first;
    box.count[0] = values.size();
  }
  absl::Status status = array.Read(box, kDouble, values.data());
  if (!absl::IsNotFound(status)) return status;
  const uint64_t block = array.block_length();
  if (values.size() <= block) return absl::OkStatus();
  const size_t half = std::max<size_t>(values.size() / block / 2, 1) * block;
  POWDERD_RETURN_IF_ERROR(ReadValues(array, first, values.first(half)));
  return ReadValues(array, first + half, values.subspan(half));
}

// float64 keeps every value that is not 0 from becoming 0.
absl::StatusOr<client::Image<double>> ReadAnyImage(const Location& location,
                                                   std::vector<std::string>* files) {
  POWDERD_ASSIGN_OR_RETURN(const std::string head, ReadFile(location.file, kImageHeadBytes));
  if (FindSuperblock(location.file)) return ReadHdf5Image(location, files);
  if (!LooksLikeImage(head)) {
    return absl::InvalidArgumentError(location.file +
                                      " is not HDF5, EDF, TIFF, NumPy or a Fit2D mask");
  }
  if (!location.dataset.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(location.file, " is not HDF5, so it has no dataset ", location.dataset));
  }
  if (files != nullptr) files->push_back(location.file);
  POWDERD_ASSIGN_OR_RETURN(const std::string content, ReadFile(location.file));
  absl::StatusOr<client::Image<double>> image = ParseImage(content);
  POWDERD_RETURN_IF_ERROR(Annotate(image.status(), location.file));
  return image;
}

}  // namespace

absl::StatusOr<client::Image<uint8_t>> ReadMask(const Location& location,
                                                std::vector<std::string>* files) {
  POWDERD_ASSIGN_OR_RETURN(const client::Image<double> image, ReadAnyImage(location, files));
  std::vector<uint8_t> mask(image.pixels.size());
  std::ranges::transform(image.pixels, mask.begin(), [](double value) { return value != 0; });
  return client::Image<uint8_t>{.shape = image.shape, .pixels = std::move(mask)};
}

absl::StatusOr<client::Image<uint8_t>> ReadPixelMask(const Location& location,
                                                     std::vector<std::string>* files) {
  const Hdf5Lock lock;
  Catalog catalog;
  POWDERD_ASSIGN_OR_RETURN(Array* const array,
                           OpenInput(location, {.noun = "mask", .score = IsImage}, catalog, files));
  const Dimensions& dimensions = array->dimensions();
  const bool layered = dimensions.size() == 3 && dimensions[0] > 0;
  POWDERD_ASSIGN_OR_RETURN(
      const client::Shape shape,
      ShapeOf(*array, {dimensions.begin() + (layered ? 1 : 0), dimensions.end()}));
  client::Image<uint8_t> mask{.shape = shape, .pixels = std::vector<uint8_t>(shape.pixels())};
  std::vector<double> layer(shape.pixels());
  for (uint64_t number = 0; number < array->frames(); ++number) {
    POWDERD_RETURN_IF_ERROR(array->Read(Box::OfFrame(number, dimensions), kDouble, layer.data()));
    for (size_t i = 0; i < layer.size(); ++i) mask.pixels[i] |= layer[i] != 0 ? 1 : 0;
  }
  return mask;
}

absl::StatusOr<client::Image<float>> ReadImage(const Location& location,
                                               std::vector<std::string>* files) {
  POWDERD_ASSIGN_OR_RETURN(const client::Image<double> image, ReadAnyImage(location, files));
  return client::Image<float>{.shape = image.shape,
                              .pixels = {image.pixels.begin(), image.pixels.end()}};
}

absl::StatusOr<std::vector<double>> ReadMonitor(const Location& location, uint64_t frames,
                                                std::vector<std::string>* files) {
  const auto fits = [frames](const Dimensions& dimensions) {
    return dimensions == Dimensions{frames} || dimensions == Dimensions{frames, 1} ||
           (dimensions.empty() && frames == 1);
  };
  const Hdf5Lock lock;
  Catalog catalog;
  const Wanted wanted{.noun = absl::StrCat("monitor of ", frames, " frames"), .score = fits};
  POWDERD_ASSIGN_OR_RETURN(Array* const array, OpenInput(location, wanted, catalog, files));
  if (!fits(array->dimensions())) {
    return absl::InvalidArgumentError(absl::StrCat("the monitor ", array->location().ToString(),
                                                   " is ", ToString(array->dimensions()),
                                                   ", but the scan has ", frames, " frames"));
  }
  std::vector<double> values(frames, std::numeric_limits<double>::quiet_NaN());
  // HDF5 takes kilobytes for each chunk of one read.
  const uint64_t step = 4096 * array->block_length();
  for (uint64_t first = 0; first < frames; first += step) {
    POWDERD_RETURN_IF_ERROR(
        ReadValues(*array, first, {&values[first], std::min(step, frames - first)}));
  }
  return values;
}

}  // namespace powderd::io
