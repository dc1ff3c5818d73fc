// Which of a file's datasets is the scan. The caller holds an Hdf5Lock.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/formats/hdf5/dataset_search.h"
#include "powderd/types.h"

namespace powderd::formats {

// Whether the dataset at `path` is a dark, flat, mask or table of the detector, by its own name or
// by a group that is named for nothing else. `dark_subtracted` is not, nor is
// `flat_plate_sample/data`.
bool IsAuxiliary(const std::string& path);

// FindDataset() for a scan, whose frames should have the geometry's `shape`.
absl::StatusOr<Found> FindScan(const Location& location, std::optional<client::Shape> shape,
                               FileSet* files);

}  // namespace powderd::formats
