// The kernel for LZ4 blocks that would keep one warp for too long.
#pragma once

#include <cstdint>

#include "kernels/cuda/launch.h"

namespace powderd {

// Like UnpackBlocks, but as wide_lz4.h describes.
void UnpackWideBlocks(const RoundView& round, const PackedBlock* blocks, uint32_t count,
                      cudaStream_t stream);

}  // namespace powderd
