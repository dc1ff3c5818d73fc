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

  __device__ __noinline__ static void Copy(uint8_t* to, const uint8_t* from, uint32_t bytes) {
    if (to == from) return;
    if (bytes > kLanes) {
      const uint32_t head = BytesToAlign(to);
      CopyFew(to, from, head);
      const uint32_t vectors = (bytes - head) / sizeof(uint4);
      CopyVectors(to + head, vectors,
                  [&](uint32_t i) { return from + head + min(i, vectors - 1) * sizeof(uint4); });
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

  __device__ __forceinline__ static void Sequences(uint8_t* out, const PlacedSequence& own) {
    const uint32_t end = own.to + own.literals + own.match;
    uint32_t done = From(0, own.to);
    for (uint32_t longs = __ballot_sync(kAllLanes, end - own.to > kWindowBytes);;
         longs &= longs - 1) {
      const uint32_t next = __ffs(longs) - 1;
      const uint32_t stop = longs == 0 ? From(kLanes - 1, end) : From(next, own.to);
      for (; done < stop; done += kWindowBytes) FillWindow(out, own, done, stop);
      if (longs == 0) return;
      LongSequence(out + stop, out + From(next, own.from), From(next, own.literals),
                   From(next, own.offset), From(next, own.match));
      done = From(next, end);
    }
  }

 private:
  static constexpr uint32_t kShortSteps = 2;
  static constexpr uint32_t kVectorSteps = 4;
  static constexpr uint32_t kWindowSteps = 8;
  static constexpr uint32_t kWindowBytes = kWindowSteps * kLanes;

  // Writes a window of the sequences' bytes from `first` on, but none from `stop` on. Each byte is
  // traced back to a literal or to a byte before the window, so that all can be loaded at once.
  __device__ __forceinline__ static void FillWindow(uint8_t* out, const PlacedSequence& own,
                                                    int32_t first, int32_t stop) {
    constexpr uint32_t kIsLiteral = 1U << 31;  // Such a source seems to lie before any window.
    __shared__ int32_t sources[kWindowBytes];
    uint32_t loaded[kWindowSteps];
#pragma unroll
    for (int32_t step = 0; step < kWindowSteps; ++step) {
      const int32_t base = first + step * kLanes;
      if (base >= stop) break;
      const int32_t at = base + Lane();
      const uint32_t starts = WarpOr(own.to - base < kLanes ? 1U << (own.to - base) : 0);
      const uint32_t owner = __popc(__ballot_sync(kAllLanes, own.to < base)) - 1 +
                             __popc(starts << (kLanes - 1 - Lane()));
      const int32_t match_begin = From(owner, own.to + own.literals);
      const uint32_t to_literal = From(owner, own.from - own.to + kIsLiteral);
      const uint32_t to_match = From(owner, -own.offset);
      int32_t source = at >= stop ? kIsLiteral : at + (at < match_begin ? to_literal : to_match);
      while (Any(source >= base)) source = From(source >= base ? source - base : Lane(), source);
      if (source >= first) source = sources[source - first];
      sources[step * kLanes + Lane()] = source;
      loaded[step] = out[source & ~kIsLiteral];
      __syncwarp();
    }
    uint8_t* const to = out + first + Lane();
    const int32_t room = stop - first - Lane();
#pragma unroll
    for (int32_t step = 0; step < kWindowSteps; ++step) {
      if (static_cast<int32_t>(step * kLanes) < room) to[step * kLanes] = loaded[step];
    }
    __syncwarp();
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

  // Loads whole words, so up to 7 bytes on either side, which it does not use.
  __device__ __forceinline__ static uint4 LoadVector(const uint8_t* from) {
    const uint32_t skew = reinterpret_cast<uintptr_t>(from) % sizeof(uint2);
    const auto* pairs = reinterpret_cast<const uint2*>(from - skew);
    const uint2 a = pairs[0];
    const uint2 b = pairs[1];
    const uint2 c = pairs[skew == 0 ? 1 : 2];
    const bool odd = skew >= sizeof(uint32_t);
    const uint32_t words[] = {odd ? a.y : a.x, odd ? b.x : a.y, odd ? b.y : b.x, odd ? c.x : b.y,
                              odd ? c.y : c.x};
    return {__funnelshift_r(words[0], words[1], 8 * skew),
            __funnelshift_r(words[1], words[2], 8 * skew),
            __funnelshift_r(words[2], words[3], 8 * skew),
            __funnelshift_r(words[3], words[4], 8 * skew)};
  }

  // `source(i)` is where vector i comes from. A lane asks for every 32nd, in order and past
  // `count`.
  template <typename Source>
  __device__ __forceinline__ static void CopyVectors(uint8_t* to, uint32_t count, Source source) {
    for (uint32_t first = 0; first < count; first += kVectorSteps * kLanes) {
      uint4 loaded[kVectorSteps];
#pragma unroll
      for (uint32_t step = 0; step < kVectorSteps; ++step) {
        loaded[step] = LoadVector(source(first + step * kLanes + Lane()));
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
    CopyVectors(to + head, vectors, [&](uint32_t) {
      const uint8_t* const source = from + phase;
      phase = min(phase + stride, phase + stride - offset);
      return source;
    });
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
    Repeat(to + literals, offset, match);
  }
};

}  // namespace powderd
