// A flat detector with a uniform grid of pixels.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/base/frame.h"
#include "kernels/geometry/detector_models.h"

namespace powderd {

// What a PONI says about its detector. Pixel sizes are set unless the model has its own.
struct DetectorConfig {
  const DetectorModel* model = &GenericDetectorModel();
  std::optional<double> pixel1;
  std::optional<double> pixel2;
  std::optional<FrameShape> max_shape;
  std::optional<FrameShape> module_size;
  std::optional<FrameShape> binning;
  // 1 and 2 mirror the rows, and 1 and 4 the columns. 0 is not stated, which acts as 3.
  uint32_t orientation = 0;
};

// One direction of the grid, as frames have it.
struct DetectorAxis {
  uint32_t length = 0;  // In pixels.
  double pixel = 0;     // In metres.
  uint32_t binning = 1;
  uint32_t module = 0;  // In unbinned pixels; 0 if there are no modules.
  bool mirrored = false;
};

struct Detector {
  const DetectorModel* model = nullptr;
  DetectorAxis rows;
  DetectorAxis columns;

  FrameShape shape() const { return {rows.length, columns.length}; }
  // One a pixel: 1 in the gaps between modules and outside a round sensor, else 0.
  std::vector<uint8_t> Mask() const;
};

// Works out pixel size, binning and shape. `frames`, if known, must fit the detector. The shape of
// `arrays` serves when nothing else gives one.
absl::StatusOr<Detector> ResolveDetector(const DetectorConfig& config,
                                         std::optional<FrameShape> frames,
                                         std::optional<FrameShape> arrays);

// Guesses why something has the shape `found` rather than `expected`: "; is it transposed?", a
// question about `model` (which may be null), or nothing.
std::string ShapeHint(FrameShape found, FrameShape expected, const DetectorModel* model);

}  // namespace powderd
