#include "kernels/geometry/poni.h"

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "kernels/geometry/digest.h"
#include "tests/kernels/geometry/requests.h"

namespace powderd {
namespace {

constexpr absl::StatusCode kUnimplemented = absl::StatusCode::kUnimplemented;

std::string Edited(const std::string& from, const std::string& to) {
  return absl::StrReplaceAll(PoniText(), {{from, to}});
}

std::string Utf16(const std::string& text, bool little_endian) {
  std::string wide = little_endian ? "\xFF\xFE" : "\xFE\xFF";
  for (const char c : text) wide += little_endian ? std::string{c, 0} : std::string{0, c};
  return wide;
}

TEST(PoniTest, ReadsEachValue) {
  const std::string config =
      R"({"PIXEL1": 3.44e-4, "orientation": 2, "max_shape": [5, 6], "module_size": [3, 4]})";
  std::vector<std::string> warnings;
  const Poni poni = ParsePoni(PoniText("pilatus 1m", config), warnings).value();
  EXPECT_EQ(std::vector({poni.distance, poni.poni1, poni.poni2, poni.rot1, poni.rot2, poni.rot3}),
            std::vector({0.01, 0.0007, 0.0012, 0.01, -0.02, 0.3}));
  EXPECT_EQ(poni.wavelength, 1e-10);
  EXPECT_STREQ(poni.detector.model->name, "Pilatus1M");
  EXPECT_EQ(poni.detector.pixel1, 3.44e-4);
  EXPECT_EQ(poni.detector.pixel2, std::nullopt);
  EXPECT_EQ(poni.detector.max_shape, (FrameShape{5, 6}));
  EXPECT_EQ(poni.detector.module_size, (FrameShape{3, 4}));
  EXPECT_EQ(poni.detector.orientation, 2U);
}

TEST(PoniTest, ReadsTheWaysThatPeopleSaveIt) {
  const std::string json = R"({"poni_version": 2.1, "detector": "Detector", "dist": 0.01,
      "detector_config": {"pixel1": 1e-4, "pixel2": "1e-4", "max_shape": [20.0, 30],
                          "splineFile": null, "orientation": 0},
      "poni1": 7e-4, "poni2": 0.0012, "rot1": 0.01, "rot2": -0.02, "rot3": 0.3,
      "Wavelength": 1e-10, "parallax": false})";
  const std::string version1 = "PixelSize1: 1e-4\nPixelSize2: 1e-4\nSplineFile: None\r\n";
  const std::string expected = GeometryName(Build(PoniRequest()).geometry);
  for (const std::string& text : {
           Edited("\n", "\r\n"),
           Edited("\n", "\r"),
           Edited("\n", " \t\n\n"),
           Edited("Distance", "dist"),
           Edited("poni_version: 2.1\n", ""),
           Edited("2.1", "3") + "Parallax: False",
           "\xEF\xBB\xBF" + Edited("poni_version: 2.1\n", ""),
           PoniText() + "Rot1: 3\n\xEF\xBB\xBFRot1: 0.01\n",
           PoniText() + " # Gr\xC3\xB6\xC3\x9F\xC2\xA0: 5\nImage: C:\\Zo\xEB\\\x80.edf\n",
           absl::AsciiStrToUpper(PoniText()),
           PoniText() + "# Distance: 5\n# Calibrant: \xB5LaB6\nno colon\nOperator: nobody\n",
           PoniText("Eiger4M", "{}") + "Distance: 3\n" + PoniText(),
           "SplineFile: old.spline\nDistance: 3\n" + PoniText(),
           version1 + kPlacement,
           "Detector: FReLoN\n" + version1 + kPlacement,
           json,
           "\xEF\xBB\xBF\n" + json,
           R"({"version": 5, "application": "pyfai-integrate", "poni": )" + json + "}",
       }) {
    SCOPED_TRACE(text);
    GeometryRequest request = PoniRequest(text);
    request.shape = kShape;
    const BuiltGeometry built = Build(request);
    EXPECT_EQ(GeometryName(built.geometry), expected);
    EXPECT_EQ(built.warnings, std::vector<std::string>());
  }
}

TEST(PoniTest, NamesTheWrongKey) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "empty"},
      {std::string("\x89HDF\r\n\0\0", 8), "not text"},
      {Utf16(PoniText(), true), "UTF-16; save it as UTF-8"},
      {Utf16(PoniText(), false), "UTF-16; save it as UTF-8"},
      {Edited("Rot1: ", "Rot1:\u00A0"), R"(line 7, "Rot1:\xc2\xa0\x30.01", has a no-break space)"},
      {Edited("Rot1:", "Rot1\u202F:"), "no-break space"},
      {Edited("Rot1:", "\xA0Rot1:"), "no-break space"},
      {"{\"dist\":\u00A0 0.1}", "that is a no-break space"},
      {std::string((1 << 20) + 1, '#'), "1048577 bytes"},
      {Edited("Distance: 0.01\n", ""), "Distance is missing"},
      {Edited("Distance: 0.01", "Distance: nan"), "Distance on line 4 is \"nan\""},
      {Edited("Distance: 0.01", "Distance: -1"),
       "Distance on line 4 is \"-1\" but must be positive"},
      {Edited("Distance: 0.01", "Distance: 0"), "Distance"},
      {Edited("Distance: 0.01", "Distance: 0,01"), "Distance"},
      {Edited("Distance: 0.01", "Distance: 0.01 # m"), "Distance"},
      {Edited("Distance: 0.01", "Distance:"), "Distance"},
      {Edited("0.0007", "1e999"), "Poni1"},
      {Edited("0.3", "\xFF"), R"(Rot3 on line 9 is "\xff")"},
      {Edited("1e-10", "-1e-10"), "Wavelength"},
      {Edited("1e-10", "0"), "q_nm^-1 needs a Wavelength"},
      {Edited("Wavelength: 1e-10", ""), "q_nm^-1 needs a Wavelength"},
      {Edited("2.1", "new"), "poni_version"},
      {Edited("Detector: Detector\n", ""), "Detector is missing"},
      {Edited("}", ""), "Detector_config: broken JSON"},
      {Edited("\"", "'"), "Detector_config: broken JSON at character 2"},
      {PoniText("Detector", "[1]"), "Detector_config: \"[1]\" is no JSON object"},
      {PoniText("Detector", "{\"a\":" + std::string(100000, '[')), "arrays and objects"},
      {Edited("\"pixel1\": 1e-4", "\"pixel1\": 1e999"), "too large"},
      {Edited("\"pixel1\": 1e-4", "\"pixel1\": 0"), "pixel1 is \"0\" but must be positive"},
      {Edited("\"pixel2\": 1e-4", "\"pixel2\": null"), "pixel2 is missing"},
      {Edited("[20, 30]", "[20]"), "max_shape"},
      {Edited("[20, 30]", "[20, 30, 1]"), "max_shape"},
      {Edited("[20, 30]", "[20, -30]"), "max_shape"},
      {Edited("[20, 30]", "[20.5, 30]"), "max_shape"},
      {Edited("[20, 30]", "[20, 4294967326]"), "max_shape"},
      {Edited("[20, 30]", "null"), "the shape of the frames is needed"},
      {Edited("}", ", \"orientation\": 5}"), "orientation is \"5\""},
      {Edited("}", ", \"binning\": 0}"), "binning"},
      {PoniText("Pilatus1M", R"({"pixel1": 172, "pixel2": 172})"), "larger than the whole"},
      {PoniText("MAR 165", R"({"binning": 5})"), "RayonixSx165 has no binning of 5"},
      {kPlacement, "PixelSize1 is missing"},
      {std::string("Detector: Eiger4M\nPixelSize1: 75e-6\n") + kPlacement, "PixelSize2 is missing"},
      {"// Mine\n{\"dist\": 0.1}", R"(has "// Mine\n" in front of it)"},
      {R"({"dist": 0.1, )", "PONI: broken JSON"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_TRUE(Refuses(PoniRequest(text), cause)) << text.substr(0, 300);
  }
}

TEST(PoniTest, PointsToPyfaiForWhatItCannotBuild) {
  const std::pair<std::string, std::string> cases[] = {
      {Edited("2.1", "3.1"), "poni_version 3.1"},
      {PoniText("Eiger3_4M", "{}"), "\"Eiger3_4M\" is unknown"},
  };
  for (const auto& [text, cause] : cases) {
    SCOPED_TRACE(text);
    EXPECT_TRUE(Refuses(PoniRequest(text), cause, kUnimplemented));
    EXPECT_TRUE(Refuses(PoniRequest(text), "`client.register(ai)`", kUnimplemented));
  }
}

TEST(PoniTest, OpensNoFileThatItNames) {
  const std::pair<std::string, std::string> cases[] = {
      {std::string("SplineFile: a.spline\nPixelSize1: None\n") + kPlacement, "a.spline"},
      {PoniText("FReLoN", R"({"splinefile": "c.spline"})"), "c.spline"},
      {PoniText("Pilatus1M", R"({"x_offset_file": "x.cbf", "y_offset_file": "y.cbf"})"), "x.cbf"},
      {std::string("Detector: Pilatus1M\nSplineFile: x.edf,y.edf\n") + kPlacement, "x.edf"},
      {PoniText("NexusDetector", R"({"filename": "d.h5"})"), "d.h5"},
      {PoniText("detector.h5", "{}"), "detector.h5"},
  };
  for (const auto& [text, file] : cases) {
    EXPECT_TRUE(Refuses(PoniRequest(text), file + "\", but the daemon opens no files")) << text;
  }
}

TEST(PoniTest, WarnsOfWhatPyfaiPassesOverInSilence) {
  const std::pair<std::string, std::string> cases[] = {
      {Edited("Rot1:", "Rot1 ="), "no Rot1"},
      {Edited("}", ", \"orientaton\": 2}"), "\"orientaton\""},
      {Edited("}", ", \"module_size\": [2, 2]}"), "\"module_size\""},
      {PoniText() + "PixelSize2: 2e-4\n", "PixelSize2"},
      {PoniText() + "Parallax: True\n", "names no sensor"},
  };
  for (const auto& [text, warning] : cases) EXPECT_TRUE(Warns(PoniRequest(text), warning)) << text;
}

TEST(PoniTest, RefusesWhatPyfaiWouldSilentlyGetWrong) {
  EXPECT_TRUE(Refuses(PoniRequest(Edited("Poni2:", "Poni2 =")), "Poni2 is missing"));
  EXPECT_TRUE(Refuses(PoniRequest(PoniText() + "Orientation: 2\n"), "inside Detector_config"));
  EXPECT_TRUE(Refuses(PoniRequest(PoniText() + "Parallax: yes\n"), "True or False"));
  EXPECT_TRUE(Refuses(PoniRequest(PoniText() + "SplineFile: b\n"), "counts only in version 1"));
  EXPECT_TRUE(Refuses(PoniRequest(PoniText("Eiger4M", R"({"splineFile": "b"})")),
                      "cannot go with Eiger4M"));
  EXPECT_TRUE(
      Refuses(PoniRequest(PoniText("Pilatus1M", R"({"y_offset_file": "y"})")), "both or neither"));
}

TEST(PoniTest, DamagedTextGivesAPrintableErrorOrASoundGeometry) {
  const char* const pieces[] = {"0",     "9",    "-",  ".",  "e",   "e30",
                                "e-300", "e300", "\"", "\n", "\xC3"};
  const char* const units[] = {"q_A^-1", "2th_deg", "r_mm", "d_A", "d*2_A^-2"};
  std::mt19937 random(1);
  int built_count = 0;
  for (int round = 0; round < 6000; ++round) {
    std::string text =
        round % 2 == 0 ? PoniText()
                       : PoniText("PilatusCdTe", R"({"pixel1": 0.000172, "max_shape": [20, 30], )"
                                                 R"("module_size": [9, 8], "binning": [1, 2]})");
    for (int edit = 0; edit < 2; ++edit) {
      const size_t digit = text.find_first_of("0123456789", random() % (text.size() - 8));
      text.replace(digit + random() % 2, random() % 2, pieces[random() % std::size(pieces)]);
    }
    GeometryRequest request = PoniRequest(text);
    PoniOf(request).unit = units[random() % std::size(units)];
    PoniOf(request).split = static_cast<Split>(random() % 3);
    if (random() % 2 == 0) PoniOf(request).azimuth_bins = 5;
    if (random() % 2 == 0) PoniOf(request).radial_range = {0.5, 20};
    const auto built = BuildGeometry(request, {.max_pixels = 10000});
    SCOPED_TRACE(text);
    if (built.ok()) {
      ++built_count;
      ExpectSound(built->geometry);
    } else {
      EXPECT_TRUE(std::ranges::all_of(built.status().message(), absl::ascii_isprint));
    }
  }
  EXPECT_GT(built_count, 400);
}

}  // namespace
}  // namespace powderd
