// The Team of unpack_block.h on a GPU: the lanes of one warp, writing to global memory.
#pragma once

#include <cstdint>

#include "kernels/cuda/tile.h"
#include "kernels/cuda/warp.cuh"

namespace powderd {

// A step costs a round trip to the L2 cache whatever it moves, so each moves as much as it can.
class WarpTeam {
 public:
  __device__ __noinline__ static void Copy(uint8_t* to, const uint8_t* from, uint32_t bytes) {
    if (to == from) return;
    if (bytes > kLanes) {
      const uint32_t head = BytesToAlign(to);
      CopyFew(to, from, head);
      const uint32_t vectors = (bytes - head) / sizeof(uint4);
      CopyVectors(reinterpret_cast<uint4*>(to + head), from + head, vectors);
      const uint32_t done = head + vectors * sizeof(uint4);
      to += done;
      from += done;
      bytes -= done;
    }
    CopyFew(to, from, bytes);
  }

  __device__ __noinline__ static void Fill(uint8_t* to, uint8_t byte, uint32_t bytes) {
    const uint32_t head = min(BytesToAlign(to), bytes);
    const uint32_t vectors = (bytes - head) / sizeof(uint4);
    const uint32_t word = byte * 0x01010101U;
    if (Lane() < head) to[Lane()] = byte;
    for (uint32_t i = Lane(); i < vectors; i += kLanes) {
      reinterpret_cast<uint4*>(to + head)[i] = {word, word, word, word};
    }
    const uint32_t at = head + vectors * sizeof(uint4) + Lane();
    if (at < bytes) to[at] = byte;
    __syncwarp();
  }

  __device__ __forceinline__ static void Sequence(uint8_t* to, const uint8_t* from,
                                                  uint32_t literals, uint32_t offset,
                                                  uint32_t match) {
    const uint32_t bytes = literals + match;
    if (bytes > kShortSteps * kLanes) return LongSequence(to, from, literals, offset, match);
    // A byte of the match that repeats a literal is read where that is, so one step does for both.
    uint8_t loaded[kShortSteps] = {};
#pragma unroll
    for (uint32_t step = 0; step < kShortSteps; ++step) {
      const uint32_t at = step * kLanes + Lane();
      if (at >= bytes) break;
      int32_t source = at;
      if (at >= literals) source = literals - offset + SmallRemainder(at - literals, offset);
      loaded[step] = (source < 0 ? to : from)[source];
    }
    __syncwarp();
#pragma unroll
    for (uint32_t step = 0; step < kShortSteps; ++step) {
      if (const uint32_t at = step * kLanes + Lane(); at < bytes) to[at] = loaded[step];
    }
    __syncwarp();
  }

  template <typename Work>
  __device__ __forceinline__ static uint32_t Alone(Work work) {
    __syncwarp();
    const uint32_t result = Lane() == 0 ? work() : 0;
    __syncwarp();
    return __shfl_sync(kAllLanes, result, 0);
  }

  template <typename Work>
  __device__ __forceinline__ static bool All(uint32_t count, Work work) {
    const bool result = Lane() >= count || work(Lane());
    __syncwarp();
    return __all_sync(kAllLanes, result);
  }

 private:
  static constexpr uint32_t kShortSteps = 2;

  __device__ __forceinline__ static uint32_t BytesToAlign(const uint8_t* place) {
    return -reinterpret_cast<uintptr_t>(place) % sizeof(uint4);
  }

  // For a `number` below 1024, where a rough division is exact enough.
  __device__ __forceinline__ static uint32_t SmallRemainder(uint32_t number, uint32_t divisor) {
    return number - divisor * __float2uint_rz(__fdividef(number + 0.5F, divisor));
  }

  __device__ __forceinline__ static void CopyFew(uint8_t* to, const uint8_t* from, uint32_t bytes) {
    if (bytes == 0) return;
    const uint8_t byte = Lane() < bytes ? from[Lane()] : 0;
    __syncwarp();
    if (Lane() < bytes) to[Lane()] = byte;
    __syncwarp();
  }

  // Loads whole words, so up to 3 bytes on either side of `from`, which it does not use.
  __device__ __forceinline__ static void CopyVectors(uint4* to, const uint8_t* from,
                                                     uint32_t count) {
    constexpr uint32_t kTogether = 4;
    const uint32_t skew = reinterpret_cast<uintptr_t>(from) % sizeof(uint32_t);
    const auto* words = reinterpret_cast<const uint32_t*>(from - skew);
    for (uint32_t first = 0; first < count; first += kTogether * kLanes) {
      uint4 loaded[kTogether] = {};
#pragma unroll
      for (uint32_t step = 0; step < kTogether; ++step) {
        const uint32_t at = first + step * kLanes + Lane();
        if (at >= count) break;
        const uint32_t* own = words + 4 * at;
        const uint32_t last = skew == 0 ? 0 : own[4];
        loaded[step] = {
            __funnelshift_r(own[0], own[1], 8 * skew), __funnelshift_r(own[1], own[2], 8 * skew),
            __funnelshift_r(own[2], own[3], 8 * skew), __funnelshift_r(own[3], last, 8 * skew)};
      }
      __syncwarp();
#pragma unroll
      for (uint32_t step = 0; step < kTogether; ++step) {
        if (const uint32_t at = first + step * kLanes + Lane(); at < count) to[at] = loaded[step];
      }
      __syncwarp();
    }
  }

  __device__ __noinline__ static void LongSequence(uint8_t* to, const uint8_t* from,
                                                   uint32_t literals, uint32_t offset,
                                                   uint32_t match) {
    if (offset == 1) {
      const uint8_t byte = (literals == 0 ? to : from + literals)[-1];
      __syncwarp();
      Copy(to, from, literals);
      return Fill(to + literals, byte, match);
    }
    Copy(to, from, literals);
    to += literals;
    from = to - offset;
    uint32_t done = 0;
    if (offset < kLanes) {
      constexpr uint32_t kSteps = 8;
      done = min(match, kSteps * kLanes - SmallRemainder(kSteps * kLanes, offset));
      uint8_t loaded[kSteps];
#pragma unroll
      for (uint32_t step = 0; step < kSteps; ++step) {
        loaded[step] = from[SmallRemainder(step * kLanes + Lane(), offset)];
      }
#pragma unroll
      for (uint32_t step = 0; step < kSteps; ++step) {
        if (const uint32_t at = step * kLanes + Lane(); at < done) to[at] = loaded[step];
      }
      __syncwarp();
    }
    // What is there so far is whole periods, and each copy doubles it.
    while (done < match) {
      const uint32_t bytes = min(match - done, offset + done);
      Copy(to + done, from, bytes);
      done += bytes;
    }
  }
};

}  // namespace powderd
