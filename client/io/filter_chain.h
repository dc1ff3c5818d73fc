// HDF5 never compares what its filters return with the size of a chunk. From one that is too short
// it goes on reading, and passes off whatever lies behind in memory as pixels.
#pragma once

#include <hdf5.h>

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"

namespace powderd::io {

struct Filter {
  H5Z_filter_t id = 0;
  std::vector<unsigned> values{};

  bool operator==(const Filter&) const = default;
};

// HDF5 decodes a whole chunk for any part of it, and a chunk may be far larger than its dataset.
// Fails with DataLoss if `chunk_bytes` is out of all proportion to the bytes that are `wanted`.
absl::Status CheckChunkProportion(uint64_t chunk_bytes, uint64_t wanted);

// Fails with DataLoss if `bytes` is not the `expected` size of a decoded chunk.
absl::Status CheckChunkSize(uint64_t bytes, uint64_t expected);

// The same for what `stored` decodes to. Bit i of `skipped` says that filter i was not applied.
// It knows gzip, shuffle, checksums, bitshuffle and LZ4, and has to trust any other filter.
absl::Status CheckDecodedSize(std::span<const Filter> filters, uint32_t skipped,
                              std::span<const uint8_t> stored, uint64_t expected);

}  // namespace powderd::io
