// What was recorded beside the frames, such as a temperature or the name of a file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace powderd::formats {

// Those of every scan that has them.
inline constexpr char kFileField[] = "file";          // The source's name, without its folder.
inline constexpr char kTimeField[] = "time";          // In seconds.
inline constexpr char kExposureField[] = "exposure";  // Likewise.

// A value is a number, or else a place in `texts`. It is NaN where none was recorded.
struct MetadataField {
  std::string name{};  // Not empty, and fit to be a name in an HDF5 group.
  std::string units{};
  std::vector<std::string> texts{};  // All differ. Empty for a field of numbers.
  std::optional<double> constant{};  // The value of all frames, which then have none of their own.
  bool asked = false;                // The user has named it.
};

struct FrameValues {
  MetadataField field{};
  std::vector<double> values{};

  double operator[](uint64_t index) const {
    return field.constant ? *field.constant : values[index];
  }
};

}  // namespace powderd::formats
