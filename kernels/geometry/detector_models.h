// The detectors that pyFAI knows by name.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/base/frame.h"

namespace powderd {

// What a pixel size other than the native one means.
enum class Sizing : uint8_t {
  kFree,    // Nothing: there is no native size.
  kBinned,  // Native pixels are joined.
  kPlate,   // An image plate is scanned in other steps.
  kFixed,   // It is not possible.
};

// A binning, and the pixel size that the maker states for it, which need not be an exact multiple.
struct BinningMode {
  uint32_t factor;
  double pixel;
};

// How the pixels are arranged.
enum class Design : uint8_t {
  kGrid,
  kChips,           // They are wider where two chips meet.
  kStackedModules,  // Likewise along a row, and rows of chips have a space between them.
  kArcOfModules,    // Modules of chips follow an arc along the columns.
  kCylinder,        // The rows are bent round the sample.
  kHexagons,
};

// What the detector's own mask covers.
enum class Masking : uint8_t {
  kNone,
  kGaps,  // Between modules, if there are any.
  kChipRims,
  kSplitPixels,  // A Jungfrau's wide pixels, once they have been shared out.
  kOutsideChips,
  kOutsideDisc,
  kOutsideSpline,  // What a spline displaces out of its valid region.
};

// A chip starts at each pair of these, other than 0.
struct ChipBlock {
  std::array<uint32_t, 6> rows;
  std::array<uint32_t, 4> columns;
};

// What the models of one design share. Pixel sizes are in metres.
struct DetectorFamily {
  double pixel1 = 0;  // Native; 0 if unknown.
  double pixel2 = pixel1;
  Sizing sizing = Sizing::kBinned;
  std::span<const BinningMode> modes = {};  // Empty if any binning goes.
  FrameShape module = {};                   // Empty if the sensor is of one piece.
  FrameShape gap = {};
  uint32_t seam_columns = 0;      // Masked down the middle of each module, where two crystals meet.
  bool negative_markers = false;  // Bad pixels read -1 and -2.
  bool takes_offsets = false;     // A PONI may name images that displace its pixels.
  Masking masking = Masking::kGaps;
  std::span<const ChipBlock> chips = {};
  Design design = Design::kGrid;
  double border = 1;          // The width of a pixel where two chips meet, in pixels.
  double module_spacing = 0;  // Between stacked modules, or from one to the next along an arc.
  double radius = 0;          // Of a cylinder.
  bool unoriented = false;    // pyFAI calibrates it as if it had no orientation.
};

struct DetectorModel {
  const char* name;  // pyFAI's class.
  const DetectorFamily* family;
  FrameShape shape = {};     // Unbinned; empty if the name does not tell.
  const char* aliases = "";  // Separated by commas.
  uint32_t default_binning = 1;
};

// The models live for ever.
std::span<const DetectorModel> DetectorModels();

// The model named "Detector", which has no properties of its own.
const DetectorModel& GenericDetectorModel();

// Ignores case, spaces, hyphens and underscores. Fails with Unimplemented for an unknown name.
absl::StatusOr<const DetectorModel*> FindDetectorModel(absl::string_view name);

}  // namespace powderd
