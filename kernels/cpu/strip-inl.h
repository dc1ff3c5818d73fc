// Sums a strip of eight frames at once. vector_kernels.cc includes this once for each target, after
// planes-inl.h.

#include <algorithm>
#include <cstring>

#include "hwy/highway.h"
#include "kernels/cpu/vector_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace powderd::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR  // It cannot shuffle bytes.

inline void Interleave(std::span<const Lane, kLanes> lanes, uint32_t plane_bytes, Strip& strip) {
  for (uint32_t index = 0; index < kLanes; ++index) {
    const Lane& lane = lanes[index];
    const uint32_t low_planes = std::min(lane.count, 8U);
    for (uint32_t byte = 0; byte < kStripPixels / 8; ++byte) {
      uint64_t low = 0;
      uint64_t high = 0;
      if (lane.count > 0) low = ReadEightPixels(lane.planes + byte, plane_bytes, low_planes);
      if (lane.count > 8) {
        const uint8_t* planes = lane.planes + size_t{8} * plane_bytes;
        high = ReadEightPixels(planes + byte, plane_bytes, lane.count - 8);
      }
      const uint32_t wanted = lane.count > 0 ? lane.wanted[byte] : 0;
      for (uint32_t i = 0; i < 8; ++i, low >>= 8, high >>= 8) {
        const uint32_t value = (low & 0xFF) | (high & 0xFF) << 8;
        strip.pixels[Strip::Place(8 * byte + i)][index] = value * (wanted >> i & 1);
      }
    }
  }
}

inline void Gather(StripView matrix, const Strip& strip, LaneSums* sums) {
  const Step* step = matrix.steps.data();
  for (const Slice& slice : matrix.slices) {
    for (const Step* end = step + slice.steps; step != end; ++step) {
      for (size_t row = 0; row < kSliceRows; ++row) {
        const Strip::Pixel& pixel = strip.pixels[step->offsets[row] / sizeof(Strip::Pixel)];
        for (size_t lane = 0; lane < kLanes; ++lane) {
          sums[slice.rows[row]].at[lane] += int64_t{step->weights[row]} * pixel[lane];
        }
      }
    }
  }
}

#else

using ByteTag = hn::Repartition<uint8_t, WordTag>;
using Bytes = hn::Vec<ByteTag>;

// One of the three rounds that transpose the 8 x 8 bits at each byte position of eight vectors.
template <int kDistance>
HWY_INLINE void SwapBits(Words* rows, uint64_t lower_bits) {
  const Words lower = Set(WordTag(), lower_bits);
  for (int i = 0; i < 8; ++i) {
    if ((i & kDistance) != 0) continue;
    const Words a = rows[i];
    const Words b = rows[i + kDistance];
    const Words differing = And(Xor(hn::ShiftRight<kDistance>(a), b), lower);
    rows[i] = Xor(a, hn::ShiftLeft<kDistance>(differing));
    rows[i + kDistance] = Xor(b, differing);
  }
}

// Makes a byte for each pixel from eight planes of a lane, starting at `first_plane`. Byte j of
// out[16 * k] is that of pixel 8 * (column + j) + k.
HWY_INLINE void ReadBytes(const Lane& lane, uint32_t first_plane, size_t plane_bytes, size_t column,
                          Bytes* out) {
  Words rows[8];
  for (Words& row : rows) row = Zero(WordTag());
  if (lane.count > first_plane) {
    const Words wanted = LoadWords(lane.wanted + column);
    for (uint32_t i = 0; i < 8; ++i) {
      const uint32_t plane = first_plane + i;
      const uint8_t* bits = plane < lane.count ? lane.planes + plane * plane_bytes : kZeros.data();
      rows[i] = And(wanted, LoadWords(bits + column));
    }
    SwapBits<4>(rows, 0x0F0F0F0F0F0F0F0F);
    SwapBits<2>(rows, 0x3333333333333333);
    SwapBits<1>(rows, 0x5555555555555555);
  }
  for (size_t k = 0; k < 8; ++k) out[16 * k] = BitCast(ByteTag(), rows[k]);
}

// Four of these transpose the 16 x 16 bytes in each 128-bit block of 16 vectors.
HWY_INLINE void ZipBytes(const Bytes* in, Bytes* out) {
  for (size_t i = 0; i < 8; ++i) {
    out[2 * i] = InterleaveLower(ByteTag(), in[i], in[i + 8]);
    out[2 * i + 1] = InterleaveUpper(ByteTag(), in[i], in[i + 8]);
  }
}

inline void Interleave(std::span<const Lane, kLanes> lanes, uint32_t plane_bytes, Strip& strip) {
  for (uint32_t column = 0; column < kStripPixels / 8; column += kWidth) {
    Bytes bytes[8 * 16];
    for (size_t i = 0; i < 16; ++i)
      ReadBytes(lanes[i / 2], i % 2 * 8, plane_bytes, column, bytes + i);
    for (size_t k = 0; k < 8; ++k) {
      Bytes odd[16];
      Bytes even[16];
      ZipBytes(bytes + 16 * k, odd);
      ZipBytes(odd, even);
      ZipBytes(even, odd);
      ZipBytes(odd, even);
      auto* out =
          reinterpret_cast<uint8_t*>(&strip) + Strip::Place(8 * column + k) * sizeof(Strip::Pixel);
      for (size_t i = 0; i < 16; ++i) Store(even[i], ByteTag(), out + i * kVectorBytes);
    }
  }
}

// Picks a frame's 16 bits from a Strip::Pixel for each 64-bit lane. 0x80 gives a zero.
alignas(kVectorBytes) inline constexpr std::array<uint64_t, kLanes> kWiden = {
    0x8080808080800100, 0x8080808080800302, 0x8080808080800504, 0x8080808080800706,
    0x8080808080800908, 0x8080808080800B0A, 0x8080808080800D0C, 0x8080808080800F0E};

inline void Gather(StripView matrix, const Strip& strip, LaneSums* sums) {
  const hn::Repartition<int32_t, WordTag> d32;
  const hn::Repartition<int64_t, WordTag> d64;
  constexpr size_t kParts = sizeof(LaneSums) / kWidth;
  constexpr size_t kStepsAhead = 128;
  Bytes widen[kParts];
  for (size_t part = 0; part < kParts; ++part) {
    widen[part] = BitCast(ByteTag(), Load(WordTag(), &kWiden[part * kWidth / 8]));
  }
  const auto* pixels = reinterpret_cast<const uint8_t*>(&strip);
  const Step* step = matrix.steps.data();
  for (const Slice& slice : matrix.slices) {
    // Unless the compiler is told to unroll all of this, it keeps the totals in memory.
    hn::Vec<decltype(d64)> totals[kSliceRows * kParts];
    HWY_UNROLL(16)
    for (auto& total : totals) total = Zero(d64);
    for (const Step* end = step + slice.steps; step != end; ++step) {
      __builtin_prefetch(step + kStepsAhead);
      HWY_UNROLL(16)
      for (size_t i = 0; i < kSliceRows * kParts; ++i) {
        const Bytes pixel = LoadDup128(ByteTag(), pixels + step->offsets[i / kParts]);
        const auto values = BitCast(d32, TableLookupBytesOr0(pixel, widen[i % kParts]));
        totals[i] = Add(totals[i], MulEven(values, Set(d32, step->weights[i / kParts])));
      }
    }
    HWY_UNROLL(16)
    for (size_t i = 0; i < kSliceRows * kParts; ++i) {
      int64_t* sum = &sums[slice.rows[i / kParts]].at[i % kParts * kWidth / 8];
      Store(Add(Load(d64, sum), totals[i]), d64, sum);
    }
  }
}

#endif

inline void Subtract(uint16_t floor, Strip& strip) {
  const hn::CappedTag<uint16_t, kVectorBytes / 2> d;
  auto* values = reinterpret_cast<uint16_t*>(&strip);
  for (size_t i = 0; i < size_t{kStripPixels} * kLanes; i += Lanes(d)) {
    Store(SaturatedSub(Load(d, values + i), Set(d, floor)), d, values + i);
  }
}

inline void Square(Strip& strip, Strip& upper) {
  const hn::CappedTag<uint16_t, kVectorBytes / 2> d;
  auto* values = reinterpret_cast<uint16_t*>(&strip);
  for (size_t i = 0; i < size_t{kStripPixels} * kLanes; i += Lanes(d)) {
    const auto value = Load(d, values + i);
    Store(MulHigh(value, value), d, reinterpret_cast<uint16_t*>(&upper) + i);
    Store(Mul(value, value), d, values + i);
  }
}

}  // namespace powderd::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
