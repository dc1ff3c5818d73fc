// The frames of several detectors, positions or wavelengths, on one axis.
#pragma once

#include <memory>

#include "client/job/frame_source.h"

namespace powderd::job {

// Of the files that complete `options` name: a ScanSource, unless they are IsSeveral().
std::unique_ptr<FrameSource> SourceOfFiles(const Options& options);

}  // namespace powderd::job
