// A Fit2D spline: how far the optics of a detector displace each point of its image.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/base/frame.h"

namespace powderd {

// A bicubic B-spline, in FITPACK's form. x runs along a row and y along a column.
struct SplineSurface {
  std::vector<float> x_knots;
  std::vector<float> y_knots;
  std::vector<float> coefficients;  // y runs fastest.
};

// All is in pixels unless it says otherwise.
struct Spline {
  // The valid region.
  double x_min = 0;
  double y_min = 0;
  double x_max = 0;
  double y_max = 0;
  double x_pixel = 0;  // In micrometres.
  double y_pixel = 0;
  SplineSurface x_shift;
  SplineSurface y_shift;

  FrameShape shape() const {
    return {static_cast<uint32_t>(y_max - y_min), static_cast<uint32_t>(x_max - x_min)};
  }
  // The same distortion, for pixels that each join `binning` of these.
  Spline Binned(FrameShape binning) const;
};

// Fails with InvalidArgument, naming the line, for all but a whole and sound file.
absl::StatusOr<Spline> ParseSpline(absl::string_view file);

// A surface's values at (x0 + column, y0 + row). They are summed in float and in pyFAI's order,
// since a pixel's area is a small difference of them. Immutable; `surface` must outlive it.
class SplineGrid {
 public:
  SplineGrid(const SplineSurface& surface, FrameShape shape, float y0, float x0);

  // `row` and `column` may be as large as the shape.
  float At(size_t row, size_t column) const;

 private:
  // The four basis functions that are not zero at a point.
  struct Basis {
    size_t first = 0;
    std::array<float, 4> weights{};
  };

  static std::vector<Basis> Bases(const std::vector<float>& knots, uint32_t length, float start);

  const SplineSurface& surface_;
  std::vector<Basis> rows_;
  std::vector<Basis> columns_;
};

}  // namespace powderd
