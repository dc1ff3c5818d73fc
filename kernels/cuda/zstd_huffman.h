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
    if (coded) {
      const auto describe = [&](Bytes& rest) {
        return TakeDistribution(Alphabet::kWeights, rest, distribution_);
      };
      if (!TakeAlone<Team>(body, describe)) return false;
      builder_.Build<Team>(Alphabet::kWeights, distribution_, states_);
    } else {
      for (uint32_t i = Team::Member(); i < header - 127; i += Team::kSize) {
        weights.of[i] = body.BitsAt(4 * (i ^ 1), 4);
      }
    }
    return Team::Alone([&] {
             return weights.given = coded ? DecodeWeights(body, weights.of) : header - 127;
           }) != 0;
  }

  POWDERD_HOST_DEVICE bool Build(const Weights& weights) {
    uint32_t total = 0;
    for (uint32_t byte = Team::Member(); byte < weights.given; byte += Team::kSize) {
      total += (1U << weights.of[byte]) / 2;
    }
    total = Team::From(Team::kSize - 1, Team::RunningSum(total));
    if (total == 0 || total >> kLongestHuffmanCode != 0) return false;
    const uint32_t bits = HighestBit(total) + 1;
    const uint32_t rest = (1U << bits) - total;
    if ((rest & (rest - 1)) != 0 || !SortBytes(weights, HighestBit(rest) + 1)) return false;
    if (Team::Member() == 0) bits_ = bits;
    for (uint32_t at = Team::Member(), weight = 1; at < 1U << bits; at += Team::kSize) {
      while (at >= code_ends_[weight]) ++weight;
      const uint32_t later_bytes = (code_ends_[weight] - 1 - at) >> (weight - 1);
      codes_[at] = sorted_[byte_ends_[weight] - 1 - later_bytes] << 8 | (bits + 1 - weight);
    }
    Team::Sync();
    return true;
  }

  // False unless `in` holds exactly `count` bytes, in 1 or 4 streams.
  POWDERD_HOST_DEVICE bool Decode(Bytes in, uint32_t streams, uint8_t* out, uint32_t count) const {
    Bytes sizes{};
    if (count < 2 * streams || !in.Take(2 * (streams - 1), sizes)) return false;
    const uint32_t each = (count + streams - 1) / streams;
    if ((streams - 1) * each >= count) return false;
    bool bad = false;
    for (uint32_t stream = Team::Member(); stream < streams; stream += Team::kSize) {
      const bool last = stream + 1 == streams;
      Bytes rest = in;
      Bytes own{};
      for (uint32_t i = 0; i <= stream; ++i) {
        bad |= !rest.Take(last && i == stream ? rest.size : sizes.BitsAt(16 * i, 16), own);
      }
      const uint32_t before = stream * each;
      bad = bad || !DecodeStream(own, out + before, last ? count - before : each);
    }
    Team::Sync();
    return !Team::Any(bad);
  }

 private:
  // Returns how many there are, or 0. Two states take turns until the bits run out.
  POWDERD_HOST_DEVICE uint32_t DecodeWeights(Bytes stream, uint8_t* weights) const {
    BackwardBits in;
    if (!in.Open(stream)) return 0;
    in.Refill();
    State due = states_[in.Read(distribution_.state_bits)];
    State waiting = states_[in.Read(distribution_.state_bits)];
    if (in.left() < 0) return 0;
    for (uint32_t count = 0; count + 2 < sizeof(Weights::of);) {
      weights[count++] = due.leading();
      in.Refill();
      const State next = states_[due.first_next() + in.Read(due.next_bits())];
      if (in.left() < 0) {
        weights[count] = waiting.leading();
        return count + 1;
      }
      due = waiting;
      waiting = next;
    }
    return 0;
  }

  // A counting sort by weight. False if no byte has the longest code.
  POWDERD_HOST_DEVICE bool SortBytes(const Weights& weights, uint32_t last_weight) {
    const auto weight_of = [&](uint32_t byte) -> uint32_t {
      return byte < weights.given ? weights.of[byte] : byte == weights.given ? last_weight : 0;
    };
    for (uint32_t i = Team::Member(); i <= kLongestHuffmanCode; i += Team::kSize) byte_ends_[i] = 0;
    Team::Sync();
    for (uint32_t first = 0; first <= weights.given; first += Team::kSize) {
      Team::Count(byte_ends_, weight_of(first + Team::Member()));
    }
    if (byte_ends_[1] == 0) return false;
    Team::Alone([&] {
      for (uint32_t weight = 0, bytes = 0, codes = 0; weight <= kLongestHuffmanCode; ++weight) {
        const uint32_t count = byte_ends_[weight];
        byte_ends_[weight] = bytes;
        bytes += count;
        code_ends_[weight] = codes += count * ((1U << weight) / 2);
      }
      return 0U;
    });
    for (uint32_t first = 0; first <= weights.given; first += Team::kSize) {
      const uint32_t byte = first + Team::Member();
      sorted_[Team::Count(byte_ends_, weight_of(byte))] = byte;
    }
    Team::Sync();
    return true;
  }

  POWDERD_HOST_DEVICE bool DecodeStream(Bytes stream, uint8_t* out, uint32_t count) const {
    BackwardBits in;
    if (!in.Open(stream)) return false;
    const uint32_t unused_bits = 32 - bits_;
    const auto next = [&] {
      const uint32_t code = codes_[in.Peek() >> unused_bits];
      in.Skip(code & 0x1F);
      return code >> 8;
    };
    const auto next_two = [&] {
      in.Refill();
      const uint32_t first = next();
      return first | next() << 8;
    };
    uint32_t word = 0;
    for (; count != 0 && reinterpret_cast<uintptr_t>(out) % sizeof word != 0; --count) {
      in.Refill();
      *out++ = next();
    }
    for (; count >= sizeof word; count -= sizeof word, out += sizeof word) {
      word = next_two();
      word |= next_two() << 16;
      std::memcpy(__builtin_assume_aligned(out, sizeof word), &word, sizeof word);
    }
    for (; count != 0; --count) {
      in.Refill();
      *out++ = next();
    }
    return in.left() == 0;
  }

  uint32_t bits_;
  uint16_t codes_[1U << kLongestHuffmanCode];  // By the next bits_ bits: a byte, and a length.
  // Only for building:
  uint8_t sorted_[256];
  uint16_t byte_ends_[kLongestHuffmanCode + 1];  // Where each weight ends in sorted_,
  uint16_t code_ends_[kLongestHuffmanCode + 1];  // and in codes_.
  Distribution distribution_;
  StateBuilder builder_;
  State states_[1U << MostStateBits(Alphabet::kWeights)];
};

}  // namespace powderd::zstd
