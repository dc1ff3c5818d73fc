// The fast LZ4 decoder. vector_kernels.cc includes this once for each target.
//
// Bit planes make short sequences of every kind in no order, so a branch on their kind would be
// mispredicted at every other one. The usual kinds therefore share one path.

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "hwy/highway.h"
#include "kernels/cpu/vector_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace powderd::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Copies kVectorBytes. Where the two overlap, only the bytes before the overlap arrive for certain.
HWY_INLINE void CopyVector(const uint8_t* from, uint8_t* to) {
#if HWY_TARGET == HWY_SCALAR
  std::memmove(to, from, kVectorBytes);
#else
  const hn::CappedTag<uint8_t, kVectorBytes> d;
  for (size_t i = 0; i < kVectorBytes; i += Lanes(d)) StoreU(LoadU(d, from + i), d, to + i);
#endif
}

// Copies at least `count` bytes, in order. A `stride` of 0 repeats the first kVectorBytes.
HWY_INLINE void CopyVectors(const uint8_t* from, size_t stride, uint8_t* to, size_t count) {
  for (const uint8_t* end = to + count; to < end; to += kVectorBytes, from += stride) {
    CopyVector(from, to);
  }
}

// Adds the bytes that extend a length. Leaves `in` at or past `end` if the input ends first.
HWY_INLINE size_t ReadLength(const uint8_t*& in, const uint8_t* end) {
  size_t length = 0;
  for (; in < end; in += 8, length += size_t{8} * 255) {
    uint64_t bytes = 0;
    std::memcpy(&bytes, in, sizeof bytes);
    if (bytes == UINT64_MAX) continue;
    const size_t full = std::countr_one(bytes) / 8;
    in += full + 1;
    return length + full * 255 + (bytes >> (8 * full) & 0xFF);
  }
  return length;
}

// A match that repeats fewer than kVectorBytes.
HWY_NOINLINE inline void RepeatPattern(uint8_t* out, size_t offset, size_t match) {
  alignas(kVectorBytes) std::array<uint8_t, kVectorBytes> pattern;
  const uint8_t* from = out - offset;
  if (offset <= 2) {
    const uint64_t word = (from[0] | uint64_t{out[-1]} << 8) * 0x0001000100010001;
    for (size_t i = 0; i < kVectorBytes; i += 8) std::memcpy(&pattern[i], &word, sizeof word);
  } else {
    const size_t needed = std::min(match, kVectorBytes);
    for (size_t i = 0, j = 0; i < needed; ++i, j = j + 1 == offset ? 0 : j + 1)
      pattern[i] = from[j];
  }
  const size_t step = static_cast<uint32_t>(kVectorBytes) / static_cast<uint32_t>(offset) * offset;
  for (const uint8_t* end = out + match; out < end; out += step) CopyVector(pattern.data(), out);
}

alignas(kVectorBytes) inline constexpr std::array<uint8_t, kStandardBlockBytes / 8> kZeros = {};

// Most blocks end in one match over their upper planes, which are empty or hold only the module
// gaps, and then the five literals that LZ4 demands. If those at `last` continue the match, this
// stores the planes up to where it starts.
HWY_INLINE bool FinishEarly(const uint8_t* last, bool zeros, size_t at, uint32_t plane_bytes,
                            Tile& tile) {
  constexpr size_t kLiterals = 5;
  if (last[0] != kLiterals << 4) return false;
  const size_t stored = (at + plane_bytes - 1) >> std::countr_zero(plane_bytes);
  uint8_t* out = tile.planes.data() + at;
  const size_t count = stored * plane_bytes - at;
  // More than `count`, but a loop that always ends at the same time is the faster.
  CopyVectors(zeros ? kZeros.data() : out - plane_bytes, kVectorBytes, out, plane_bytes);
  if (std::memcmp(last + 1, zeros ? kZeros.data() : out + count - kLiterals, kLiterals) != 0) {
    return false;
  }
  tile.stored = stored;
  tile.repeats = !zeros;
  return true;
}

// Each byte of input that steers it is read once, into a variable.
inline bool Decode(ByteSpan block, size_t made, uint32_t plane_bytes, Tile& tile) {
  constexpr size_t kSize = kStandardBlockBytes;
  const uint8_t* in = block.data();
  const uint8_t* const in_end = in + block.size();
  uint8_t* const planes = tile.planes.data();
  tile.stored = kSize >> std::countr_zero(plane_bytes);
  tile.repeats = false;
  for (size_t at = made;;) {
    const size_t token = *in++;
    size_t literals = token >> 4;
    if (literals == 15) [[unlikely]] {
      literals += ReadLength(in, in_end);
      if (std::cmp_greater(literals, in_end - in) || at + literals > kSize) return false;
      CopyVectors(in, kVectorBytes, planes + at, literals);
    } else {
      std::memcpy(planes + at, in, 16);
    }
    in += literals;
    at += literals;
    if (in >= in_end) [[unlikely]] {
      return in == in_end && at == kSize;
    }

    // If the input ends in here, the next round finds out.
    uint32_t fields = 0;
    std::memcpy(&fields, in, sizeof fields);
    const size_t offset = fields & 0xFFFF;
    const size_t extended = ((token & 15) + 1) >> 4;
    const size_t extension = fields >> 16 & 0xFF & -extended;
    size_t match = (token & 15) + 4 + extension;
    in += 2 + extended;
    if (extension == 255) [[unlikely]] {
      match += ReadLength(in, in_end);
    }
    if (offset - 1 >= at || at + match > kSize) [[unlikely]] {
      return false;
    }

    // A third of the matches repeat the last byte or two, which are nearly always zero.
    uint8_t* const out = planes + at;
    const auto run = static_cast<size_t>(offset <= 2);
    const size_t repeated = (*(out - offset) | out[-1]) & -run;
    const auto overlaps = static_cast<size_t>(offset - 3 < std::min(match, kVectorBytes) - 3);
    if ((repeated | overlaps) != 0) [[unlikely]] {
      RepeatPattern(out, offset, match);
    } else {
      const std::array<const uint8_t*, 2> sources = {out - offset, kZeros.data()};
      const uint8_t* from = sources[run];
      CopyVector(from, out);
      if (match > kVectorBytes) [[unlikely]] {
        if (in + 6 == in_end && at + match + 5 == kSize && match > plane_bytes &&
            (run != 0 || offset == plane_bytes) &&
            FinishEarly(in, run != 0, at, plane_bytes, tile)) {
          return true;
        }
        const size_t stride = run != 0 ? 0 : kVectorBytes;
        CopyVectors(from + stride, stride, out + kVectorBytes, match - kVectorBytes);
      }
    }
    at += match;
  }
}

}  // namespace powderd::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
