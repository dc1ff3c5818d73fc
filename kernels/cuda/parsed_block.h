// What the first kernel makes of a standard block, for the second to fill a tile from.
//
// A dim block has a few dozen bytes that are not zero, in 8 kB. On a sorted list of those, a match
// costs a search and a step for each one in its source, however long it is, so a single thread can
// afford to decode the block. It does so for as long as that stays cheap, and leaves the remaining
// sequences, such as those that repeat the module gaps in every plane, to a warp.
#pragma once

#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/chunk/lz4_sequences.h"

// For loops that mostly take a step or two.
#ifdef __CUDA_ARCH__
#define POWDERD_DO_NOT_UNROLL _Pragma("unroll 1")
#else
#define POWDERD_DO_NOT_UNROLL
#endif

namespace powderd {

// A byte that is not zero: its position times 256, plus its value. So they sort by position.
using LitByte = uint32_t;

// A checked Lz4Sequence. It starts where the one before it ends.
struct alignas(8) ParsedSequence {
  uint16_t input;
  uint16_t literals;
  uint16_t offset;
  uint16_t end;
};

// A block's records are its LitBytes, two by two, and then its sequences.
union BlockRecord {
  LitByte bytes[2];
  ParsedSequence sequence;
};

// They go to the index of the block's prefix in the input, divided by this. They cannot reach the
// next block's, since none stands for fewer bytes but the last, for which the prefix makes up.
inline constexpr uint32_t kLeastRecordBytes = 3;

struct alignas(8) ParsedBlock {
  uint16_t lit_bytes = 0;
  uint16_t listed = 0;  // The list covers this much of the block, and the sequences start there.
  uint16_t sequences = 0;

  POWDERD_HOST_DEVICE uint32_t first_sequence() const { return (lit_bytes + 1U) / 2; }
};

// A sink for the sequences of one block. It builds the list in `scratch`, which has room for
// kCapacity entries that are kStride apart, or is null for no list.
template <uint32_t kCapacity, uint32_t kStride>
class BlockRecorder {
 public:
  POWDERD_HOST_DEVICE BlockRecorder(const uint8_t* in, LitByte* scratch, BlockRecord* records)
      : in_(in), list_(scratch), records_(records) {}

  POWDERD_HOST_DEVICE void operator()(const Lz4Sequence& sequence) {
    const uint32_t end = sequence.output + sequence.literals + sequence.match;
    if (sequences_ == 0 && list_ != nullptr && List(sequence)) {
      listed_ = end;
      return;
    }
    records_[(count_ + 1) / 2 + sequences_++].sequence = {
        static_cast<uint16_t>(sequence.input), static_cast<uint16_t>(sequence.literals),
        static_cast<uint16_t>(sequence.offset), static_cast<uint16_t>(end)};
  }

  POWDERD_HOST_DEVICE ParsedBlock Finish() {
    for (uint32_t i = 0; i < count_; i += 2) {
      records_[i / 2] = {.bytes = {At(i), i + 1 < count_ ? At(i + 1) : 0}};
    }
    return {static_cast<uint16_t>(count_), static_cast<uint16_t>(listed_),
            static_cast<uint16_t>(sequences_)};
  }

 private:
  // Such a match is listed only if it is all zero: 31 other threads would wait for its steps.
  static constexpr uint32_t kLongMatch = 1024;

  POWDERD_HOST_DEVICE LitByte& At(uint32_t index) const { return list_[index * kStride]; }

  // Adds the sequence's bytes to the list, or returns false and leaves it as it is. No loop has a
  // second way out, so that a GPU's threads meet again after each.
  POWDERD_HOST_DEVICE bool List(const Lz4Sequence& sequence) {
    // The input so far pays for the records.
    const uint32_t paid = (sequence.input + sequence.literals + 2) / kLeastRecordBytes * 2;
    uint32_t room = paid < kCapacity ? paid : kCapacity;
    if (count_ + sequence.literals > kCapacity) return false;
    uint32_t count = count_;
    POWDERD_DO_NOT_UNROLL
    for (uint32_t i = 0; i < sequence.literals; ++i) {
      const uint32_t value = in_[sequence.input + i];
      At(count) = (sequence.output + i) << 8 | value;
      count += value != 0 ? 1 : 0;
    }
    const bool literals_fit = count <= room;
    if (sequence.match >= kLongMatch) room = count;
    // A match that overlaps its source goes on to the entries that it has added itself.
    const uint32_t source = sequence.output + sequence.literals - sequence.offset;
    const LitByte end = (source + sequence.match) << 8;
    uint32_t next = FirstFrom(source << 8, count);
    LitByte byte = next < count ? At(next) : end;
    POWDERD_DO_NOT_UNROLL
    while (byte < end && count < room) {
      At(count++) = byte + (sequence.offset << 8);
      byte = At(++next);
    }
    if (byte < end || !literals_fit) return false;
    count_ = count;
    return true;
  }

  POWDERD_HOST_DEVICE uint32_t FirstFrom(LitByte least, uint32_t count) const {
    static_assert(kCapacity < 128);
    uint32_t first = 0;
    for (uint32_t step = kCapacity < 64 ? 32 : 64; step != 0; step /= 2) {
      if (first + step <= count && At(first + step - 1) < least) first += step;
    }
    return first;
  }

  const uint8_t* in_;
  LitByte* list_;
  BlockRecord* records_;
  uint32_t count_ = 0;
  uint32_t listed_ = 0;
  uint32_t sequences_ = 0;
};

}  // namespace powderd
