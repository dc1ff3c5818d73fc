// What only a client of its own can send. tests/pyfai has the numbers.
#include <gtest/gtest.h>

#include <limits>

#include "tests/kernels/geometry/requests.h"

namespace powderd {
namespace {

constexpr PixelCorners kSquare = {0, 0, 0, 0, 1e-4F, 0, 0, 1e-4F, 1e-4F, 0, 0, 1e-4F};

GeometryRequest WithCorners(GeometryRequest request, FrameShape shape = kShape) {
  request.corners = Filled(shape, kSquare);
  return request;
}

TEST(ExperimentTest, CornersMustFitTheFrames) {
  EXPECT_TRUE(Refuses(WithCorners(PoniRequest(), {30, 20}), "transposed"));
  EXPECT_TRUE(Refuses(WithCorners(PoniRequest(), {2, 2}), "corners for 4 pixels"));
  EXPECT_TRUE(Refuses(WithCorners(MatrixRequest(), {2, 2}), "not with a matrix"));
}

TEST(ExperimentTest, CornersThatAreNotFiniteMaskTheirPixelInTheMirrorToo) {
  GeometryRequest request = WithCorners(PoniRequest());
  request.corners->pixels[0][4] = std::numeric_limits<float>::quiet_NaN();
  request.corners->pixels[1][0] = std::numeric_limits<float>::infinity();
  PoniOf(request).orientation = 1;
  PoniOf(request).mask_only = true;
  const Geometry geometry = Build(request).geometry;
  ExpectSound(geometry);
  EXPECT_EQ(std::ranges::count(geometry.mask, 1), 2);
  EXPECT_EQ(geometry.mask.end()[-1] + geometry.mask.end()[-2], 2);
}

TEST(ExperimentTest, OnlyAPlainGridIsDescribedAsAPoni) {
  EXPECT_NE(Build(PoniRequest()).geometry.unoriented_poni, "");
  EXPECT_EQ(Build(WithCorners(PoniRequest())).geometry.unoriented_poni, "");
  EXPECT_EQ(Build(PoniRequest(PoniText("ImXPadS10", "{}"))).geometry.unoriented_poni, "");
}

TEST(ExperimentTest, NothingThatIsSentIsPassedOver) {
  const auto with = [](const auto& change) {
    GeometryRequest request = PoniRequest();
    change(PoniOf(request));
    return request;
  };
  EXPECT_TRUE(Refuses(with([](PoniSource& s) { s.spline = "x"; }), "the PONI names none"));
  EXPECT_TRUE(Refuses(with([](PoniSource& s) { s.polarization_offset = 9; }),
                      "needs a polarization factor"));
  EXPECT_TRUE(Refuses(with([](PoniSource& s) { s.sensor.attenuation = -1; }), "in 1/m"));
  EXPECT_TRUE(Warns(with([](PoniSource& s) { s.sensor.material = "Si"; }), "sensor is not used"));
}

TEST(ExperimentTest, AHugeModelIsRefusedBeforeItsLinesAreLaidOut) {
  const std::string config = R"({"max_shape": [4e9, 4e9], "binning": 1e9})";
  EXPECT_TRUE(Refuses(PoniRequest(PoniText("Xpad_flat", config)), "too large for Xpad_flat"));
}

}  // namespace
}  // namespace powderd
