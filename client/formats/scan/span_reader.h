// Reads stored chunks into the memory from which a device takes them.
#pragma once

#include <cstdint>
#include <span>

#include "absl/status/status.h"

namespace powderd::formats {

// Fills `parts` in turn with the bytes from `offset` on. Thread-safe.
absl::Status ReadParts(int descriptor, uint64_t offset, std::span<const std::span<uint8_t>> parts);

}  // namespace powderd::formats
