#include "kernels/geometry/digest.h"

#include <set>

#include "tests/kernels/geometry/requests.h"

namespace powderd {
namespace {

TEST(DigestTest, ANameFollowsFromWhatWasBuiltAndNotFromHow) {
  const Geometry geometry = Build(PoniRequest()).geometry;
  GeometryRequest upload = MatrixRequest();
  upload.shape = geometry.shape;
  upload.normalization = Image<float>{geometry.shape, geometry.normalization};
  upload.source = MatrixSource{geometry.matrix,         10, {}, "q_nm^-1",
                               geometry.radial.centers, {}, {}, geometry.negative_markers,
                               geometry.provenance};
  const std::string name = GeometryName(geometry);
  EXPECT_EQ(GeometryName(Build(upload).geometry), name);
  EXPECT_EQ(name.size(), 32);
  EXPECT_EQ(name.find_first_not_of("0123456789abcdef"), std::string::npos);
}

TEST(DigestTest, EachFieldChangesTheName) {
  using Edit = void (*)(Geometry&);
  const Edit edits[] = {
      [](Geometry&) {},
      [](Geometry& g) { g.shape = {4, 1}; },
      [](Geometry& g) { g.radial.unit = "r_m"; },
      [](Geometry& g) { g.radial.centers[2] = 3; },
      [](Geometry& g) { g.azimuthal = Axis(); },
      [](Geometry& g) { g.matrix.column_starts[1] = 1; },
      [](Geometry& g) { g.matrix.bin_indices[4] = 1; },
      [](Geometry& g) { g.matrix.weights[4] = 1; },
      [](Geometry& g) { g.mask[1] = 0; },
      [](Geometry& g) { g.normalization.assign(4, 1); },
      [](Geometry& g) { g.dark.assign(4, 1); },
      [](Geometry& g) { g.negative_markers = !g.negative_markers; },
      [](Geometry& g) { g.dummy = Dummy(); },
      [](Geometry& g) { g.dummy = {0, 1}; },
      [](Geometry& g) { g.provenance.detector = "r_m"; },
      [](Geometry& g) { g.provenance.wavelength = 1; },
      [](Geometry& g) { g.provenance.solid_angle_applied = true; },
      [](Geometry& g) { g.provenance.polarization_applied = true; },
  };
  std::set<std::string> names;
  for (const Edit edit : edits) {
    Geometry geometry = Build(MatrixRequest()).geometry;
    edit(geometry);
    names.insert(GeometryName(geometry));
  }
  EXPECT_EQ(names.size(), std::size(edits));
}

TEST(DigestTest, EachFieldChangesTheKey) {
  using Edit = void (*)(GeometryRequest&);
  const Edit edits[] = {
      [](GeometryRequest&) {},
      [](GeometryRequest& r) { r.shape = kShape; },
      [](GeometryRequest& r) { r.mask = Filled<uint8_t>(kShape, 0); },
      [](GeometryRequest& r) { r.dark = Filled<float>(kShape, 1); },
      [](GeometryRequest& r) { r.flat = Filled<float>(kShape, 1); },
      [](GeometryRequest& r) { r.flat = Filled<float>({30, 20}, 1); },
      [](GeometryRequest& r) { r.absorption = Filled<float>(kShape, 1); },
      [](GeometryRequest& r) { r.normalization = Filled<float>(kShape, 1); },
      [](GeometryRequest& r) { PoniOf(r).text += "Rot1: 0"; },
      [](GeometryRequest& r) { PoniOf(r).bins = 11; },
      [](GeometryRequest& r) { PoniOf(r).unit = "q_A^-1"; },
      [](GeometryRequest& r) { PoniOf(r).split = Split::kFull; },
      [](GeometryRequest& r) { PoniOf(r).radial_range = {1, 2}; },
      [](GeometryRequest& r) { PoniOf(r).azimuth_range = {1, 2}; },
      [](GeometryRequest& r) { PoniOf(r).azimuth_bins = 1; },
      [](GeometryRequest& r) { PoniOf(r).solid_angle = false; },
      [](GeometryRequest& r) { PoniOf(r).polarization_factor = 0; },
      [](GeometryRequest& r) { PoniOf(r).mask_only = true; },
      [](GeometryRequest& r) { PoniOf(r).orientation = 2; },
      [](GeometryRequest& r) { PoniOf(r).wavelength = 1e-10; },
      [](GeometryRequest& r) { r = MatrixRequest(); },
      [](GeometryRequest& r) { MatrixOf(r = MatrixRequest()).matrix.weights[0] = 0; },
      [](GeometryRequest& r) { MatrixOf(r = MatrixRequest()).radial_axis = {1}; },
      [](GeometryRequest& r) { MatrixOf(r = MatrixRequest()).azimuthal_axis = {1}; },
      [](GeometryRequest& r) { MatrixOf(r = MatrixRequest()).dummy = Dummy(); },
  };
  std::set<std::string> keys;
  for (const Edit edit : edits) {
    GeometryRequest request = PoniRequest();
    edit(request);
    EXPECT_EQ(RequestKey(request), RequestKey(GeometryRequest(request)));
    keys.insert(RequestKey(request));
  }
  EXPECT_EQ(keys.size(), std::size(edits));
}

TEST(DigestTest, EveryPieceOfALargeArrayCounts) {
  GeometryRequest request = PoniRequest();
  request.mask = Filled<uint8_t>({1, (3 << 20) + 1}, 0);
  std::set<std::string> keys = {RequestKey(request)};
  for (const int at : {0, (1 << 20) - 1, 1 << 20, 2 << 20, 3 << 20}) {
    request.mask->pixels[at] = 1;
    EXPECT_TRUE(keys.insert(RequestKey(request)).second) << at;
    request.mask->pixels[at] = 0;
  }
}

}  // namespace
}  // namespace powderd
