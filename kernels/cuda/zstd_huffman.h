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

// One thread's reader of codes, which begin below bit `end` of a BitWindow.
template <typename Window>
class CodeReader {
 public:
  // `codes` is by the next `bits` bits: a byte, and below it the length of its code.
  POWDERD_HOST_DEVICE CodeReader(const Window& window, const uint16_t* codes, uint32_t bits)
      : window_(window), codes_(codes), bits_(bits) {}

  // Moves `end` down to `bottom` or just past it, and returns how many codes that took.
  POWDERD_HOST_DEVICE uint32_t Skip(uint32_t& end, uint32_t bottom) const {
    uint32_t count = 0;
    POWDERD_UNROLL(1)
    for (; end > bottom + bits_; count += 2) TakeTwo(end);
    POWDERD_UNROLL(1)
    for (; end > bottom; ++count) TakeOne(end);
    return count;
  }

  POWDERD_HOST_DEVICE void Decode(uint32_t end, uint8_t* out, uint32_t count) const {
    uint32_t word = 0;
    POWDERD_UNROLL(1)
    for (; count != 0 && reinterpret_cast<uintptr_t>(out) % sizeof word != 0; --count) {
      *out++ = TakeOne(end);
    }
    POWDERD_UNROLL(1)
    for (; count >= sizeof word; count -= sizeof word, out += sizeof word) {
      word = TakeTwo(end);
      word |= TakeTwo(end) << 16;
      std::memcpy(__builtin_assume_aligned(out, sizeof word), &word, sizeof word);
    }
    POWDERD_UNROLL(1)
    for (; count != 0; --count) *out++ = TakeOne(end);
  }

 private:
  // These return the bytes, the first lowest.
  POWDERD_HOST_DEVICE uint32_t TakeOne(uint32_t& end) const {
    const uint32_t code = codes_[ShiftIn(0, window_.Below(end), bits_)];
    end = LessByte(end, code, 0);
    return code >> 8;
  }
  POWDERD_HOST_DEVICE uint32_t TakeTwo(uint32_t& end) const {
    const uint32_t bits = window_.Below(end);
    const uint32_t first = codes_[ShiftIn(0, bits, bits_)];
    const uint32_t second = codes_[ShiftIn(0, ShiftIn(bits, 0, first), bits_)];
    end = LessByte(end, first + second, 0);
    return first >> 8 | (second & 0xFF00);
  }

  const Window& window_;
  const uint16_t* const codes_;
  const uint32_t bits_;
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
    for (uint32_t first = 0; first < streams; first += Team::kSize / kParts) {
      const uint32_t own = first + Team::Member() / kParts;
      Bytes rest = in;
      Stream stream{};
      POWDERD_UNROLL(1)
      for (uint32_t i = 0; i < streams; ++i) {
        const bool last = i + 1 == streams;
        Bytes bytes{};
        if (!rest.Take(last ? rest.size : sizes.BitsAt(16 * i, 16), bytes)) return false;
        if (i == own) stream = {bytes, out + i * each, last ? count - i * each : each};
      }
      if (!DecodeStreams(stream)) return false;
    }
    Team::Sync();
    return true;
  }

 private:
  // The bits that a thread takes at a time. An odd number of words keeps the threads in different
  // banks of a GPU's shared memory.
  static constexpr int32_t kMostShare = 17 * 32;
  // The threads of one stream.
  static constexpr uint32_t kParts = (Team::kSize + 3) / 4;
  static constexpr int32_t kRoundBits = kParts * kMostShare;
  static constexpr int32_t kMostWeightBits = 8 * 128;

  using Window = BitWindow<(kRoundBits > kMostWeightBits ? kRoundBits : kMostWeightBits)>;
  struct Stream {
    Bytes in;
    uint8_t* out;
    uint32_t count;
  };

  POWDERD_HOST_DEVICE bool DecodeWeights(Bytes in, Weights& weights) {
    const auto describe = [&](Bytes& rest) {
      return TakeDistribution(Alphabet::kWeights, rest, distribution_);
    };
    if (!TakeAlone<Team>(in, describe)) return false;
    const uint32_t state_bits = distribution_.state_bits;
    const int32_t bits = in.CodedBits();
    if (bits < static_cast<int32_t>(2 * state_bits)) return false;
    builder_.Build<Team>(Alphabet::kWeights, distribution_, states_);
    const uint32_t bottom = windows_[0].template Load<Team>(in, 0, bits);
    return Team::Alone(
               [&] { return weights.given = WalkWeights(bottom + bits, bottom, weights.of); }) != 0;
  }

  // Two states take turns until the bits run out. Returns how many weights that gave, or 0.
  POWDERD_HOST_DEVICE uint32_t WalkWeights(uint32_t end, uint32_t bottom, uint8_t* weights) const {
    State even = states_[windows_[0].Take(end, 0, distribution_.state_bits)];
    State odd = states_[windows_[0].Take(end, 0, distribution_.state_bits)];
    POWDERD_UNROLL(1)
    for (uint32_t count = 2; count < sizeof(Weights::of); count += 2) {
      weights[count - 2] = even.leading();
      weights[count - 1] = odd.leading();
      const uint32_t bits = windows_[0].Below(end);
      const uint32_t odd_bits = ShiftIn(bits, 0, even.word);
      end -= even.next_bits();
      if (end < bottom) return count;
      even = states_[ShiftIn(even.next_leading(), bits, even.word)];
      end -= odd.next_bits();
      if (end < bottom) {
        weights[count] = even.leading();
        return count + 1;
      }
      odd = states_[ShiftIn(odd.next_leading(), odd_bits, odd.word)];
    }
    return 0;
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
  POWDERD_HOST_DEVICE bool DecodeStreams(Stream own) {
    const uint32_t part = Team::Member() % kParts;
    const uint32_t leader = Team::Member() - part;
    Window& window = windows_[leader / kParts];
    const CodeReader<Window> reader(window, codes_, bits_);
    int32_t left = own.count == 0 ? 0 : own.in.CodedBits();
    while (Team::Any(left > 0)) {
      const int32_t bits = left < 0 ? 0 : left < kRoundBits ? left : kRoundBits;
      const int32_t shift = window.template Load<Team, kParts>(own.in, left - bits, left);
      const uint32_t top = left + shift;
      uint32_t begin = top - bits * part / kParts;
      const uint32_t bottom = top - bits * (part + 1) / kParts;
      uint32_t end = 0;
      uint32_t bytes = 0;
      POWDERD_UNROLL(1)
      for (bool moved = true; Team::Any(moved);) {
        end = begin;
        bytes = reader.Skip(end, bottom);
        const uint32_t before = Team::From(Team::Member() - 1, end);
        moved = part != 0 && begin != before;
        if (moved) begin = before;
      }
      uint32_t sum = Team::RunningSum(bytes);
      sum -= Team::From(leader, sum - bytes);
      if (Team::Any(sum > own.count)) return false;
      reader.Decode(begin, own.out + (sum - bytes), bytes);
      sum = Team::From(leader + kParts - 1, sum);
      own.out += sum;
      own.count -= sum;
      left = static_cast<int32_t>(Team::From(leader + kParts - 1, end)) - shift;
    }
    return !Team::Any(left != 0 || own.count != 0);
  }

  uint32_t bits_;
  uint16_t codes_[1U << kLongestHuffmanCode];  // As CodeReader takes them.
  Window windows_[Team::kSize / kParts];
  // Only for building:
  uint8_t sorted_[256];
  uint16_t byte_ends_[kLongestHuffmanCode + 1];  // Where each weight ends in sorted_,
  uint16_t code_ends_[kLongestHuffmanCode + 1];  // and in codes_.
  Distribution distribution_;
  StateBuilder builder_;
  State states_[1U << MostStateBits(Alphabet::kWeights)];
};

}  // namespace powderd::zstd
