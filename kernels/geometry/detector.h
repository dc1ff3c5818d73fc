// A detector: its model, the size and number of its pixels, and what displaces them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/base/frame.h"
#include "kernels/geometry/build_geometry.h"
#include "kernels/geometry/detector_models.h"
#include "kernels/geometry/sensor.h"
#include "kernels/geometry/spline.h"

namespace powderd {

// The files that a PONI names, as it spells them. Only a client reads them.
struct NamedFiles {
  std::string spline;
  std::string nexus;
  std::string x_offsets;  // Both of these, or neither.
  std::string y_offsets;
};

// What a PONI says about its detector. Pixel sizes are set unless the model or a file has them.
struct DetectorConfig {
  const DetectorModel* model = &GenericDetectorModel();
  std::optional<double> pixel1;
  std::optional<double> pixel2;
  std::optional<FrameShape> max_shape;
  std::optional<FrameShape> module_size;
  std::optional<FrameShape> binning;
  // 1 and 2 mirror the rows, and 1 and 4 the columns. 0 is not stated, which acts as 3.
  uint32_t orientation = 0;
  std::optional<double> radius;
  Sensor sensor;
  NamedFiles files;
  std::shared_ptr<const Spline> spline;  // That of `files`, once it has been read.
};

// One direction of the grid, as frames have it.
struct DetectorAxis {
  uint32_t length = 0;  // In pixels.
  double pixel = 0;     // In metres.
  uint32_t binning = 1;
  uint32_t unbinned = 0;  // The length before that, if the PONI tells it.
  uint32_t module = 0;    // In unbinned pixels; 0 if there are no modules or chips.
  bool mirrored = false;

  // The detector's row or column for a frame's.
  size_t OnDetector(size_t line) const { return mirrored ? length - 1 - line : line; }
};

struct Detector {
  const DetectorModel* model = nullptr;
  DetectorAxis rows;
  DetectorAxis columns;
  double radius = 0;                      // Of a cylinder, in metres.
  std::shared_ptr<const Spline> spline;   // Binned.
  std::span<const PixelCorners> corners;  // If there are any, they place the pixels.
  bool curved = false;                    // Not all pixels lie in the PONI's plane.
  std::optional<Absorber> parallax;

  FrameShape shape() const { return {rows.length, columns.length}; }
  // Whether the pixel sizes alone place the pixels.
  bool is_grid() const {
    return model->family->design == Design::kGrid && !spline && corners.empty();
  }
  bool has_mask() const;
  // One a pixel: 1 where the model's Masking covers it, else 0.
  std::vector<uint8_t> Mask() const;
  // Sets `mask` to 1 where a pixel's `corners` give it no place.
  void MaskUnplaced(std::span<uint8_t> mask) const;
};

inline bool HasPlace(const PixelCorners& corners) {
  return std::ranges::all_of(corners, [](float value) { return std::isfinite(value); });
}

// Whether an unbinned line, of `length`, is next to where two whole chips meet.
inline bool IsOnBorder(uint32_t line, uint32_t length, uint32_t chip) {
  const auto joins = [&](uint32_t edge) {
    return edge > 0 && edge % chip == 0 && edge / chip < length / chip;
  };
  return joins(line) || joins(line + 1);
}

// Works out pixel size, binning and shape. `frames`, if known, must fit the detector. The shape of
// `arrays` serves when nothing else gives one.
absl::StatusOr<Detector> ResolveDetector(const DetectorConfig& config,
                                         std::optional<FrameShape> frames,
                                         std::optional<FrameShape> arrays);

// Guesses why something has the shape `found` rather than `expected`: "; is it transposed?", a
// question about `model` (which may be null), or nothing.
std::string ShapeHint(FrameShape found, FrameShape expected, const DetectorModel* model);

}  // namespace powderd
