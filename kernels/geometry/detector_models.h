// The detectors that pyFAI knows by name.
#pragma once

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

// What the models of one design share. Pixel sizes are in metres.
struct DetectorFamily {
  double pixel1 = 0;  // Native; 0 if unknown.
  double pixel2 = pixel1;
  Sizing sizing = Sizing::kBinned;
  std::span<const BinningMode> modes = {};  // Empty if any binning goes.
  FrameShape module = {};                   // Empty if the sensor is of one piece.
  FrameShape gap = {};
  uint32_t seam_columns = 0;      // Masked down the middle of each module, where two crystals meet.
  bool disc = false;              // The corners outside a disc are masked.
  bool negative_markers = false;  // Bad pixels read -1 and -2.
};

struct DetectorModel {
  const char* name;  // pyFAI's class.
  const DetectorFamily* family;
  FrameShape shape = {};     // Unbinned; empty if the name does not tell.
  const char* aliases = "";  // Separated by commas.
  uint32_t default_binning = 1;
};

// All uniform grids. The models live for ever.
std::span<const DetectorModel> DetectorModels();

// The model named "Detector", which has no properties of its own.
const DetectorModel& GenericDetectorModel();

// Ignores case, spaces, hyphens and underscores. Fails with Unimplemented for a detector that is
// unknown or not a uniform grid.
absl::StatusOr<const DetectorModel*> FindDetectorModel(absl::string_view name);

}  // namespace powderd
