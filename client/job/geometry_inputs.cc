#include "client/job/geometry_inputs.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/str_cat.h"
#include "client/job/flat_field.h"
#include "client/job/image_inputs.h"
#include "client/job/orientation.h"
#include "client/job/poni_files.h"
#include "kernels/base/status_macros.h"
#include "kernels/geometry/build_geometry.h"
#include "kernels/geometry/experiment.h"
#include "kernels/geometry/size_checks.h"

namespace powderd::job {
namespace {

constexpr uint64_t kLargestStreamingDetector = 20'000'000;  // An Eiger 16M has 18 million pixels.

formats::ImageLimit LimitFor(const std::string& poni, std::optional<client::Shape> frames) {
  if (frames)
    return {.pixels = frames->pixels(), .objection = " but frames are " + frames->ToString()};
  const auto read = ReadDetector(poni, std::nullopt);
  return {.pixels = std::clamp<uint64_t>(read ? read->second.shape().pixels() : 0,
                                         kLargestStreamingDetector, formats::ImageLimit().pixels),
          .objection =
              ", larger than the PONI's detector or any usual one; if the frames are that large, "
              "give the PONI their shape as max_shape"};
}

// Empty for what the daemon will refuse. It refers to `maps`.
std::optional<Experiment> ExperimentOf(const client::PoniSource& given,
                                       const client::PixelMaps& maps) {
  PoniSource source;
  source.text = given.text;
  source.spline = given.spline;
  source.orientation = given.orientation;
  source.wavelength = given.wavelength;
  source.sensor = {given.sensor.material, given.sensor.thickness, given.sensor.attenuation};
  FrameFacts frames;
  if (given.shape) frames.shape = {given.shape->rows, given.shape->columns};
  if (maps.corners) frames.corners = maps.corners->pixels;
  std::vector<std::string> warnings;  // The daemon gives them.
  absl::StatusOr<Experiment> read = ReadExperiment(source, frames, warnings);
  if (!read.ok()) return std::nullopt;
  return *std::move(read);
}

// The PONIs in use for which nobody has stated an orientation.
std::vector<Experiment> Unoriented(const GeometryInputs& inputs,
                                   std::span<const client::Geometry> registered) {
  std::vector<Experiment> all;
  const auto add = [&](const client::PoniSource& source) {
    const std::optional<Experiment> read = ExperimentOf(source, inputs.maps);
    if (read && read->poni.detector.orientation == 0) all.push_back(*read);
  };
  add(inputs.source);
  if (!inputs.source.text.empty() || inputs.source.orientation) return all;
  std::set<std::string> texts;
  for (const client::Geometry& geometry : registered) texts.insert(geometry.unoriented_poni);
  for (const std::string& text : texts) add({.text = text, .shape = inputs.source.shape});
  return all;
}

absl::StatusOr<PoniFiles> ReadPoniAndFiles(const Options& options) {
  POWDERD_ASSIGN_OR_RETURN(std::string text, options.ReadPoni());
  return ReadPoniFiles(std::move(text), std::filesystem::path(options.poni).parent_path());
}

absl::Status AddPoni(const Options& options, GeometryFiles& read) {
  POWDERD_ASSIGN_OR_RETURN(PoniFiles named, ReadPoniAndFiles(options));
  if (!options.contents.contains(options.poni)) read.files.push_back(options.poni);
  read.files.insert(read.files.end(), named.files.begin(), named.files.end());
  read.poni = std::move(named.text);
  read.spline = std::move(named.spline);
  read.corners = std::move(named.corners);
  read.detector_mask = std::move(named.mask);
  if (named.dark && options.dark.empty()) {
    read.dark = std::move(named.dark);
    read.remarks.push_back("note: the dark is that of the detector in " + named.paths.nexus);
  }
  if (named.flat && options.flat.empty()) {
    read.flat = {.image = *std::move(named.flat)};
    read.remarks.push_back("note: the flat is that of the detector in " + named.paths.nexus);
  }
  if (named.dummy && !options.stream.dummy) {
    read.remarks.push_back(absl::StrCat("warning: the dummy in ", named.paths.nexus,
                                        " is not used; give --dummy ", *named.dummy,
                                        " if that value marks bad pixels"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckShape(const char* role, const std::string& name, client::Shape shape,
                        client::Shape frames) {
  if (shape == frames) return absl::OkStatus();
  const bool transposed = shape.rows == frames.columns && shape.columns == frames.rows;
  return absl::InvalidArgumentError(absl::StrCat(role, " ", name, " is ", shape.ToString(),
                                                 " but frames are ", frames.ToString(),
                                                 transposed ? "; is it transposed?" : ""));
}

std::vector<std::string> GeometryInputs::MaskNames() const {
  std::vector<std::string> names = masks;
  if (!source.text.empty() && !source.mask_only) names.emplace_back(kDetectorMask);
  return names;
}

absl::StatusOr<GeometryFiles> ReadGeometryFiles(const Options& options,
                                                std::optional<client::Shape> frames) {
  if (options.dark_scale && options.dark.empty()) return UsageError("--dark-scale requires --dark");
  GeometryFiles read;
  if (!options.poni.empty()) POWDERD_RETURN_IF_ERROR(AddPoni(options, read));
  if (!options.edges.empty() && !options.contents.contains(options.edges)) {
    read.files.push_back(options.edges);
  }
  ImageInputs images(options, frames, LimitFor(read.poni, frames), read);
  for (const std::string& name : options.masks) {
    if (name != kDetectorMask && name != kScanMask) POWDERD_RETURN_IF_ERROR(images.ReadMask(name));
  }
  if (!options.dark.empty()) POWDERD_RETURN_IF_ERROR(images.ReadDark());
  if (!options.absorption.empty()) POWDERD_RETURN_IF_ERROR(images.ReadAbsorption());
  if (!options.flat.empty()) POWDERD_RETURN_IF_ERROR(images.ReadFlat());
  return read;
}

absl::Status CheckFrameSize(const Options& options, std::span<const client::Geometry> registered,
                            client::Shape frames) {
  if (frames.pixels() <= kLargestStreamingDetector) return absl::OkStatus();
  if (!registered.empty()) {
    return CheckShape("the geometry", registered.front().name, registered.front().shape, frames);
  }
  POWDERD_ASSIGN_OR_RETURN(const PoniFiles named, ReadPoniAndFiles(options));
  std::vector<std::string> warnings;
  POWDERD_ASSIGN_OR_RETURN(Poni poni, ParsePoni(named.text, warnings));
  if (!named.spline.empty()) {
    POWDERD_ASSIGN_OR_RETURN(Spline spline, ParseSpline(named.spline));
    poni.detector.spline = std::make_shared<const Spline>(std::move(spline));
  }
  const FrameShape shape{frames.rows, frames.columns};
  POWDERD_RETURN_IF_ERROR(ResolveDetector(poni.detector, shape, std::nullopt).status());
  if (ReadDetector(named.text, std::nullopt)) return absl::OkStatus();
  absl::Status usual = CheckPixelCount(shape, GeometryLimits().max_pixels);
  if (usual.ok()) return usual;
  return {usual.code(), absl::StrCat(usual.message(),
                                     "; if the frames are that large, give the PONI their shape as "
                                     "max_shape, and use a daemon with a higher --max-pixels")};
}

absl::StatusOr<GeometryInputs> FitGeometry(const Options& options, GeometryFiles files,
                                           client::Shape frames,
                                           const std::optional<formats::Flat>& own_flat) {
  GeometryInputs inputs{.source = options.source,
                        .maps = {},
                        .masks = {},
                        .dark_exposure = files.dark_exposure,
                        .remarks = std::move(files.remarks)};
  inputs.source.text = std::move(files.poni);
  inputs.source.spline = std::move(files.spline);
  inputs.maps.corners = std::move(files.corners);
  inputs.source.shape = frames;
  inputs.source.mask_only = !options.Applies(kDetectorMask);
  for (const auto& [name, mask] : files.masks) {
    POWDERD_RETURN_IF_ERROR(CheckShape("mask", name, mask.shape, frames));
    AddMask(mask, inputs.maps.mask);
    inputs.masks.push_back(options.AbsoluteName(name));
  }
  client::PixelMaps& maps = inputs.maps;
  if (files.detector_mask && !inputs.source.mask_only) {
    // Without frames or images, the detector gives the shape.
    if (frames.pixels() > 0) {
      POWDERD_RETURN_IF_ERROR(
          CheckShape("the NeXus detector of", "the PONI", files.detector_mask->shape, frames));
    }
    AddMask(*files.detector_mask, maps.mask);
  }
  maps.dark = std::move(files.dark);
  if (files.flat) maps.flat = Divisors(*std::move(files.flat), own_flat);
  maps.absorption = std::move(files.absorption);
  absl::Status status;
  if (maps.dark) status.Update(CheckShape("dark", options.dark, maps.dark->shape, frames));
  if (maps.flat) status.Update(CheckShape("flat", options.flat, maps.flat->shape, frames));
  if (maps.absorption) {
    status.Update(CheckShape("absorption", options.absorption, maps.absorption->shape, frames));
  }
  if (!status.ok()) return status;
  return inputs;
}

std::optional<std::pair<Poni, Detector>> ReadDetector(const std::string& poni,
                                                      std::optional<client::Shape> frames) {
  std::vector<std::string> warnings;  // The daemon gives them.
  absl::StatusOr<Poni> parsed = ParsePoni(poni, warnings);
  if (!parsed.ok()) return std::nullopt;
  std::optional<FrameShape> shape;
  if (frames) shape = {frames->rows, frames->columns};
  if (DetectorConfig& config = parsed->detector;
      !config.files.spline.empty() || !config.files.nexus.empty()) {
    config = DetectorConfig();
    config.pixel1 = config.pixel2 = 1;
    config.max_shape = shape;
  }
  const absl::StatusOr<Detector> detector = ResolveDetector(parsed->detector, shape, std::nullopt);
  if (!detector.ok()) return std::nullopt;
  return std::pair(*parsed, *detector);
}

bool WantsFirstFrames(const GeometryInputs& inputs, std::span<const client::Geometry> registered,
                      const PixelRule& rule) {
  return rule.needs_frames() || !Unoriented(inputs, registered).empty();
}

absl::Status JudgeFirstFrames(const GeometryInputs& inputs,
                              std::span<const client::Geometry> registered,
                              std::span<const Pixels> frames, size_t first, PixelRule& rule) {
  const std::optional<Experiment> read = ExperimentOf(inputs.source, inputs.maps);
  std::optional<client::Image<uint8_t>> mask = inputs.maps.mask;
  if (read && inputs.source.shape && !inputs.source.mask_only) {
    AddMask({*inputs.source.shape, read->detector.Mask()}, mask);
  }
  const std::span<const uint8_t> masked =
      mask ? std::span<const uint8_t>(mask->pixels) : std::span<const uint8_t>();
  if (rule.needs_frames()) {
    const bool marks = read ? read->detector.model->family->negative_markers
                            : std::ranges::any_of(registered, &client::Geometry::negative_markers);
    rule.Decide(frames.first(first), frames.subspan(first), masked, marks);
  }
  for (const auto& [poni, detector] : Unoriented(inputs, registered)) {
    if (!FitsUpsideDown(poni, detector, frames, masked, rule.counts_negatives())) continue;
    return absl::FailedPreconditionError(absl::StrCat(
        "the PONI states no orientation, and the rings of the first frames fit it only upside "
        "down, as with a calibration from Dioptas; give ",
        read ? "--orientation 2 for that" : "--poni with --orientation 2 in place of --geometry",
        ", or --orientation 3 to insist on the frames as they are stored"));
  }
  return absl::OkStatus();
}

}  // namespace powderd::job
