// Follows the length prefixes of chunks. Each step depends on the one before, and would wait a
// microsecond for global memory. So a thread block streams the whole chunk through shared memory,
// where one of its threads walks.
#include "kernels/chunk/format.h"
#include "kernels/cuda/launch.h"

namespace powderd {
namespace {

constexpr uint32_t kThreads = 256;
constexpr uint32_t kLoads = 8;  // That a thread has in flight.
// With fewer registers than this allows, the walker would load a prefix in two steps.
constexpr uint32_t kBlocksPerMultiprocessor = 2;
// Windows overlap, so that each prefix lies wholly in one.
constexpr uint32_t kWindowStep = (kThreads * kLoads - 1) * sizeof(uint4);

__device__ __forceinline__ uint32_t BigEndianAt(const uint8_t* bytes) {
  static_assert(kBlockPrefixBytes == 4);
  return __byte_perm(__byte_perm(bytes[3], bytes[2], 0x40), __byte_perm(bytes[1], bytes[0], 0x40),
                     0x5410);
}

__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    WalkKernel(const __grid_constant__ RoundView round, uint32_t tail_bytes) {
  __shared__ uint4 window[kThreads * kLoads];
  const uint32_t frame = blockIdx.x;
  const FrameRef ref = round.frames[frame];
  if (ref.form != FrameForm::kBlocks) return;

  // Positions count from the aligned address before the chunk.
  const uint32_t skew = ref.offset % sizeof(uint4);
  const uint8_t* input = round.input + (ref.offset - skew);
  const uint32_t end = skew + ref.size;
  uint4 next[kLoads];
  const auto load = [&](uint32_t first) {
#pragma unroll
    for (uint32_t i = 0; i < kLoads; ++i) {
      const uint32_t at = first + (i * kThreads + threadIdx.x) * sizeof(uint4);
      next[i] = at < end ? __ldg(reinterpret_cast<const uint4*>(input + at)) : uint4{};
    }
  };
  load(0);

  uint32_t* starts = round.starts + frame * (round.blocks + 1);
  const uint32_t last_prefix = end - kBlockPrefixBytes;
  uint32_t position = skew + kChunkHeaderBytes;
  uint32_t block = 0;
  bool lost = false;
  bool done = false;
  for (uint32_t first = 0; !__syncthreads_or(done); first += kWindowStep) {
#pragma unroll
    for (uint32_t i = 0; i < kLoads; ++i) window[i * kThreads + threadIdx.x] = next[i];
    load(first + kWindowStep);
    __syncthreads();
    if (threadIdx.x != 0) continue;
    // No step waits for the check of a length. After a bad one, the walk still stays in the window.
    const uint32_t stop = min(kWindowStep, last_prefix + 1 - first);
    uint32_t at = position - first;
#pragma unroll 1
    for (; block < round.blocks && at < stop; ++block) {
      const uint32_t length = BigEndianAt(reinterpret_cast<const uint8_t*>(window) + at);
      starts[block] = first + at - skew;
      lost |= length - 1 >= last_prefix - first - at;
      at += kBlockPrefixBytes + length;
    }
    position = first + at;
    done = lost || block == round.blocks || position > last_prefix;
  }
  if (threadIdx.x != 0) return;
  starts[round.blocks] = position - skew;
  if (block == round.blocks && !lost && end - position == tail_bytes) return;
  round.frames[frame].form = FrameForm::kFailed;
  round.faults[frame] = kBadFraming;
}

}  // namespace

void WalkBlocks(const RoundView& round, uint32_t tail_bytes, cudaStream_t stream) {
  WalkKernel<<<round.frame_count, kThreads, 0, stream>>>(round, tail_bytes);
}

}  // namespace powderd
