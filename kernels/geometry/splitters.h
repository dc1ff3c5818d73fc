// pyFAI's ways of sharing a pixel between bins, with the quirks that its numbers depend on. On an
// axis that crops, a pixel has the shares that pyFAI would give it if the bins went on for ever.
//
// A splitter refers to its positions and layout, which must outlive it. One thread uses it at a
// time. Cover says which bins a pixel reaches; Weigh then gives that pixel's share of each, with
// the radial bin running fastest, into `weights`, which must be all zeros and as many as the bins
// covered.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/geometry/bin_axis.h"
#include "kernels/geometry/bulk.h"
#include "kernels/geometry/positions.h"

namespace powderd {

// How far a pixel reaches. With centres alone it is a point, and with corners alone their span.
// With both it is the interval around the centre that holds all corners.
Range Extent(const PixelPositions& positions, const CoordinateGrid& grid, const Cell& pixel);

struct BinSpan {
  uint32_t first = 0;
  uint32_t count = 0;
};

struct Footprint {
  BinSpan radial;
  BinSpan azimuthal = {0, 1};

  size_t size() const { return size_t{radial.count} * azimuthal.count; }
};

// Spreads a pixel evenly over its extents: the splits "no" and "bbox".
class BoxSplitter {
 public:
  BoxSplitter(const PixelPositions& positions, const BinLayout& layout)
      : positions_(positions), layout_(layout) {}

  Footprint Cover(const Cell& pixel);
  void Weigh(const Footprint& footprint, std::span<float> weights) const;

 private:
  const PixelPositions& positions_;
  const BinLayout& layout_;
  Range radial_;            // The last pixel's extents, in bin coordinates.
  std::vector<Range> chi_;  // One for each time that it meets the azimuthal axis.
};

// The corners of a pixel, in order around it.
struct Outline {
  std::array<double, 4> radial;
  std::array<double, 4> chi;
};

// The bins that an outline covers, including some beyond the ends of the axis. The first and the
// last also hold all of the outline that lies further out.
struct Window {
  int64_t first = 0;
  uint32_t count = 0;
};

// Spreads a pixel by the area of its outline: the split "full", without an azimuthal axis.
class OutlineSplitter {
 public:
  OutlineSplitter(const PixelPositions& positions, const BinLayout& layout)
      : positions_(positions), layout_(layout) {}

  Footprint Cover(const Cell& pixel);
  void Weigh(const Footprint& footprint, std::span<float> weights);

 private:
  const PixelPositions& positions_;
  const BinLayout& layout_;
  Outline outline_ = {};  // The last pixel's, with the radial part in bin coordinates.
  Window window_;
  std::vector<float> areas_;
};

// The split "full", with an azimuthal axis.
class CakeOutlineSplitter {
 public:
  CakeOutlineSplitter(const PixelPositions& positions, const BinLayout& layout)
      : positions_(positions), layout_(layout), azimuthal_(layout.azimuthal.value()) {}

  Footprint Cover(const Cell& pixel);
  void Weigh(const Footprint& footprint, std::span<float> weights);

 private:
  // The last pixel, where it meets the azimuthal axis.
  struct Placement {
    Outline outline;  // In bins from the start of the windows.
    Window azimuthal;
  };

  // Sets `areas_` to the pixel's shares of the bins of its windows.
  void Pour(const Placement& placement);

  const PixelPositions& positions_;
  const BinLayout& layout_;
  const BinAxis& azimuthal_;
  Window radial_;
  std::vector<Placement> placements_;
  std::vector<float> areas_;
};

}  // namespace powderd
