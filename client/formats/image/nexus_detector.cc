#include "client/formats/image/nexus_detector.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/formats/hdf5/catalog.h"
#include "client/formats/hdf5/links.h"
#include "client/formats/hdf5/small_values.h"
#include "client/formats/image/image_reader.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr uint64_t kMostPixels = uint64_t{1} << 26;

template <typename... Parts>
absl::Status Wrong(const Object& detector, const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(detector.location.ToString(), ": ", parts...));
}

std::vector<Object> GroupsIn(const Object& parent, std::initializer_list<const char*> classes) {
  std::vector<Object> groups;
  for (const Link& link : ListLinks(parent).value_or(std::vector<Link>())) {
    std::optional<Object> group = GroupAt(parent, link.name);
    if (group && std::ranges::count(classes, ReadText(*group, "@NX_class")) > 0) {
      groups.push_back(*std::move(group));
    }
  }
  return groups;
}

// Saving to a file that exists adds an entry to it.
absl::StatusOr<Object> FindLatest(const std::string& path) {
  POWDERD_ASSIGN_OR_RETURN(const Object root, OpenObject({path}));
  std::vector<Object> entries = GroupsIn(root, {"NXentry"});
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    for (const Object& holder : GroupsIn(*entry, {"NXsubentry", "NXinstrument"})) {
      for (Object& detector : GroupsIn(holder, {"NXdetector"})) {
        if (detector.Has("pixel_size")) return std::move(detector);
      }
    }
  }
  return absl::InvalidArgumentError(absl::StrCat(
      path, " has no NXdetector with a pixel_size; name a file that pyFAI's Detector.save wrote"));
}

std::optional<client::Shape> ReadShape(const Object& detector, const char* name) {
  const std::vector<double> two = ReadNumbers(detector, name, nullptr, 2);
  const auto is_count = [](double n) { return n >= 1 && n <= kMostPixels && n == std::floor(n); };
  if (two.size() != 2 || !std::ranges::all_of(two, is_count)) return std::nullopt;
  return client::Shape{static_cast<uint32_t>(two[0]), static_cast<uint32_t>(two[1])};
}

absl::Status ReadFacts(const Object& group, NexusDetector& detector) {
  const std::vector<double> sizes = ReadNumbers(group, "pixel_size", nullptr, 2);
  if (sizes.size() != 2 || !std::ranges::all_of(sizes, [](double m) { return m > 0 && m < 1; })) {
    return Wrong(group, "pixel_size must be two lengths in metres");
  }
  detector.pixel1 = sizes[0];
  detector.pixel2 = sizes[1];
  if (group.Has("orientation")) {
    const uint64_t orientation = ReadWhole(group, "orientation").value_or(5);
    if (orientation > 4) return Wrong(group, "orientation must be 1, 2, 3 or 4");
    detector.orientation = static_cast<uint32_t>(orientation);
  }
  detector.sensor = {.material = ReadText(group, "sensor_material"),
                     .thickness = ReadNumber(group, "sensor_thickness")};
  detector.dummy = ReadNumber(group, "dummy");
  return absl::OkStatus();
}

absl::StatusOr<client::Image<client::PixelCorners>> ReadCorners(const Object& group, uint64_t most,
                                                                std::vector<std::string>& files) {
  Catalog catalog;
  POWDERD_ASSIGN_OR_RETURN(const Object dataset, Follow(group, "pixel_corners", catalog.files()));
  if (!dataset.is_dataset()) return Wrong(group, "pixel_corners is no dataset");
  POWDERD_ASSIGN_OR_RETURN(Array* const array, catalog.Add(dataset));
  const Dimensions& size = array->dimensions();
  if (size.size() != 4 || size[2] != 4 || size[3] != 3) {
    return Wrong(
        group, "pixel_corners is ", ToString(size), " but must be rows x columns x 4 x 3",
        size.size() == 4 && size[2] == 6 ? "; for hexagons, name a Pixirad in the PONI" : "");
  }
  if (Volume(size) == 0 || Volume(size) > 12 * most) {
    return Wrong(group, "pixel_corners is ", ToString(size), ", which does not fit the detector");
  }
  client::Image<client::PixelCorners> corners{
      {static_cast<uint32_t>(size[0]), static_cast<uint32_t>(size[1])},
      std::vector<client::PixelCorners>(size[0] * size[1])};
  POWDERD_RETURN_IF_ERROR(array->Read(Box::All(size), kFloat32, corners.pixels.data()));
  files.insert(files.end(), catalog.files()->begin(), catalog.files()->end());
  if (ReadNumber(group, "IS_FLAT") == 1) {
    for (client::PixelCorners& zyx : corners.pixels) zyx[0] = zyx[3] = zyx[6] = zyx[9] = 0;
  }
  return corners;
}

absl::Status ReadArrays(const Object& group, uint64_t most, NexusDetector& detector,
                        std::vector<std::string>& files) {
  const ImageLimit limit{.pixels = most, .objection = ", larger than the detector"};
  const auto at = [&](const char* name) {
    return Location{group.location.file, group.location.dataset + "/" + name};
  };
  if (group.Has("pixel_corners")) {
    POWDERD_ASSIGN_OR_RETURN(detector.corners, ReadCorners(group, most, files));
  }
  if (group.Has("mask")) {
    POWDERD_ASSIGN_OR_RETURN(detector.mask, ReadMask(at("mask"), limit, &files));
  }
  if (group.Has("darkcurrent")) {
    POWDERD_ASSIGN_OR_RETURN(detector.dark, ReadImage(at("darkcurrent"), limit, &files));
  }
  if (group.Has("flatfield")) {
    POWDERD_ASSIGN_OR_RETURN(detector.flat, ReadImage(at("flatfield"), limit, &files));
  }
  return absl::OkStatus();
}

// How many pixels of `from` make one of `to`. Empty if no binning does that.
std::optional<client::Shape> Ratio(client::Shape from, client::Shape to) {
  const client::Shape ratio{from.rows / to.rows, from.columns / to.columns};
  if (ratio.pixels() == 0 ||
      client::Shape{from.rows / ratio.rows, from.columns / ratio.columns} != to) {
    return std::nullopt;
  }
  return ratio;
}

// Brings `image` to `shape`. `join(all, part, at)` takes in each part of a binned pixel, with
// whether it lies at each of that pixel's corners.
template <typename T, typename Join>
bool Bin(std::optional<client::Image<T>>& image, client::Shape shape, const Join& join) {
  if (!image || image->shape == shape) return true;
  const std::optional<client::Shape> ratio = Ratio(image->shape, shape);
  if (!ratio) return false;
  std::vector<T> binned(shape.pixels());
  for (size_t row = 0; row < size_t{shape.rows} * ratio->rows; ++row) {
    for (size_t column = 0; column < size_t{shape.columns} * ratio->columns; ++column) {
      const size_t down = row % ratio->rows;
      const size_t across = column % ratio->columns;
      join(binned[row / ratio->rows * shape.columns + column / ratio->columns],
           image->pixels[row * image->shape.columns + column],
           std::array{down == 0 && across == 0, down + 1 == ratio->rows && across == 0,
                      down + 1 == ratio->rows && across + 1 == ratio->columns,
                      down == 0 && across + 1 == ratio->columns});
    }
  }
  image = {shape, std::move(binned)};
  return true;
}

// pyFAI may save the corners and the mask of a binned detector as they were before.
absl::Status FitArrays(const Object& group, NexusDetector& detector) {
  const auto outline = [](client::PixelCorners& all, const client::PixelCorners& part,
                          const std::array<bool, 4>& at) {
    for (size_t i = 0; i < all.size(); ++i) {
      if (at[i / 3]) all[i] = part[i];
    }
  };
  const auto any = [](uint8_t& all, uint8_t part, const auto& /*at*/) { all |= part; };
  const auto fits = [&](const auto& image) { return !image || image->shape == detector.shape; };
  const std::pair<const char*, bool> arrays[] = {
      {"pixel_corners", Bin(detector.corners, detector.shape, outline)},
      {"mask", Bin(detector.mask, detector.shape, any)},
      {"darkcurrent", fits(detector.dark)},
      {"flatfield", fits(detector.flat)}};
  for (const auto& [name, fit] : arrays) {
    if (!fit)
      return Wrong(group, name, " does not fit the detector's shape, ", detector.shape.ToString());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<NexusDetector> ReadNexusDetector(const std::string& path,
                                                std::optional<client::Shape> binning,
                                                std::vector<std::string>& files) {
  const Hdf5Lock lock;
  POWDERD_ASSIGN_OR_RETURN(const Object group, FindLatest(path));
  files.push_back(path);
  NexusDetector detector;
  POWDERD_RETURN_IF_ERROR(ReadFacts(group, detector));
  const std::optional<client::Shape> shape =
      ReadShape(group, group.Has("shape") ? "shape" : "max_shape");
  if (!shape || shape->pixels() > kMostPixels) {
    return Wrong(group, "shape must be two positive whole numbers, for at most ", kMostPixels,
                 " pixels");
  }
  const client::Shape saved = ReadShape(group, "binning").value_or(client::Shape{1, 1});
  const client::Shape wanted = binning.value_or(saved);
  const double unbinned = (shape->rows + 1.0) * saved.rows * (shape->columns + 1.0) * saved.columns;
  const client::Shape further{wanted.rows / saved.rows, wanted.columns / saved.columns};
  if (wanted.rows % saved.rows != 0 || wanted.columns % saved.columns != 0 ||
      further.rows > shape->rows || further.columns > shape->columns) {
    return Wrong(group, "it was saved with a binning of ", saved.ToString(),
                 ", so the PONI's cannot be ", wanted.ToString());
  }
  detector.shape = {shape->rows / further.rows, shape->columns / further.columns};
  detector.pixel1 *= further.rows;
  detector.pixel2 *= further.columns;
  const auto most = static_cast<uint64_t>(std::min<double>(unbinned, kMostPixels));
  POWDERD_RETURN_IF_ERROR(ReadArrays(group, most, detector, files));
  POWDERD_RETURN_IF_ERROR(FitArrays(group, detector));
  return detector;
}

}  // namespace powderd::formats
