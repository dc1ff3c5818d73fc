// Reads the axes of a NeXus result back.
#pragma once

#include <cmath>

#include "absl/status/statusor.h"
#include "client/formats/hdf5/links.h"
#include "powderd/geometry.h"

namespace powderd::formats {

// Whether a number from a file is whole, and from 0 to `most`.
inline bool IsCount(double value, double most) {
  return value >= 0 && value <= most && value == std::floor(value);
}

// Of an entry with 1-D patterns or sectors, as far as text needs it. The caller holds an Hdf5Lock.
absl::StatusOr<client::Geometry> ReadStoredGeometry(const Object& entry);

}  // namespace powderd::formats
