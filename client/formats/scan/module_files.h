// Tells the files of a detector's modules, as a Lambda writes them, from files that follow in time.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/location.h"

namespace powderd::formats {

struct ModuleFiles {
  std::vector<Location> locations;  // In the order of their frames.
  uint32_t row = 0;                 // Of its first pixel, in the assembled frame.
  uint32_t column = 0;
};

// Empty unless the files have different translations in pixels. Fails if the modules' files do not
// belong together. The caller holds no Hdf5Lock.
absl::StatusOr<std::vector<ModuleFiles>> FindModules(std::vector<Location> locations);

}  // namespace powderd::formats
