// The fields of NXdetector, NXmx, Dectris and areaDetector that change the meaning of a pixel. The
// caller holds an Hdf5Lock.
#pragma once

#include "client/io/scan_metadata.h"
#include "client/io/surroundings.h"

namespace powderd::io {

// Reads the small fields, and notes where the large ones are. What the scan's own file lacks comes
// from the files that its frames came from. `files` is as for Follow().
FileFields ReadFileFields(const Surroundings& around, const Found& scan, StackSize size,
                          FileSet* files);

}  // namespace powderd::io
