// The parser of Fit2D splines, and the geometry that is built from what it accepts. Input: a byte
// of options, then the text.
#include <cmath>

#include "absl/strings/str_cat.h"
#include "kernels/geometry/spline.h"
#include "tests/fuzz/geometry_checks.h"

namespace powderd::fuzz {
namespace {

void Test(Input input) {
  const uint32_t options = input.Number(1);
  PoniSource source;
  source.spline = input.Text();
  const auto spline = ParseSpline(source.spline);
  if (!spline.ok()) return CheckRefusal(spline.status());
  FUZZ_CHECK(spline->shape().pixels() > 0);
  for (const SplineSurface* surface : {&spline->x_shift, &spline->y_shift}) {
    const SplineGrid grid(*surface, {40, 40}, -2, 0.5);
    for (size_t i = 0; i <= 40; ++i) FUZZ_CHECK(std::isfinite(grid.At(i, 40 - i)));
  }

  source.text = absl::StrCat(
      "Distance: 0.01\nPoni1: 0.001\nPoni2: 0.001\nWavelength: 1e-10\nDetector: FReLoN\n",
      R"(Detector_config: {"splineFile": "a", "binning": )", options / 4 % 4 + 1,
      R"(, "orientation": )", options / 16 % 4 + 1, "}");
  source.bins = 20;
  source.split = static_cast<Split>(options % 4);
  if ((options & 64) != 0) source.azimuth_bins = 6;
  if ((options & 128) != 0) source.unit = "d_A";
  GeometryRequest request;
  request.source = std::move(source);
  BuildAndCheck(std::move(request));
}

}  // namespace
}  // namespace powderd::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  powderd::fuzz::Test({data, size});
  return 0;
}
