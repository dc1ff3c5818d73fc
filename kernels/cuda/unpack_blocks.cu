// Decodes blocks into global memory, one a warp. Each warp spends most of its time waiting, so the
// rate comes from the thousands that run at once.
#include "kernels/cuda/launch.h"
#include "kernels/cuda/unpack_block.h"
#include "kernels/cuda/warp_team.cuh"

namespace powderd {
namespace {

// Shared memory allows 20 on an H100, but no more than this may be asked of a T4.
constexpr uint32_t kBlocksPerMultiprocessor = 16;

__global__ void __launch_bounds__(kLanes, kBlocksPerMultiprocessor)
    UnpackKernel(const __grid_constant__ RoundView round, const PackedBlock* blocks) {
  __shared__ zstd::Tables tables;
  const PackedBlock block = blocks[blockIdx.x];
  WarpTeam team;
  if (!UnpackBlock(team, tables, block, round.input, round.unpacked) && Lane() == 0) {
    atomicMax(round.faults + block.frame, kDeclined);
  }
}

}  // namespace

void UnpackBlocks(const RoundView& round, const PackedBlock* blocks, uint32_t count,
                  cudaStream_t stream) {
  UnpackKernel<<<count, kLanes, 0, stream>>>(round, blocks);
}

}  // namespace powderd
