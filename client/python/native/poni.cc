// What powderd.Integrator asks of the core: a PONI's values, where pixels lie, and which count.
#include "kernels/geometry/poni.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/job/negative_values.h"
#include "client/python/native/bindings.h"
#include "client/python/native/runtime.h"
#include "kernels/geometry/corrections.h"
#include "kernels/geometry/positions.h"

namespace powderd::python {
namespace {

std::optional<client::Shape> IfKnown(FrameShape shape) {
  if (shape.pixels() == 0) return std::nullopt;
  return client::Shape{shape.rows, shape.columns};
}

// Where the frames decide the shape, it has one pixel.
Detector Resolve(const DetectorConfig& config) {
  return Checked(ResolveDetector(config, std::nullopt, FrameShape{1, 1}));
}

nb::dict ReadPoni(const nb::bytes& text) {
  std::vector<std::string> warnings;
  const Poni poni = Checked(ParsePoni({text.c_str(), text.size()}, warnings));
  const DetectorConfig& stated = poni.detector;
  nb::dict config;
  config["pixel1"] = stated.pixel1;
  config["pixel2"] = stated.pixel2;
  config["max_shape"] = IfKnown(stated.max_shape.value_or(FrameShape{}));
  config["module_size"] = IfKnown(stated.module_size.value_or(FrameShape{}));
  config["binning"] = IfKnown(stated.binning.value_or(FrameShape{}));
  if (stated.orientation != 0) config["orientation"] = stated.orientation;

  const Detector detector = Resolve(stated);
  const auto max_shape = IfKnown(stated.max_shape.value_or(stated.model->shape));
  nb::dict values;
  values["dist"] = poni.distance;
  values["poni1"] = poni.poni1;
  values["poni2"] = poni.poni2;
  values["rot1"] = poni.rot1;
  values["rot2"] = poni.rot2;
  values["rot3"] = poni.rot3;
  values["wavelength"] = poni.wavelength;
  values["detector"] = stated.model->name;
  values["detector_config"] = config;
  values["pixel1"] = detector.rows.pixel;
  values["pixel2"] = detector.columns.pixel;
  values["max_shape"] = max_shape;
  values["shape"] = max_shape ? IfKnown(detector.shape()) : std::nullopt;
  values["warnings"] = warnings;
  return values;
}

// For a PONI that gives a shape. None if its model has no mask.
std::optional<ArrayOut<uint8_t>> DetectorMask(const nb::bytes& text) {
  std::vector<std::string> warnings;
  const Detector detector =
      Resolve(Checked(ParsePoni({text.c_str(), text.size()}, warnings)).detector);
  if (!detector.model->family->disc && detector.rows.module == 0) return std::nullopt;
  return ToArray(detector.Mask(), {detector.rows.length, detector.columns.length});
}

// The centre of each pixel in `unit`, and its solid angle times its polarization.
std::pair<ArrayOut<double>, ArrayOut<float>> PlacePixels(const nb::bytes& text, client::Shape shape,
                                                         const std::string& unit_name,
                                                         std::optional<double> polarization) {
  std::vector<std::string> warnings;
  const Poni poni = Checked(ParsePoni({text.c_str(), text.size()}, warnings));
  const AxisUnit unit = Checked(FindUnit(unit_name));
  if (unit.needs_wavelength() && !poni.wavelength) {
    Check(absl::InvalidArgumentError("the unit " + unit_name + " needs a wavelength"));
  }
  const Detector detector =
      Checked(ResolveDetector(poni.detector, FrameShape{shape.rows, shape.columns}, std::nullopt));
  using Maps = std::pair<std::vector<double>, std::vector<float>>;
  auto [radii, normalization] = Run([=](const std::stop_token& /*stop*/) -> absl::StatusOr<Maps> {
    std::vector<double> centers = PixelCenters(poni, detector, unit);
    std::vector<float> factors = SolidAngle(poni, detector);
    if (polarization) {
      const std::vector<float> shares = Polarization(poni, detector, *polarization);
      for (size_t i = 0; i < factors.size(); ++i) factors[i] *= shares[i];
    }
    return Maps(std::move(centers), std::move(factors));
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
             nb::sig("def read_poni(text: bytes, /) -> dict[str, typing.Any]"));
  module.def("detector_mask", DetectorMask);
  module.def("place_pixels", PlacePixels, nb::arg("text"), nb::arg("shape"), nb::arg("unit"),
             nb::arg("polarization").none());
  module.def("negatives_are_markers", NegativesAreMarkers);
}

}  // namespace powderd::python
