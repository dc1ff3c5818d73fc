// The two coordinates of every pixel.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/geometry/binning.h"
#include "kernels/geometry/detector.h"
#include "kernels/geometry/poni.h"

namespace powderd {

// A coordinate on the pixel grid. Parts that are not needed are empty.
struct CoordinateGrid {
  std::vector<double> centers;  // rows x columns.
  std::vector<float> corners;   // As PixelPlaces has them.
  bool periodic = false;        // It runs from -pi to pi.
  // Its sign jumps across the missing wedge of grazing incidence, where no pixel must be spread.
  bool jumps = false;
};

struct PixelPositions {
  FrameShape shape;
  uint32_t own_corners = 0;  // As in PixelPlaces.
  // Which way every outline turns in the plane of the two coordinates, if that is known: 1 or -1.
  int winding = 0;
  CoordinateGrid radial;
  CoordinateGrid azimuthal;
};

// What `binning` needs. `poni` has a wavelength if the units need one.
PixelPositions ComputePositions(const Poni& poni, const Detector& detector, const Binning& binning);

// The centre of each pixel, in `unit`. Likewise.
std::vector<double> PixelCenters(const Poni& poni, const Detector& detector, const AxisUnit& unit,
                                 const Grazing& grazing = {});

}  // namespace powderd
