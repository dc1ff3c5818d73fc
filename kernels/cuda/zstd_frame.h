// Decodes one zstd frame (RFC 8878) with a team, which unpack_block.h describes.
#pragma once

#include <cstdint>
#include <new>

#include "kernels/base/host_device.h"
#include "kernels/cuda/placed_sequence.h"
#include "kernels/cuda/zstd_bits.h"
#include "kernels/cuda/zstd_huffman.h"
#include "kernels/cuda/zstd_sequences.h"
#include "kernels/cuda/zstd_tables.h"

namespace powderd::zstd {

// A team's own memory. It needs no initial value. Its size bounds how many teams a GPU runs at
// once, so the tables share their place, and each block builds them anew.
template <typename Team>
struct Tables {
  union {
    HuffmanTable<Team> literals;
    SequenceTables<Team> sequences;
  };
  // A block may use those of the block before.
  Weights weights;
  Distribution distributions[3];
};

// A sequence may take no bits at all, so a few bytes could keep a team busy for minutes. A frame
// gets the time of this many, of which a block's tables take kBlockCost.
inline constexpr uint32_t kMostSequences = 1 << 18;
inline constexpr uint32_t kBlockCost = 256;

// All threads of the team read the frame alike, and so need not tell each other what they find.
template <typename Team>
class FrameDecoder {
 public:
  POWDERD_HOST_DEVICE FrameDecoder(Tables<Team>& tables, uint8_t* out, uint32_t size)
      : tables_(tables), out_(out), size_(size) {}

  // Whether `in` is one frame that fills the output. One with a checksum or a dictionary is
  // declined too. Call it once.
  POWDERD_HOST_DEVICE bool Decode(Bytes in) {
    if (size_ >= kFarthest || !TakeHeader(in)) return false;
    POWDERD_UNROLL(1)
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
      Team::Copy(out_ + done_, body.data, size);
    } else {
      Team::Fill(out_ + done_, *body.data, size);
    }
    done_ += size;
    return true;
  }

  POWDERD_HOST_DEVICE bool Spend(uint32_t sequences) {
    spent_ += sequences;
    return spent_ <= kMostSequences;
  }

  // Literals are put at the end of the block's room. What is written later never overtakes those
  // that are still to be used, since they have to fit too.
  POWDERD_HOST_DEVICE bool TakeLiterals(Bytes& in) {
    const uint32_t type = in.BitsAt(0, 2);
    const uint32_t format = in.BitsAt(2, 2);
    const bool coded = type >= kCoded;
    const uint32_t first = coded || format % 2 == 1 ? 4 : 3;
    const uint32_t bits =
        !coded ? (format % 2 == 0 ? 5 : 8 + 4 * format) : (format == 0 ? 10 : 6 + 4 * format);
    const uint32_t count = in.BitsAt(first, bits);
    const uint32_t bytes = coded ? in.BitsAt(first + bits, bits) : type == kStored ? count : 1;
    Bytes body{};
    if (count > end_ - done_ || !in.Take((first + (coded ? 2 : 1) * bits) / 8, body) ||
        !in.Take(bytes, body)) {
      return false;
    }
    literal_ = end_ - count;
    uint8_t* const place = out_ + literal_;
    if (type == kStored) Team::Copy(place, body.data, count);
    if (type == kOneByte) Team::Fill(place, *body.data, count);
    if (!coded) return true;
    auto& table = *new (&tables_.literals) HuffmanTable<Team>;
    if (type == kCoded) has_weights_ = table.TakeWeights(body, tables_.weights);
    return has_weights_ && table.Build(tables_.weights) &&
           table.Decode(body, format == 0 ? 1 : 4, place, count);
  }

  POWDERD_HOST_DEVICE bool TakeDistributions(Bytes& in) {
    uint32_t modes = 0;
    if (!in.TakeNumber(1, modes) || modes % 4 != 0) return false;
    has_distributions_ = TakeAlone<Team>(in, [&](Bytes& rest) {
      POWDERD_UNROLL(1)
      for (uint32_t i = 0; i < 3; ++i) {
        const auto alphabet = static_cast<Alphabet>(i);
        Distribution& distribution = tables_.distributions[i];
        const uint32_t mode = modes >> (6 - 2 * i) & 3;
        if (mode == 0) UsePredefined(alphabet, distribution);
        if (mode == 1 && !TakeOnlySymbol(alphabet, rest, distribution)) return false;
        if (mode == 2 && !TakeDistribution(alphabet, rest, distribution)) return false;
        if (mode == 3 && !has_distributions_) return false;
      }
      return true;
    });
    return has_distributions_;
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
    if (count == 0 ? in.size != 0
                   : !(Spend(count) && TakeDistributions(in) && Execute(in, count))) {
      return false;
    }
    Team::Copy(out_ + done_, out_ + literal_, end_ - literal_);
    done_ += end_ - literal_;
    return true;
  }

  POWDERD_HOST_DEVICE bool Execute(Bytes stream, uint32_t count) {
    auto& tables = *new (&tables_.sequences) SequenceTables<Team>;
    SequenceReader<Team> reader(tables, stream);
    if (!reader.Open(tables_.distributions)) return false;
    POWDERD_UNROLL(1)
    for (uint32_t first = 0; first < count; first += Team::kSize) {
      const uint32_t together = count - first < Team::kSize ? count - first : Team::kSize;
      const auto [literals, offset, match] = reader.Read(together, latest_);
      const uint32_t literals_end = literal_ + Team::RunningSum(literals);
      const uint32_t end = done_ + Team::RunningSum(literals + match);
      const bool bad = literals_end > end_ || end > literals_end || offset == 0 ||
                       offset > end - match || offset > window_;
      if (Team::Any(bad)) return false;
      Team::Sequences(out_,
                      {end - match - literals, literals_end - literals, literals, offset, match},
                      tables.scratch);
      literal_ = Team::From(Team::kSize - 1, literals_end);
      done_ = Team::From(Team::kSize - 1, end);
    }
    return reader.is_used_up();
  }

  Tables<Team>& tables_;
  uint8_t* const out_;
  const uint32_t size_;
  uint32_t window_ = 0;
  uint32_t done_ = 0;
  uint32_t end_ = 0;      // The block that is being decoded may fill the output up to here.
  uint32_t literal_ = 0;  // Its literals that are still to be used lie from here to there.
  uint32_t spent_ = 0;
  LatestOffsets latest_;
  bool has_weights_ = false;
  bool has_distributions_ = false;
};

}  // namespace powderd::zstd
