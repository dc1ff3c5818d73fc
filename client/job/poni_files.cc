#include "client/job/poni_files.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/formats/image/image_reader.h"
#include "client/formats/image/nexus_detector.h"
#include "client/formats/location.h"
#include "kernels/base/status_macros.h"
#include "kernels/base/text.h"
#include "kernels/geometry/poni.h"
#include "kernels/geometry/refusals.h"

namespace powderd::job {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr size_t kMostSplineBytes = size_t{2} << 20;  // More than the parser takes.

// Replaces `name`, unless it is empty, by the absolute path of that file.
absl::Status Locate(const char* role, const std::string& folder, std::string& name) {
  if (name.empty()) return absl::OkStatus();
  const std::string bare = name.substr(name.find_last_of("/\\") + 1);
  std::vector<std::string> tried;
  for (const fs::path& place : {fs::path(folder) / name, fs::path(name), fs::path(folder) / bare}) {
    std::error_code error;
    const fs::path path = fs::absolute(place, error);
    if (fs::exists(path, error)) {
      name = path;
      return absl::OkStatus();
    }
    const std::string quoted = absl::StrCat("\"", absl::Utf8SafeCHexEscape(path.string()), "\"");
    if (std::ranges::count(tried, quoted) == 0) tried.push_back(quoted);
  }
  return absl::NotFoundError(
      absl::StrCat("the PONI names ", role, " that is not at ", absl::StrJoin(tried, " or "),
                   "; put the file beside the PONI, or correct its path there"));
}

absl::Status ReadSpline(PoniFiles& read) {
  const std::string& path = read.paths.spline;
  POWDERD_ASSIGN_OR_RETURN(read.spline, formats::ReadFile(path, kMostSplineBytes));
  read.files.push_back(path);
  return Annotate(ParseSpline(read.spline).status(), "the spline " + path);
}

// The offsets are hundredths of a pixel, by which each pixel lies before its place in the grid.
absl::Status ReadOffsets(const DetectorConfig& config, PoniFiles& read) {
  const formats::ImageLimit limit{.pixels = GeometryLimits().max_pixels};
  POWDERD_ASSIGN_OR_RETURN(const auto x,
                           formats::ReadImage({read.paths.x_offsets}, limit, &read.files));
  POWDERD_ASSIGN_OR_RETURN(const auto y,
                           formats::ReadImage({read.paths.y_offsets}, limit, &read.files));
  POWDERD_ASSIGN_OR_RETURN(
      const Detector detector,
      ResolveDetector(config, std::nullopt, FrameShape{x.shape.rows, x.shape.columns}));
  const client::Shape shape{detector.rows.length, detector.columns.length};
  if (x.shape != shape || y.shape != shape) {
    return Invalid("the offsets ", read.paths.x_offsets, " and ", read.paths.y_offsets, " are ",
                   x.shape.ToString(), " and ", y.shape.ToString(), " but the PONI's detector is ",
                   shape.ToString());
  }
  read.corners = {shape, std::vector<client::PixelCorners>(shape.pixels())};
  for (size_t pixel = 0; pixel < shape.pixels(); ++pixel) {
    const auto edges = [](const DetectorAxis& axis, size_t line, float offset) {
      const double start = static_cast<double>(line) - offset / 100.0;
      return std::pair(static_cast<float>(axis.pixel * start),
                       static_cast<float>(axis.pixel * (start + 1)));
    };
    const auto [y0, y1] = edges(detector.rows, pixel / shape.columns, y.pixels[pixel]);
    const auto [x0, x1] = edges(detector.columns, pixel % shape.columns, x.pixels[pixel]);
    read.corners->pixels[pixel] = {0, y0, x0, 0, y1, x0, 0, y1, x1, 0, y0, x1};
  }
  return absl::OkStatus();
}

// The PONI with a plain detector of this `config`, and all else as it was.
std::string WithPlainDetector(const std::string& poni, const Json& config) {
  const auto dump = [](const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  const std::string text = PlainText(poni).value_or("");
  Json all = Json::parse(absl::StripAsciiWhitespace(text), nullptr, /*allow_exceptions=*/false);
  if (!all.is_object()) {
    const bool has_sizes = absl::StrContains(absl::AsciiStrToLower(text), "pixelsize");
    return absl::StrCat(
        text, "\n# What the NeXus file above describes\nDetector: Detector\nDetector_config: ",
        dump(config), has_sizes ? "\nPixelSize1: None\nPixelSize2: None\n" : "\n");
  }
  Json* geometry = &all;
  for (const auto& item : all.items()) {
    if (absl::EqualsIgnoreCase(item.key(), "poni") && item.value().is_object())
      geometry = &item.value();
  }
  std::erase_if(geometry->get_ref<Json::object_t&>(), [](const auto& item) {
    return absl::StartsWithIgnoreCase(item.first, "detector") ||
           absl::StartsWithIgnoreCase(item.first, "pixelsize");
  });
  geometry->update({{"detector", "Detector"}, {"detector_config", config}});
  return dump(all);
}

// What the PONI states takes the place of what the file does.
Json PlainConfig(const DetectorConfig& stated, const formats::NexusDetector& detector) {
  Json config = {{"pixel1", detector.pixel1},
                 {"pixel2", detector.pixel2},
                 {"max_shape", {detector.shape.rows, detector.shape.columns}}};
  // pyFAI saves 3 where nobody has chosen one, so the frames may still be upside down.
  if (detector.orientation % 3 != 0) config["orientation"] = detector.orientation;
  if (stated.orientation != 0) config["orientation"] = stated.orientation;
  const bool own = stated.sensor.material.empty();
  const std::string& material = own ? detector.sensor.material : stated.sensor.material;
  const std::optional<double>& thickness =
      own ? detector.sensor.thickness : stated.sensor.thickness;
  if (!material.empty())
    config["sensor"] = {{"material", material}, {"thickness", thickness.value_or(0)}};
  return config;
}

absl::Status ReadNexus(const DetectorConfig& stated, PoniFiles& read) {
  std::optional<client::Shape> binning;
  if (stated.binning) binning = {stated.binning->rows, stated.binning->columns};
  POWDERD_ASSIGN_OR_RETURN(formats::NexusDetector detector,
                           formats::ReadNexusDetector(read.paths.nexus, binning, read.files));
  read.text = WithPlainDetector(read.text, PlainConfig(stated, detector));
  read.corners = std::move(detector.corners);
  read.mask = std::move(detector.mask);
  read.dark = std::move(detector.dark);
  read.flat = std::move(detector.flat);
  // Negative values and the type's markers are judged as for any detector, and zeros are counts.
  if (detector.dummy > 0) read.dummy = detector.dummy;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PoniFiles> ReadPoniFiles(std::string poni, const std::string& folder) {
  std::vector<std::string> warnings;  // The daemon gives them.
  const absl::StatusOr<Poni> parsed = ParsePoni(poni, warnings);
  PoniFiles read{.text = std::move(poni)};
  if (!parsed.ok()) return read;
  NamedFiles& paths = read.paths = parsed->detector.files;
  POWDERD_RETURN_IF_ERROR(Locate("a spline", folder, paths.spline));
  POWDERD_RETURN_IF_ERROR(Locate("a NeXus detector", folder, paths.nexus));
  POWDERD_RETURN_IF_ERROR(Locate("an x_offset_file", folder, paths.x_offsets));
  POWDERD_RETURN_IF_ERROR(Locate("a y_offset_file", folder, paths.y_offsets));
  if (!paths.spline.empty()) POWDERD_RETURN_IF_ERROR(ReadSpline(read));
  if (!paths.nexus.empty()) POWDERD_RETURN_IF_ERROR(ReadNexus(parsed->detector, read));
  if (!paths.x_offsets.empty()) POWDERD_RETURN_IF_ERROR(ReadOffsets(parsed->detector, read));
  return read;
}

}  // namespace powderd::job
