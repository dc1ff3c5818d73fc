// The GPU's decoders of zstd and LZ4 on the host, against libzstd and liblz4.
#include <gtest/gtest.h>

#include "tests/kernels/cuda/host_unpacker.h"
#include "tests/kernels/cuda/packed_samples.h"

namespace powderd::test {
namespace {

using Bytes = std::vector<uint8_t>;

class UnpackBlockTest : public testing::TestWithParam<BlockCodec> {
 protected:
  std::mt19937_64 random_{20261229};  // NOLINT: the fixed seed is the point.
};

INSTANTIATE_TEST_SUITE_P(, UnpackBlockTest, testing::Values(BlockCodec::kLz4, BlockCodec::kZstd),
                         [](const auto& each) {
                           return each.param == BlockCodec::kLz4 ? "lz4" : "zstd";
                         });

TEST_P(UnpackBlockTest, TakesAllThatTheLibraryWrites) {
  for (int i = 0; i < 600; ++i) {
    const auto [codec, packed, content] = RandomSample(random_, GetParam(), 19);
    ASSERT_EQ(UnpackOnHost(codec, packed, content.size()), content) << "sample " << i;
    ASSERT_FALSE(UnpackOnHost(codec, packed, content.size() + 1)) << "sample " << i;
    if (content.size() == 1) continue;
    ASSERT_FALSE(UnpackOnHost(codec, packed, content.size() - 1)) << "sample " << i;
  }
}

TEST_P(UnpackBlockTest, TakesADamagedBlockOnlyAsTheLibraryDoes) {
  int taken = 0;
  for (int i = 0; i < 400; ++i) {
    const PackedSample whole = RandomSample(random_, GetParam(), 15);
    for (int trial = 0; trial < 50; ++trial) {
      PackedSample sample = whole;
      Damage(random_, sample);
      const Unpacked got = UnpackOnHost(sample.codec, sample.packed, sample.content.size());
      if (!got) continue;
      ++taken;
      ASSERT_EQ(got, UnpackWithLibrary(sample.codec, sample.packed, sample.content.size()))
          << "sample " << i << ", trial " << trial;
    }
  }
  EXPECT_GT(taken, 1000);
  EXPECT_LT(taken, 15000);
}

constexpr uint32_t kSequencesInBlock = 40000;
constexpr uint32_t kFirstBytes = 8;

// Each block of 12 bytes holds kSequencesInBlock matches of 3 bytes, which take no bits.
Bytes FrameOfFreeSequences(uint32_t blocks) {
  Bytes frame = {0x28, 0xB5, 0x2F, 0xFD, 0, 0x58};  // With a window of 2 MiB.
  frame.insert(frame.end(), {kFirstBytes << 3 | 2, 0, 0, 'x'});
  constexpr uint32_t kMore = kSequencesInBlock - 0x7F00;
  while (blocks-- > 0) {
    frame.push_back(9 << 3 | 4 | (blocks == 0 ? 1 : 0));
    frame.insert(frame.end(), {0, 0, 0, 255, kMore & 255, kMore >> 8, 0x54, 0, 0, 0, 1});
  }
  return frame;
}

TEST(UnpackZstd, DeclinesAValidFrameThatWouldTakeTooLong) {
  for (const uint32_t blocks : {6, 7}) {
    const Bytes frame = FrameOfFreeSequences(blocks);
    const Bytes content(kFirstBytes + 3 * kSequencesInBlock * blocks, 'x');
    ASSERT_EQ(UnpackWithLibrary(BlockCodec::kZstd, frame, content.size()), content);
    EXPECT_EQ(UnpackOnHost(BlockCodec::kZstd, frame, content.size()),
              blocks == 6 ? Unpacked(content) : std::nullopt);
  }
}

}  // namespace
}  // namespace powderd::test
