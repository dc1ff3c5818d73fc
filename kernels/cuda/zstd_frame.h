// Decodes one zstd frame (RFC 8878) with a team, which unpack_block.h describes.
#pragma once

#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/cuda/zstd_bits.h"
#include "kernels/cuda/zstd_tables.h"

namespace powderd::zstd {

// A team's own memory. It needs no initial value.
struct Tables {
  StateTable<Alphabet::kLiteralLengths> literal_lengths;
  StateTable<Alphabet::kOffsets> offsets;
  StateTable<Alphabet::kMatchLengths> match_lengths;
  HuffmanTable literals;
  Distribution scratch;
  // The least number that each symbol stands for.
  uint32_t least_literals[SymbolCount(Alphabet::kLiteralLengths)];
  uint32_t least_match[SymbolCount(Alphabet::kMatchLengths)];
};

// A sequence may take no bits at all, so a few bytes could keep a team busy for minutes. A frame
// gets the time of this many, of which a block's tables take kBlockCost.
inline constexpr uint32_t kMostSequences = 1 << 18;
inline constexpr uint32_t kBlockCost = 256;

// All threads of the team read the frame alike, and so need not tell each other what they find.
template <typename Team>
class FrameDecoder {
 public:
  POWDERD_HOST_DEVICE FrameDecoder(Team& team, Tables& tables, uint8_t* out, uint32_t size)
      : team_(team), tables_(tables), out_(out), size_(size) {}

  // Whether `in` is one frame that fills the output. One with a checksum or a dictionary is
  // declined too. Call it once.
  POWDERD_HOST_DEVICE bool Decode(Bytes in) {
    if (!TakeHeader(in)) return false;
    team_.Alone([&] {
      ListLeast(Alphabet::kLiteralLengths, 0, tables_.least_literals);
      ListLeast(Alphabet::kMatchLengths, 3, tables_.least_match);
      return 0U;
    });
    for (uint32_t header = 0; header % 2 == 0;) {
      if (!in.TakeNumber(3, header) || !TakeBlock(in, header >> 1 & 3, header >> 3)) return false;
    }
    return in.size == 0 && done_ == size_;
  }

 private:
  static constexpr uint32_t kMagic = 0xFD2FB528;
  static constexpr uint32_t kLargestBlock = 128 << 10;
  // The types of a block, and of its literals, which may also use the table of the block before.
  static constexpr uint32_t kStored = 0;
  static constexpr uint32_t kOneByte = 1;
  static constexpr uint32_t kCoded = 2;
  static constexpr uint32_t kRefused = UINT32_MAX;

  POWDERD_HOST_DEVICE static void ListLeast(Alphabet alphabet, uint32_t least, uint32_t* list) {
    for (uint32_t symbol = 0; symbol < SymbolCount(alphabet); ++symbol) {
      list[symbol] = least;
      least += 1U << ExtraBits(alphabet, symbol);
    }
  }

  // Has one thread call `take(in)`, and moves `in` on for all.
  template <typename Take>
  POWDERD_HOST_DEVICE bool TakeAlone(Bytes& in, Take take) {
    const uint32_t taken = team_.Alone([&] {
      Bytes rest = in;
      return take(rest) ? in.size - rest.size : kRefused;
    });
    Bytes front{};
    return in.Take(taken, front);
  }

  POWDERD_HOST_DEVICE bool TakeHeader(Bytes& in) {
    uint32_t magic = 0;
    uint32_t flags = 0;
    if (!in.TakeNumber(4, magic) || magic != kMagic || !in.TakeNumber(1, flags)) return false;
    if ((flags & 0x1F) != 0 || flags >> 6 == 3) return false;
    const bool has_window = (flags & 0x20) == 0;
    window_ = size_;
    if (has_window) {
      uint32_t code = 0;
      if (!in.TakeNumber(1, code) || code >> 3 > 17) return false;
      window_ = (8 + code % 8) << (7 + (code >> 3));
    }
    const uint32_t size_bytes = flags >> 6 != 0 ? 2 * (flags >> 6) : has_window ? 0 : 1;
    uint32_t size = 0;
    if (!in.TakeNumber(size_bytes, size)) return false;
    return size_bytes == 0 || size + (size_bytes == 2 ? 256 : 0) == size_;
  }

  POWDERD_HOST_DEVICE bool TakeBlock(Bytes& in, uint32_t type, uint32_t size) {
    const uint32_t largest = window_ < kLargestBlock ? window_ : kLargestBlock;
    end_ = size_ - done_ < largest ? size_ : done_ + largest;
    Bytes body{};
    if (size > largest || !in.Take(type == kOneByte ? 1 : size, body)) return false;
    if (type == kCoded) {
      // Some releases of libzstd refuse the sizes at either end.
      return size >= 3 && size < kLargestBlock && Spend(kBlockCost) && TakeLiterals(body) &&
             RunSequences(body);
    }
    if (type > kCoded || size > end_ - done_ || !Spend(1)) return false;
    if (type == kStored) {
      team_.Copy(out_ + done_, body.data, size);
    } else {
      team_.Fill(out_ + done_, *body.data, size);
    }
    done_ += size;
    return true;
  }

  POWDERD_HOST_DEVICE bool Spend(uint32_t sequences) {
    spent_ += sequences;
    return spent_ <= kMostSequences;
  }

  // Literals that have to be decoded are put at the end of the block's room. What is written later
  // never overtakes those that are still to be used, since they have to fit too.
  POWDERD_HOST_DEVICE bool TakeLiterals(Bytes& in) {
    const uint32_t type = in.BitsAt(0, 2);
    const uint32_t format = in.BitsAt(2, 2);
    const bool coded = type >= kCoded;
    const uint32_t first = coded || format % 2 == 1 ? 4 : 3;
    const uint32_t bits =
        !coded ? (format % 2 == 0 ? 5 : 8 + 4 * format) : (format == 0 ? 10 : 6 + 4 * format);
    const auto field = [&](uint32_t at) {
      return in.BitsAt(at, 4) | in.BitsAt(at + 4, bits - 4) << 4;
    };
    const uint32_t count = field(first);
    const uint32_t bytes = coded ? field(first + bits) : type == kStored ? count : 1;
    Bytes body{};
    if (count > end_ - done_ || !in.Take((first + (coded ? 2 : 1) * bits) / 8, body) ||
        !in.Take(bytes, body)) {
      return false;
    }
    uint8_t* const place = out_ + end_ - count;
    literals_ = {type == kStored ? body.data : place, count};
    if (type == kOneByte) team_.Fill(place, *body.data, count);
    if (type == kCoded) {
      has_huffman_ = TakeAlone(body, [&](Bytes& rest) {
        return tables_.literals.TakeDescription(rest, tables_.scratch);
      });
    }
    return !coded || (has_huffman_ && DecodeLiterals(body, format == 0 ? 1 : 4, place, count));
  }

  POWDERD_HOST_DEVICE bool DecodeLiterals(Bytes in, uint32_t streams, uint8_t* out,
                                          uint32_t count) {
    Bytes sizes{};
    if (count < 2 * streams || !in.Take(2 * (streams - 1), sizes)) return false;
    const uint32_t each = (count + streams - 1) / streams;
    if ((streams - 1) * each >= count) return false;
    return team_.All(streams, [&](uint32_t stream) {
      const bool last = stream + 1 == streams;
      Bytes rest = in;
      Bytes own{};
      for (uint32_t i = 0; i <= stream; ++i) {
        if (!rest.Take(last && i == stream ? rest.size : sizes.BitsAt(16 * i, 16), own)) {
          return false;
        }
      }
      const uint32_t before = stream * each;
      return tables_.literals.Decode(own, out + before, last ? count - before : each);
    });
  }

  template <Alphabet kAlphabet>
  POWDERD_HOST_DEVICE bool TakeTable(uint32_t mode, Bytes& in, StateTable<kAlphabet>& table) {
    if (mode == 3) return has_state_tables_;  // That of the block before.
    Distribution& distribution = tables_.scratch;
    if (mode == 0) UsePredefined(kAlphabet, distribution);
    if (mode == 1 && !TakeOnlySymbol(kAlphabet, in, distribution)) return false;
    if (mode == 2 && !TakeDistribution(kAlphabet, in, distribution)) return false;
    table.Build(distribution);
    return true;
  }

  POWDERD_HOST_DEVICE bool TakeTables(Bytes& in) {
    uint32_t modes = 0;
    if (!in.TakeNumber(1, modes) || modes % 4 != 0) return false;
    has_state_tables_ = TakeAlone(in, [&](Bytes& rest) {
      return TakeTable(modes >> 6, rest, tables_.literal_lengths) &&
             TakeTable(modes >> 4 & 3, rest, tables_.offsets) &&
             TakeTable(modes >> 2 & 3, rest, tables_.match_lengths);
    });
    return has_state_tables_;
  }

  // The rest of a coded block.
  POWDERD_HOST_DEVICE bool RunSequences(Bytes in) {
    uint32_t count = 0;
    uint32_t more = 0;
    if (!in.TakeNumber(1, count)) return false;
    if (count >= 128) {
      if (!in.TakeNumber(count == 255 ? 2 : 1, more)) return false;
      count = more + (count == 255 ? 0x7F00 : (count - 128) << 8);
      if (count == 0) return false;
    }
    if (count == 0 ? in.size != 0 : !(Spend(count) && TakeTables(in) && Execute(in, count))) {
      return false;
    }
    team_.Copy(out_ + done_, literals_.data, literals_.size);
    done_ += literals_.size;
    return true;
  }

  POWDERD_HOST_DEVICE bool Execute(Bytes stream, uint32_t count) {
    BackwardBits in;
    if (!in.Open(stream)) return false;
    in.Refill();
    State literals_state = tables_.literal_lengths.First(in);
    State offset_state = tables_.offsets.First(in);
    State match_state = tables_.match_lengths.First(in);
    uint32_t room = end_ - done_ - literals_.size;  // For matches.
    while (count-- > 0) {
      in.Refill();
      const uint32_t offset_bits = offset_state.extra_bits();
      const uint32_t code = (1U << offset_bits) + in.Read(offset_bits);
      in.Refill();
      const uint32_t match =
          tables_.least_match[match_state.symbol()] + in.Read(match_state.extra_bits());
      const uint32_t length =
          tables_.least_literals[literals_state.symbol()] + in.Read(literals_state.extra_bits());
      if (count != 0) {
        in.Refill();
        literals_state = tables_.literal_lengths.Next(literals_state, in);
        match_state = tables_.match_lengths.Next(match_state, in);
        offset_state = tables_.offsets.Next(offset_state, in);
      }
      const uint32_t offset = UseOffset(code, length);
      Bytes literals{};
      if (!literals_.Take(length, literals) || match > room || offset == 0 ||
          offset > done_ + length || offset > window_) {
        return false;
      }
      team_.Sequence(out_ + done_, literals.data, length, offset, match);
      done_ += length + match;
      room -= match;
    }
    return in.left() == 0;
  }

  // The codes up to 3 name one of the latest offsets.
  POWDERD_HOST_DEVICE uint32_t UseOffset(uint32_t code, uint32_t literals) {
    const uint32_t age = code > 3 ? 4 : code - (literals == 0 ? 0 : 1);
    if (age == 0) return latest_;
    const uint32_t offset = age == 1   ? second_
                            : age == 2 ? third_
                            : age == 3 ? latest_ - 1
                                       : code - 3;
    if (age != 1) third_ = second_;
    second_ = latest_;
    return latest_ = offset;
  }

  Team& team_;
  Tables& tables_;
  uint8_t* const out_;
  const uint32_t size_;
  uint32_t window_ = 0;
  uint32_t done_ = 0;
  uint32_t end_ = 0;  // The block that is being decoded may fill the output up to here.
  uint32_t spent_ = 0;
  Bytes literals_{};
  uint32_t latest_ = 1;
  uint32_t second_ = 4;
  uint32_t third_ = 8;
  bool has_huffman_ = false;
  bool has_state_tables_ = false;
};

}  // namespace powderd::zstd
