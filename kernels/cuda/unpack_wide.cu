// Decodes LZ4 blocks into global memory, each with a whole thread block.
#include "kernels/cuda/unpack_block.h"
#include "kernels/cuda/unpack_wide.h"
#include "kernels/cuda/warp.cuh"
#include "kernels/cuda/wide_lz4.h"

namespace powderd {
namespace {

using wide_lz4::kThreads;

// Where there is room for two, one works while the other waits at a barrier.
#if __CUDA_ARCH__ == 700 || __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr uint32_t kBlocksPerMultiprocessor = 2;
#else
constexpr uint32_t kBlocksPerMultiprocessor = 1;
#endif

struct BlockTeam {
  __device__ __forceinline__ static uint32_t Thread() { return threadIdx.y * kLanes + Lane(); }

  template <typename Work>
  __device__ __forceinline__ static void Each(Work work) {
    work(Thread());
    __syncthreads();
  }

  template <typename Work>
  __device__ __forceinline__ static bool All(Work work) {
    return __syncthreads_and(work(Thread()));
  }

  __device__ __forceinline__ static void RunningSums(uint32_t* numbers) {
    __shared__ uint32_t totals[kThreads / kLanes];
    const uint32_t in_warp = WarpRunningSum(numbers[Thread()]);
    if (Lane() == kLanes - 1) totals[threadIdx.y] = in_warp;
    __syncthreads();
    const uint32_t before = WarpRunningSum(Lane() < threadIdx.y ? totals[Lane()] : 0);
    numbers[Thread()] = __shfl_sync(kAllLanes, before, kLanes - 1) + in_warp;
    __syncthreads();
  }
};

__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    WideKernel(const __grid_constant__ RoundView round, const PackedBlock* blocks) {
  __shared__ wide_lz4::Memory memory;
  const PackedBlock block = blocks[blockIdx.x];
  wide_lz4::Decoder<BlockTeam> decoder(memory, round.input + block.in_offset, block.in_size,
                                       round.unpacked + block.out_offset, block.out_size);
  if (decoder.Decode()) return;
  for (uint32_t i = BlockTeam::Thread(); i <= block.more_frames; i += kThreads) {
    atomicMax(round.faults + block.frame + i, kDeclined);
  }
}

}  // namespace

void UnpackWideBlocks(const RoundView& round, const PackedBlock* blocks, uint32_t count,
                      cudaStream_t stream) {
  WideKernel<<<count, dim3(kLanes, kThreads / kLanes), 0, stream>>>(round, blocks);
}

}  // namespace powderd
