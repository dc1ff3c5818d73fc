// Reads the description of a detector that pyFAI saves as a NeXus file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "powderd/geometry.h"

namespace powderd::formats {

struct NexusDetector {
  client::Shape shape{};  // Of the frames, which may be binned.
  double pixel1 = 0;      // In metres, likewise.
  double pixel2 = 0;
  uint32_t orientation = 0;  // 0 if it is not stated.
  client::Sensor sensor{};
  std::optional<double> dummy{};
  // These have that shape.
  std::optional<client::Image<client::PixelCorners>> corners{};
  std::optional<client::Image<uint8_t>> mask{};
  std::optional<client::Image<float>> dark{};
  std::optional<client::Image<float>> flat{};
};

// Takes the NXdetector of the latest entry, with the `binning` that it was saved with unless one is
// given. Adds the files that it read from to `files`. Errors name the file.
absl::StatusOr<NexusDetector> ReadNexusDetector(const std::string& path,
                                                std::optional<client::Shape> binning,
                                                std::vector<std::string>& files);

}  // namespace powderd::formats
