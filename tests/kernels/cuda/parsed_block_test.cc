// The recorder is plain code, so it is tested without a GPU too.
#include "kernels/cuda/parsed_block.h"

#include <gtest/gtest.h>
#include <lz4.h>

#include <array>
#include <random>
#include <vector>

namespace powderd {
namespace {

using Bytes = std::vector<uint8_t>;
constexpr uint32_t kSize = 8192;

Bytes Compress(const Bytes& block) {
  Bytes packed(LZ4_compressBound(kSize));
  packed.resize(LZ4_compress_default(reinterpret_cast<const char*>(block.data()),
                                     reinterpret_cast<char*>(packed.data()), kSize,
                                     static_cast<int>(packed.size())));
  return packed;
}

// Records a block and plays the records back.
template <uint32_t kCapacity = 48>
ParsedBlock RoundTrip(const Bytes& block) {
  const Bytes in = Compress(block);
  std::array<LitByte, kCapacity> scratch{};
  std::vector<BlockRecord> records(kSize);
  BlockRecorder<kCapacity, 1> recorder(in.data(), scratch.data(), records.data());
  EXPECT_EQ(ParseLz4Block<decltype(recorder)&>(in.data(), in.size(), kSize, recorder),
            Lz4Fault::kNone);
  const ParsedBlock parsed = recorder.Finish();
  EXPECT_LE(parsed.first_sequence() + parsed.sequences, (in.size() + 4) / kLeastRecordBytes);

  Bytes tile(kSize);
  for (uint32_t i = 0; i < parsed.lit_bytes; ++i) {
    const LitByte byte = records[i / 2].bytes[i % 2];
    tile.at(byte >> 8) = byte;
  }
  uint32_t at = parsed.listed;
  for (uint32_t i = 0; i < parsed.sequences; ++i) {
    const ParsedSequence sequence = records[parsed.first_sequence() + i].sequence;
    for (uint32_t j = 0; j < sequence.literals; ++j) tile.at(at++) = in.at(sequence.input + j);
    for (; at < sequence.end; ++at) tile.at(at) = tile.at(at - sequence.offset);
  }
  EXPECT_EQ(at, kSize);
  EXPECT_EQ(tile, block);
  return parsed;
}

TEST(BlockRecorder, GivesBackBlocksOfAnyDensity) {
  std::mt19937 random(1);  // NOLINT: the fixed seed is the point.
  int lists = 0;
  int mixtures = 0;
  int long_lists = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    Bytes block(kSize);
    const uint32_t period = 1U << random() % 14;
    for (uint32_t left = random() % 3; left > 0; --left) {  // Like the module gaps.
      for (uint32_t at = random() % kSize; at < kSize; at += period) block[at] = 255;
    }
    const uint32_t reach = 16U << random() % 10;
    for (uint32_t left = random() % (2U << random() % 10); left > 0; --left) {
      block[random() % reach] = 1U << random() % 8;
    }
    const ParsedBlock parsed = RoundTrip(block);
    if (parsed.lit_bytes > 0) ++(parsed.sequences == 0 ? lists : mixtures);
    if (RoundTrip<96>(block).lit_bytes > 64) ++long_lists;
  }
  EXPECT_GT(long_lists, 20);
  EXPECT_GT(lists, 100);
  EXPECT_GT(mixtures, 100);
}

TEST(BlockRecorder, LeavesOnlyTheRepeatedPlanesOfADimBlock) {
  Bytes block(kSize);
  for (uint32_t at = 7; at < 512; at += 37) block[at] = 1U << at % 8;
  EXPECT_EQ(RoundTrip(block).sequences, 0);
  for (uint32_t at = 130; at < kSize; at += 512) block[at] = 255;
  EXPECT_EQ(RoundTrip(block).sequences, 2);
}

}  // namespace
}  // namespace powderd
