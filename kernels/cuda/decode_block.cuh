// The second half of decoding: a warp turns a block's records into a tile in shared memory.
//
// Byte i of a match is byte (i mod offset) of its source, which lies wholly before the match. So
// the lanes copy a match all at once, even one that overlaps its source.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/warp.cuh"

namespace powderd {

// A lane copies up to this many literals by itself; the warp joins in for more.
inline constexpr uint32_t kShortLiterals = 32;
// Matches up to this length are copied byte by byte.
inline constexpr uint32_t kShortMatch = 128;

// For i below kShortMatch, (i * Reciprocal(offset)) >> 16 is i / offset.
__device__ __forceinline__ uint32_t Reciprocal(uint32_t offset) {
  // The quotient is off by far less than the 0.5 / offset that separates it from an integer.
  return offset < kShortMatch ? __float2uint_rz(__fdividef(65535.5F, offset)) + 1 : 0;
}

struct alignas(16) Match {
  uint32_t start;
  uint32_t length;
  uint32_t offset;
  uint32_t reciprocal;
};

// Copies a byte for each lane in each step from kFirst up to kEnd. The lanes past the match's end
// read too, somewhere between its source and its start. `volatile` keeps that free of a branch.
template <uint32_t kFirst, uint32_t kEnd>
__device__ __forceinline__ void CopyShortMatch(uint8_t* tile, const Match& match) {
  uint8_t* target = tile + match.start;
  uint8_t bytes[kEnd];
#pragma unroll
  for (uint32_t step = kFirst; step < kEnd; ++step) {
    const uint32_t i = step * kLanes + Lane();
    bytes[step] = *(const_cast<volatile uint8_t*>(target) + i -
                    match.offset * ((i * match.reciprocal >> 16) + 1));
  }
#pragma unroll
  for (uint32_t step = kFirst; step < kEnd; ++step) {
    const uint32_t i = step * kLanes + Lane();
    if (i < match.length) target[i] = bytes[step];
  }
}

__device__ __forceinline__ bool AllZero(const uint8_t* tile, uint32_t begin, uint32_t end) {
  uint32_t bits = 0;
#pragma unroll 1
  for (uint32_t at = (begin & ~3U) + 4 * Lane(); at < end; at += 4 * kLanes) {
    uint32_t word = *reinterpret_cast<const uint32_t*>(tile + at);
    if (at < begin) word &= ~0U << 8 * (begin - at);
    if (at + 4 > end) word &= ~0U >> 8 * (at + 4 - end);
    bits |= word;
  }
  return !__any_sync(kAllLanes, bits != 0);
}

// Fills the aligned range from `begin` to `end` of a match that starts at `start`, a Word for each
// lane at a time. `read(position)` returns the Word there.
template <typename Word, typename Read>
__device__ __forceinline__ void FillAligned(uint8_t* tile, uint32_t start, uint32_t offset,
                                            uint32_t begin, uint32_t end, Read read) {
  constexpr uint32_t kStride = sizeof(Word) * kLanes;
  uint32_t at = begin + sizeof(Word) * Lane();
  uint32_t phase = (at - start) % offset;
  const uint32_t advance = kStride % offset;
#pragma unroll 2
  for (; at < end; at += kStride) {
    *reinterpret_cast<Word*>(tile + at) = read(start - offset + phase);
    phase += advance;
    if (phase >= offset) phase -= offset;
  }
}

// Long matches are the empty planes of a dim frame, or the pattern of the module gaps, repeated in
// each plane.
__device__ __forceinline__ void CopyLongMatch(uint8_t* tile, uint32_t start, uint32_t length,
                                              uint32_t offset) {
  const uint32_t source = start - offset;
  if (AllZero(tile, source, source + min(offset, length))) return;  // So is the target already.
  __syncwarp();

  // The first 32 bytes are in place, so a wide read may run past the end of the source.
  const uint32_t begin = (start + 31) & ~15U;
  const uint32_t end = (start + length) & ~15U;
  if (const uint32_t at = end + Lane(); at < start + length) {
    tile[at] = tile[source + (at - start) % offset];
  }
  if (offset % 16 == 0) {
    FillAligned<uint4>(tile, start, offset, begin, end,
                       [tile](uint32_t at) { return *reinterpret_cast<const uint4*>(tile + at); });
  } else {
    FillAligned<uint32_t>(tile, start, offset, begin, end, [tile](uint32_t at) {
      const auto* words = reinterpret_cast<const uint32_t*>(tile) + at / 4;
      return __funnelshift_r(words[0], words[1], 8 * at);
    });
  }
}

// Up to kWords words from any address, of which the first `bytes` bytes are right. It reads only
// the aligned words that those lie in.
template <uint32_t kWords>
__device__ __forceinline__ void LoadUnaligned(const uint8_t* from, uint32_t bytes,
                                              uint32_t (&words)[kWords]) {
  const uint32_t skew = reinterpret_cast<uintptr_t>(from) % 4;
  const auto* aligned = reinterpret_cast<const uint32_t*>(from - skew);
  uint32_t loaded[kWords + 1];
#pragma unroll
  for (uint32_t i = 0; i <= kWords; ++i) loaded[i] = 4 * i < skew + bytes ? __ldg(aligned + i) : 0;
#pragma unroll
  for (uint32_t i = 0; i < kWords; ++i) {
    words[i] = __funnelshift_r(loaded[i], loaded[i + 1], 8 * skew);
  }
}

// All lanes copy one run of more than 32 literals, 16 bytes each at a time.
__device__ __forceinline__ void CopyLongLiterals(const uint8_t* from, uint8_t* tile,
                                                 uint32_t output, uint32_t count) {
  const uint32_t begin = (output + 15) & ~15U;
  const uint32_t end = (output + count) & ~15U;
  const uint32_t edge = Lane() < 16 ? Lane() : count - kLanes + Lane();
  const uint8_t edge_byte = __ldg(from + edge);
#pragma unroll 1
  for (uint32_t at = begin + 16 * Lane(); at < end; at += 16 * kLanes) {
    uint32_t words[4];
    LoadUnaligned(from + (at - output), 16, words);
    *reinterpret_cast<uint4*>(tile + at) = {words[0], words[1], words[2], words[3]};
  }
  __syncwarp();
  tile[output + edge] = edge_byte;
}

// Each lane brings one run of literals.
__device__ __forceinline__ void CopyLiterals(const uint8_t* in, uint8_t* tile, uint32_t input,
                                             uint32_t output, uint32_t count) {
  const uint32_t own = count <= kShortLiterals ? count : 0;
  uint32_t words[kShortLiterals / 4];
  LoadUnaligned(in + input, own, words);
  for (uint32_t lanes = __ballot_sync(kAllLanes, own != count); lanes != 0; lanes &= lanes - 1) {
    const int owner = __ffs(lanes) - 1;
    CopyLongLiterals(in + __shfl_sync(kAllLanes, input, owner), tile,
                     __shfl_sync(kAllLanes, output, owner), __shfl_sync(kAllLanes, count, owner));
  }
#pragma unroll
  for (uint32_t i = 0; i < kShortLiterals; ++i) {
    if (i % 8 == 0 && !__any_sync(kAllLanes, i < own)) break;
    if (i < own) tile[output + i] = words[i / 4] >> i % 4 * 8;
  }
}

// Copies matches in order. Most are done after one step, which has no branch.
__device__ __forceinline__ void CopyMatches(uint8_t* tile, const Match* matches, uint32_t count) {
#pragma unroll 2
  for (const Match* next = matches; next != matches + count; ++next) {
    const Match match = *next;
    CopyShortMatch<0, 1>(tile, match);
    __syncwarp();
    if (match.length <= kLanes) continue;
    if (match.length <= kShortMatch) {
      CopyShortMatch<1, kShortMatch / kLanes>(tile, match);
    } else {
      CopyLongMatch(tile, match.start, match.length, match.offset);
    }
    __syncwarp();
  }
}

// `tile` must be zero. The lanes place the listed bytes. Then they take 32 sequences at a time,
// place all their literals, and go through their matches in order. `matches` is shared memory
// for one a lane.
__device__ __forceinline__ void DecodeBlock(const uint8_t* in, const BlockRecord* records,
                                            ParsedBlock block, uint8_t* tile, Match* matches) {
#pragma unroll 1
  for (uint32_t i = Lane(); i < block.first_sequence(); i += kLanes) {
    const BlockRecord pair = records[i];
    tile[pair.bytes[0] >> 8] = pair.bytes[0];
    if (pair.bytes[1] != 0) tile[pair.bytes[1] >> 8] = pair.bytes[1];
  }
  __syncwarp();
  records += block.first_sequence();
  const uint32_t count = block.sequences;
  const auto load = [&](uint32_t i) {
    return i < count ? __ldg(reinterpret_cast<const uint2*>(records + i)) : uint2{};
  };
  uint32_t produced = block.listed;
  uint2 next = load(Lane());
  for (uint32_t first = 0; first < count; first += kLanes) {
    ParsedSequence sequence;
    memcpy(&sequence, &next, sizeof sequence);
    next = load(first + kLanes + Lane());
    uint32_t output = __shfl_up_sync(kAllLanes, uint32_t{sequence.end}, 1);
    if (Lane() == 0) output = produced;
    produced = __shfl_sync(kAllLanes, uint32_t{sequence.end}, kLanes - 1);
    CopyLiterals(in, tile, sequence.input, output, sequence.literals);
    const uint32_t start = output + sequence.literals;
    matches[Lane()] = {start, sequence.end - start, sequence.offset, Reciprocal(sequence.offset)};
    __syncwarp();
    CopyMatches(tile, matches, min(kLanes, count - 1 - first));  // The last sequence has none.
  }
}

}  // namespace powderd
