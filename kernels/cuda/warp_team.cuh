// The Team of unpack_block.h on a GPU: the lanes of one warp, writing to global memory.
#pragma once

#include <cstdint>

#include "kernels/cuda/placed_sequence.h"
#include "kernels/cuda/tile.h"
#include "kernels/cuda/warp.cuh"

namespace powderd {

// A step costs a round trip to the L2 cache whatever it moves, so each moves as much as it can.
class WarpTeam {
 public:
  static constexpr uint32_t kSize = kLanes;
  static constexpr uint32_t kWindowSteps = 8;
  static constexpr uint32_t kWindowBytes = kWindowSteps * kLanes;

  // Shared memory for Sequences(). A run is the literals of a sequence, or its match.
  struct Scratch {
    int32_t distances[2 * kLanes];                  // From each run to its source.
    alignas(16) uint32_t run_starts[kWindowSteps];  // A bit for each byte of the window.
    int32_t sources[kWindowBytes];                  // Of each, from the window's start.
  };

  __device__ __forceinline__ static uint32_t Member() { return Lane(); }
  __device__ __forceinline__ static void Sync() { __syncwarp(); }
  __device__ __forceinline__ static uint32_t From(uint32_t member, uint32_t value) {
    return __shfl_sync(kAllLanes, value, member);
  }
  __device__ __forceinline__ static uint32_t RunningSum(uint32_t value) {
    return WarpRunningSum(value);
  }
  __device__ __forceinline__ static bool Any(bool condition) {
    return __any_sync(kAllLanes, condition);
  }

  __device__ __forceinline__ static uint32_t Count(uint16_t* counters, uint32_t index) {
    const uint32_t alike = __match_any_sync(kAllLanes, index);
    const uint32_t count = counters[index] + __popc(alike & ((1U << Lane()) - 1));
    __syncwarp();
    if (alike >> Lane() == 1) counters[index] = count + 1;
    __syncwarp();
    return count;
  }

  __device__ __forceinline__ static void Copy(uint8_t* to, const uint8_t* from, uint32_t bytes) {
    if (to == from) return;
    if (bytes > kLanes) {
      const uint32_t head = BytesToAlign(to);
      CopyFew(to, from, head);
      const uint32_t vectors = (bytes - head - sizeof(uint2)) / sizeof(uint4);
      CopyVectors(to + head, from + head, vectors,
                  [&](uint32_t i) { return min(i, vectors - 1) * uint32_t{sizeof(uint4)}; });
      const uint32_t done = head + vectors * sizeof(uint4);
      to += done;
      from += done;
      bytes -= done;
    }
    CopyFew(to, from, bytes);
  }

  __device__ __forceinline__ static void Fill(uint8_t* to, uint8_t byte, uint32_t bytes) {
    const uint32_t head = min(BytesToAlign(to), bytes);
    const uint32_t vectors = (bytes - head) / sizeof(uint4);
    const uint32_t word = byte * 0x01010101U;
    if (Lane() < head) to[Lane()] = byte;
#pragma unroll 1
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

  __device__ __forceinline__ static void Sequences(uint8_t* out, const PlacedSequence& own,
                                                   Scratch& scratch) {
    const uint32_t run = Lane() + __popc(UpToLane(__ballot_sync(kAllLanes, own.literals != 0)));
    if (own.literals != 0) scratch.distances[run - 1] = own.from - own.to;
    scratch.distances[run] = -own.offset;
    const uint32_t end = own.to + own.literals + own.match;
    uint32_t done = From(0, own.to);
    for (uint32_t longs = __ballot_sync(kAllLanes, end - own.to > kWindowBytes);;
         longs &= longs - 1) {
      const uint32_t next = __ffs(longs) - 1;
      const uint32_t stop = longs == 0 ? From(kLanes - 1, end) : From(next, own.to);
      for (; done < stop; done += kWindowBytes) FillWindow(out, own, done, stop - done, scratch);
      if (longs == 0) return;
      LongSequence(out + stop, out + From(next, own.from), From(next, own.literals),
                   From(next, own.offset), From(next, own.match));
      done = From(next, end);
    }
  }

 private:
  static constexpr uint32_t kShortSteps = 2;
  static constexpr uint32_t kVectorSteps = 4;

  __device__ __forceinline__ static uint32_t UpToLane(uint32_t lanes) {
    return lanes << (kLanes - 1 - Lane());
  }

  // Marks where a run starts, and returns how many of the lanes' runs start before the window.
  __device__ __forceinline__ static uint32_t MarkRun(int32_t start, uint32_t bytes,
                                                     Scratch& scratch) {
    if (bytes != 0 && static_cast<uint32_t>(start) < kWindowBytes) {
      atomicOr(scratch.run_starts + start / kLanes, 1U << start % kLanes);
    }
    return __popc(__ballot_sync(kAllLanes, bytes != 0 && start < 0));
  }

  // Writes a window of the sequences' bytes from `first` on, but no more than `bytes`. Each is
  // traced back to a literal or to a byte before the window, so that all can be loaded at once.
  __device__ __forceinline__ static void FillWindow(uint8_t* out, const PlacedSequence& own,
                                                    uint32_t first, uint32_t bytes,
                                                    Scratch& scratch) {
    if (Lane() < kWindowSteps) scratch.run_starts[Lane()] = 0;
    __syncwarp();
    uint32_t runs = MarkRun(own.to - first, own.literals, scratch) +
                    MarkRun(own.to + own.literals - first, own.match, scratch);
    __syncwarp();
    out = Settled(out + first);
    int32_t distances[kWindowSteps];
#pragma unroll
    for (uint32_t step = 0; step < kWindowSteps; ++step) {
      const uint32_t starts = scratch.run_starts[step];
      distances[step] = scratch.distances[runs + __popc(UpToLane(starts)) - 1];
      runs += __popc(starts);
    }
    uint32_t loaded[kWindowSteps];
#pragma unroll
    for (uint32_t step = 0; step < kWindowSteps; ++step) {
      if (step % 2 == 0 && step * kLanes >= bytes) break;
      const uint32_t at = step * kLanes + Lane();
      const int32_t distance = distances[step];
      int32_t source = at + distance;
      if (static_cast<uint32_t>(source) < step * kLanes) source = scratch.sources[source];
      if (const bool near = static_cast<uint32_t>(~distance) < Lane(); Any(near)) {
        source = FollowLanes(near ? Lane() + distance : Lane(), source);
      }
      scratch.sources[at] = source;
      if (at < bytes) loaded[step] = out[source];
      __syncwarp();
    }
#pragma unroll
    for (uint32_t step = 0; step < kWindowSteps; ++step) {
      if (const uint32_t at = step * kLanes + Lane(); at < bytes) out[at] = loaded[step];
    }
    __syncwarp();
  }

  // Each lane names an earlier one, or itself. Returns the value at the end of its chain.
  __device__ __forceinline__ static uint32_t FollowLanes(uint32_t lane, uint32_t value) {
    for (uint32_t next; Any((next = From(lane, lane)) != lane);) lane = next;
    return From(lane, value);
  }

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

  // Keeps nvcc from working out a pointer to global memory anew at each use.
  template <typename T>
  __device__ __forceinline__ static T* Settled(T* pointer) {
    asm("" : "+l"(pointer));
    __builtin_assume(__isGlobal(pointer));
    return pointer;
  }

  // From byte `at` on. Loads up to 7 bytes before those and 8 after, which it does not use.
  __device__ __forceinline__ static uint4 LoadVector(const uint2* pairs, uint32_t at) {
    pairs += at / sizeof(uint2);
    const uint2 a = pairs[0];
    const uint2 b = pairs[1];
    const uint2 c = pairs[2];
    const bool odd = at / sizeof(uint32_t) % 2 != 0;
    const uint32_t words[] = {odd ? a.y : a.x, odd ? b.x : a.y, odd ? b.y : b.x, odd ? c.x : b.y,
                              odd ? c.y : c.x};
    return {
        __funnelshift_r(words[0], words[1], 8 * at), __funnelshift_r(words[1], words[2], 8 * at),
        __funnelshift_r(words[2], words[3], 8 * at), __funnelshift_r(words[3], words[4], 8 * at)};
  }

  // `source(i)` is where in `from` vector i is. A lane asks for every 32nd, in order and past
  // `count`.
  template <typename Source>
  __device__ __forceinline__ static void CopyVectors(uint8_t* to, const uint8_t* from,
                                                     uint32_t count, Source source) {
    const uint32_t skew = reinterpret_cast<uintptr_t>(from) % sizeof(uint2);
    const auto* const pairs = Settled(reinterpret_cast<const uint2*>(from - skew));
#pragma unroll 1
    for (uint32_t first = 0; first < count; first += kVectorSteps * kLanes) {
      uint4 loaded[kVectorSteps];
#pragma unroll
      for (uint32_t step = 0; step < kVectorSteps; ++step) {
        loaded[step] = LoadVector(pairs, skew + source(first + step * kLanes + Lane()));
      }
      __syncwarp();
      uint4* const own = reinterpret_cast<uint4*>(to) + first + Lane();
#pragma unroll
      for (uint32_t step = 0; step < kVectorSteps; ++step) {
        if (first + step * kLanes + Lane() < count) own[step * kLanes] = loaded[step];
      }
    }
    __syncwarp();
  }

  // All of a match is read from its first period, so no step waits for the one before.
  __device__ __forceinline__ static void Repeat(uint8_t* to, uint32_t offset, uint32_t bytes) {
    const uint8_t* const from = to - offset;
    // With a vector more than the period, one can be loaded from any place in it.
    const uint32_t head = min(bytes, BytesToAlign(to) + uint32_t{sizeof(uint4)});
    const uint32_t vectors = (bytes - head) / sizeof(uint4);
    const uint32_t tail = head + vectors * sizeof(uint4) + Lane();
    const uint8_t head_byte = from[SmallRemainder(Lane(), offset)];
    const uint8_t tail_byte = from[tail % offset];
    if (Lane() < head) to[Lane()] = head_byte;
    if (tail < bytes) to[tail] = tail_byte;
    __syncwarp();
    const uint32_t stride = SmallRemainder(kLanes * sizeof(uint4), offset);
    uint32_t phase = SmallRemainder(head + Lane() * sizeof(uint4), offset);
    CopyVectors(to + head, from, vectors, [&](uint32_t) {
      const uint32_t source = phase;
      phase = min(phase + stride, phase + stride - offset);
      return source;
    });
  }

  __device__ __forceinline__ static void LongSequence(uint8_t* to, const uint8_t* from,
                                                      uint32_t literals, uint32_t offset,
                                                      uint32_t match) {
    if (offset == 1) {
      const uint8_t byte = (literals == 0 ? to : from + literals)[-1];
      __syncwarp();
      Copy(to, from, literals);
      return Fill(to + literals, byte, match);
    }
    Copy(to, from, literals);
    Repeat(to + literals, offset, match);
  }
};

}  // namespace powderd
