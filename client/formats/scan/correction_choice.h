// Which of a file's datasets holds its darks or its flats. Thread-safe.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/formats/location.h"
#include "powderd/types.h"

namespace powderd::formats {

// With the numbers of NXtomo's image_key.
enum class Correction : uint8_t { kFlat = 1, kDark = 2 };

inline const char* NameOf(Correction kind) { return kind == Correction::kDark ? "dark" : "flat"; }

// Of a dataset's path, or of a file's name without its ending.
bool IsNamedFor(Correction kind, const std::string& path);

struct CorrectionDataset {
  Location location{};
  bool stack = false;    // It is not one image.
  bool guessed = false;  // Neither the user nor its name says what it is.
};

// In an HDF5 file or group, takes the dataset that is named for its kind, or else the only single
// image, or else what would be the scan. `shape` is that of the frames.
absl::StatusOr<CorrectionDataset> FindCorrection(const Location& location, Correction kind,
                                                 std::optional<client::Shape> shape);

}  // namespace powderd::formats
