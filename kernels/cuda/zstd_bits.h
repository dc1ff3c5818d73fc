// The ways in which zstd (RFC 8878) packs numbers into bytes.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/base/host_device.h"

// Before a loop. Many warps run different parts of the decoder, so it has to stay small.
#ifdef __CUDA_ARCH__
#define POWDERD_UNROLL(times) _Pragma(POWDERD_QUOTE(unroll times))
#define POWDERD_QUOTE(text) #text
#else
#define POWDERD_UNROLL(times)
#endif

namespace powderd::zstd {

// `value` is not 0.
POWDERD_HOST_DEVICE uint32_t HighestBit(uint32_t value) {
#ifdef __CUDA_ARCH__
  return 31 - __clz(value);
#else
  return 31 - __builtin_clz(value);
#endif
}

// `high`, with the highest count % 32 bits of `low` shifted in after it.
POWDERD_HOST_DEVICE uint32_t ShiftIn(uint32_t high, uint32_t low, uint32_t count) {
#ifdef __CUDA_ARCH__
  return __funnelshift_l(low, high, count);
#else
  return static_cast<uint32_t>((uint64_t{high} << 32 | low) << count % 32 >> 32);
#endif
}

// `number`, less one byte of `word`, which is below 128.
POWDERD_HOST_DEVICE uint32_t LessByte(uint32_t number, uint32_t word, uint32_t byte) {
#ifdef __CUDA_ARCH__
  return __dp4a(static_cast<int>(word), 0xFF << 8 * byte, static_cast<int>(number));
#else
  return number - (word >> 8 * byte & 0xFF);
#endif
}

// The bytes that are still to be read.
struct Bytes {
  const uint8_t* data;
  uint32_t size;

  // Both remove `count` bytes from the front, unless there are fewer.
  POWDERD_HOST_DEVICE bool Take(uint32_t count, Bytes& front) {
    if (count > size) return false;
    front = {data, count};
    data += count;
    size -= count;
    return true;
  }
  POWDERD_HOST_DEVICE bool TakeNumber(uint32_t count, uint32_t& little_endian) {
    Bytes front{};
    if (!Take(count, front)) return false;
    little_endian = 0;
    while (count-- > 0) little_endian = little_endian << 8 | front.data[count];
    return true;
  }

  // The bits of an entropy-coded stream, or -1 if the one that marks its end is missing.
  POWDERD_HOST_DEVICE int32_t CodedBits() const {
    if (size == 0 || data[size - 1] == 0) return -1;
    return static_cast<int32_t>(8 * (size - 1) + HighestBit(data[size - 1]));
  }

  // Up to 25 bits from bit `first` on, lowest first. Those past the end are 0.
  POWDERD_HOST_DEVICE uint32_t BitsAt(uint32_t first, uint32_t count) const {
    uint32_t word = 0;
    for (uint32_t i = 0; i < sizeof word; ++i) {
      word |= (first / 8 + i < size ? uint32_t{data[first / 8 + i]} : 0) << 8 * i;
    }
    return word >> first % 8 & ((1U << count) - 1);
  }
};

// Has one thread call `take(in)`, and moves `in` on for all.
template <typename Team, typename Take>
POWDERD_HOST_DEVICE bool TakeAlone(Bytes& in, Take take) {
  const uint32_t taken = Team::Alone([&] {
    Bytes rest = in;
    return take(rest) ? in.size - rest.size : UINT32_MAX;
  });
  Bytes front{};
  return in.Take(taken, front);
}

// A team's copy of a part of an entropy-coded stream, which is read from its last bit to its first.
template <uint32_t kBits>
class BitWindow {
 public:
  // Makes Below() work for the stream's bits from `low` to `high`, which are at most kBits apart,
  // and returns what to add to their numbers. Bits outside the stream are arbitrary: whole words
  // are loaded, and so up to 3 bytes on either side. Each kThreads of a team have one window.
  template <typename Team, uint32_t kThreads = Team::kSize>
  POWDERD_HOST_DEVICE int32_t Load(Bytes stream, int32_t low, int32_t high) {
    int32_t first = (low - 32) >> 3;
    first -= static_cast<int32_t>((reinterpret_cast<uintptr_t>(stream.data) + first) % 4);
    const uint32_t words = static_cast<uint32_t>(high - 8 * first) / 32 + 1;
    Team::Sync();
    POWDERD_UNROLL(4)
    for (uint32_t i = Team::Member() % kThreads; i < words; i += kThreads) {
      const int32_t at = first + static_cast<int32_t>(4 * i);
      uint32_t word = 0;
      if (at > -4 && at < static_cast<int32_t>(stream.size)) {
        std::memcpy(&word, __builtin_assume_aligned(stream.data + at, sizeof word), sizeof word);
      }
      words_[i] = word;
    }
    Team::Sync();
    return -8 * first;
  }

  // The 32 bits that are read next, from the highest on, if the last was bit `end`.
  POWDERD_HOST_DEVICE uint32_t Below(uint32_t end) const {
    const uint32_t* words = words_ + end / 32;
#ifdef __CUDA_ARCH__
    return __funnelshift_r(words[-1], words[0], end);
#else
    return static_cast<uint32_t>((uint64_t{words[0]} << 32 | words[-1]) >> end % 32);
#endif
  }

  // `leading`, followed by the next count % 32 bits.
  POWDERD_HOST_DEVICE uint32_t Take(uint32_t& end, uint32_t leading, uint32_t count) const {
    const uint32_t number = ShiftIn(leading, Below(end), count);
    end -= count % 32;
    return number;
  }

 private:
  uint32_t words_[(kBits + 31) / 32 + 3];
};

}  // namespace powderd::zstd
