// Where the rows or the columns of a detector lie, for each Design that places them separately.
#pragma once

#include <optional>
#include <vector>

#include "kernels/geometry/detector.h"

namespace powderd {

// Positions along one axis of the detector, in metres.
struct Marks {
  std::vector<double> along;
  std::vector<double> depth{};  // Away from the sample. Empty if the axis is straight.
};

struct DetectorLines {
  Marks centers;
  Marks starts;  // Has one more, if there are no `ends`.
  Marks ends{};  // Empty if each line ends where the next starts.
};

// With `rounded`, the edges are floats, as for PixelPlaces.
DetectorLines EvenLines(const DetectorAxis& axis, bool rounded);

// Pixels of size `pixel`, but `border` times as wide where two chips meet.
DetectorLines ChipLines(const DetectorAxis& axis, double pixel, double border, bool rounded);

// Likewise, with `spacing` metres between the chips.
DetectorLines ModuleLines(const DetectorAxis& axis, double border, double spacing);

// Along and across a Cirpad.
DetectorLines ArcLines(const DetectorAxis& axis, const DetectorFamily& family);
DetectorLines ArcWidthLines(const DetectorAxis& axis, const DetectorFamily& family);

// Round a cylinder of this radius, towards the sample. Without one, along its axis.
DetectorLines CylinderLines(const DetectorAxis& axis, std::optional<double> radius);

}  // namespace powderd
