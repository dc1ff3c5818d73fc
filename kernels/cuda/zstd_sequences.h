// Decodes a zstd block's sequences with a team, one for each thread at a time. Only the walk from
// state to state is serial, so it does nothing else: each thread then reads its own numbers.
#pragma once

#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/cuda/zstd_bits.h"
#include "kernels/cuda/zstd_tables.h"

namespace powderd::zstd {

// Offsets are at most this, and so must be refused if they are as large.
inline constexpr uint32_t kFarthest = (1U << 30) - 1;

// The three latest offsets, or what some sequences make of them. Then each is an offset, or
// Earlier(age) less what is taken off that one. So a team can work them out like a running sum.
struct LatestOffsets {
  uint32_t first = 1;
  uint32_t second = 4;
  uint32_t third = 8;

  POWDERD_HOST_DEVICE static constexpr uint32_t Earlier(uint32_t age) {
    return (age + 1) << 30 | kFarthest;
  }

  // What one sequence does. The codes up to 3 name one of the latest offsets.
  POWDERD_HOST_DEVICE static LatestOffsets ChangedBy(uint32_t code, uint32_t literals) {
    const uint32_t age = code - (literals == 0 ? 0 : 1);
    const uint32_t offset = code > 3   ? (code - 3 < kFarthest ? code - 3 : kFarthest)
                            : age == 3 ? Earlier(0) - 1
                                       : Earlier(age);
    return {offset, Earlier(age == 0 ? 1 : 0), Earlier(age <= 1 ? 2 : 1)};
  }

  // Any result is possible once an offset has been 0.
  POWDERD_HOST_DEVICE LatestOffsets Then(const LatestOffsets& change) const {
    const auto resolve = [this](uint32_t offset) {
      const uint32_t earlier = offset > Earlier(1) ? third : offset > Earlier(0) ? second : first;
      return offset <= kFarthest ? offset : earlier - (~offset & kFarthest);
    };
    return {resolve(change.first), resolve(change.second), resolve(change.third)};
  }

  template <typename Team>
  POWDERD_HOST_DEVICE LatestOffsets From(uint32_t member) const {
    return {Team::From(member, first), Team::From(member, second), Team::From(member, third)};
  }
};

struct Sequence {
  uint32_t literals;
  uint32_t offset;
  uint32_t match;
};

// Where the walk stood at one sequence.
struct alignas(16) Step {
  State literals;
  State offset;
  State match;
  uint32_t end;  // Its bits lie below this one of SequenceTables::bits.
};

// A team's memory. It needs no initial value.
template <typename Team>
struct SequenceTables {
  static constexpr uint32_t kWords = 128;

  State literals[1U << MostStateBits(Alphabet::kLiteralLengths)];
  State matches[1U << MostStateBits(Alphabet::kMatchLengths)];
  State offsets[1U << MostStateBits(Alphabet::kOffsets)];
  uint32_t bits[kWords];  // The part of the stream that is being read.
  Step steps[Team::kSize];
  StateBuilder builder;
};

template <typename Team>
class SequenceReader {
 public:
  POWDERD_HOST_DEVICE SequenceReader(SequenceTables<Team>& tables, Bytes stream)
      : tables_(tables), stream_(stream) {}

  // `distributions` is by Alphabet. False if the bit that marks the stream's end is missing.
  POWDERD_HOST_DEVICE bool Open(const Distribution* distributions) {
    if (stream_.size == 0 || stream_.data[stream_.size - 1] == 0) return false;
    for (uint32_t i = 0; i < 3; ++i) {
      State* const states = i == 0 ? tables_.literals : i == 1 ? tables_.offsets : tables_.matches;
      tables_.builder.template Build<Team>(static_cast<Alphabet>(i), distributions[i], states);
    }
    first_byte_ = static_cast<int32_t>(stream_.size) - 1;
    next_.end = HighestBit(stream_.data[first_byte_]);
    Refill();
    next_.literals = tables_.literals[Take(next_.end, distributions[0].state_bits)];
    next_.offset = tables_.offsets[Take(next_.end, distributions[1].state_bits)];
    next_.match = tables_.matches[Take(next_.end, distributions[2].state_bits)];
    return true;
  }

  // Gives each of the first `count` threads a sequence, and the others one of no bytes. Reading on
  // past the stream gives arbitrary ones.
  POWDERD_HOST_DEVICE Sequence Read(uint32_t count, LatestOffsets& latest) {
    if (next_.end < Team::kSize * kMostSequenceBits) Refill();
    Walk(count);
    const uint32_t member = Team::Member();
    Sequence own{};
    LatestOffsets change = LatestOffsets::ChangedBy(1, 1);  // None.
    uint32_t end = 0;
    if (member < count) {
      const Step step = tables_.steps[member];
      end = step.end;
      const uint32_t code = TakeNumber(end, step.offset);
      own.match = 3 + TakeNumber(end, step.match);
      own.literals = TakeNumber(end, step.literals);
      change = LatestOffsets::ChangedBy(code, own.literals);
    }
    Team::Sync();
    is_used_up_ = 8 * first_byte_ + static_cast<int32_t>(Team::From(count - 1, end)) == 0;
    for (uint32_t distance = 1; distance < Team::kSize; distance *= 2) {
      const LatestOffsets before = change.From<Team>(member - distance);
      if (member >= distance) change = before.Then(change);
    }
    change = latest.Then(change);
    own.offset = change.first;
    latest = change.From<Team>(Team::kSize - 1);
    return own;
  }

  // Whether the stream ends with the last sequence that was read.
  POWDERD_HOST_DEVICE bool is_used_up() const { return is_used_up_; }

 private:
  // Those of three numbers, and of three states.
  static constexpr uint32_t kMostSequenceBits = 31 + 16 + 16 + 9 + 9 + 8;
  // BitsFrom() loads the word after its own.
  static constexpr uint32_t kFreshBytes = 4 * (SequenceTables<Team>::kWords - 2);
  static_assert(8 * kFreshBytes >= (Team::kSize + 1) * kMostSequenceBits);

  POWDERD_HOST_DEVICE static uint32_t Lowest(uint32_t bits, uint32_t count) {
    return bits & ~(~0U << count);
  }

  // What lies outside the stream is zeros.
  POWDERD_HOST_DEVICE void Refill() {
    first_byte_ -= static_cast<int32_t>(kFreshBytes - next_.end / 8);
    next_.end = 8 * kFreshBytes + next_.end % 8;
    for (uint32_t first = 0; first < SequenceTables<Team>::kWords; first += Team::kSize) {
      const uint32_t word = first + Team::Member();
      tables_.bits[word] = stream_.WordAt(first_byte_ + 4 * word);
    }
    Team::Sync();
  }

  POWDERD_HOST_DEVICE uint32_t BitsFrom(uint32_t first) const {
    const uint32_t* words = tables_.bits + first / 32;
    return static_cast<uint32_t>((uint64_t{words[1]} << 32 | words[0]) >> first % 32);
  }
  POWDERD_HOST_DEVICE uint32_t Take(uint32_t& end, uint32_t count) const {
    return Lowest(BitsFrom(end -= count), count);
  }
  POWDERD_HOST_DEVICE uint32_t TakeNumber(uint32_t& end, State state) const {
    return state.leading() << state.extra_bits() | Take(end, state.extra_bits());
  }

  POWDERD_HOST_DEVICE void Walk(uint32_t count) {
    for (uint32_t i = 0; i < count; ++i) {
      if (Team::Member() == 0) tables_.steps[i] = next_;
      // The lowest byte adds up the states' next bits, and the second their extra bits.
      const uint32_t sums = next_.literals.word + next_.offset.word + next_.match.word;
      next_.end -= (sums & 0xFF) + (sums >> 8 & 0xFF);
      uint32_t bits = BitsFrom(next_.end);
      const auto advance = [&bits](State& state, const State* states) {
        const uint32_t next = state.first_next() + Lowest(bits, state.next_bits());
        bits >>= state.next_bits();
        state = states[next];
      };
      advance(next_.offset, tables_.offsets);
      advance(next_.match, tables_.matches);
      advance(next_.literals, tables_.literals);
    }
    Team::Sync();
  }

  SequenceTables<Team>& tables_;
  const Bytes stream_;
  int32_t first_byte_ = 0;  // Where in the stream tables_.bits begins.
  Step next_{};
  bool is_used_up_ = false;
};

}  // namespace powderd::zstd
