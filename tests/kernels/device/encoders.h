// Chunks in the encodings that are not standard, by liblz4 and libzstd.
#pragma once

#include <cstdint>
#include <vector>

#include "tests/kernels/device/harness.h"

namespace powderd::test {

// The chunk of Compress, with zstd for LZ4. A GPU declines the blocks that have a checksum.
Frame WithZstd(const std::vector<double>& pixels, PixelType type, uint32_t block_pixels,
               bool checksum);
Frame AsLz4Block(const Bytes& pixels);
// Every other block is stored as it is.
Frame AsFilter32004(const Bytes& pixels, size_t block_bytes);
// Shuffled, but not compressed.
Frame AsPlanes(const Bytes& pixels, PixelType type, size_t block_bytes);

}  // namespace powderd::test
