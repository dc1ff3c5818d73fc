// The first half of decoding. Reading LZ4 tokens is serial, so a warp that works on one block
// leaves 31 lanes idle. Here each lane reads a block of its own, and the warps that later fill the
// tiles get records that need no parsing and no checks.
#include <algorithm>

#include "kernels/chunk/format.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/tile.h"

namespace powderd {
namespace {

// Blocks of up to this size on average, as those of a dim frame are, are copied to shared memory.
// Read from global memory, a cache line for each lane, they push each other out of the cache.
// Larger ones are mostly literals, which the parser skips.
constexpr uint32_t kMostStagedBlockBytes = 640;
constexpr uint32_t kMostStagedBytes = kLanes * kMostStagedBlockBytes;
// Lists take shared memory too, so only blocks of more than kLongListFrom bytes get the long ones.
constexpr uint32_t kShortList = 56;
constexpr uint32_t kLongList = 96;
constexpr uint32_t kLongListFrom = 240;
template <uint32_t kListCapacity>
constexpr uint32_t kListBytes = kListCapacity * kLanes * sizeof(LitByte);
// The lanes of a warp wait for each other, so few blocks are spread over up to this many warps.
constexpr uint32_t kWantedWarps = 2048;

// Whether the next match probably takes many bytes to give its length. A guess decides only when a
// sequence is parsed.
__device__ __forceinline__ bool LongMatchFollows(const uint8_t* in, uint32_t size,
                                                 uint32_t position) {
  if (position == size) return false;
  const uint32_t token = in[position];
  position += 1 + (token >> 4) + 2 + 3;
  return (token & 15) == 15 && position < size && (in[position - 3] & in[position]) == 255;
}

// `in` holds the input from offset `begin` on. All lanes call this, the spare ones too. Only blocks
// in shared memory are dim enough for a list.
template <uint32_t kListCapacity, bool kStaged>
__device__ __forceinline__ void ParseBlock(const RoundView& round, const uint8_t* in,
                                           uint32_t begin, uint32_t block, bool spare,
                                           LitByte* list) {
  const uint32_t frame = blockIdx.y;
  const uint32_t* starts = round.starts + frame * (round.blocks + 1) + block;
  const uint32_t prefix = round.frames[frame].offset + starts[0];
  const uint32_t length = starts[1] - starts[0] - kBlockPrefixBytes;
  const uint32_t size =
      min(kStandardBlockBytes, round.shuffled_bytes - block * kStandardBlockBytes);
  in += prefix - begin + kBlockPrefixBytes;
  BlockRecorder<kListCapacity, kLanes> recorder(in, kStaged ? list : nullptr,
                                                round.records + prefix / kLeastRecordBytes);
  Lz4Cursor cursor;
  // Most blocks end in one very long match. The lanes wait for each other there, and go through
  // the bytes of its length together rather than in turn.
  for (bool more = !spare; __any_sync(kAllLanes, more);) {
    const bool quick = more && !(kStaged && LongMatchFollows(in, length, cursor.position));
    Lz4Sequence sequence;
    bool found = false;
    const auto keep = [&](const Lz4Sequence& next) {
      sequence = next;
      found = true;
    };
    if (__any_sync(kAllLanes, quick) ? quick : more) {
      more = ParseLz4Sequence(in, length, size, cursor, keep);
    }
    __syncwarp();  // The parser has many ways out.
    if (found) recorder(sequence);
  }
  if (spare) return;
  round.parsed[frame * round.blocks + block] = recorder.Finish();
  if (cursor.fault != Lz4Fault::kNone) {
    atomicMax(round.faults + frame, FaultWord(block, cursor.fault));
  }
}

// A warp takes `count` blocks. Its shared memory is the lists and `room` bytes, or none.
template <uint32_t kListCapacity>
__global__ void __launch_bounds__(kLanes)
    ParseKernel(const __grid_constant__ RoundView round, uint32_t count, uint32_t room) {
  extern __shared__ uint4 memory[];
  const FrameRef ref = round.frames[blockIdx.y];
  if (ref.form != FrameForm::kBlocks) return;
  const uint32_t first = blockIdx.x * count;
  const uint32_t end = min(first + count, round.blocks);
  const bool spare = first + threadIdx.x >= end;
  const uint32_t block = spare ? first : first + threadIdx.x;

  const uint32_t* starts = round.starts + blockIdx.y * (round.blocks + 1);
  const uint32_t begin = (ref.offset + starts[first]) / sizeof(uint4) * sizeof(uint4);
  const uint32_t bytes = ref.offset + starts[end] - begin;
  if (bytes > room) {
    return ParseBlock<kListCapacity, false>(round, round.input, 0, block, spare, nullptr);
  }
  uint4* staged = memory + kListBytes<kListCapacity> / sizeof(uint4);
  for (uint32_t i = threadIdx.x; i * sizeof(uint4) < bytes; i += kLanes) {
    staged[i] = reinterpret_cast<const uint4*>(round.input + begin)[i];
  }
  __syncwarp();
  ParseBlock<kListCapacity, true>(round, reinterpret_cast<const uint8_t*>(staged), begin, block,
                                  spare, reinterpret_cast<LitByte*>(memory) + threadIdx.x);
}

}  // namespace

cudaError_t ProbeKernels() {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, ParseKernel<kShortList>);
}

void ParseBlocks(const RoundView& round, size_t input_bytes, cudaStream_t stream) {
  if (round.blocks == 0) return;
  const size_t all_blocks = size_t{round.blocks} * round.frame_count;
  const auto count = static_cast<uint32_t>(std::min<size_t>(all_blocks / kWantedWarps + 1, kLanes));
  // The less shared memory a warp has, the more warps run at once. Blocks on the rings are larger
  // than the mean.
  const size_t mean = input_bytes * count / all_blocks;
  const size_t wanted = (mean + mean / 4 + 512) / sizeof(uint4) * sizeof(uint4);
  const auto room = static_cast<uint32_t>(
      mean > count * kMostStagedBlockBytes ? 0 : std::min<size_t>(wanted, kMostStagedBytes));
  const dim3 grid((round.blocks - 1) / count + 1, round.frame_count);
  if (room != 0 && mean > count * kLongListFrom) {
    const uint32_t bytes = kListBytes<kLongList> + room;
    ParseKernel<kLongList><<<grid, kLanes, bytes, stream>>>(round, count, room);
  } else {
    const uint32_t bytes = room == 0 ? 0 : kListBytes<kShortList> + room;
    ParseKernel<kShortList><<<grid, kLanes, bytes, stream>>>(round, count, room);
  }
}

}  // namespace powderd
