// Reads stored chunks into the memory from which a device takes them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"

namespace powderd::formats {

// The size of the reads that a file's file system asks for, or 0. Those on a network ask for
// megabytes, since each read may cost a round trip.
size_t BlockBytesOf(int descriptor);

// Fills `parts` in turn with the bytes from `offset` on. Thread-safe.
absl::Status ReadParts(int descriptor, uint64_t offset, std::span<const std::span<uint8_t>> parts,
                       size_t block_bytes = 0);

}  // namespace powderd::formats
