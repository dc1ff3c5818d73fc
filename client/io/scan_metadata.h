// What a scan's files say about its detector and its beamline.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/io/location.h"

namespace powderd::io {

// What one file has places for.
struct StackSize {
  uint64_t images = 0;
  uint64_t channels = 1;  // Frames in each image.
};

// Whatever the files do not give is empty.
struct ScanMetadata {
  std::string instrument_name{};
  std::string source_name{};
  std::string source_type{};
  std::string source_probe{};
  std::optional<double> saturation{};   // The largest valid pixel value.
  std::vector<Location> pixel_masks{};  // One for each of the scan's locations that has one.
};

}  // namespace powderd::io
