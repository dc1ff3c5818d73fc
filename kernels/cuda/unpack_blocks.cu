// Decodes blocks into global memory, one a warp. Each warp spends most of its time waiting, so the
// rate comes from the thousands that run at once.
#include "kernels/cuda/launch.h"
#include "kernels/cuda/unpack_block.h"
#include "kernels/cuda/warp_team.cuh"

namespace powderd {
namespace {

// About what shared memory allows. Saying so holds the registers down to match.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr uint32_t kBlocksPerMultiprocessor = 24;
#else
constexpr uint32_t kBlocksPerMultiprocessor = 16;
#endif

__global__ void __launch_bounds__(kLanes, kBlocksPerMultiprocessor)
    UnpackKernel(const __grid_constant__ RoundView round, const PackedBlock* blocks) {
  __shared__ zstd::Tables<WarpTeam> tables;
  const PackedBlock block = blocks[blockIdx.x];
  WarpTeam team;
  if (UnpackBlock(team, tables, block, round.input, round.unpacked)) return;
  for (uint32_t i = Lane(); i <= block.more_frames; i += kLanes) {
    atomicMax(round.faults + block.frame + i, kDeclined);
  }
}

}  // namespace

void UnpackBlocks(const RoundView& round, const PackedBlock* blocks, uint32_t count,
                  cudaStream_t stream) {
  UnpackKernel<<<count, kLanes, 0, stream>>>(round, blocks);
}

}  // namespace powderd
