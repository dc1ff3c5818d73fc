// Finds the peaks of decoded frames. Few pixels can be strong, and they come in clusters. So a warp
// queues them up, and takes a closer look whenever it has one for each lane.
#include <algorithm>

#include "kernels/cuda/frame_pass.h"
#include "kernels/cuda/warp.cuh"
#include "kernels/reduce/peaks.h"

namespace powderd {
namespace {

constexpr uint32_t kWarps = 4;
// The more units a warp has, the more of its lanes have a pixel to look at. But a few frames must
// still fill the GPU.
constexpr uint32_t kMostUnits = 32;
constexpr uint32_t kWantedWarps = 4096;
constexpr uint32_t kThreads = 128;
// Of a bright frame, a lane looks at this many pixels in a row.
constexpr uint32_t kRun = 4;

__global__ void __launch_bounds__(kThreads) LeastKernel(const __grid_constant__ FramePass pass) {
  const uint32_t bins = pass.reduction.plan.geometry.bins;
  const uint32_t bin = blockIdx.x * kThreads + threadIdx.x;
  if (bin >= bins || pass.Failed(blockIdx.y)) return;
  pass.least_strong[blockIdx.y * bins + bin] =
      LeastStrongValue(pass.reduction, pass.backgrounds + blockIdx.y * bins, bin);
}

template <typename Pixel>
struct alignas(kRun * sizeof(Pixel)) Run {
  Pixel at[kRun];
};

// A lane's word of each of its warp's units, with a bit for each pixel that may still be a peak.
class Candidates {
 public:
  __device__ Candidates(uint32_t* words, uint32_t units) : words_(words), units_(units) {}

  __device__ __forceinline__ uint32_t& operator[](uint32_t unit) {
    return words_[unit * kLanes + Lane()];
  }

  // Comes before the lane goes through its pixels.
  __device__ __forceinline__ void Rewind() {
    for (uint32_t unit = 0; unit < units_; ++unit) left_ |= ((*this)[unit] != 0 ? 1U : 0U) << unit;
  }
  __device__ __forceinline__ bool HasNext() const { return (left_ | bits_) != 0; }
  // Counted from the warp's first pixel.
  __device__ __forceinline__ uint32_t Next() {
    if (bits_ == 0) {
      unit_ = __ffs(left_) - 1;
      left_ &= left_ - 1;
      bits_ = (*this)[unit_];
    }
    const uint32_t pixel = unit_ * kUnitPixels + Lane() * 32 + __ffs(bits_) - 1;
    bits_ &= bits_ - 1;
    return pixel;
  }
  // Any lane's pixel.
  __device__ __forceinline__ void Drop(uint32_t pixel) {
    atomicAnd(words_ + pixel / 32, ~(1U << pixel % 32));
  }

 private:
  uint32_t* const words_;
  const uint32_t units_;
  uint32_t left_ = 0;  // A bit for each unit.
  uint32_t unit_ = 0;
  uint32_t bits_ = 0;
};

// Says which of a frame's pixels may be strong.
struct Sieve {
  __device__ __forceinline__ float Least(float radius) const {
    return __ldg(least + InnerBin(radius, reduction.plan.geometry.bins));
  }

  // Those of each lane's word of a whole unit. Neighbouring lanes read neighbouring pixels.
  template <typename Read>
  __device__ __forceinline__ uint32_t OfUnit(uint32_t unit, Read read) const {
    constexpr uint32_t kSteps = 32 / kRun;  // And the lanes that share a word.
    uint32_t runs = 0;
#pragma unroll 4
    for (uint32_t step = 0; step < kSteps; ++step) {
      const uint32_t run = unit * kUnitPixels / kRun + step * kLanes + Lane();
      const Run<float> radii = reinterpret_cast<const Run<float>*>(reduction.radii)[run];
      const Run<float> values = read(run);
      uint32_t passed = 0;
#pragma unroll
      for (uint32_t i = 0; i < kRun; ++i)
        passed |= values.at[i] >= Least(radii.at[i]) ? 1U << i : 0;
      runs |= passed << step * kRun;
    }
    if (!__any_sync(kAllLanes, runs != 0)) return 0;
    uint32_t passed = 0;
#pragma unroll
    for (uint32_t i = 0; i < kSteps; ++i) {
      const uint32_t theirs = __shfl_sync(kAllLanes, runs, Lane() % kRun * kSteps + i);
      passed |= (theirs >> (Lane() / kRun * kRun) & ((1U << kRun) - 1)) << (i * kRun);
    }
    return passed;
  }

  template <typename Pixel>
  __device__ __forceinline__ uint32_t OfCounts(uint32_t unit) const {
    return OfUnit(unit, [&](uint32_t run) {
      const Run<Pixel> counts = reinterpret_cast<const Run<Pixel>*>(frame.pixels)[run];
      Run<float> values;
      for (uint32_t i = 0; i < kRun; ++i) values.at[i] = static_cast<float>(counts.at[i]);
      return values;
    });
  }

  __device__ __forceinline__ uint32_t OfUnit(uint32_t unit) const {
    const GeometryView& geometry = reduction.plan.geometry;
    const uint32_t keep = geometry.keep[unit * kLanes + Lane()];
    if ((unit + 1) * kUnitPixels > geometry.pixels) return keep;
    if (reduction.plain_counts && frame.pixel_bytes == 2) return keep & OfCounts<uint16_t>(unit);
    if (reduction.plain_counts && frame.pixel_bytes == 4) return keep & OfCounts<uint32_t>(unit);
    return keep & OfUnit(unit, [&](uint32_t run) {
             Run<float> values;
             for (uint32_t i = 0; i < kRun; ++i)
               values.at[i] = RawFloat(reduction, frame.Bits(run * kRun + i));
             return values;
           });
  }

  __device__ __forceinline__ void Sift(uint32_t first, uint32_t units,
                                       Candidates& candidates) const {
    if (!frame.dim || !reduction.plain_counts) {
#pragma unroll 1
      for (uint32_t i = 0; i < units; ++i) candidates[i] = OfUnit(first + i);
      return;
    }
#pragma unroll 8
    for (uint32_t i = 0; i < units; ++i) candidates[i] = frame.lit[(first + i) * kLanes + Lane()];
    for (candidates.Rewind(); candidates.HasNext();) {
      const uint32_t at = candidates.Next();
      const uint32_t pixel = first * kUnitPixels + at;
      const float radius = __ldg(reduction.radii + pixel);
      if (static_cast<float>(frame.Written(pixel)) < Least(radius)) candidates.Drop(at);
    }
  }

  const ReductionPlan& reduction;
  const DecodedFrame frame;
  const float* least;
};

// Frames run fastest, so that they share the reading of the radii.
__global__ void __launch_bounds__(kLanes* kWarps)
    PeakKernel(const __grid_constant__ FramePass pass, uint32_t warp_units) {
  __shared__ uint32_t words[kWarps][kMostUnits * kLanes];
  __shared__ uint32_t queues[kWarps][2 * kLanes];
  const uint32_t warp = Warp();
  const uint32_t frame = (blockIdx.x * kWarps + warp) % pass.round.frame_count;
  const uint32_t first = (blockIdx.x * kWarps + warp) / pass.round.frame_count * warp_units;
  if (first >= pass.units()) return;
  const uint32_t units = min(warp_units, pass.units() - first);
  uint32_t* counts = pass.counts + frame * pass.units() + first;
  if (pass.Failed(frame)) {
    if (Lane() < units) counts[Lane()] = 0;
    return;
  }

  const uint32_t first_bin = frame * pass.reduction.plan.geometry.bins;
  const DecodedFrame decoded = pass.Frame(frame);
  Candidates candidates(words[warp], units);
  Sieve{pass.reduction, decoded, pass.least_strong + first_bin}.Sift(first, units, candidates);

  const PeakFinder finder(pass.reduction, decoded, pass.backgrounds + first_bin);
  candidates.Rewind();
  for (uint32_t queued = 0, lanes = 1; lanes != 0;) {
    lanes = __ballot_sync(kAllLanes, candidates.HasNext());
    if (candidates.HasNext()) {
      queues[warp][queued + __popc(lanes & ((1U << Lane()) - 1))] = candidates.Next();
    }
    queued += __popc(lanes);
    if (queued < kLanes && lanes != 0) continue;
    const uint32_t taken = min(queued, kLanes);
    queued -= taken;
    __syncwarp();
    if (Lane() < taken) {
      const uint32_t at = queues[warp][queued + Lane()];
      Peak peak;
      if (!finder.Find(first * kUnitPixels + at, 1, peak)) candidates.Drop(at);
    }
    __syncwarp();
  }

  uint32_t* picked = pass.picked + size_t{frame} * pass.words() + first * kLanes + Lane();
  uint32_t own = 0;
  for (uint32_t i = 0; i < units; ++i) {
    const uint32_t count = WarpSum(__popc(candidates[i]));
    if (count != 0) picked[i * kLanes] = candidates[i];
    if (Lane() == i) own = count;
  }
  if (Lane() < units) counts[Lane()] = own;
}

}  // namespace

void PickPeaks(const FramePass& pass, cudaStream_t stream) {
  const uint32_t frames = pass.round.frame_count;
  const dim3 bins((pass.reduction.plan.geometry.bins - 1) / kThreads + 1, frames);
  LeastKernel<<<bins, kThreads, 0, stream>>>(pass);
  if (cudaPeekAtLastError() != cudaSuccess) return;
  const uint32_t warp_units = std::min(pass.units() * frames / kWantedWarps + 1, kMostUnits);
  const uint32_t jobs = ((pass.units() - 1) / warp_units + 1) * frames;
  PeakKernel<<<(jobs - 1) / kWarps + 1, dim3(kLanes, kWarps), 0, stream>>>(pass, warp_units);
}

}  // namespace powderd
