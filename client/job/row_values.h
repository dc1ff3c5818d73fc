// The metadata of a row, from that of its frames.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "client/formats/frame_values.h"
#include "client/formats/result/result_description.h"

namespace powderd::job {

// The mean over the row's frames that have a value, or the first one's text. Those that `failed`,
// in the order of the frames, count only if there is no other.
double RowValue(const formats::FrameValues& kept, const formats::ResultDescription& description,
                uint64_t row, std::span<const client::FrameError> failed = {});

// RowBatch::metadata.
std::vector<std::vector<double>> RowValues(std::span<const formats::FrameValues> kept,
                                           const formats::ResultDescription& description,
                                           const client::Results& results);

}  // namespace powderd::job
