#include "kernels/geometry/detector_models.h"

#include <numbers>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "kernels/geometry/refusals.h"

namespace powderd {
namespace {

constexpr DetectorFamily Dectris(double pixel, FrameShape module, FrameShape gap,
                                 uint32_t seam_columns = 0) {
  return {.pixel1 = pixel,
          .module = module,
          .gap = gap,
          .seam_columns = seam_columns,
          .negative_markers = true};
}

constexpr DetectorFamily Pilatus(uint32_t seam_columns) {
  DetectorFamily family = Dectris(172e-6, {195, 487}, {17, 7}, seam_columns);
  family.takes_offsets = true;
  return family;
}

constexpr DetectorFamily Rayonix(std::span<const BinningMode> modes,
                                 Masking masking = Masking::kNone) {
  return {.pixel1 = modes.front().pixel, .modes = modes, .masking = masking};
}

constexpr DetectorFamily JungfrauChips(FrameShape chip, Masking masking,
                                       std::span<const ChipBlock> chips = {}) {
  return {.pixel1 = 75e-6,
          .module = chip,
          .masking = masking,
          .chips = chips,
          .design = Design::kChips,
          .border = 2};
}

constexpr DetectorFamily Xpad(FrameShape chip, Design design, double module_spacing = 0) {
  return {.pixel1 = 130e-6,
          .module = chip,
          .masking = Masking::kChipRims,
          .design = design,
          .border = 2.5,
          .module_spacing = module_spacing,
          .unoriented = true};
}

constexpr DetectorFamily Cylinder(double pixel, double radius) {
  return {.pixel1 = pixel, .design = Design::kCylinder, .radius = radius};
}

constexpr DetectorFamily kEiger = Dectris(75e-6, {514, 1030}, {37, 10});
constexpr DetectorFamily kEiger2 = Dectris(75e-6, {512, 1028}, {38, 12});
constexpr DetectorFamily kEiger2CdTe = Dectris(75e-6, {512, 1028}, {38, 12}, 2);
constexpr DetectorFamily kPilatus = Pilatus(0);
constexpr DetectorFamily kPilatusCdTe = Pilatus(3);
constexpr DetectorFamily kPilatus4 = Dectris(150e-6, {255, 513}, {20, 7});
constexpr DetectorFamily kPilatus4CdTe = Dectris(150e-6, {255, 513}, {20, 7}, 1);
// Its negative values are noise.
constexpr DetectorFamily kJungfrau = {.pixel1 = 75e-6, .module = {514, 1030}, .gap = {36, 8}};
// pyFAI gives Lambda detectors the dummy value 0, but their zeros are counts.
constexpr DetectorFamily kMedipix = {.pixel1 = 55e-6, .module = {256, 256}, .gap = {4, 4}};

constexpr DetectorFamily kGeneric = {.sizing = Sizing::kFree};
constexpr DetectorFamily kFrelon = {
    .pixel1 = 50e-6, .sizing = Sizing::kFixed, .masking = Masking::kOutsideSpline};
constexpr DetectorFamily kMar345 = {
    .pixel1 = 100e-6, .sizing = Sizing::kPlate, .masking = Masking::kOutsideDisc};
constexpr DetectorFamily kMythen = {.pixel1 = 8e-3, .pixel2 = 50e-6};

// A plain grid, with its pixel size in nanometres.
template <int kNanometres>
constexpr DetectorFamily kGrid = {.pixel1 = kNanometres / 1e9};

// clang-format off
constexpr BinningMode kModes133[] = {{1, 32e-6}, {2, 64e-6}, {4, 128e-6}, {8, 256e-6}};
constexpr BinningMode kModes165[] = {
    {1, 39.5e-6}, {2, 79e-6}, {3, 118.616e-6}, {4, 158e-6}, {8, 316e-6}};
constexpr BinningMode kModes200[] = {
    {1, 48e-6}, {2, 96e-6}, {3, 144e-6}, {4, 192e-6}, {8, 384e-6}};
constexpr BinningMode kModes225[] = {
    {1, 36.621e-6}, {2, 73.242e-6}, {3, 109.971e-6}, {4, 146.484e-6}, {8, 292.969e-6}};
constexpr BinningMode kModes325[] = {
    {1, 39.673e-6}, {2, 79.346e-6}, {3, 119.135e-6}, {4, 158.691e-6}, {8, 317.383e-6}};
constexpr BinningMode kModes30Hs[] = {
    {1, 15.625e-6}, {2, 31.25e-6}, {3, 46.875e-6}, {4, 62.5e-6}, {5, 78.125e-6},
    {6, 93.75e-6}, {8, 125e-6}, {10, 156.25e-6}};
constexpr BinningMode kModes170Hs[] = {
    {1, 44.2708e-6}, {2, 88.5417e-6}, {3, 132.8125e-6}, {4, 177.0833e-6}, {5, 221.3542e-6},
    {6, 265.625e-6}, {8, 354.1667e-6}, {10, 442.7083e-6}};
constexpr BinningMode kModes225Hs[] = {
    {1, 39.0625e-6}, {2, 78.125e-6}, {3, 117.1875e-6}, {4, 156.25e-6}, {5, 195.3125e-6},
    {6, 234.375e-6}, {8, 312.5e-6}, {10, 390.625e-6}};
// clang-format on

constexpr DetectorFamily kRayonix133 = Rayonix(kModes133, Masking::kOutsideDisc);
constexpr DetectorFamily kRayonix165 = Rayonix(kModes165, Masking::kOutsideDisc);
constexpr DetectorFamily kRayonix200 = Rayonix(kModes200);
constexpr DetectorFamily kRayonix225 = Rayonix(kModes225);
constexpr DetectorFamily kRayonix325 = Rayonix(kModes325);
constexpr DetectorFamily kRayonix30Hs = Rayonix(kModes30Hs);
constexpr DetectorFamily kRayonix170Hs = Rayonix(kModes170Hs);
constexpr DetectorFamily kRayonix225Hs = Rayonix(kModes225Hs);

constexpr ChipBlock kJungfrau8MChips[] = {
    {{597, 856, 1114, 1372}, {69, 328}},
    {{1, 259, 550, 809, 1100, 1359}, {607, 866, 1124, 1382}},
    {{69, 328, 619, 878, 1169, 1428}, {1646, 1905, 2163, 2421}},
    {{667, 926, 1185, 1442}, {2698, 2957}},
    {{1636, 1895, 2153, 2411}, {1, 259}},
    {{1650, 1909, 2200, 2459, 2750, 3009}, {538, 797, 1055, 1313}},
    {{1719, 1978, 2269, 2528, 2819, 3078}, {1577, 1836, 2094, 2352}},
    {{1706, 1965, 2223, 2481}, {2629, 2888}},
};

constexpr DetectorFamily kJungfrauRaw = JungfrauChips({256, 256}, Masking::kNone);
constexpr DetectorFamily kJungfrau8M =
    JungfrauChips({256, 256}, Masking::kOutsideChips, kJungfrau8MChips);
constexpr DetectorFamily kJungfrau16M = JungfrauChips({514, 1030}, Masking::kSplitPixels);
constexpr DetectorFamily kXpad = Xpad({120, 80}, Design::kChips);
constexpr DetectorFamily kXpadUpright = Xpad({80, 120}, Design::kChips);
constexpr DetectorFamily kXpadFlat = Xpad({120, 80}, Design::kStackedModules, 3.57e-3);
constexpr DetectorFamily kCirpad = Xpad({80, 120}, Design::kArcOfModules, 598 * 130e-6);
constexpr DetectorFamily kAarhus = Cylinder(24.893e-6, 0.29989);
constexpr DetectorFamily kRapid = Cylinder(100e-6, 0.12726);
constexpr DetectorFamily kPixirad = {.pixel1 = 30e-6 * std::numbers::sqrt3,
                                     .pixel2 = 60e-6,
                                     .sizing = Sizing::kFree,
                                     .design = Design::kHexagons};

constexpr DetectorModel kModels[] = {
    {"Detector", &kGeneric},

    {"Eiger", &kEiger},
    {"Eiger500k", &kEiger, {514, 1030}},
    {"Eiger1M", &kEiger, {1065, 1030}},
    {"Eiger4M", &kEiger, {2167, 2070}},
    {"Eiger9M", &kEiger, {3269, 3110}},
    {"Eiger16M", &kEiger, {4371, 4150}},
    {"Eiger2", &kEiger2},
    {"Eiger2_250k", &kEiger2, {512, 512}},
    {"Eiger2_500k", &kEiger2, {512, 1028}},
    {"Eiger2_1M", &kEiger2, {1062, 1028}},
    {"Eiger2_1MW", &kEiger2, {512, 2068}},
    {"Eiger2_2MW", &kEiger2, {512, 4148}},
    {"Eiger2_4M", &kEiger2, {2162, 2068}},
    {"Eiger2_9M", &kEiger2, {3262, 3108}},
    {"Eiger2_16M", &kEiger2, {4362, 4148}},
    {"Eiger2CdTe", &kEiger2CdTe},
    {"Eiger2CdTe_500k", &kEiger2CdTe, {512, 1028}},
    {"Eiger2CdTe_1M", &kEiger2CdTe, {1062, 1028}},
    {"Eiger2CdTe_1MW", &kEiger2CdTe, {512, 2068}},
    {"Eiger2CdTe_2MW", &kEiger2CdTe, {512, 4148}},
    {"Eiger2CdTe_4M", &kEiger2CdTe, {2162, 2068}},
    {"Eiger2CdTe_9M", &kEiger2CdTe, {3262, 3108}},
    {"Eiger2CdTe_16M", &kEiger2CdTe, {4362, 4148}},

    {"Pilatus", &kPilatus},
    {"Pilatus100k", &kPilatus, {195, 487}},
    {"Pilatus200k", &kPilatus, {407, 487}},
    {"Pilatus300k", &kPilatus, {619, 487}},
    {"Pilatus300kw", &kPilatus, {195, 1475}},
    {"Pilatus900k", &kPilatus, {619, 1475}},
    {"Pilatus1M", &kPilatus, {1043, 981}},
    {"Pilatus2M", &kPilatus, {1679, 1475}},
    {"Pilatus6M", &kPilatus, {2527, 2463}},
    {"PilatusCdTe", &kPilatusCdTe},
    {"PilatusCdTe300k", &kPilatusCdTe, {619, 487}},
    {"PilatusCdTe300kw", &kPilatusCdTe, {195, 1475}},
    {"PilatusCdTe900kw", &kPilatusCdTe, {195, 4439}},
    {"PilatusCdTe1M", &kPilatusCdTe, {1043, 981}},
    {"PilatusCdTe2M", &kPilatusCdTe, {1679, 1475}},
    {"Pilatus4", &kPilatus4},
    {"Pilatus4_260k", &kPilatus4, {530, 513}},
    {"Pilatus4_260kw", &kPilatus4, {255, 1033}},
    {"Pilatus4_1M", &kPilatus4, {1080, 1033}},
    {"Pilatus4_2M", &kPilatus4, {1630, 1553}},
    {"Pilatus4_4M", &kPilatus4, {2180, 2073}},
    {"Pilatus4_CdTe", &kPilatus4CdTe},
    {"Pilatus4_CdTe_260k", &kPilatus4CdTe, {530, 513}},
    {"Pilatus4_CdTe_260kw", &kPilatus4CdTe, {255, 1033}},
    {"Pilatus4_CdTe_1M", &kPilatus4CdTe, {1080, 1033}},
    {"Pilatus4_CdTe_2M", &kPilatus4CdTe, {1630, 1553}},
    {"Pilatus4_CdTe_4M", &kPilatus4CdTe, {2180, 2073}},
    {"Mythen", &kMythen, {1, 1280}, "Mythen 1280"},

    {"Jungfrau1M", &kJungfrau, {1064, 1030}},
    {"Jungfrau4M", &kJungfrau, {2164, 2068}},
    {"Jungfrau", &kJungfrauRaw, {512, 1024}, "Jungfrau 500k"},
    {"Jungfrau8M", &kJungfrau8M, {3333, 3212}},
    {"Jungfrau_16M_cor", &kJungfrau16M, {16448, 1030}},

    {"ImXPadS10", &kXpad, {120, 80}},
    {"ImXPadS70", &kXpad, {120, 560}},
    {"ImXPadS70V", &kXpadUpright, {560, 120}},
    {"ImXPadS140", &kXpad, {240, 560}},
    {"Xpad_flat", &kXpadFlat, {960, 560}, "Xpad S540 flat, d5"},
    {"Cirpad", &kCirpad, {11200, 120}, "XCirpad"},
    {"Pixirad1", &kPixirad, {476, 512}},
    {"Pixirad2", &kPixirad, {476, 1024}},
    {"Pixirad4", &kPixirad, {476, 2048}},
    {"Pixirad8", &kPixirad, {476, 4096}},
    {"Aarhus", &kAarhus, {1000, 16000}},
    {"Rapid", &kRapid, {2560, 4700}, "RapidII"},

    {"Lambda60k", &kMedipix, {256, 256}},
    {"Lambda250k", &kMedipix, {516, 516}},
    {"Lambda750k", &kMedipix, {516, 1556}},
    {"Lambda2M", &kMedipix, {1556, 1556}},
    {"Lambda7M5", &kMedipix, {2596, 2596}, "Lambda 7.5M"},
    {"Lambda9M", &kGrid<55'000>, {3868, 3227}},
    {"Lambda10M", &kMedipix, {2596, 4676}},
    {"Maxipix", &kMedipix, {256, 256}, "Maxipix 1x1"},
    {"Maxipix2x2", &kMedipix, {516, 516}},
    {"Maxipix5x1", &kMedipix, {256, 1296}},

    {"Rayonix133", &kRayonix133, {4096, 4096}, "MAR 133", 2},
    {"RayonixSx165", &kRayonix165, {4096, 4096}, "MAR 165"},
    {"RayonixSx200", &kRayonix200, {4096, 4096}},
    {"RayonixMx225", &kRayonix225, {6144, 6144}, "MAR 225", 2},
    {"RayonixMx300", &kRayonix225, {8192, 8192}, "MAR 300", 2},
    {"RayonixMx325", &kRayonix325, {8192, 8192}, "", 2},
    {"RayonixSx30hs", &kRayonix30Hs, {1920, 1920}},
    {"RayonixSx85hs", &kRayonix170Hs, {1920, 1920}},
    {"RayonixLx170", &kRayonix170Hs, {1920, 3840}, "Rayonix LX170 HS"},
    {"RayonixMx170", &kRayonix170Hs, {3840, 3840}, "Rayonix MX170 HS"},
    {"RayonixLx255", &kRayonix170Hs, {1920, 5760}, "Rayonix LX255 HS, Rayonix LX225 HS"},
    {"RayonixMx340hs", &kRayonix170Hs, {7680, 7680}, "", 2},
    {"RayonixMx425hs", &kRayonix170Hs, {9600, 9600}},
    {"RayonixMx225hs", &kRayonix225Hs, {5760, 5760}, "", 2},
    {"RayonixMx300hs", &kRayonix225Hs, {7680, 7680}, "", 2},
    {"Mar345", &kMar345, {3450, 3450}, "Mar3450"},
    {"Mar555", &kGrid<139'000>, {3072, 2560}},

    {"ADSC_Q4", &kGrid<51'000>, {2304, 2304}, "Quantum 4"},
    {"ADSC_Q210", &kGrid<51'000>, {4096, 4096}, "Quantum 210"},
    {"ADSC_Q270", &kGrid<51'000>, {4168, 4168}, "Quantum 270"},
    {"ADSC_Q315", &kGrid<51'000>, {6144, 6144}, "Quantum 315"},
    {"HF_130K", &kGrid<150'000>, {256, 512}},
    {"HF_262k", &kGrid<150'000>, {512, 512}},
    {"HF_1M", &kGrid<150'000>, {1024, 1024}},
    {"HF_2M", &kGrid<150'000>, {1536, 1536}, "HF-2.4M"},
    {"HF_4M", &kGrid<150'000>, {2048, 2048}},
    {"HF_9M", &kGrid<150'000>, {3072, 3072}, "HF-9.4M"},

    {"Apex2", &kGrid<120'000>, {1024, 1024}, "ApexII, Bruker"},
    {"Basler", &kGrid<3'750>, {966, 1296}, "aca1300"},
    {"Dexela2923", &kGrid<75'000>, {3888, 3072}},
    {"Fairchild", &kGrid<15'000>, {4096, 4096}, "Condor, Fairchild Condor 486:90"},
    {"FReLoN", &kFrelon, {2048, 2048}},
    {"Perkin", &kGrid<100'000>, {4096, 4096}, "Perkin detector, Perkin Elmer", 2},
    {"Pixium",
     &kGrid<154'000>,
     {1910, 2480},
     "Pixium 4700, Pixium 4700 detector, Thales Electronics",
     2},
    {"RaspberryPi5M", &kGrid<1'400>, {1944, 2592}, "Picam v1"},
    {"RaspberryPi8M", &kGrid<1'120>, {2464, 3280}, "Picam v2"},
    {"RaspberryPi12M", &kGrid<1'550>, {3040, 4056}, "Picam HQ"},
    {"Titan", &kGrid<60'000>, {2048, 2048}, "Titan 2k x 2k, OXD Titan, Agilent Titan"},
};

// One spelling for all of a name's variants. "CdTe" may stand before or after the size.
std::string Canonical(absl::string_view name) {
  std::string text = absl::AsciiStrToLower(name);
  absl::StrReplaceAll({{" ", ""}, {"_", ""}, {"-", ""}}, &text);
  if (absl::StrReplaceAll({{"cdte", ""}}, &text) > 0) text += "cdte";
  return text;
}

bool IsAmong(const std::string& canonical, absl::string_view names) {
  for (const absl::string_view name : absl::StrSplit(names, ',', absl::SkipEmpty())) {
    if (Canonical(name) == canonical) return true;
  }
  return false;
}

}  // namespace

std::span<const DetectorModel> DetectorModels() { return kModels; }

const DetectorModel& GenericDetectorModel() { return kModels[0]; }

absl::StatusOr<const DetectorModel*> FindDetectorModel(absl::string_view name) {
  const std::string canonical = Canonical(name);
  for (const DetectorModel& model : kModels) {
    if (IsAmong(canonical, model.name) || IsAmong(canonical, model.aliases)) return &model;
  }
  return absl::UnimplementedError(
      absl::StrCat("the detector ", Quoted(name),
                   " is unknown; for a plain grid, name it \"Detector\" and give its pixel1 and "
                   "pixel2, and for a "
                   "class of your own pass pyFAI's integrator to `client.register(ai)` in Python"));
}

}  // namespace powderd
