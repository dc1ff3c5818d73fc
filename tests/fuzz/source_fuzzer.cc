// All that comes with a PONI: axes, edges, sectors, the sensor and pixel corners. Input: a byte for
// each choice, in the order of the code. A choice that is not made, or a byte of 0, is the default.
#include <array>
#include <bit>
#include <limits>

#include "absl/strings/str_cat.h"
#include "tests/fuzz/geometry_checks.h"

namespace powderd::fuzz {
namespace {

constexpr FrameShape kShape{6, 9};
constexpr std::array kModels = {"Detector", "Jungfrau", "Xpad_flat", "Cirpad", "Rapid", "Pixirad1"};
constexpr std::array kUnits = {
    "q_nm^-1",          "2th_deg",        "r_mm",      "d_A",        "d*2_A^-2",
    "chi_deg",          "chi_rad",        "qip_nm^-1", "qoop_A^-1",  "qtot_A^-1",
    "chigi_deg",        "log(q.nm)_None", "qx_nm^-1",  "qxgi_nm^-1", "exit_angle_vert_deg",
    "arcsinh(q.A)_None"};

// One time in four, so that most requests are not refused.
bool Seldom(Input& input) { return input.Number(1) % 4 == 1; }

template <typename Choices>
auto Pick(Input& input, const Choices& choices) {
  return choices[input.Number(1) % choices.size()];
}

// Mostly a small multiple of `step`, and otherwise any bits at all.
double Real(Input& input, double step) {
  constexpr std::array kOdd = {std::numeric_limits<double>::quiet_NaN(),
                               std::numeric_limits<double>::infinity(), -1e300, 5e-324};
  const uint32_t byte = input.Number(1);
  if (byte < 250) return (byte - 50.0) * step;
  if (byte < 254) return kOdd[byte - 250];
  const uint64_t high = input.Number(4);
  return std::bit_cast<double>(high << 32 | input.Number(4));
}

Range RangeOf(Input& input, double step) { return {Real(input, step), Real(input, step)}; }

std::string PoniOf(Input& input) {
  const char* model = Pick(input, kModels);
  const uint32_t orientation = input.Number(1) % 5;
  const double rot1 = input.Number(1) / 40.0;
  const double poni1 = input.Number(1) * 5e-5;
  return absl::StrCat(
      "Detector: ", model, "\nDistance: 0.002\nPoni1: ", poni1, "\nPoni2: 0.00045\nRot1: ", rot1,
      "\nWavelength: 1e-10\nParallax: ", Seldom(input) ? "True" : "False", "\nDetector_config: ",
      R"({"pixel1": 1e-4, "pixel2": 1e-4, "max_shape": [6, 9], "module_size": [3, 3], )",
      R"("sensor": {"material": "Si", "thickness": 4.5e-4}, "orientation": )", orientation, "}");
}

void ChooseAxes(Input& input, PoniSource& source) {
  source.unit = Pick(input, kUnits);
  source.split = static_cast<Split>(input.Number(1) % 4);
  source.bins = 1 + input.Number(1) % 24;
  if (Seldom(input)) source.azimuth_bins = input.Number(1) % 8;
  if (Seldom(input)) source.spacing = Spacing::kLog;
  if (Seldom(input)) source.radial_range = RangeOf(input, 0.25);
  if (Seldom(input)) source.azimuth_range = RangeOf(input, 2);
  if (Seldom(input)) source.radial_unit = Pick(input, kUnits);
  if (Seldom(input)) source.azimuth_unit = Pick(input, kUnits);
  for (uint32_t i = Seldom(input) ? input.Number(1) % 8 : 0; i > 0; --i) {
    source.edges.push_back((source.edges.empty() ? 0 : source.edges.back()) + Real(input, 0.05));
  }
  for (uint32_t i = Seldom(input) ? input.Number(1) % 5 : 0; i > 0; --i) {
    source.sectors.push_back(RangeOf(input, 2));
  }
  if (Seldom(input)) source.incident_angle = Real(input, 0.5);
  if (Seldom(input)) source.tilt_angle = Real(input, 0.5);
  if (Seldom(input)) source.sample_orientation = input.Number(1) % 10;
  if (Seldom(input)) source.part = {RangeOf(input, 0.25), RangeOf(input, 2)};
}

void ChooseCorrections(Input& input, PoniSource& source) {
  if (Seldom(input)) {
    source.polarization_factor = Real(input, 0.005);
    source.polarization_offset = Real(input, 1.5);
  }
  source.efficiency = Seldom(input);
  if (Seldom(input)) source.sensor.material = Pick(input, std::array{"CdTe", "ge", "Lead"});
  if (Seldom(input)) source.sensor.thickness = Real(input, 1e-5);
  if (Seldom(input)) source.sensor.attenuation = Real(input, 100);
  if (Seldom(input)) source.wavelength = Real(input, 1e-12);
}

// A grid, with some of its numbers replaced.
Image<PixelCorners> CornersOf(Input& input) {
  Image<PixelCorners> corners{kShape, {}};
  for (uint32_t row = 0; row < kShape.rows; ++row) {
    for (uint32_t column = 0; column < kShape.columns; ++column) {
      const float y = 1e-4F * static_cast<float>(row);
      const float x = 1e-4F * static_cast<float>(column);
      corners.pixels.push_back(
          {0, y, x, 0, y + 1e-4F, x, 0, y + 1e-4F, x + 1e-4F, 0, y, x + 1e-4F});
    }
  }
  while (!input.rest().empty()) {
    PixelCorners& pixel = corners.pixels[input.Number(1) % corners.pixels.size()];
    float& value = pixel[input.Number(1) % pixel.size()];
    value = Seldom(input) ? std::bit_cast<float>(input.Number(4))
                          : (static_cast<float>(input.Number(1)) - 50) * 5e-5F;
  }
  return corners;
}

void Test(Input input) {
  GeometryRequest request;
  auto& source = request.source.emplace<PoniSource>();
  source.text = PoniOf(input);
  ChooseAxes(input, source);
  ChooseCorrections(input, source);
  if (input.Number(1) % 2 == 1) request.corners = CornersOf(input);
  if (const auto spans = MeasureSpans(request, kSmallLimits); !spans.ok()) {
    CheckRefusal(spans.status());
  }
  BuildAndCheck(std::move(request));
}

}  // namespace
}  // namespace powderd::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  powderd::fuzz::Test({data, size});
  return 0;
}
