// Decodes the starts of several small LZ4 blocks in lockstep, a block in each lane of a vector.
// vector_kernels.cc includes this once for each target, after decode-inl.h.
//
// Alone, a dim block's sequences wait for each other: for the token before, and for the store that
// a match reads. Here they become a list of copies, in which neighbours are of different blocks.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"
#include "kernels/cpu/vector_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace powderd::cpu::HWY_NAMESPACE {

using PlaceTag = hn::CappedTag<int32_t, kPassFrames>;
using Places = hn::Vec<PlaceTag>;  // In bytes from the start of a TileRow.
inline constexpr size_t kTogether = hn::MaxLanes(PlaceTag());
inline constexpr size_t kMostSteps = 128;
// What a copy moves. Most matches are shorter, and a wider store would always cross a cache line.
inline constexpr size_t kPieceBytes = 32;

// Has room for two places from each lane in each step.
struct PlaceList {
  std::array<int32_t, 2 * kMostSteps * kTogether> places;

  // Returns the new size.
  HWY_INLINE size_t Append(size_t size, Places values, hn::Mask<PlaceTag> chosen) {
    StoreU(Compress(values, chosen), PlaceTag(), &places[size]);
    return size + CountTrue(PlaceTag(), chosen);
  }
};

// Of the blocks from `first` on. A lane stops before any sequence that is faulty, rare or the last.
inline void DecodeInLockstep(TileRow& row, size_t first) {
  const PlaceTag d;
  const auto number = [d](size_t value) { return Set(d, static_cast<int32_t>(value)); };
  auto* const bytes = reinterpret_cast<uint8_t*>(&row);
  const auto* const words = reinterpret_cast<const int32_t*>(&row);
  const Places lanes = Iota(d, static_cast<int32_t>(first));
  const Places in_start =
      Add(number(offsetof(TileRow, copies)), Mul(lanes, number(sizeof row.copies[0])));
  const Places in_end = Add(in_start, LoadU(d, &row.block_bytes[first]));
  const Places out_start = Add(number(offsetof(TileRow, tiles)), Mul(lanes, number(sizeof(Tile))));
  const Places out_end = Add(out_start, number(kStandardBlockBytes));

  PlaceList sources;
  PlaceList targets;
  PlaceList zeros;  // The bytes that runs repeat, which are taken to be 0.
  size_t pieces = 0;
  size_t zero_count = 0;
  Places in = in_start;
  Places out = out_start;
  Places token = And(GatherOffset(d, words, in), number(255));
  Places copied = Zero(d);  // Of the match, which takes a step for each piece.
  for (size_t step = 0; step < kMostSteps; ++step) {
    const Places literals = hn::ShiftRight<4>(token);
    const Places at_fields = Add(Add(in, number(1)), literals);
    const Places fields = GatherOffset(d, words, at_fields);
    const Places offset = And(fields, number(0xFFFF));
    const Places third = And(hn::ShiftRight<16>(fields), number(255));
    const Places fourth = And(hn::ShiftRight<24>(fields), number(255));
    const auto extended = Eq(And(token, number(15)), number(15));
    const Places extension = IfThenElseZero(extended, third);
    const Places match = Add(Add(And(token, number(15)), number(4)), extension);
    const Places next_in = Add(at_fields, IfThenElse(extended, number(3), number(2)));
    const Places at_match = Add(out, literals);
    const Places next_out = Add(at_match, match);
    const auto run = Lt(offset, number(3));

    auto going = And(Lt(literals, number(15)), Lt(extension, number(255)));
    going = And(going, And(Lt(next_in, in_end), Lt(next_out, out_end)));
    going = AndNot(Or(Eq(offset, Zero(d)), Lt(Sub(at_match, offset), out_start)), going);
    if (CountTrue(d, going) <= TileRow::kFewBlocks) break;

    const auto starting = And(going, Eq(copied, Zero(d)));
    const auto with_literals = And(starting, Gt(literals, Zero(d)));
    sources.Append(pieces, Add(in, number(1)), with_literals);
    pieces = targets.Append(pieces, out, with_literals);
    const Places target = Add(at_match, copied);
    const Places source = Sub(target, offset);
    sources.Append(pieces, IfThenElse(run, number(offsetof(TileRow, zeros)), source), going);
    pieces = targets.Append(pieces, target, going);
    zero_count = zeros.Append(zero_count, source, And(starting, run));
    zero_count = zeros.Append(zero_count, Sub(target, number(1)), And(starting, run));

    // Of a match that overlaps itself, only `offset` bytes have arrived.
    copied = Add(copied, IfThenElse(run, number(kPieceBytes), Min(offset, number(kPieceBytes))));
    const auto finished = AndNot(Lt(copied, match), going);
    copied = IfThenZeroElse(finished, copied);
    in = IfThenElse(finished, next_in, in);
    out = IfThenElse(finished, next_out, out);
    token = IfThenElse(finished, IfThenElse(extended, fourth, third), token);
  }
  StoreU(Sub(in, in_start), d, &row.taken[first]);
  StoreU(Sub(out, out_start), d, &row.made[first]);

  const hn::CappedTag<uint8_t, kPieceBytes> piece;
  HWY_UNROLL(4)
  for (size_t i = 0; i < pieces; ++i) {
    StoreU(LoadU(piece, bytes + sources.places[i]), piece, bytes + targets.places[i]);
  }
  HWY_UNROLL(4)
  for (size_t i = 0; i < zero_count; ++i) {
    if (HWY_LIKELY(bytes[zeros.places[i]] == 0)) continue;
    // The guess was wrong, so this block starts over.
    const size_t lane = (zeros.places[i] - offsetof(TileRow, tiles)) / sizeof(Tile);
    row.taken[lane] = row.made[lane] = 0;
  }
}

inline void DecodeStarts(TileRow& row) {
  // Narrower vectors have no instruction to gather with.
  if constexpr (kTogether >= 8) {
    const size_t longest = std::ranges::max(row.block_bytes);
    for (size_t lane = 0; lane < kPassFrames; ++lane) {
      if (row.block_bytes[lane] == 0) continue;
      for (size_t at = 0; at < longest; at += kVectorBytes) {
        CopyVector(row.blocks[lane] + at, &row.copies[lane][at]);
        __builtin_prefetch(row.blocks[lane] + at + longest, 0, 2);
      }
    }
    for (size_t first = 0; first < kPassFrames; first += kTogether) DecodeInLockstep(row, first);
  }
}

}  // namespace powderd::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
