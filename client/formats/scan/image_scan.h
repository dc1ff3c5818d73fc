// The ScanReader of TIFF, CBF, EDF and NumPy files.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "client/formats/number_type.h"
#include "client/formats/scan/scan_names.h"
#include "client/formats/scan/scan_reader.h"

namespace powderd::formats {

// Of a type that the daemon has.
client::PixelType PixelTypeOf(NumberType type);
// A frame that is missing, if the status is NotFound, or else cannot be read.
StoredFrame Failed(uint64_t number, const absl::Status& status);

absl::StatusOr<std::unique_ptr<ScanReader>> OpenImageScan(const ScanRequest& request,
                                                          FoundFiles files);

}  // namespace powderd::formats
