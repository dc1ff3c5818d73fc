#include "kernels/geometry/experiment.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "kernels/base/status_macros.h"
#include "kernels/geometry/bulk.h"
#include "kernels/geometry/refusals.h"

namespace powderd {
namespace {

using Warnings = std::vector<std::string>;

bool IsStated(const Sensor& sensor) {
  return !sensor.material.empty() || sensor.thickness || sensor.attenuation;
}

absl::Status Orient(const std::optional<uint32_t>& given, DetectorConfig& config,
                    Warnings& warnings) {
  if (given) {
    if (*given < 1 || *given > 4) {
      return Invalid("the orientation is ", *given, " but must be 1, 2, 3 or 4");
    }
    config.orientation = *given;
  } else if (config.model->family->unoriented && config.orientation % 3 != 0) {
    warnings.push_back(absl::StrCat("as in pyFAI, ", config.model->name,
                                    " makes no use of the PONI's orientation, ", config.orientation,
                                    "; give it as an option too if the frames must be mirrored"));
    config.orientation = 0;
  }
  return absl::OkStatus();
}

absl::Status TakeSpline(const std::string& content, DetectorConfig& config) {
  if (content.empty()) return absl::OkStatus();
  if (config.files.spline.empty()) return Invalid("there is a spline, but the PONI names none");
  absl::StatusOr<Spline> spline = ParseSpline(content);
  if (!spline.ok()) return Annotate(spline.status(), "spline " + Quoted(config.files.spline));
  config.spline = std::make_shared<const Spline>(*std::move(spline));
  return absl::OkStatus();
}

absl::Status TakeCorners(const FrameFacts& frames, const DetectorConfig& config,
                         Detector& detector) {
  const std::span<const PixelCorners> corners = frames.corners;
  if (corners.empty()) {
    if (config.files.x_offsets.empty()) return absl::OkStatus();
    return NotSent("offsets in", config.files.x_offsets, "the pixels' corners");
  }
  if (corners.size() != detector.shape().pixels()) {
    return Invalid("there are corners for ", corners.size(), " pixels, but frames are ",
                   detector.shape().ToString());
  }
  constexpr float kFarthest = 100;
  const auto too_far = [](float value) {
    return std::isfinite(value) && std::abs(value) > kFarthest;
  };
  if (ParallelSum(corners.size(),
                  [&](size_t i) { return std::ranges::any_of(corners[i], too_far); }) > 0) {
    return Invalid("some pixel corners are more than ", kFarthest,
                   " m from the detector's origin; they must be in metres");
  }
  detector.corners = corners;
  detector.curved =
      ParallelSum(corners.size(), [&](size_t i) {
        const PixelCorners& zyx = corners[i];
        return HasPlace(zyx) && (zyx[0] != 0 || zyx[3] != 0 || zyx[6] != 0 || zyx[9] != 0);
      }) > 0;
  return absl::OkStatus();
}

absl::Status TakeSensor(const PoniSource& source, Experiment& experiment, Warnings& warnings) {
  auto& [poni, detector] = experiment;
  const Sensor& given = source.sensor;
  POWDERD_RETURN_IF_ERROR(CheckSensor(given));
  Sensor& sensor = poni.detector.sensor;
  if (!given.material.empty()) sensor.material = given.material;
  if (given.thickness) sensor.thickness = given.thickness;
  sensor.attenuation = given.attenuation;
  if (!poni.parallax) {
    if (!IsStated(given) || source.efficiency) return absl::OkStatus();
    warnings.emplace_back(
        "the sensor is not used: that takes the efficiency correction, or the line "
        "\"Parallax: True\" in the PONI");
    return absl::OkStatus();
  }
  if (!IsStated(sensor)) {
    warnings.emplace_back(
        "the PONI asks for Parallax but names no sensor; as in pyFAI, no correction is made");
    return absl::OkStatus();
  }
  if (detector.curved) {
    return Invalid("Parallax is only known for a flat detector; calibrate without it");
  }
  const absl::StatusOr<Absorber> absorber =
      FindAbsorber(sensor, poni.wavelength, Interpolation::kLinear);
  if (!absorber.ok()) return Annotate(absorber.status(), "Parallax");
  detector.parallax = *absorber;
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckWavelength(const std::optional<double>& wavelength) {
  if (!wavelength || (std::isfinite(*wavelength) && *wavelength > 0)) return absl::OkStatus();
  return Invalid("the wavelength is ", *wavelength, " but must be positive and finite");
}

absl::StatusOr<Experiment> ReadExperiment(const PoniSource& source, const FrameFacts& frames,
                                          Warnings& warnings) {
  Experiment experiment;
  auto& [poni, detector] = experiment;
  POWDERD_ASSIGN_OR_RETURN(poni, ParsePoni(source.text, warnings));
  POWDERD_RETURN_IF_ERROR(Orient(source.orientation, poni.detector, warnings));
  POWDERD_RETURN_IF_ERROR(CheckWavelength(source.wavelength));
  if (source.wavelength) poni.wavelength = source.wavelength;
  POWDERD_RETURN_IF_ERROR(TakeSpline(source.spline, poni.detector));
  POWDERD_ASSIGN_OR_RETURN(detector,
                           ResolveDetector(poni.detector, frames.shape, frames.shape_of_arrays));
  POWDERD_RETURN_IF_ERROR(TakeCorners(frames, poni.detector, detector));
  POWDERD_RETURN_IF_ERROR(TakeSensor(source, experiment, warnings));
  return experiment;
}

}  // namespace powderd
