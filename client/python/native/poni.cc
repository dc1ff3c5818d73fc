// What powderd.Integrator asks of the core: a PONI's values, where pixels lie, and which count.
#include "kernels/geometry/poni.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/job/negative_values.h"
#include "client/job/poni_files.h"
#include "client/python/native/bindings.h"
#include "client/python/native/options.h"
#include "client/python/native/runtime.h"
#include "kernels/geometry/corrections.h"
#include "kernels/geometry/positions.h"

namespace powderd::python {
namespace {

std::optional<client::Shape> IfKnown(FrameShape shape) {
  if (shape.pixels() == 0) return std::nullopt;
  return client::Shape{shape.rows, shape.columns};
}

// A PONI with the files that it names.
struct Resolved {
  job::PoniFiles files;
  PoniSource source;
  Experiment experiment;  // It refers to `files`.
  std::vector<std::string> warnings;
};

// Without a `shape`, and where the frames decide it, there is one pixel.
std::shared_ptr<Resolved> Resolve(const nb::bytes& poni, const std::string& folder,
                                  std::optional<client::Shape> shape) {
  auto read = std::make_shared<Resolved>();
  read->files = Read([text = std::string(poni.c_str(), poni.size()), folder] {
    return job::ReadPoniFiles(text, folder);
  });
  read->source.text = read->files.text;
  read->source.spline = read->files.spline;
  FrameFacts frames{.shape_of_arrays = FrameShape{1, 1}};
  if (shape) frames.shape = {shape->rows, shape->columns};
  if (const auto& corners = read->files.corners) {
    frames.shape_of_arrays = {corners->shape.rows, corners->shape.columns};
    frames.corners = corners->pixels;
  }
  read->experiment = Checked(ReadExperiment(read->source, frames, read->warnings));
  return read;
}

// As pyFAI's Detector_config, with absolute paths.
nb::dict ConfigOf(const DetectorConfig& stated, const NamedFiles& paths) {
  nb::dict config;
  config["pixel1"] = stated.pixel1;
  config["pixel2"] = stated.pixel2;
  config["max_shape"] = IfKnown(stated.max_shape.value_or(FrameShape{}));
  config["module_size"] = IfKnown(stated.module_size.value_or(FrameShape{}));
  config["binning"] = IfKnown(stated.binning.value_or(FrameShape{}));
  if (stated.orientation != 0) config["orientation"] = stated.orientation;
  if (stated.radius) config["radius"] = stated.radius;
  if (!stated.sensor.material.empty()) {
    nb::dict sensor;
    sensor["material"] = stated.sensor.material;
    if (stated.sensor.thickness) sensor["thickness"] = stated.sensor.thickness;
    config["sensor"] = sensor;
  }
  for (const auto& [key, path] : {std::pair("splineFile", &paths.spline),
                                  {"filename", &paths.nexus},
                                  {"x_offset_file", &paths.x_offsets},
                                  {"y_offset_file", &paths.y_offsets}}) {
    if (!path->empty()) config[key] = *path;
  }
  return config;
}

nb::dict ReadPoni(const nb::bytes& text, const std::string& folder) {
  std::vector<std::string> repeated;
  const DetectorConfig stated = Checked(ParsePoni({text.c_str(), text.size()}, repeated)).detector;
  const auto read = Resolve(text, folder, std::nullopt);
  const auto& [poni, detector] = read->experiment;
  const DetectorConfig& used = poni.detector;
  const auto max_shape =
      IfKnown(used.spline ? used.spline->shape() : used.max_shape.value_or(used.model->shape));
  nb::dict values;
  values["dist"] = poni.distance;
  values["poni1"] = poni.poni1;
  values["poni2"] = poni.poni2;
  values["rot1"] = poni.rot1;
  values["rot2"] = poni.rot2;
  values["rot3"] = poni.rot3;
  values["wavelength"] = poni.wavelength;
  values["parallax"] = poni.parallax;
  values["detector"] = stated.files.nexus.empty() ? stated.model->name : "NexusDetector";
  values["detector_config"] = ConfigOf(stated, read->files.paths);
  values["pixel1"] = detector.rows.pixel;
  values["pixel2"] = detector.columns.pixel;
  values["max_shape"] = max_shape;
  values["shape"] = max_shape ? IfKnown(detector.shape()) : std::nullopt;
  values["warnings"] = read->warnings;
  return values;
}

// For a PONI that gives a shape. None if its detector has no mask.
std::optional<ArrayOut<uint8_t>> DetectorMask(const nb::bytes& text) {
  const auto read = Resolve(text, "", std::nullopt);
  const Detector& detector = read->experiment.detector;
  std::optional<client::Image<uint8_t>>& saved = read->files.mask;
  if (!saved && !detector.has_mask() && detector.corners.empty()) return std::nullopt;
  std::vector<uint8_t> mask = saved ? std::move(saved->pixels) : detector.Mask();
  detector.MaskUnplaced(mask);
  return ToArray(std::move(mask), {detector.rows.length, detector.columns.length});
}

// The centre of each pixel in `unit`, and its solid angle times its polarization.
std::pair<ArrayOut<double>, ArrayOut<float>> PlacePixels(const nb::bytes& text, client::Shape shape,
                                                         const std::string& unit_name,
                                                         std::optional<double> polarization,
                                                         std::optional<double> offset) {
  const auto read = Resolve(text, "", shape);
  const AxisUnit unit = Checked(FindUnit(unit_name));
  if (unit.needs_wavelength() && !read->experiment.poni.wavelength) {
    Check(absl::InvalidArgumentError("the unit " + unit_name + " needs a wavelength"));
  }
  read->source.polarization_factor = polarization;
  if (polarization) read->source.polarization_offset = offset;
  using Maps = std::pair<std::vector<double>, std::vector<float>>;
  auto [radii, normalization] = Run([=](const std::stop_token& /*stop*/) -> absl::StatusOr<Maps> {
    POWDERD_ASSIGN_OR_RETURN(auto factors, Corrections(read->source, read->experiment));
    std::vector<float>& product = factors.front();
    for (size_t i = 1; i < factors.size(); ++i) {
      std::ranges::transform(product, factors[i], product.begin(), std::multiplies<>());
    }
    return Maps(PixelCenters(read->experiment.poni, read->experiment.detector, unit),
                std::move(product));
  });
  return {ToArray(std::move(radii), {shape.rows, shape.columns}),
          ToArray(std::move(normalization), {shape.rows, shape.columns})};
}

bool NegativesAreMarkers(const ImageIn<float>& frame) {
  const job::Pixels pixels = ToVector(frame);
  return job::JudgeNegativeValues({&pixels, 1}, ShapeOf(frame), {}).kind ==
         job::NegativeValues::kMarkers;
}

}  // namespace

void BindPoni(nb::module_& module) {
  module.def("read_poni", ReadPoni,
             nb::sig("def read_poni(text: bytes, folder: str, /) -> dict[str, typing.Any]"));
  module.def("detector_mask", DetectorMask);
  module.def("place_pixels", PlacePixels, nb::arg("text"), nb::arg("shape"), nb::arg("unit"),
             nb::arg("polarization").none(), nb::arg("offset").none());
  module.def("negatives_are_markers", NegativesAreMarkers);
}

}  // namespace powderd::python
