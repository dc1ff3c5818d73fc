// The ways in which zstd (RFC 8878) packs numbers into bytes.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/base/host_device.h"

namespace powderd::zstd {

// `value` is not 0.
POWDERD_HOST_DEVICE uint32_t HighestBit(uint32_t value) {
#ifdef __CUDA_ARCH__
  return 31 - __clz(value);
#else
  return 31 - __builtin_clz(value);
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

  // Bytes outside are 0. `first` may have wrapped around, to lie before them.
  POWDERD_HOST_DEVICE uint32_t WordAt(uint32_t first) const {
    uint32_t word = 0;
    for (uint32_t i = 0; i < sizeof word; ++i) {
      word |= (first + i < size ? uint32_t{data[first + i]} : 0) << 8 * i;
    }
    return word;
  }

  // Up to 25 bits from bit `first` on, lowest first.
  POWDERD_HOST_DEVICE uint32_t BitsAt(uint32_t first, uint32_t count) const {
    return WordAt(first / 8) >> first % 8 & ((1U << count) - 1);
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

// An entropy-coded stream, which is read from its last bit to its first. Reading on past that gives
// arbitrary bits and a negative left(). Up to 3 bytes before the stream are loaded, and in a frame
// there are always more.
class BackwardBits {
 public:
  // False if the bit that marks the stream's end is missing.
  POWDERD_HOST_DEVICE bool Open(Bytes stream) {
    if (stream.size == 0) return false;
    begin_ = stream.data;
    unread_ = static_cast<int32_t>(stream.size) - 1;
    const uint32_t last = begin_[unread_];
    if (last == 0) return false;
    held_ = HighestBit(last);
    bits_ = uint64_t{last} << 1 << (63 - held_);
    while (reinterpret_cast<uintptr_t>(begin_ + unread_) % sizeof(uint32_t) != 0) {
      held_ += 8;
      bits_ |= uint64_t{begin_[--unread_]} << (64 - held_);
    }
    ahead_ = LoadAhead();
    return true;
  }

  // After this, 32 bits may be taken.
  POWDERD_HOST_DEVICE void Refill() {
    if (held_ > 32) return;
    bits_ |= uint64_t{ahead_} << (32 - held_);
    held_ += 32;
    unread_ -= 4;
    ahead_ = LoadAhead();  // It arrives while the bits before it are used.
  }

  POWDERD_HOST_DEVICE uint32_t Peek() const { return static_cast<uint32_t>(bits_ >> 32); }
  // These take up to 31 bits.
  POWDERD_HOST_DEVICE void Skip(uint32_t count) {
    bits_ <<= count;
    held_ -= count;
  }
  POWDERD_HOST_DEVICE uint32_t Read(uint32_t count) {
    const uint32_t value = Peek() >> 1 >> (31 - count);
    Skip(count);
    return value;
  }

  POWDERD_HOST_DEVICE int32_t left() const { return 8 * unread_ + static_cast<int32_t>(held_); }

 private:
  POWDERD_HOST_DEVICE uint32_t LoadAhead() const {
    if (unread_ <= 0) return 0;
    uint32_t word = 0;
    std::memcpy(&word, __builtin_assume_aligned(begin_ + unread_ - sizeof word, sizeof word),
                sizeof word);
    return word;
  }

  const uint8_t* begin_ = nullptr;
  int32_t unread_ = 0;  // Bytes that are not yet in bits_.
  uint64_t bits_ = 0;   // The next is the highest.
  uint32_t held_ = 0;
  uint32_t ahead_ = 0;
};

}  // namespace powderd::zstd
