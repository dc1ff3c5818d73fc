// Builds zstd's decoding tables from their descriptions. One thread does this. A function returns
// false for a description that is not valid.
#pragma once

#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/cuda/zstd_bits.h"

namespace powderd::zstd {

inline constexpr uint32_t kMostSymbols = 53;
inline constexpr uint32_t kLongestHuffmanCode = 11;

// What a finite-state table codes.
enum class Alphabet : uint8_t { kLiteralLengths, kOffsets, kMatchLengths, kWeights };

POWDERD_HOST_DEVICE constexpr uint32_t SymbolCount(Alphabet alphabet) {
  return alphabet == Alphabet::kLiteralLengths ? 36
         : alphabet == Alphabet::kOffsets      ? 32
         : alphabet == Alphabet::kMatchLengths ? kMostSymbols
                                               : kLongestHuffmanCode + 1;
}

POWDERD_HOST_DEVICE constexpr uint32_t MostStateBits(Alphabet alphabet) {
  return alphabet == Alphabet::kWeights ? 6 : alphabet == Alphabet::kOffsets ? 8 : 9;
}

// A symbol stands for 2^ExtraBits numbers, which follow those of the symbol before it.
POWDERD_HOST_DEVICE uint32_t ExtraBits(Alphabet alphabet, uint32_t symbol) {
  if (alphabet == Alphabet::kOffsets) return symbol;
  if (alphabet == Alphabet::kLiteralLengths && symbol >= 16) {
    return symbol < 25 ? "111122334"[symbol - 16] - '0' : symbol - 19;
  }
  if (alphabet == Alphabet::kMatchLengths && symbol >= 32) {
    return symbol < 43 ? "11112233445"[symbol - 32] - '0' : symbol - 36;
  }
  return 0;
}

// How many of a table's states each symbol has. -1 is one state, for a symbol that is very rare.
struct Distribution {
  uint32_t state_bits;
  uint32_t symbols;
  int16_t counts[kMostSymbols];
};

POWDERD_HOST_DEVICE void UsePredefined(Alphabet alphabet, Distribution& out) {
  const char* counts =
      alphabet == Alphabet::kLiteralLengths ? "43222222222221112222222223211111----"
      : alphabet == Alphabet::kOffsets      ? "111111222111111111111111-----"
                                       : "1432222221111111111111111111111111111111111111-------";
  out.state_bits = alphabet == Alphabet::kOffsets ? 5 : 6;
  for (out.symbols = 0; *counts != '\0'; ++counts) {
    out.counts[out.symbols++] = static_cast<int16_t>(*counts == '-' ? -1 : *counts - '0');
  }
}

// A table whose one state gives the symbol in the next byte.
POWDERD_HOST_DEVICE bool TakeOnlySymbol(Alphabet alphabet, Bytes& in, Distribution& out) {
  uint32_t symbol = 0;
  if (!in.TakeNumber(1, symbol) || symbol >= SymbolCount(alphabet)) return false;
  out.state_bits = 0;
  out.symbols = symbol + 1;
  for (uint32_t i = 0; i <= symbol; ++i) out.counts[i] = i == symbol ? 1 : 0;
  return true;
}

POWDERD_HOST_DEVICE bool TakeDistribution(Alphabet alphabet, Bytes& in, Distribution& out) {
  out.state_bits = 5 + in.BitsAt(0, 4);
  if (out.state_bits > MostStateBits(alphabet)) return false;
  uint32_t at = 4;
  uint32_t symbols = 0;
  for (uint32_t states = 1U << out.state_bits; states > 0;) {
    if (symbols == SymbolCount(alphabet)) return false;
    // The count plus one is at most states + 1. The smallest values are one bit shorter.
    const uint32_t bits = HighestBit(states + 1);
    const uint32_t shorter = (2U << bits) - states - 2;
    uint32_t value = in.BitsAt(at, bits);
    at += bits;
    if (value >= shorter) value += in.BitsAt(at++, 1) * ((1U << bits) - shorter);
    out.counts[symbols++] = static_cast<int16_t>(value - 1);
    states -= value == 0 ? 1 : value - 1;
    for (uint32_t zeros = 3; value == 1 && zeros == 3; at += 2) {
      zeros = in.BitsAt(at, 2);
      if (symbols + zeros > SymbolCount(alphabet)) return false;
      for (uint32_t i = 0; i < zeros; ++i) out.counts[symbols++] = 0;
    }
  }
  out.symbols = symbols;
  Bytes description{};
  return in.Take((at + 7) / 8, description);
}

// One state of a table, in a word so that it takes one load.
struct State {
  uint32_t word;

  POWDERD_HOST_DEVICE uint32_t next_bits() const { return word & 0xFF; }
  POWDERD_HOST_DEVICE uint32_t extra_bits() const { return word >> 8 & 0xFF; }
  POWDERD_HOST_DEVICE uint32_t symbol() const { return word >> 16 & 0x3F; }
  POWDERD_HOST_DEVICE uint32_t first_next() const { return word >> 22; }
};

template <Alphabet kAlphabet>
struct StateTable {
  uint32_t state_bits;
  State states[1U << MostStateBits(kAlphabet)];

  // Uses up the counts.
  POWDERD_HOST_DEVICE void Build(Distribution& from) {
    state_bits = from.state_bits;
    const uint32_t size = 1U << state_bits;
    uint32_t usual = size;  // The rare symbols take the states from here on.
    for (uint32_t symbol = 0; symbol < from.symbols; ++symbol) {
      if (from.counts[symbol] < 0) states[--usual].word = Describe(symbol);
    }
    for (uint32_t symbol = 0, at = 0; symbol < from.symbols; ++symbol) {
      const uint32_t word = Describe(symbol);
      for (int32_t left = from.counts[symbol]; left > 0; --left) {
        states[at].word = word;
        do {
          at = (at + size / 2 + size / 8 + 3) & (size - 1);
        } while (at >= usual);
      }
      if (from.counts[symbol] < 0) from.counts[symbol] = 1;
    }
    for (uint32_t at = 0; at < size; ++at) {
      const auto rank = static_cast<uint32_t>(from.counts[states[at].symbol()]++);
      const uint32_t bits = state_bits - HighestBit(rank);
      states[at].word |= ((rank << bits) - size) << 22 | bits;
    }
  }

  POWDERD_HOST_DEVICE State First(BackwardBits& in) const { return states[in.Read(state_bits)]; }
  POWDERD_HOST_DEVICE State Next(State state, BackwardBits& in) const {
    return states[state.first_next() + in.Read(state.next_bits())];
  }

 private:
  POWDERD_HOST_DEVICE static uint32_t Describe(uint32_t symbol) {
    return symbol << 16 | ExtraBits(kAlphabet, symbol) << 8;
  }
};

class HuffmanTable {
 public:
  POWDERD_HOST_DEVICE bool TakeDescription(Bytes& in, Distribution& scratch) {
    uint32_t header = 0;
    Bytes body{};
    if (!in.TakeNumber(1, header)) return false;
    if (header < 128) return in.Take(header, body) && Build(DecodeWeights(body, scratch));
    const uint32_t count = header - 127;
    if (!in.Take((count + 1) / 2, body)) return false;
    for (uint32_t i = 0; i < count; ++i) weights_[i] = body.BitsAt(4 * (i ^ 1), 4);
    return Build(count);
  }

  // False unless the stream holds exactly `count` bytes.
  POWDERD_HOST_DEVICE bool Decode(Bytes stream, uint8_t* out, uint32_t count) const {
    BackwardBits in;
    if (!in.Open(stream)) return false;
    const uint32_t bits = bits_;
    const auto next = [&] {
      const uint32_t code = codes_[in.Peek(bits)];
      in.Skip(code >> 8);
      return static_cast<uint8_t>(code);
    };
    for (; count >= 2; count -= 2) {
      in.Refill();
      *out++ = next();
      *out++ = next();
    }
    in.Refill();
    if (count != 0) *out = next();
    return in.left() == 0;
  }

 private:
  // Returns how many there are, or 0. Two states take turns until the bits run out.
  POWDERD_HOST_DEVICE uint32_t DecodeWeights(Bytes body, Distribution& scratch) {
    BackwardBits in;
    if (!TakeDistribution(Alphabet::kWeights, body, scratch) || !in.Open(body)) return 0;
    weight_states_.Build(scratch);
    in.Refill();
    State due = weight_states_.First(in);
    State waiting = weight_states_.First(in);
    if (in.left() < 0) return 0;
    for (uint32_t count = 0; count + 2 < sizeof weights_;) {
      weights_[count++] = due.symbol();
      in.Refill();
      const State next = weight_states_.Next(due, in);
      if (in.left() < 0) {
        weights_[count] = waiting.symbol();
        return count + 1;
      }
      due = waiting;
      waiting = next;
    }
    return 0;
  }

  // A byte of weight w > 0 fills 2^(w-1) entries. The byte after the `count` that are given fills
  // the table up to a power of two.
  POWDERD_HOST_DEVICE bool Build(uint32_t count) {
    for (uint32_t& entries : entries_) entries = 0;
    uint32_t total = 0;
    for (uint32_t byte = 0; byte < count; ++byte) {
      const uint32_t weight = weights_[byte];
      if (weight > kLongestHuffmanCode) return false;
      entries_[weight] += (1U << weight) / 2;
      total += (1U << weight) / 2;
    }
    if (total == 0 || total >> kLongestHuffmanCode != 0) return false;
    bits_ = HighestBit(total) + 1;
    const uint32_t rest = (1U << bits_) - total;
    if ((rest & (rest - 1)) != 0) return false;
    weights_[count] = HighestBit(rest) + 1;
    entries_[weights_[count]] += rest;
    if (entries_[1] == 0) return false;

    total = 0;
    for (uint32_t& entries : entries_) entries = total += entries;  // Now where each weight ends.
    for (uint32_t byte = count + 1; byte-- > 0;) {
      const uint32_t weight = weights_[byte];
      const uint32_t end = entries_[weight];
      const uint32_t begin = entries_[weight] = end - (1U << weight) / 2;
      const uint32_t code = (bits_ + 1 - weight) << 8 | byte;
      for (uint32_t at = begin; at < end; ++at) codes_[at] = code;
    }
    return true;
  }

  uint32_t bits_;
  uint16_t codes_[1U << kLongestHuffmanCode];  // By the next bits_ bits: a length, and a byte.
  // Only for building:
  uint8_t weights_[256];
  uint32_t entries_[kLongestHuffmanCode + 1];
  StateTable<Alphabet::kWeights> weight_states_;
};

}  // namespace powderd::zstd
