// NXtomo stores darks and flats among the frames, and marks them in `image_key`.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "client/io/frame_range.h"
#include "client/io/surroundings.h"

namespace powderd::io {

struct ScanLayout;

// A key for each of `images`, which is 0 for one of the sample. Empty if all are. The caller holds
// an Hdf5Lock.
std::vector<uint8_t> ReadImageKeys(const Found& scan, const Surroundings& around, uint64_t images,
                                   FileSet* files);

// Refuses a selection with frames that are not of the sample.
absl::Status CheckImageKeys(const ScanLayout& layout, const FrameSelection& selection);

}  // namespace powderd::io
