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
  uint32_t end;  // Its bits lie below this one of the window.
};

// A team's memory. It needs no initial value.
template <typename Team>
struct SequenceTables {
  // Those of three numbers and of three states, for each thread.
  static constexpr int32_t kMostBitsAtOnce = Team::kSize * (31 + 16 + 16 + 9 + 9 + 8);
  static constexpr int32_t kWindowBits = kMostBitsAtOnce + 1024;

  State literals[1U << MostStateBits(Alphabet::kLiteralLengths)];
  State matches[1U << MostStateBits(Alphabet::kMatchLengths)];
  State offsets[1U << MostStateBits(Alphabet::kOffsets)];
  BitWindow<kWindowBits> window;
  Step steps[Team::kSize];
  StateBuilder builder;
  typename Team::Scratch scratch;
};

template <typename Team>
class SequenceReader {
 public:
  POWDERD_HOST_DEVICE SequenceReader(SequenceTables<Team>& tables, Bytes stream)
      : tables_(tables), stream_(stream) {}

  // `distributions` is by Alphabet. False if the bit that marks the stream's end is missing.
  POWDERD_HOST_DEVICE bool Open(const Distribution* distributions) {
    const int32_t bits = stream_.CodedBits();
    if (bits < 0) return false;
    POWDERD_UNROLL(1)
    for (uint32_t i = 0; i < 3; ++i) {
      State* const states = i == 0 ? tables_.literals : i == 1 ? tables_.offsets : tables_.matches;
      tables_.builder.template Build<Team>(static_cast<Alphabet>(i), distributions[i], states);
    }
    next_.end = bits;
    Refill();
    const auto first = [&](uint32_t alphabet, const State* states) {
      return states[tables_.window.Take(next_.end, 0, distributions[alphabet].state_bits)];
    };
    next_.literals = first(0, tables_.literals);
    next_.offset = first(1, tables_.offsets);
    next_.match = first(2, tables_.matches);
    return true;
  }

  // Gives each of the first `count` threads a sequence, and the others one of no bytes. Reading on
  // past the stream gives arbitrary ones.
  POWDERD_HOST_DEVICE Sequence Read(uint32_t count, LatestOffsets& latest) {
    if (next_.end < Tables::kMostBitsAtOnce + 64) Refill();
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
    is_used_up_ = static_cast<int32_t>(Team::From(count - 1, end)) == shift_;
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
  using Tables = SequenceTables<Team>;

  POWDERD_HOST_DEVICE void Refill() {
    const int32_t left = static_cast<int32_t>(next_.end) - shift_;
    shift_ = tables_.window.template Load<Team>(stream_, left - Tables::kWindowBits, left);
    next_.end = left + shift_;
  }

  POWDERD_HOST_DEVICE uint32_t TakeNumber(uint32_t& end, State state) const {
    return tables_.window.Take(end, state.leading(), state.extra_bits());
  }

  POWDERD_HOST_DEVICE void Walk(uint32_t count) {
    POWDERD_UNROLL(4)
    for (uint32_t i = 0; i < count; ++i) {
      if (Team::Member() == 0) tables_.steps[i] = next_;
      // The lowest byte adds up the states' next bits, and the second their extra bits.
      const uint32_t sums = next_.literals.word + next_.offset.word + next_.match.word;
      next_.end = LessByte(next_.end, sums, 1);
      uint32_t bits = tables_.window.Below(next_.end);
      next_.end = LessByte(next_.end, sums, 0);
      const auto advance = [&bits](State& state, const State* states) {
        const uint32_t next = ShiftIn(state.next_leading(), bits, state.word);
        bits = ShiftIn(bits, 0, state.word);
        state = states[next];
      };
      advance(next_.literals, tables_.literals);
      advance(next_.match, tables_.matches);
      advance(next_.offset, tables_.offsets);
    }
    Team::Sync();
  }

  SequenceTables<Team>& tables_;
  const Bytes stream_;
  int32_t shift_ = 0;  // From the stream's bits to the window's.
  Step next_{};
  bool is_used_up_ = false;
};

}  // namespace powderd::zstd
