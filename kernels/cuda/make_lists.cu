// Lists are made in two steps, so that their order is fixed. The first picks pixels, and counts
// them by unit. In the second, each warp adds up the counts before its own, and writes from there.
#include "kernels/cuda/frame_pass.h"
#include "kernels/cuda/warp.cuh"
#include "kernels/reduce/peaks.h"

namespace powderd {
namespace {

constexpr uint32_t kWarps = 4;
constexpr uint32_t kCopyBlocks = 4;
constexpr uint32_t kCopyThreads = 256;

struct FramePeaks {
  __device__ FramePeaks(const FramePass& pass, uint32_t frame)
      : decoded(pass.Frame(frame)),
        monitor(pass.round.frames[frame].monitor),
        finder(pass.reduction, decoded,
               pass.backgrounds + frame * pass.reduction.plan.geometry.bins) {}

  const DecodedFrame decoded;
  const double monitor;
  const PeakFinder<DecodedFrame> finder;
};

// A warp takes a unit. Frames run fastest, so that they share the reading of the radii.
__global__ void __launch_bounds__(kLanes* kWarps)
    PeakKernel(const __grid_constant__ FramePass pass) {
  const uint32_t job = blockIdx.x * kWarps + Warp();
  const uint32_t frame = job % pass.round.frame_count;
  const uint32_t unit = job / pass.round.frame_count;
  if (unit >= pass.units()) return;
  const uint32_t word = unit * kLanes + Lane();
  uint32_t picked = 0;
  if (!pass.Failed(frame)) {
    const FramePeaks peaks(pass, frame);
    uint32_t candidates = 0;
    if (peaks.decoded.dim && pass.reduction.dark_zeros) {
      candidates = peaks.decoded.lit[word];
    } else {
      // Neighbouring lanes look at neighbouring pixels, and hand the few strong ones on.
      const uint32_t keep = pass.reduction.plan.geometry.keep[word];
#pragma unroll 4
      for (uint32_t lane = 0; lane < kLanes; ++lane) {
        const bool kept = (__shfl_sync(kAllLanes, keep, lane) >> Lane() & 1) != 0;
        const uint32_t strong = __ballot_sync(
            kAllLanes, kept && peaks.finder.IsStrong(unit * kUnitPixels + lane * 32 + Lane()));
        if (lane == Lane()) candidates = strong;
      }
    }
    for (; candidates != 0; candidates &= candidates - 1) {
      const uint32_t bit = __ffs(candidates) - 1;
      Peak peak;
      if (peaks.finder.Find(word * 32 + bit, peaks.monitor, peak)) picked |= 1U << bit;
    }
  }
  const uint32_t count = WarpSum(__popc(picked));
  if (count != 0) pass.picked[size_t{frame} * pass.words() + word] = picked;
  if (Lane() == 0) pass.counts[frame * pass.units() + unit] = count;
}

// A warp takes this many units.
constexpr uint32_t kWarpUnits = 8;

template <ListKind kKind>
__global__ void __launch_bounds__(kLanes* kWarps)
    WriteKernel(const __grid_constant__ FramePass pass, const ListTarget target) {
  const uint32_t frame = blockIdx.y;
  const uint32_t first = (blockIdx.x * kWarps + Warp()) * kWarpUnits;
  if (first >= pass.units()) return;
  const uint32_t* counts = pass.counts + frame * pass.units();
  const uint32_t own =
      Lane() < kWarpUnits && first + Lane() < pass.units() ? counts[first + Lane()] : 0;
  const uint32_t busy = __ballot_sync(kAllLanes, own != 0);
  const bool is_last = first + kWarpUnits >= pass.units();
  if (busy == 0 && !is_last) return;
  uint32_t before = 0;
#pragma unroll 8
  for (uint32_t i = Lane(); i < first; i += kLanes) before += counts[i];
  before = WarpSum(before);
  if (const uint32_t found = before + WarpSum(own); is_last && Lane() == 0) {
    target.found[frame] = found;
  }

  const uint32_t limit = pass.reduction.plan.list_limits[kKind];
  uint8_t* entries = target.entries + frame * target.stride;
  for (uint32_t lanes = busy; lanes != 0 && before < limit; lanes &= lanes - 1) {
    const uint32_t word = (first + __ffs(lanes) - 1) * kLanes + Lane();
    uint32_t bits = pass.picked[size_t{frame} * pass.words() + word];
    const uint32_t end = before + WarpRunningSum<uint32_t>(__popc(bits));
    for (uint32_t next = end - __popc(bits); bits != 0 && next < limit; bits &= bits - 1, ++next) {
      const uint32_t pixel = word * 32 + __ffs(bits) - 1;
      if constexpr (kKind == kPixelList) {
        reinterpret_cast<ListedPixel*>(entries)[next] = {pixel, pass.Frame(frame).Written(pixel)};
      } else {
        const FramePeaks peaks(pass, frame);
        peaks.finder.Find(pixel, peaks.monitor, reinterpret_cast<Peak*>(entries)[next]);
      }
    }
    before = __shfl_sync(kAllLanes, end, kLanes - 1);
  }
}

// The host does not know the lengths yet, and whole words cross the link best.
__global__ void __launch_bounds__(kCopyThreads)
    CopyKernel(const ListTarget target, uint32_t limit, uint32_t entry_bytes) {
  const size_t bytes = size_t{min(target.found[blockIdx.y], limit)} * entry_bytes;
  const size_t start = blockIdx.y * target.stride;
  const auto* from = reinterpret_cast<const uint32_t*>(target.entries + start);
  auto* to = reinterpret_cast<uint32_t*>(target.host_entries + start);
  for (size_t i = blockIdx.x * kCopyThreads + threadIdx.x; i < bytes / sizeof *to;
       i += kCopyBlocks * kCopyThreads) {
    to[i] = from[i];
  }
}

}  // namespace

void PickPeaks(const FramePass& pass, cudaStream_t stream) {
  const uint32_t jobs = pass.units() * pass.round.frame_count;
  PeakKernel<<<(jobs - 1) / kWarps + 1, dim3(kLanes, kWarps), 0, stream>>>(pass);
}

void WriteLists(const FramePass& pass, ListKind kind, const ListTarget& target,
                cudaStream_t stream) {
  const auto kernel = kind == kPixelList ? WriteKernel<kPixelList> : WriteKernel<kPeakList>;
  const dim3 grid((pass.units() - 1) / (kWarps * kWarpUnits) + 1, pass.round.frame_count);
  kernel<<<grid, dim3(kLanes, kWarps), 0, stream>>>(pass, target);
  if (cudaPeekAtLastError() != cudaSuccess) return;
  CopyKernel<<<dim3(kCopyBlocks, pass.round.frame_count), kCopyThreads, 0, stream>>>(
      target, pass.reduction.plan.list_limits[kind], EntryBytes(kind));
}

}  // namespace powderd
