// Decodes one large LZ4 block with a thousand threads. Like the decoders of unpack_block.h it is
// safe on any bytes, declines what liblz4 might refuse, and compiles for the host too.
//
// It takes a window of input at a time. Each byte there is read as if a sequence began at it, which
// tells where the next one would. Tables of 8 and 64 such hops then lead each thread to a true
// sequence of its own, and a running sum places their output. That is written a step at a time:
// each byte is known at once, or points to an earlier byte of the step, and the threads shorten
// each other's chains of pointers as they follow them. The time is in step with input and output.
//
// A Team is the kThreads threads that share a block. All call each function, and see what it wrote.
//
//   Each(work)             Calls work(thread) for each thread.
//   All(work)              The same, and returns whether all calls returned true.
//   RunningSums(numbers)   Adds to each of kThreads numbers those before it.
#pragma once

#include <bit>
#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/chunk/lz4_sequences.h"

namespace powderd::wide_lz4 {

inline constexpr uint32_t kThreads = 1024;  // Also the most sequences of a window.
inline constexpr uint32_t kWindowBytes = 4096;
inline constexpr uint32_t kHopFactor = 8;
inline constexpr uint32_t kGroupBytes = 32;
inline constexpr uint32_t kThreadBytes = 8;  // Of a step.
inline constexpr uint32_t kStepBytes = kThreads * kThreadBytes;
// A smaller cell is a byte of output. Any other is this, plus the index of a cell to repeat.
inline constexpr uint32_t kFirstPointer = 256;

POWDERD_HOST_DEVICE uint32_t Least(uint32_t a, uint32_t b) { return a < b ? a : b; }

POWDERD_HOST_DEVICE uint32_t CountBits(uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __popc(bits);
#else
  return std::popcount(bits);
#endif
}

struct alignas(16) Sequence {
  uint32_t match_start;    // In the output. Until the sequence is placed, the length of the match.
  uint32_t literal_shift;  // From a literal's place in the output to that in the input.
  uint32_t offset;         // 0 if there is no match.
  uint32_t inverse;        // Just under 2^32 / offset.

  // How far back to go to leave the last `bytes` of the match, by whole offsets. Up to 2^16 bytes.
  POWDERD_HOST_DEVICE uint32_t DistancePast(uint32_t bytes) const {
    return offset * (static_cast<uint32_t>(uint64_t{bytes} * inverse >> 32) + 1);
  }
};

// The sequences of kGroupBytes bytes of output.
struct alignas(8) Group {
  uint32_t first;
  uint32_t starts;  // A bit for each byte at which a later one starts.
};

// What a team shares.
struct Memory {
  struct Output {
    Group groups[kThreads];
    uint16_t cells[kStepBytes];
  };

  Sequence sequences[kThreads];
  uint32_t ends[kThreads];  // In the output. Sequences past the window's last are empty.
  union {
    // Where 1, 8 and 64 sequences lead in the window. kWindowBytes is its end, and leads to itself.
    uint16_t hops[3][kWindowBytes + 1];
    Output output;
  };
  // A bit for each byte of the window that is not 255, and so would end a length. Then one more.
  uint32_t length_ends[kWindowBytes / 32 + 1];
  uint32_t next_window;
};

template <typename Team>
class Decoder {
 public:
  // `out_size` is at most kMaxLz4BlockBytes / 2.
  POWDERD_HOST_DEVICE Decoder(Memory& memory, const uint8_t* in, uint32_t in_size, uint8_t* out,
                              uint32_t out_size)
      : memory_(memory), in_(in), in_size_(in_size), out_(out), out_size_(out_size) {}

  // False if the block is declined, which leaves anything in the output.
  POWDERD_HOST_DEVICE bool Decode() {
    uint32_t done = 0;
    for (uint32_t window = 0; window < in_size_; window = memory_.next_window) {
      FindHops(window);
      if (!Team::All([&](uint32_t index) { return Parse(window, done, index); })) return false;
      Team::RunningSums(memory_.ends);
      if (!Team::All([&](uint32_t index) { return Place(index); })) return false;
      const uint32_t end = memory_.ends[kThreads - 1];
      while (done < end) {
        const uint32_t bytes = Least(end - done, kThreads * kGroupBytes);
        WriteGroups(done, bytes);
        done += bytes;
      }
    }
    return done == out_size_;
  }

 private:
  // These two count from the start of the window, and give kWindowBytes for any place past it.
  POWDERD_HOST_DEVICE uint32_t LastLengthByte(uint32_t at) const {
    uint32_t word = at / 32;
    uint32_t bits = memory_.length_ends[word] & ~0U << at % 32;
    while (bits == 0) bits = memory_.length_ends[++word];
    return 32 * word + CountBits(~bits & (bits - 1));
  }

  POWDERD_HOST_DEVICE uint32_t NextSequence(const uint8_t* window, uint32_t size,
                                            uint32_t at) const {
    if (at >= size) return kWindowBytes;
    const uint32_t token = window[at++];
    uint32_t literals = token >> 4;
    if (literals == 15) {
      const uint32_t last = LastLengthByte(at);
      if (last == kWindowBytes) return last;
      literals += 255 * (last - at) + window[last];
      at = last + 1;
    }
    at += literals + 2;
    if (at < size && token % 16 == 15) at = LastLengthByte(at) + 1;
    return at < size ? at : kWindowBytes;
  }

  POWDERD_HOST_DEVICE static uint32_t Hop(const uint16_t* hops, uint32_t at, uint32_t count) {
    for (uint32_t i = 0; i < count; ++i) at = hops[at];
    return at;
  }

  POWDERD_HOST_DEVICE void FindHops(uint32_t window) {
    constexpr uint32_t kEach = kWindowBytes / kThreads;
    const uint8_t* bytes = in_ + window;
    const uint32_t size = Least(in_size_ - window, kWindowBytes);
    auto& hops = memory_.hops;
    Team::Each([&](uint32_t thread) {
      if (thread < 3) hops[thread][kWindowBytes] = kWindowBytes;
      if (thread == 0) memory_.length_ends[kWindowBytes / 32] = 1;
      if (thread >= kWindowBytes / 8) return;
      uint32_t bits = 0;
      for (uint32_t i = 0; i < 8; ++i) {
        if (8 * thread + i < size && bytes[8 * thread + i] != 255) bits |= 1U << i;
      }
      reinterpret_cast<uint8_t*>(memory_.length_ends)[thread] = bits;
    });
    Team::Each([&](uint32_t thread) {
      for (uint32_t at = thread; at < kWindowBytes; at += kThreads) {
        hops[0][at] = NextSequence(bytes, size, at);
      }
    });
    for (uint32_t level = 0; level < 2; ++level) {
      Team::Each([&](uint32_t thread) {
        uint32_t led[kEach];
        for (uint32_t i = 0; i < kEach; ++i) {
          led[i] = Hop(hops[level], i * kThreads + thread, kHopFactor);
        }
        for (uint32_t i = 0; i < kEach; ++i) hops[level + 1][i * kThreads + thread] = led[i];
      });
    }
  }

  // Reads the window's sequence number `index`, whose place in the output is not known yet.
  POWDERD_HOST_DEVICE bool Parse(uint32_t window, uint32_t done, uint32_t index) {
    const auto& hops = memory_.hops;
    uint32_t at = Hop(hops[2], 0, index / (kHopFactor * kHopFactor));
    at = Hop(hops[1], at, index / kHopFactor % kHopFactor);
    at = Hop(hops[0], at, index % kHopFactor);
    memory_.sequences[index] = {};
    memory_.ends[index] = 0;
    if (at == kWindowBytes) return true;

    constexpr uint32_t kBefore = 65535;  // So that any offset will do, for now.
    Lz4Cursor cursor{.position = window + at, .output = kBefore};
    bool good = false;
    auto sink = [&](const Lz4Sequence& found) {
      good = true;
      memory_.sequences[index] = {found.match, found.input + found.literals, found.offset,
                                  found.match == 0 ? 0 : UINT32_MAX / found.offset};
      memory_.ends[index] = (index == 0 ? done : 0) + found.literals + found.match;
    };
    const bool more = ParseLz4Sequence(in_, in_size_, kBefore + out_size_, cursor, sink);
    if (hops[0][at] == kWindowBytes || index + 1 == kThreads) {
      memory_.next_window = more ? cursor.position : in_size_;
    }
    return good;
  }

  POWDERD_HOST_DEVICE bool Place(uint32_t index) {
    Sequence& sequence = memory_.sequences[index];
    const uint32_t end = memory_.ends[index];
    const uint32_t start = end - sequence.match_start;
    sequence.match_start = start;
    sequence.literal_shift -= start;
    if (sequence.offset == 0) return end <= out_size_;
    // liblz4 wants no match to start in the last 12 bytes, nor to end in the last 5.
    return sequence.offset <= start && start + 12 <= out_size_ && end + 5 <= out_size_;
  }

  // `end` is no further than the window's output goes.
  POWDERD_HOST_DEVICE Group FindGroup(uint32_t begin, uint32_t end) const {
    const uint32_t* ends = memory_.ends;
    Group group{};
    for (uint32_t step = kThreads / 2; step != 0; step /= 2) {
      if (ends[group.first + step - 1] <= begin) group.first += step;
    }
    for (uint32_t i = group.first; ends[i] < end; ++i) group.starts |= 1U << (ends[i] - begin);
    return group;
  }

  POWDERD_HOST_DEVICE void WriteGroups(uint32_t begin, uint32_t bytes) {
    Group* groups = memory_.output.groups;
    Team::Each([&](uint32_t thread) {
      const uint32_t at = thread * kGroupBytes;
      if (at < bytes)
        groups[thread] = FindGroup(begin + at, begin + Least(at + kGroupBytes, bytes));
    });
    for (uint32_t at = 0; at < bytes; at += kStepBytes) {
      const uint32_t step = Least(bytes - at, kStepBytes);
      Team::Each(
          [&](uint32_t thread) { FillCells(groups + at / kGroupBytes, begin + at, step, thread); });
      Team::Each([&](uint32_t thread) { FollowCells(begin + at, step, thread); });
    }
  }

  POWDERD_HOST_DEVICE void FillCells(const Group* groups, uint32_t begin, uint32_t bytes,
                                     uint32_t thread) {
    const uint32_t up_to_own = (2U << thread % kGroupBytes) - 1;
    const Group* group = groups + thread / kGroupBytes;
    const auto left = static_cast<int32_t>(bytes - thread);
    uint32_t own[kThreadBytes] = {};  // All are loaded before any is needed.
    for (uint32_t i = 0; i < kThreadBytes; ++i, group += kThreads / kGroupBytes) {
      if (static_cast<int32_t>(i * kThreads) >= left) continue;
      const auto [first, starts] = *group;
      const Sequence sequence = memory_.sequences[first + CountBits(starts & up_to_own)];
      const uint32_t at = begin + thread + i * kThreads;
      // A match may repeat itself. Its bytes all point to before it, or to before the step.
      const uint32_t start = sequence.match_start > begin ? sequence.match_start : begin;
      const bool is_literal = at < start;
      const uint32_t source =
          is_literal ? at + sequence.literal_shift : at - sequence.DistancePast(at + 1 - start);
      own[i] = kFirstPointer + source - begin;
      if (is_literal || source < begin) own[i] = (is_literal ? in_ : out_)[source];
    }
    uint16_t* cells = memory_.output.cells + thread;
    for (uint32_t i = 0; i < kThreadBytes; ++i) cells[i * kThreads] = own[i];
  }

  // Other threads change the cells meanwhile. Old or new, each leads back to the same byte.
  POWDERD_HOST_DEVICE void FollowCells(uint32_t begin, uint32_t bytes, uint32_t thread) {
    volatile uint16_t* cells = memory_.output.cells;
    volatile uint16_t* own = cells + thread;
    uint8_t* out = out_ + begin + thread;
    const auto left = static_cast<int32_t>(bytes - thread);
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
    for (uint32_t i = 0; i < kStepBytes; i += kThreads) {
      if (static_cast<int32_t>(i) >= left) break;
      int32_t index = own[i] - kFirstPointer;
      while (index >= 0) {
        const uint16_t cell = cells[index];
        own[i] = cell;
        index = cell - kFirstPointer;
      }
      out[i] = index + kFirstPointer;
    }
  }

  Memory& memory_;
  const uint8_t* in_;
  uint32_t in_size_;
  uint8_t* out_;
  uint32_t out_size_;
};

}  // namespace powderd::wide_lz4
