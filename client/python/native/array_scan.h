// NumPy arrays as a scan, so that they get all that the frames of a file get.
#pragma once

#include <memory>
#include <vector>

#include "client/formats/scan/scan_reader.h"
#include "client/job/options.h"
#include "client/python/native/runtime.h"

namespace powderd::python {

struct Frames {
  client::Shape shape;
  client::PixelType type{};
  bool doubles = false;                     // They are float64, and are sent as float32.
  std::vector<client::SharedBytes> pixels;  // With no owner for a missing frame.
};

// `arrays` holds None, and C-ordered arrays of one shape and type: at least one.
Frames HoldFrames(const nb::list& arrays);

// For a Content. `arrays` holds None, and C-ordered arrays of one shape and type: at least one.
// They are held until the result and all scans that it has opened are gone.
decltype(job::Content::scan) ScanOfArrays(const nb::list& arrays);

// `frames` must outlive it. Its name is the only location of `request`.
absl::StatusOr<std::unique_ptr<formats::ScanReader>> OpenArrayScan(
    const Frames& frames, const formats::ScanRequest& request);

}  // namespace powderd::python
