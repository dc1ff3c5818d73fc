// Properties and edge cases. tests/pyfai compares the numbers themselves with pyFAI's.
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <random>

#include "kernels/geometry/pixel_map.h"
#include "tests/kernels/geometry/requests.h"

namespace powderd {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr absl::StatusCode kExhausted = absl::StatusCode::kResourceExhausted;

// 20 x 30, with a gap of 7 columns.
GeometryRequest GappedRequest() {
  return PoniRequest(
      PoniText("Pilatus100k", R"({"max_shape": [20, 30], "module_size": [20, 12]})"));
}

int Masked(const Geometry& geometry) { return std::ranges::count(geometry.mask, 1); }

double ColumnTotal(const CscMatrix& matrix, size_t pixel) {
  return std::accumulate(matrix.weights.begin() + matrix.column_starts[pixel],
                         matrix.weights.begin() + matrix.column_starts[pixel + 1], 0.0);
}

TEST(PoniGeometryTest, EachPixelIsSharedOutInFull) {
  std::mt19937 random(2);
  for (int round = 0; round < 24; ++round) {
    SCOPED_TRACE(round);
    // More pixels than one piece of parallel work holds.
    GeometryRequest request =
        PoniRequest(PoniText("Pilatus100k", R"({"max_shape": [230, 101], "orientation": )" +
                                                std::to_string(1 + round % 4) + "}"));
    PoniSource& source = PoniOf(request);
    source.split = static_cast<Split>(round % 3);
    source.bins = 1 + random() % 300;
    if (round >= 12) source.azimuth_bins = 1 + random() % 50;
    const Geometry geometry = Build(request).geometry;
    ExpectSound(geometry);
    EXPECT_EQ(Masked(geometry), 17 * 101);
    for (size_t pixel = 0; pixel < geometry.mask.size(); ++pixel) {
      ASSERT_NEAR(ColumnTotal(geometry.matrix, pixel), 1 - geometry.mask[pixel], 1e-5) << pixel;
    }
  }
}

TEST(PoniGeometryTest, OnePixelMaySpreadOverAMillionBins) {
  for (const Split split : {Split::kBbox, Split::kFull}) {
    GeometryRequest request = PoniRequest(PoniText("Pilatus100k", R"({"max_shape": [1, 1]})"));
    PoniOf(request).bins = 1'000'000;
    PoniOf(request).split = split;
    const Geometry geometry = Build(request).geometry;
    EXPECT_GE(geometry.matrix.weights.size(), 999'990);
    EXPECT_NEAR(ColumnTotal(geometry.matrix, 0), 1, 1e-5);
  }
}

TEST(PoniGeometryTest, LimitsHoldBeforeAnythingIsAllocated) {
  EXPECT_TRUE(
      Refuses(PoniRequest(PoniText("Pilatus", R"({"max_shape": [4294967295, 4294967295]})")),
              "18446744065119617025 pixels", kExhausted));
  GeometryRequest request = PoniRequest();
  PoniOf(request).bins = 65536;
  PoniOf(request).azimuth_bins = 65536;
  EXPECT_TRUE(Refuses(request, "4294967296 bins", kExhausted, {.max_bins = uint64_t{1} << 40}));

  // Each pixel of a narrow range fills all of the bins: more entries than 32 bits can count.
  request = PoniRequest(PoniText("Pilatus100k", "{}") + "Poni1: 0.017\nPoni2: 0.04\nDistance: 1");
  PoniOf(request).bins = 4'000'000;
  PoniOf(request).radial_range = {1, 1.01};
  PoniOf(request).azimuth_bins = 1;
  EXPECT_TRUE(Refuses(request, "entries but the limit is 268435456", kExhausted));

  const uint64_t entries = Build(PoniRequest()).geometry.matrix.weights.size();
  EXPECT_TRUE(Refuses(PoniRequest(), "entries", kExhausted, {.max_matrix_entries = entries - 1}));
  EXPECT_TRUE(BuildGeometry(PoniRequest(), {600, 10, entries}).ok());
}

TEST(PoniGeometryTest, RefusesWrongOptions) {
  using Edit = void (*)(PoniSource&);
  const std::pair<Edit, const char*> cases[] = {
      {[](PoniSource& s) { s.bins = 0; }, "bins must be at least 1"},
      {[](PoniSource& s) { s.azimuth_bins = 0; }, "azimuth_bins must be at least 1"},
      {[](PoniSource& s) { s.unit = "q"; }, "use one of q_nm^-1"},
      {[](PoniSource& s) { s.polarization_factor = 1.01; }, "polarization"},
      {[](PoniSource& s) { s.polarization_factor = kNan; }, "polarization"},
      {[](PoniSource& s) { s.radial_range = {2, 2}; }, "radial range 2 to 2 is empty"},
      {[](PoniSource& s) { s.radial_range = {kNan, 2}; }, "radial range nan to 2"},
      {[](PoniSource& s) { s.radial_range = {-1.7e308, 1.7e308}; }, "cannot be cut"},
      {[](PoniSource& s) { s.azimuth_range = {10, 10}; }, "azimuth range 10 to 10 is empty"},
      {[](PoniSource& s) { s.azimuth_range = {0, kNan}; }, "azimuth range 0 to nan"},
      {[](PoniSource& s) { s.azimuth_range = {-181, 181}; }, "-181 to 181 is more than a turn"},
      {[](PoniSource& s) { s.radial_range = {500, 600}; }, "no pixel lies in the radial range 500"},
      {[](PoniSource& s) { s.radial_range = {500, kInfinity}; }, "no pixel lies in"},
  };
  for (const auto& [edit, cause] : cases) {
    GeometryRequest request = PoniRequest();
    edit(PoniOf(request));
    EXPECT_TRUE(Refuses(request, cause)) << cause;
  }
  GeometryRequest request = PoniRequest();
  PoniOf(request).unit = "q_furlong";
  EXPECT_TRUE(Refuses(request, "is unknown"));
}

TEST(PoniGeometryTest, ARangeWithNoFiniteEndIsAutomatic) {
  GeometryRequest request = PoniRequest();
  PoniOf(request).radial_range = {-kInfinity, kInfinity};
  PoniOf(request).azimuth_range = {-kInfinity, kInfinity};
  EXPECT_EQ(Build(request).geometry.matrix.weights, Build(PoniRequest()).geometry.matrix.weights);
}

TEST(PoniGeometryTest, NoPixelCountsMoreThanOnceInAnyRanges) {
  std::mt19937 random(3);
  std::uniform_real_distribution<double> share(0, 1);
  for (int round = 0; round < 60; ++round) {
    SCOPED_TRACE(round);
    GeometryRequest request = PoniRequest();
    PoniSource& source = PoniOf(request);
    source.split = static_cast<Split>(round % 3);
    const std::vector<double> centers = Build(request).geometry.radial.centers;
    source.radial_range = {centers[random() % 4], centers[5 + random() % 4]};
    const double start = 720 * share(random) - 360;
    source.azimuth_range = {start, start + 360 - std::pow(10, -3 + 5 * share(random))};
    source.bins = 1 + random() % 300;
    if (round % 2 == 0) source.azimuth_bins = 1 + random() % 50;
    const Geometry geometry = Build(request).geometry;
    ExpectSound(geometry);
    for (size_t pixel = 0; pixel < geometry.mask.size(); ++pixel) {
      ASSERT_LE(ColumnTotal(geometry.matrix, pixel), 1.001) << pixel;
    }
  }
}

TEST(PoniGeometryTest, AMaskJoinsTheGapsOrReplacesThem) {
  GeometryRequest request = GappedRequest();
  EXPECT_EQ(Masked(Build(request).geometry), 140);

  request.mask = Filled<uint8_t>(kShape, 0);
  request.mask->pixels[0] = 128;
  request.mask->pixels[12] = 2;  // In the gap.
  EXPECT_EQ(Masked(Build(request).geometry), 141);

  PoniOf(request).mask_only = true;
  EXPECT_EQ(Masked(Build(request).geometry), 2);
  request.mask.reset();
  EXPECT_EQ(Masked(Build(request).geometry), 0);
}

TEST(PoniGeometryTest, QuestionsAMaskThatCoversNearlyAll) {
  GeometryRequest request = PoniRequest();
  request.mask = Filled<uint8_t>(kShape, 1);
  EXPECT_TRUE(Refuses(request, "every pixel is masked"));
  std::fill_n(request.mask->pixels.begin(), 59, 0);
  EXPECT_TRUE(Warns(request, "90.2 % of the pixels; is it inverted?"));
  request.mask->pixels[59] = 0;
  EXPECT_TRUE(Build(request).warnings.empty());

  request = GappedRequest();
  request.mask = Filled<uint8_t>(kShape, 1);
  request.mask->pixels[12] = 0;
  EXPECT_TRUE(Refuses(request, "is masked"));
}

TEST(PoniGeometryTest, NamesBothShapes) {
  GeometryRequest request = PoniRequest(PoniText("Eiger2_4M", "{}"));
  request.mask = Filled<uint8_t>({2167, 2070}, 0);
  EXPECT_TRUE(Refuses(request,
                      "mask is 2167 x 2070 but frames are 2162 x 2068; is the PONI's detector "
                      "Eiger4M rather than Eiger2_4M?"));

  request = PoniRequest();
  request.shape = {30, 20};
  EXPECT_TRUE(Refuses(request, "frames are 30 x 20 but the PONI's max_shape is 20 x 30; is one"));
  for (const auto& [image, name] : {std::pair(&GeometryRequest::dark, "dark"),
                                    {&GeometryRequest::flat, "flat"},
                                    {&GeometryRequest::absorption, "absorption"},
                                    {&GeometryRequest::normalization, "normalization"}}) {
    request = PoniRequest();
    request.*image = Filled<float>({30, 20}, 1);
    EXPECT_TRUE(Refuses(request, std::string(name) + " is 30 x 20 but frames are 20 x 30"));
    request.*image = Image<float>{kShape, {1}};
    EXPECT_TRUE(Refuses(request, "but has 1 pixels"));
  }
}

TEST(PoniGeometryTest, FramesOrArraysGiveTheShapeThatAPoniLacks) {
  GeometryRequest request = PoniRequest(PoniText("Pilatus", "{}"));
  request.flat = Filled<float>({200, 3}, 1);
  const Geometry geometry = Build(request).geometry;
  EXPECT_EQ(geometry.shape, (FrameShape{200, 3}));
  EXPECT_EQ(Masked(geometry), 5 * 3);
  request.shape = {0, 3};
  EXPECT_TRUE(Refuses(request, "has no pixels"));
}

TEST(PoniGeometryTest, TakesUnbinnedFramesOnlyWhereNoMaskDependsOnIt) {
  GeometryRequest request = PoniRequest(PoniText("Perkin", R"({"max_shape": [20, 30]})"));
  request.shape = kShape;
  EXPECT_EQ(Build(request).geometry.shape, kShape);
  GeometryRequest unbinned = PoniRequest(PoniText("Perkin", R"({"max_shape": [4096, 4096]})"));
  unbinned.shape = FrameShape{4096, 4096};
  EXPECT_TRUE(Refuses(unbinned, "Perkin, binned 2 x 2, is 2048 x 2048"));
  PoniOf(request).text = PoniText("Pilatus", R"({"max_shape": [20, 30], "pixel1": 344e-6})");
  EXPECT_TRUE(Refuses(request, "Pilatus, binned 2 x 1, is 10 x 30"));
}

TEST(PoniGeometryTest, ABinnedPixelIsMaskedIfAnyPartOfItIs) {
  // Rows 195 to 211 are a gap, and the 407th row is left over.
  const PixelMap map = MapPixels(PoniText("Pilatus200k", R"({"binning": [2, 487]})")).value();
  std::vector<uint8_t> expected(203);
  std::fill(expected.begin() + 97, expected.begin() + 106, 1);
  EXPECT_EQ(map.mask, expected);
}

TEST(PoniGeometryTest, BadCorrectionsMaskTheirPixelsButLeaveTheAxis) {
  GeometryRequest request = PoniRequest();
  PoniOf(request).solid_angle = false;
  request.flat = Filled<float>(kShape, 2);
  request.absorption = Filled<float>(kShape, -0.25);
  request.dark = Filled<float>(kShape, 3);
  request.flat->pixels[599] = 0;  // The farthest pixel.
  request.flat->pixels[1] = kNan;
  request.absorption->pixels[2] = 3e38F;
  request.dark->pixels[3] = -kInfinity;
  const Geometry geometry = Build(request).geometry;
  ExpectSound(geometry);
  EXPECT_EQ(Masked(geometry), 4);
  EXPECT_EQ(geometry.normalization[0], -0.5);
  EXPECT_EQ(geometry.dark[0], 3);
  EXPECT_EQ(geometry.radial.centers, Build(PoniRequest()).geometry.radial.centers);

  request.flat = Filled<float>(kShape, 0);
  EXPECT_TRUE(Refuses(request, "the flat, absorption or normalization is zero"));
}

TEST(PoniGeometryTest, RecordsWhatWasApplied) {
  GeometryRequest request = GappedRequest();
  PoniOf(request).polarization_factor = 0;
  PoniOf(request).solid_angle = false;
  PoniOf(request).unit = "2th_deg";
  PoniOf(request).azimuth_bins = 4;
  const Geometry geometry = Build(request).geometry;
  EXPECT_EQ(geometry.provenance.detector, "Pilatus100k");
  EXPECT_EQ(geometry.provenance.wavelength, 1e-10);
  EXPECT_FALSE(geometry.provenance.solid_angle_applied);
  EXPECT_TRUE(geometry.provenance.polarization_applied);
  EXPECT_EQ(geometry.radial.unit, "2th_deg");
  EXPECT_EQ(geometry.azimuthal.value().unit, "chi_deg");
  EXPECT_TRUE(geometry.negative_markers);
}

TEST(PixelMapTest, GivesQAtEachCenter) {
  // The centres lie on the beam, and one distance from it: at 2 theta of 0 and of 45 degrees.
  const std::string text =
      "PixelSize1: 0.5\nPixelSize2: 0.5\nDistance: 0.5\nPoni1: 0.25\nPoni2: 0.25\n"
      "Wavelength: 1e-10\n";
  const PixelMap map = MapPixels(text, FrameShape{1, 2}).value();
  ASSERT_EQ(map.q.size(), 2);
  EXPECT_EQ(map.q[0], 0);
  EXPECT_NEAR(map.q[1], 40 * std::numbers::pi * std::sin(std::numbers::pi / 8), 1e-13);
  EXPECT_FALSE(MapPixels(text).ok());
}

}  // namespace
}  // namespace powderd
