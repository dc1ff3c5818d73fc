// The number that a detector gives each frame: NDArrayUniqueId, or NXdetector's sequence_number.
#pragma once

#include <cstdint>
#include <vector>

#include "client/formats/hdf5/links.h"

namespace powderd::formats {

// The ids of the first of a dataset's `frames`, or of all. An id of 0 may be one that was never
// written; those at the end are left out. `found` is as for ReadNearby(). The caller holds an
// Hdf5Lock.
std::vector<int64_t> ReadFrameIds(const Object& dataset, const Location& found, uint64_t frames,
                                  FileSet* files);

struct DroppedFrames {
  uint64_t before = 0;  // The stored frame that follows them.
  uint64_t count = 0;
};

// The frames that were taken but not stored, in order. A steady stride, a frame that came late, and
// a counter that restarts or jumps far are no loss.
std::vector<DroppedFrames> FindDroppedFrames(const std::vector<int64_t>& ids);

// The frames that were lost before each of several files, given the ids of each. There are none
// unless the count runs on without a gap from some file to the next, since files may be separate
// acquisitions, or unless they are known to be `one_acquisition`.
std::vector<uint64_t> FindDroppedBetween(const std::vector<std::vector<int64_t>>& files,
                                         bool one_acquisition);

}  // namespace powderd::formats
