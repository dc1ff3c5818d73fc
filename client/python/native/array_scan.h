// NumPy arrays as a scan, so that they get all that the frames of a file get.
#pragma once

#include "client/job/options.h"
#include "client/python/native/runtime.h"

namespace powderd::python {

// For a Content. `arrays` holds None, and C-ordered arrays of one shape and type: at least one.
// They are held until the result and all scans that it has opened are gone.
decltype(job::Content::scan) ScanOfArrays(const nb::list& arrays);

}  // namespace powderd::python
