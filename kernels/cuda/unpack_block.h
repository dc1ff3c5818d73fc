// Decodes the blocks that the fused kernel does not take: zstd, and LZ4 of any size.
//
// The decoders are safe on any bytes, but give no verdict. They decline what is damaged, unusual or
// too much work, and the host's libraries then decide. What they take, those take too, with the
// same result. They compile for the host as well, so that this can be tested and fuzzed there.
//
// A Team is the kSize threads that share a block, each with its number, Member(). All call each
// function together, and all see what it wrote once it returns. These take the same arguments from
// all:
//
//   Copy(to, from, bytes)   `from` may overlap `to` if it is not before it.
//   Fill(to, byte, bytes)
//   Sequence(to, from, literals, offset, match)
//                           Copies literals likewise, and then a match from `offset` bytes back.
//   Alone(work)             One thread calls work(), and all get the uint32_t that it returns.
//   Sync()
//
// To these each thread brings its own:
//
//   Sequences(out, own, scratch)
//                           Runs PlacedSequences that follow each other. The last ones may be
//                           empty.
//   From(member, value)     That thread's value. Any, if there is no such thread.
//   RunningSum(value)       Over this thread and those before it.
//   Any(condition)
//   Count(counters, index)  counters[index]++, as if the threads took turns.
#pragma once

#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/chunk/lz4_sequences.h"
#include "kernels/cuda/zstd_frame.h"

namespace powderd {

enum class BlockCodec : uint8_t { kStored, kLz4, kZstd };

struct PackedBlock {
  uint32_t in_offset;  // In a round's input.
  uint32_t in_size;
  uint32_t out_offset;  // In its unpacked frames.
  uint32_t out_size;    // At least 1, and in_size if the block is stored.
  uint16_t frame;
  BlockCodec codec;
  uint16_t more_frames = 0;  // Those after `frame` that need the block too.
};

// More would keep a team, and so its batch, for too long.
inline constexpr uint32_t kMostPackedBytes = 1 << 20;

template <typename Team>
POWDERD_HOST_DEVICE bool UnpackLz4(Team& team, const uint8_t* in, uint32_t in_size, uint8_t* out,
                                   uint32_t out_size) {
  bool ends_well = true;
  const Lz4Fault fault = ParseLz4Block(in, in_size, out_size, [&](const Lz4Sequence& next) {
    if (next.match == 0) {
      team.Copy(out + next.output, in + next.input, next.literals);
      return;
    }
    team.Sequence(out + next.output, in + next.input, next.literals, next.offset, next.match);
    // liblz4 holds a block to these rules, and the parser does not.
    const uint32_t left = out_size - next.output - next.literals;
    ends_well = left >= 12 && left - next.match >= 5;
  });
  return fault == Lz4Fault::kNone && ends_well;
}

// False if the block is declined, which leaves anything in its part of `unpacked`.
template <typename Team>
POWDERD_HOST_DEVICE bool UnpackBlock(Team& team, zstd::Tables<Team>& tables,
                                     const PackedBlock& block, const uint8_t* input,
                                     uint8_t* unpacked) {
  if (block.in_size > kMostPackedBytes) return false;
  const uint8_t* in = input + block.in_offset;
  uint8_t* out = unpacked + block.out_offset;
  if (block.codec == BlockCodec::kZstd) {
    return zstd::FrameDecoder<Team>(tables, out, block.out_size).Decode({in, block.in_size});
  }
  if (block.codec == BlockCodec::kLz4) {
    return UnpackLz4(team, in, block.in_size, out, block.out_size);
  }
  team.Copy(out, in, block.out_size);
  return true;
}

}  // namespace powderd
