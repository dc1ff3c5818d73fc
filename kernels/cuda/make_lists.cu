// Makes lists of the pixels that have been picked, in their order. A warp adds up the counts before
// its own, and writes the pixels' numbers from there. Then a thread makes each entry.
#include "kernels/cuda/frame_pass.h"
#include "kernels/cuda/warp.cuh"
#include "kernels/reduce/peaks.h"

namespace powderd {
namespace {

constexpr uint32_t kWarps = 8;
constexpr uint32_t kWarpUnits = 16;
constexpr uint32_t kEntryBlocks = 8;
constexpr uint32_t kEntryThreads = 128;

__global__ void __launch_bounds__(kLanes* kWarps)
    OrderKernel(const __grid_constant__ FramePass pass, uint32_t limit, uint32_t* found) {
  const uint32_t frame = blockIdx.y;
  const uint32_t first = (blockIdx.x * kWarps + Warp()) * kWarpUnits;
  if (first >= pass.units()) return;
  const uint32_t* counts = pass.counts + frame * pass.units();
  const uint32_t own =
      Lane() < kWarpUnits && first + Lane() < pass.units() ? counts[first + Lane()] : 0;
  const uint32_t busy = __ballot_sync(kAllLanes, own != 0);
  const bool is_last = first + kWarpUnits >= pass.units();
  if (busy == 0 && !is_last) return;
  // A tile has an even number of units.
  uint32_t before = 0;
#pragma unroll 8
  for (uint32_t i = Lane(); i < first / 2; i += kLanes) {
    const uint2 two = reinterpret_cast<const uint2*>(counts)[i];
    before += two.x + two.y;
  }
  before = WarpSum(before);
  if (const uint32_t all = before + WarpSum(own); is_last && Lane() == 0) found[frame] = all;

  const uint32_t* picked = pass.picked + size_t{frame} * pass.words();
  uint32_t* listed = pass.listed + size_t{frame} * pass.ListLength();
  for (uint32_t lanes = busy; lanes != 0 && before < limit; lanes &= lanes - 1) {
    const uint32_t word = (first + __ffs(lanes) - 1) * kLanes + Lane();
    uint32_t bits = picked[word];
    const uint32_t end = before + WarpRunningSum<uint32_t>(__popc(bits));
#pragma unroll 1
    for (uint32_t next = end - __popc(bits); next < min(end, limit); bits &= bits - 1) {
      listed[next++] = word * 32 + __ffs(bits) - 1;
    }
    before = __shfl_sync(kAllLanes, end, kLanes - 1);
  }
}

__device__ __forceinline__ void Describe(const FramePass& pass, uint32_t frame, uint32_t pixel,
                                         ListedPixel& entry) {
  entry = {pixel, pass.Frame(frame).Written(pixel)};
}

__device__ __forceinline__ void Describe(const FramePass& pass, uint32_t frame, uint32_t pixel,
                                         Peak& entry) {
  const Background* backgrounds = pass.backgrounds + frame * pass.reduction.plan.geometry.bins;
  PeakFinder(pass.reduction, pass.Frame(frame), backgrounds)
      .Find(pixel, pass.round.frames[frame].monitor, entry);
}

// The entries cross the link best as consecutive words, so they go by way of shared memory.
template <typename Listed>
__global__ void __launch_bounds__(kEntryThreads)
    EntryKernel(const __grid_constant__ FramePass pass, uint32_t limit, const ListTarget target) {
  constexpr uint32_t kWords = sizeof(Listed) / sizeof(uint32_t);
  __shared__ Listed entries[kEntryThreads];
  const uint32_t frame = blockIdx.y;
  const uint32_t count = min(target.found[frame], limit);
  const uint32_t* listed = pass.listed + size_t{frame} * pass.ListLength();
  auto* words = reinterpret_cast<uint32_t*>(target.entries + frame * target.stride);
  for (uint32_t first = blockIdx.x * kEntryThreads; first < count;
       first += kEntryBlocks * kEntryThreads) {
    const uint32_t some = min(count - first, kEntryThreads);
    if (threadIdx.x < some)
      Describe(pass, frame, listed[first + threadIdx.x], entries[threadIdx.x]);
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < some * kWords; i += kEntryThreads) {
      words[size_t{first} * kWords + i] = reinterpret_cast<const uint32_t*>(entries)[i];
    }
    __syncthreads();
  }
}

}  // namespace

void WriteLists(const FramePass& pass, ListKind kind, const ListTarget& target,
                cudaStream_t stream) {
  const uint32_t frames = pass.round.frame_count;
  const uint32_t limit = pass.reduction.plan.list_limits[kind];
  const dim3 grid((pass.units() - 1) / (kWarps * kWarpUnits) + 1, frames);
  OrderKernel<<<grid, dim3(kLanes, kWarps), 0, stream>>>(pass, limit, target.found);
  if (cudaPeekAtLastError() != cudaSuccess) return;
  const auto kernel = kind == kPixelList ? EntryKernel<ListedPixel> : EntryKernel<Peak>;
  kernel<<<dim3(kEntryBlocks, frames), kEntryThreads, 0, stream>>>(pass, limit, target);
}

}  // namespace powderd
