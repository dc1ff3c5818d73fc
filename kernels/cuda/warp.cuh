// Operations that all 32 lanes of a warp call together, and atomic addition.
#pragma once

#include <cstdint>

#include "kernels/cuda/tile.h"

namespace powderd {

__device__ __forceinline__ uint32_t Lane() { return threadIdx.x; }

// The warp's number in its block. The shuffle shows the compiler that all lanes agree on it, and so
// on the branches that follow from it.
__device__ __forceinline__ uint32_t Warp() { return __shfl_sync(kAllLanes, threadIdx.y, 0); }

__device__ __forceinline__ uint32_t WarpOr(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_or_sync(kAllLanes, value);
#else
  for (uint32_t step = 1; step < kLanes; step *= 2)
    value |= __shfl_xor_sync(kAllLanes, value, step);
  return value;
#endif
}

__device__ __forceinline__ uint32_t WarpSum(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(kAllLanes, value);
#else
  for (uint32_t step = 1; step < kLanes; step *= 2)
    value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
#endif
}

// The sum of `value` over this lane and those before it.
template <typename T>
__device__ __forceinline__ T WarpRunningSum(T value) {
#pragma unroll
  for (uint32_t step = 1; step < kLanes; step *= 2) {
    const T before = __shfl_up_sync(kAllLanes, value, step);
    if (Lane() >= step) value += before;
  }
  return value;
}

struct AtomicAdd {
  __device__ __forceinline__ void operator()(int64_t* sum, int64_t term) const {
    atomicAdd(reinterpret_cast<unsigned long long*>(sum), static_cast<unsigned long long>(term));
  }
  __device__ __forceinline__ void operator()(int64_t* sum, double term) const {
    atomicAdd(reinterpret_cast<double*>(sum), term);
  }
};

}  // namespace powderd
