// zstd's finite-state tables, from their descriptions. One thread reads a description, and returns
// false if it is not valid. A team builds the table.
#pragma once

#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/cuda/zstd_bits.h"

namespace powderd::zstd {

inline constexpr uint32_t kMostSymbols = 53;
inline constexpr uint32_t kLongestHuffmanCode = 11;

// What a table codes. The first three are in the order in which a block describes them.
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
  POWDERD_UNROLL(1)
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
  POWDERD_UNROLL(1)
  for (uint32_t i = 0; i <= symbol; ++i) out.counts[i] = i == symbol ? 1 : 0;
  return true;
}

POWDERD_HOST_DEVICE bool TakeDistribution(Alphabet alphabet, Bytes& in, Distribution& out) {
  uint32_t taken = 0;  // Bits.
  uint32_t held = 0;   // In `ahead`.
  uint32_t ahead = 0;
  const auto peek = [&](uint32_t count) {
    if (held < count) ahead = in.BitsAt(taken, held = 25);
    return ahead & ((1U << count) - 1);
  };
  const auto take = [&](uint32_t count) {
    const uint32_t value = peek(count);
    taken += count;
    held -= count;
    ahead >>= count;
    return value;
  };
  out.state_bits = 5 + take(4);
  if (out.state_bits > MostStateBits(alphabet)) return false;
  const uint32_t most_symbols = SymbolCount(alphabet);
  uint32_t symbols = 0;
  POWDERD_UNROLL(1)
  for (uint32_t states = 1U << out.state_bits; states > 0;) {
    if (symbols == most_symbols) return false;
    // The count plus one is at most states + 1. The smallest values are one bit shorter.
    const uint32_t bits = HighestBit(states + 1);
    const uint32_t shorter = (2U << bits) - states - 2;
    uint32_t value = take(peek(bits + 1) % (1U << bits) < shorter ? bits : bits + 1);
    if (value >> bits != 0) value -= shorter;
    out.counts[symbols++] = static_cast<int16_t>(value - 1);
    states -= value == 0 ? 1 : value - 1;
    POWDERD_UNROLL(1)
    for (uint32_t zeros = 3; value == 1 && zeros == 3;) {
      zeros = take(2);
      if (symbols + zeros > most_symbols) return false;
      POWDERD_UNROLL(1)
      for (uint32_t i = 0; i < zeros; ++i) out.counts[symbols++] = 0;
    }
  }
  out.symbols = symbols;
  Bytes description{};
  return in.Take((taken + 7) / 8, description);
}

// One state of a table, in a word so that it takes one load. It stands for a number that is
// leading() followed by extra_bits() bits of the stream. Likewise next_leading() and next_bits()
// give the next state's index.
struct State {
  uint32_t word;

  POWDERD_HOST_DEVICE uint32_t next_bits() const { return word & 0x1F; }
  POWDERD_HOST_DEVICE uint32_t extra_bits() const { return word >> 8 & 0x1F; }
  POWDERD_HOST_DEVICE uint32_t leading() const { return word >> 16 & 0x1F; }
  POWDERD_HOST_DEVICE uint32_t next_leading() const { return word >> 22; }
};

// The number that a symbol stands for, as a State has it. Match lengths are counted from 3.
POWDERD_HOST_DEVICE uint32_t NumberOf(Alphabet alphabet, uint32_t symbol) {
  const auto number = [](uint32_t leading, uint32_t extra) { return leading << 16 | extra << 8; };
  if (alphabet == Alphabet::kOffsets) return number(1, symbol);
  if (alphabet == Alphabet::kMatchLengths) {
    return symbol < 32   ? number(symbol, 0)
           : symbol < 36 ? number(symbol - 16, 1)
           : symbol < 38 ? number(symbol - 26, 2)
           : symbol < 40 ? number(symbol - 32, 3)
           : symbol < 42 ? number(symbol - 36, 4)
           : symbol < 43 ? number(3, 5)
                         : number(1, symbol - 36);
  }
  return symbol < 16   ? number(symbol, 0)
         : symbol < 20 ? number(symbol - 8, 1)
         : symbol < 22 ? number(symbol - 14, 2)
         : symbol < 24 ? number(symbol - 18, 3)
         : symbol < 25 ? number(3, 4)
                       : number(1, symbol - 19);
}

// Memory for building a table. It needs no initial value.
class StateBuilder {
 public:
  // Each round ends in Sync(), without which nvcc cannot tell that a warp's lanes stay together,
  // and makes slower code for the whole decoder.
  template <typename Team>
  POWDERD_HOST_DEVICE void Build(Alphabet alphabet, const Distribution& from, State* states) {
    const uint32_t size = 1U << from.state_bits;
    Spread<Team>(size, PlaceRare<Team>(from, states), states);
    POWDERD_UNROLL(1)
    for (uint32_t first = 0; first < size; first += Team::kSize) {
      const uint32_t at = first + Team::Member();
      const uint32_t symbol = at < size ? states[at].word : kMostSymbols;
      const uint32_t rank = Team::Count(ranks_, symbol);
      if (at < size) {
        const uint32_t bits = from.state_bits - HighestBit(rank);
        states[at].word = (rank ^ 1U << HighestBit(rank)) << 22 | NumberOf(alphabet, symbol) | bits;
      }
      Team::Sync();
    }
  }

 private:
  // Puts the rare symbols in the last states, and returns how many states the others have.
  template <typename Team>
  POWDERD_HOST_DEVICE uint32_t PlaceRare(const Distribution& from, State* states) {
    constexpr uint32_t kRare = 1 << 16;  // One sum counts the states of both kinds.
    uint32_t before = 0;
    POWDERD_UNROLL(1)
    for (uint32_t first = 0; first < from.symbols; first += Team::kSize) {
      const uint32_t symbol = first + Team::Member();
      const int32_t count = symbol < from.symbols ? from.counts[symbol] : 0;
      const uint32_t sum = before + Team::RunningSum(count < 0 ? kRare : count);
      before = Team::From(Team::kSize - 1, sum);
      if (symbol < from.symbols) {
        if (count < 0) states[(1U << from.state_bits) - sum / kRare].word = symbol;
        ends_[symbol] = sum % kRare;
        ranks_[symbol] = count < 0 ? 1 : count;
      }
      Team::Sync();
    }
    return before % kRare;
  }

  // Gives the first `usual` states their symbols, in the order of a walk that visits each once.
  template <typename Team>
  POWDERD_HOST_DEVICE void Spread(uint32_t size, uint32_t usual, State* states) const {
    POWDERD_UNROLL(1)
    for (uint32_t first = 0, before = 0, symbol = 0; first < size; first += Team::kSize) {
      const uint32_t step = first + Team::Member();
      const uint32_t at = step * (size / 2 + size / 8 + 3) & (size - 1);
      const bool is_usual = step < size && at < usual;
      const uint32_t visited =
          usual == size ? step + 1 : before + Team::RunningSum(is_usual ? 1 : 0);
      before = Team::From(Team::kSize - 1, visited);
      if (is_usual) {
        POWDERD_UNROLL(1)
        while (ends_[symbol] < visited) ++symbol;
        states[at].word = symbol;
      }
      Team::Sync();
    }
  }

  uint16_t ends_[kMostSymbols];       // The usual states of the symbols up to this one.
  uint16_t ranks_[kMostSymbols + 1];  // The last is for the threads that have no state.
};

}  // namespace powderd::zstd
