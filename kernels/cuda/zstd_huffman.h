// Decodes zstd's Huffman-coded literals with a team.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/base/host_device.h"
#include "kernels/cuda/zstd_bits.h"
#include "kernels/cuda/zstd_tables.h"

namespace powderd::zstd {

// A byte of weight w > 0 fills 2^(w-1) entries of the table. The byte after the `given` ones fills
// it up to a power of two.
struct Weights {
  uint32_t given;
  uint8_t of[256];
};

// A team's memory, which needs no initial value. A function returns false for what is not valid.
template <typename Team>
class HuffmanTable {
 public:
  POWDERD_HOST_DEVICE bool TakeWeights(Bytes& in, Weights& weights) {
    uint32_t header = 0;
    Bytes body{};
    if (!in.TakeNumber(1, header)) return false;
    const bool coded = header < 128;
    if (!in.Take(coded ? header : (header - 126) / 2, body)) return false;
    if (coded) return DecodeWeights(body, weights);
    POWDERD_UNROLL(1)
    for (uint32_t i = Team::Member(); i < header - 127; i += Team::kSize) {
      weights.of[i] = body.BitsAt(4 * (i ^ 1), 4);
    }
    Team::Alone([&] { return weights.given = header - 127; });
    return true;
  }

  POWDERD_HOST_DEVICE bool Build(const Weights& weights) {
    uint32_t total = 0;
    POWDERD_UNROLL(1)
    for (uint32_t byte = Team::Member(); byte < weights.given; byte += Team::kSize) {
      total += (1U << weights.of[byte]) / 2;
    }
    total = Team::From(Team::kSize - 1, Team::RunningSum(total));
    if (total == 0 || total >> kLongestHuffmanCode != 0) return false;
    const uint32_t bits = HighestBit(total) + 1;
    const uint32_t rest = (1U << bits) - total;
    if ((rest & (rest - 1)) != 0 || !SortBytes(weights, HighestBit(rest) + 1)) return false;
    if (Team::Member() == 0) bits_ = bits;
    POWDERD_UNROLL(1)
    for (uint32_t at = Team::Member(), weight = 1; at < 1U << bits; at += Team::kSize) {
      POWDERD_UNROLL(1)
      while (at >= code_ends_[weight]) ++weight;
      const uint32_t later_bytes = (code_ends_[weight] - 1 - at) >> (weight - 1);
      codes_[at] = sorted_[byte_ends_[weight] - 1 - later_bytes] << 8 | (bits + 1 - weight);
    }
    Team::Sync();
    return true;
  }

  // False unless `in` holds exactly `count` bytes, in 1 or 4 streams.
  POWDERD_HOST_DEVICE bool Decode(Bytes in, uint32_t streams, uint8_t* out, uint32_t count) {
    Bytes sizes{};
    if (count < 2 * streams || !in.Take(2 * (streams - 1), sizes)) return false;
    const uint32_t each = (count + streams - 1) / streams;
    if ((streams - 1) * each >= count) return false;
    POWDERD_UNROLL(1)
    for (uint32_t i = 0; i < streams; ++i) {
      const bool last = i + 1 == streams;
      Bytes stream{};
      if (!in.Take(last ? in.size : sizes.BitsAt(16 * i, 16), stream) ||
          !DecodeStream(stream, out + i * each, last ? count - i * each : each)) {
        return false;
      }
    }
    Team::Sync();
    return true;
  }

 private:
  // The bits that a thread takes at a time. An odd number of words keeps the threads in different
  // banks of a GPU's shared memory. With too few, a thread would not fall into step.
  static constexpr int32_t kMostShare = 17 * 32;
  static constexpr int32_t kLeastShare = 3 * 32;
  static constexpr int32_t kRoundBits = Team::kSize * kMostShare;
  static constexpr int32_t kMostWeightBits = 8 * 128;

  // Two states take turns until the bits run out.
  POWDERD_HOST_DEVICE bool DecodeWeights(Bytes in, Weights& weights) {
    const auto describe = [&](Bytes& rest) {
      return TakeDistribution(Alphabet::kWeights, rest, distribution_);
    };
    if (!TakeAlone<Team>(in, describe)) return false;
    const uint32_t state_bits = distribution_.state_bits;
    const int32_t bits = in.CodedBits();
    if (bits < static_cast<int32_t>(2 * state_bits)) return false;
    builder_.Build<Team>(Alphabet::kWeights, distribution_, states_);
    const uint32_t bottom = window_.template Load<Team>(in, 0, bits);
    return 0 != Team::Alone([&] {
             uint32_t end = bottom + bits;
             State due = states_[window_.Take(end, 0, state_bits)];
             State waiting = states_[window_.Take(end, 0, state_bits)];
             POWDERD_UNROLL(1)
             for (uint32_t count = 0; count + 2 < sizeof weights.of;) {
               weights.of[count++] = due.leading();
               const uint32_t next = window_.Take(end, due.next_leading(), due.next_bits());
               if (end < bottom) {
                 weights.of[count] = waiting.leading();
                 return weights.given = count + 1;
               }
               due = waiting;
               waiting = states_[next];
             }
             return 0U;
           });
  }

  // A counting sort by weight. False if no byte has the longest code.
  POWDERD_HOST_DEVICE bool SortBytes(const Weights& weights, uint32_t last_weight) {
    const auto weight_of = [&](uint32_t byte) -> uint32_t {
      return byte < weights.given ? weights.of[byte] : byte == weights.given ? last_weight : 0;
    };
    POWDERD_UNROLL(1)
    for (uint32_t i = Team::Member(); i <= kLongestHuffmanCode; i += Team::kSize) byte_ends_[i] = 0;
    Team::Sync();
    POWDERD_UNROLL(1)
    for (uint32_t first = 0; first <= weights.given; first += Team::kSize) {
      Team::Count(byte_ends_, weight_of(first + Team::Member()));
    }
    if (byte_ends_[1] == 0) return false;
    Team::Alone([&] {
      POWDERD_UNROLL(1)
      for (uint32_t weight = 0, bytes = 0, codes = 0; weight <= kLongestHuffmanCode; ++weight) {
        const uint32_t count = byte_ends_[weight];
        byte_ends_[weight] = bytes;
        bytes += count;
        code_ends_[weight] = codes += count * ((1U << weight) / 2);
      }
      return 0U;
    });
    POWDERD_UNROLL(1)
    for (uint32_t first = 0; first <= weights.given; first += Team::kSize) {
      const uint32_t byte = first + Team::Member();
      sorted_[Team::Count(byte_ends_, weight_of(byte))] = byte;
    }
    Team::Sync();
    return true;
  }

  // Each thread takes the codes that begin in its share of the bits. It cannot know where the first
  // begins, but a reader that starts within a code soon falls into step. So each guesses, counts
  // its bytes, and counts again until it begins where the thread before it ends.
  POWDERD_HOST_DEVICE bool DecodeStream(Bytes stream, uint8_t* out, uint32_t count) {
    const auto member = static_cast<int32_t>(Team::Member());
    int32_t left = stream.CodedBits();
    while (left > 0) {
      const int32_t bits = left < kRoundBits ? left : kRoundBits;
      const int32_t even_share = (bits - 1) / static_cast<int32_t>(Team::kSize) + 1;
      const int32_t share = even_share > kLeastShare ? even_share : kLeastShare;
      const int32_t last = (bits - 1) / share;
      const int32_t shift = window_.template Load<Team>(stream, left - bits, left);
      uint32_t begin = shift + left - (member <= last ? member * share : bits);
      const uint32_t bottom = member < last ? begin - share : shift + left - bits;
      uint32_t end = 0;
      uint32_t bytes = 0;
      POWDERD_UNROLL(1)
      for (bool moved = true; Team::Any(moved);) {
        end = begin;
        bytes = SkipCodes(end, bottom);
        const uint32_t before = Team::From(member - 1, end);
        moved = member != 0 && member <= last && begin != before;
        if (moved) begin = before;
      }
      const uint32_t sum = Team::RunningSum(bytes);
      const uint32_t total = Team::From(last, sum);
      if (total > count) return false;
      DecodeCodes(begin, out + sum - bytes, bytes);
      out += total;
      count -= total;
      left = static_cast<int32_t>(Team::From(last, end)) - shift;
    }
    return left == 0 && count == 0;
  }

  // These return the bytes, the first lowest.
  POWDERD_HOST_DEVICE uint32_t TakeOne(uint32_t& end, uint32_t code_bits) const {
    const uint32_t code = codes_[ShiftIn(0, window_.Below(end), code_bits)];
    end -= code & 0xFF;
    return code >> 8;
  }
  POWDERD_HOST_DEVICE uint32_t TakeTwo(uint32_t& end, uint32_t code_bits) const {
    const uint32_t bits = window_.Below(end);
    const uint32_t first = codes_[ShiftIn(0, bits, code_bits)];
    const uint32_t second = codes_[ShiftIn(0, ShiftIn(bits, 0, first), code_bits)];
    end = LessByte(end, first + second, 0);
    return first >> 8 | (second & 0xFF00);
  }

  // Moves `end` down to `bottom` or just past it, and returns how many codes that took.
  POWDERD_HOST_DEVICE uint32_t SkipCodes(uint32_t& end, uint32_t bottom) const {
    const uint32_t code_bits = bits_;
    uint32_t count = 0;
    POWDERD_UNROLL(1)
    for (; end > bottom + code_bits; count += 2) TakeTwo(end, code_bits);
    POWDERD_UNROLL(1)
    for (; end > bottom; ++count) TakeOne(end, code_bits);
    return count;
  }

  POWDERD_HOST_DEVICE void DecodeCodes(uint32_t end, uint8_t* out, uint32_t count) const {
    const uint32_t code_bits = bits_;
    uint32_t word = 0;
    POWDERD_UNROLL(1)
    for (; count != 0 && reinterpret_cast<uintptr_t>(out) % sizeof word != 0; --count) {
      *out++ = TakeOne(end, code_bits);
    }
    POWDERD_UNROLL(1)
    for (; count >= sizeof word; count -= sizeof word, out += sizeof word) {
      word = TakeTwo(end, code_bits);
      word |= TakeTwo(end, code_bits) << 16;
      std::memcpy(__builtin_assume_aligned(out, sizeof word), &word, sizeof word);
    }
    POWDERD_UNROLL(1)
    for (; count != 0; --count) *out++ = TakeOne(end, code_bits);
  }

  uint32_t bits_;
  uint16_t codes_[1U << kLongestHuffmanCode];  // By the next bits_ bits: a byte, and a length.
  BitWindow<(kRoundBits > kMostWeightBits ? kRoundBits : kMostWeightBits)> window_;
  // Only for building:
  uint8_t sorted_[256];
  uint16_t byte_ends_[kLongestHuffmanCode + 1];  // Where each weight ends in sorted_,
  uint16_t code_ends_[kLongestHuffmanCode + 1];  // and in codes_.
  Distribution distribution_;
  StateBuilder builder_;
  State states_[1U << MostStateBits(Alphabet::kWeights)];
};

}  // namespace powderd::zstd
