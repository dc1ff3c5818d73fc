// Feeds a stream with the frames of a scan.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "client/cli/integrate_inputs.h"
#include "powderd/stream.h"

namespace powderd::cli {

// Sends the selected frames in order, from place `first` of the selection on. A frame's id is its
// number in the scan. The caller finishes the stream.
absl::Status SendScan(const IntegrateInputs& inputs, uint64_t first, client::Stream& stream);

}  // namespace powderd::cli
