// Finds a tile's pixels in its bit planes. vector_kernels.cc includes this once for each target.

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "hwy/highway.h"
#include "kernels/chunk/bitshuffle.h"
#include "kernels/cpu/vector_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace powderd::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using WordTag = hn::CappedTag<uint64_t, kVectorBytes / 8>;
using Words = hn::Vec<WordTag>;
inline constexpr size_t kWidth = hn::MaxLanes(WordTag()) * 8;  // In bytes.

HWY_INLINE Words LoadWords(const uint8_t* bytes) {
  return LoadU(WordTag(), reinterpret_cast<const uint64_t*>(bytes));
}

HWY_INLINE void StoreWords(Words words, uint8_t* bytes) {
  StoreU(words, WordTag(), reinterpret_cast<uint64_t*>(bytes));
}

// A bit for each lane.
template <typename Tag>
HWY_INLINE uint64_t MaskBits(Tag d, hn::Mask<Tag> mask) {
  uint64_t bits = 0;
  StoreMaskBits(d, mask, reinterpret_cast<uint8_t*>(&bits));
  return bits;
}

HWY_INLINE bool IsZero(Words words) { return AllTrue(WordTag(), Eq(words, Zero(WordTag()))); }

// Calls `function` with the bytes of a plane as a constant, so that loops over a plane unroll.
#define POWDERD_WITH_PLANE_BYTES(function, plane_bytes, ...) \
  ((plane_bytes) == 512   ? function<512>(__VA_ARGS__)       \
   : (plane_bytes) == 256 ? function<256>(__VA_ARGS__)       \
                          : function<1024>(__VA_ARGS__))

template <size_t kPlaneBytes>
void ShuffleOf(const uint8_t* pixels, Tile& tile) {
  constexpr size_t kPixelBytes = kStandardBlockBytes / 8 / kPlaneBytes;
  tile.stored = 8 * kPixelBytes;
  tile.repeats = false;
#if HWY_TARGET == HWY_SCALAR
  powderd::Shuffle({pixels, kStandardBlockBytes}, kPixelBytes, tile.planes.data());
#else
  const hn::Repartition<uint8_t, WordTag> d;
  for (size_t first = 0; first < 8 * kPlaneBytes; first += kWidth) {
    hn::Vec<decltype(d)> bytes[kPixelBytes];
    const uint8_t* in = pixels + first * kPixelBytes;
    if constexpr (kPixelBytes == 1) bytes[0] = LoadU(d, in);
    if constexpr (kPixelBytes == 2) LoadInterleaved2(d, in, bytes[0], bytes[1]);
    if constexpr (kPixelBytes == 4) LoadInterleaved4(d, in, bytes[0], bytes[1], bytes[2], bytes[3]);
    for (size_t byte = 0; byte < kPixelBytes; ++byte) {
      for (size_t bit = 0; bit < 8; ++bit) {
        const uint64_t bits = MaskBits(d, TestBit(bytes[byte], Set(d, 1U << bit)));
        std::memcpy(&tile.planes[(8 * byte + bit) * kPlaneBytes + first / 8], &bits, kWidth / 8);
      }
    }
  }
#endif
}

inline void ShufflePixels(const uint8_t* pixels, uint32_t plane_bytes, Tile& tile) {
  POWDERD_WITH_PLANE_BYTES(ShuffleOf, plane_bytes, pixels, tile);
}

template <size_t kPlaneBytes>
void SurveyOf(Tile& tile, const uint8_t* keep, bool zero_is_invalid, Survey& survey) {
  constexpr size_t kVectors = kPlaneBytes / kWidth;
  Words hits[kVectors];
  for (Words& words : hits) words = Zero(WordTag());
  uint32_t planes = 0;
  for (uint32_t plane = 0; plane < tile.stored; ++plane) {
    Words any = Zero(WordTag());
    for (size_t i = 0; i < kVectors; ++i) {
      const Words bits = And(LoadWords(&tile.planes[plane * kPlaneBytes + i * kWidth]),
                             LoadWords(keep + i * kWidth));
      hits[i] = Or(hits[i], bits);
      any = Or(any, bits);
    }
    planes = std::max(planes, (plane + 1) * static_cast<uint32_t>(!IsZero(any)));
  }
  if (tile.repeats && planes == tile.stored) [[unlikely]] {
    for (; planes < kStandardBlockBytes / kPlaneBytes; ++planes) {
      uint8_t* plane = &tile.planes[planes * kPlaneBytes];
      std::memcpy(plane, plane - kPlaneBytes, kPlaneBytes);
    }
    tile.stored = planes;
    tile.repeats = false;
  }

  size_t empty_words = 0;
  for (size_t i = 0; i < kVectors; ++i) {
    if (zero_is_invalid) hits[i] = LoadWords(keep + i * kWidth);
    StoreWords(hits[i], survey.hits.bytes() + i * kWidth);
    empty_words += CountTrue(WordTag(), Eq(hits[i], Zero(WordTag())));
  }
  uint32_t count = 0;
  if (empty_words < kPlaneBytes / 8 / 2) {
    for (size_t i = 0; i < kPlaneBytes / 8; ++i) count += hwy::PopCount(survey.hits.words[i]);
  }
  survey.planes = planes;
  survey.count = count;
}

inline void SurveyTile(Tile& tile, uint32_t plane_bytes, const uint8_t* keep, bool zero_is_invalid,
                       Survey& survey) {
  POWDERD_WITH_PLANE_BYTES(SurveyOf, plane_bytes, tile, keep, zero_is_invalid, survey);
}

inline void SplitHits(const Tile& tile, uint32_t plane_bytes, uint32_t ordinary, Survey& survey,
                      PixelSet& unusual) {
  const size_t low_end = size_t{std::min(ordinary, survey.planes)} * plane_bytes;
  const size_t end = size_t{survey.planes} * plane_bytes;
  for (size_t i = 0; i < plane_bytes; i += kWidth) {
    Words low = Zero(WordTag());
    Words high = Zero(WordTag());
    size_t at = i;
    for (; at < low_end; at += plane_bytes) low = Or(low, LoadWords(&tile.planes[at]));
    for (; at < end; at += plane_bytes) high = Or(high, LoadWords(&tile.planes[at]));
    const Words hits = LoadWords(survey.hits.bytes() + i);
    const Words usual = And(hits, AndNot(high, low));
    StoreWords(usual, survey.hits.bytes() + i);
    StoreWords(Xor(hits, usual), unusual.bytes() + i);
  }
}

// Writes the numbers of the pixels, and up to a vector more. Returns how many they are.
template <size_t kPlaneBytes>
size_t NumbersOf(const PixelSet& pixels, uint32_t* numbers) {
  const hn::CappedTag<int32_t, kVectorBytes / 4> d;
  using Ints = hn::Vec<decltype(d)>;
  constexpr size_t kStep = hn::MaxLanes(d);
  // The words that have pixels left, and the number of the first bit of each.
  std::array<int32_t, kPlaneBytes / 4 + kStep> words;
  std::array<int32_t, kPlaneBytes / 4 + kStep> firsts;
  size_t left = 0;
  const auto keep = [&](Ints word, Ints first) HWY_ATTR {
    const auto occupied = Ne(word, Zero(d));
    StoreU(Compress(word, occupied), d, &words[left]);
    StoreU(Compress(first, occupied), d, &firsts[left]);
    left += CountTrue(d, occupied);
  };
  for (size_t i = 0; i < kPlaneBytes / 4; i += kStep) {
    keep(LoadU(d, reinterpret_cast<const int32_t*>(pixels.bytes()) + i),
         hn::ShiftLeft<5>(Iota(d, static_cast<int32_t>(i))));
  }
  // Each round takes the lowest pixel of each word. A loop over the pixels of a word would end at
  // an unpredictable time.
  size_t count = 0;
  while (left != 0) {
    const size_t round = std::exchange(left, 0);
    for (size_t i = 0; i < round; i += kStep) {
      const Ints word = IfThenElseZero(FirstN(d, round - i), LoadU(d, &words[i]));
      const Ints first = LoadU(d, &firsts[i]);
      const Ints rest = And(word, Sub(word, Set(d, 1)));
      // The place of a lone bit is its exponent as a float, which is stored with 127 added.
      const auto lowest = ConvertTo(hn::RebindToFloat<decltype(d)>(), Xor(word, rest));
      const Ints bit = And(Sub(hn::ShiftRight<23>(BitCast(d, lowest)), Set(d, 127)), Set(d, 31));
      StoreU(Or(first, bit), d, reinterpret_cast<int32_t*>(numbers) + count);
      count += std::min(kStep, round - i);
      keep(rest, first);
    }
  }
  return count;
}

inline Hit* ListHits(const Tile& tile, uint32_t plane_bytes, uint32_t planes, bool all_ones,
                     const PixelSet& pixels, uint32_t first_pixel, PixelTable table, Hit* out) {
  std::array<uint32_t, kStandardBlockBytes + kVectorBytes / 4> numbers;
  const size_t count = POWDERD_WITH_PLANE_BYTES(NumbersOf, plane_bytes, pixels, numbers.data());
  const auto* elements = static_cast<const uint8_t*>(table.elements);
  const auto list = [&](auto value_of) HWY_ATTR {
    for (const uint32_t number : std::span(numbers).first(count)) {
      const uint32_t pixel = first_pixel + number;
      __builtin_prefetch(elements + (size_t{pixel} << table.shift), 0, 2);
      *out++ = {pixel, value_of(number)};
    }
    return out;
  };
  if (all_ones) return list([](uint32_t /*number*/) { return 1U; });
  return list([&](uint32_t number) {
    const uint8_t* byte = &tile.planes[number / 8];
    uint32_t value = 0;
    for (uint32_t plane = 0; plane < planes; ++plane, byte += plane_bytes) {
      value |= (*byte >> (number % 8) & 1U) << plane;
    }
    return value;
  });
}

inline void UnshufflePixels(const Tile& tile, uint32_t plane_bytes, uint32_t planes,
                            uint32_t* pixels) {
  const hn::CappedTag<uint32_t, kVectorBytes / 4> d;
  constexpr size_t kStep = hn::MaxLanes(d);
  const auto first_bits = Shl(Set(d, 1), Iota(d, 0));
  for (size_t at = 0; at < plane_bytes; at += sizeof(uint32_t), pixels += 32) {
    hn::Vec<decltype(d)> values[32 / kStep];
    for (auto& value : values) value = Zero(d);
    for (uint32_t plane = 0; plane < planes; ++plane) {
      uint32_t word = 0;
      std::memcpy(&word, &tile.planes[size_t{plane} * plane_bytes + at], sizeof word);
      for (size_t i = 0; i < 32 / kStep; ++i) {
        const auto set =
            TestBit(Set(d, word), ShiftLeftSame(first_bits, static_cast<int>(i * kStep)));
        values[i] = IfThenElse(set, Or(values[i], Set(d, 1U << plane)), values[i]);
      }
    }
    for (size_t i = 0; i < 32 / kStep; ++i) StoreU(values[i], d, pixels + i * kStep);
  }
}

#undef POWDERD_WITH_PLANE_BYTES

}  // namespace powderd::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
