// All that decides where the pixels of a PoniSource lie.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/geometry/build_geometry.h"
#include "kernels/geometry/detector.h"
#include "kernels/geometry/poni.h"

namespace powderd {

struct Experiment {
  Poni poni;  // With the source's orientation, wavelength and sensor.
  Detector detector;
};

// What comes with a PoniSource.
struct FrameFacts {
  std::optional<FrameShape> shape{};
  std::optional<FrameShape> shape_of_arrays{};  // Serves when nothing else gives one.
  std::span<const PixelCorners> corners{};      // They must outlive the Experiment.
};

// Allocates nothing for each pixel, so the caller can check their number afterwards.
absl::StatusOr<Experiment> ReadExperiment(const PoniSource& source, const FrameFacts& frames,
                                          std::vector<std::string>& warnings);

absl::Status CheckWavelength(const std::optional<double>& wavelength);

}  // namespace powderd
