// The GPU's decoder of large LZ4 blocks on the host, against liblz4.
#include <gtest/gtest.h>

#include "tests/kernels/cuda/host_unpacker.h"
#include "tests/kernels/cuda/host_wide_lz4.h"
#include "tests/kernels/cuda/packed_samples.h"

namespace powderd::test {
namespace {

using Bytes = std::vector<uint8_t>;

class WideLz4Test : public testing::Test {
 protected:
  std::mt19937_64 random_{20270101};  // NOLINT: the fixed seed is the point.
};

TEST_F(WideLz4Test, TakesAllThatTheLibraryWrites) {
  for (int i = 0; i < 200; ++i) {
    const auto [codec, packed, content] = RandomSample(random_, BlockCodec::kLz4, 19);
    ASSERT_EQ(UnpackWideOnHost(packed, content.size()), content) << "sample " << i;
    ASSERT_FALSE(UnpackWideOnHost(packed, content.size() + 1)) << "sample " << i;
    ASSERT_FALSE(UnpackWideOnHost(packed, content.size() - 1)) << "sample " << i;
  }
}

TEST_F(WideLz4Test, TakesADamagedBlockOnlyAsTheLibraryDoes) {
  int taken = 0;
  for (int i = 0; i < 150; ++i) {
    const PackedSample whole = RandomSample(random_, BlockCodec::kLz4, 16);
    for (int trial = 0; trial < 10; ++trial) {
      PackedSample sample = whole;
      Damage(random_, sample);
      const Unpacked got = UnpackWideOnHost(sample.packed, sample.content.size());
      if (!got) continue;
      ++taken;
      ASSERT_EQ(got, UnpackWithLibrary(sample.codec, sample.packed, sample.content.size()))
          << "sample " << i << ", trial " << trial;
    }
  }
  EXPECT_GT(taken, 100);
  EXPECT_LT(taken, 1200);
}

class BlockWriter {
 public:
  // A match of 0 bytes ends the block.
  void Add(uint32_t literals, uint8_t literal, uint32_t offset, uint32_t match) {
    bytes_.push_back(std::min(literals, 15U) << 4 | (match == 0 ? 0 : std::min(match - 4, 15U)));
    Extend(literals);
    bytes_.insert(bytes_.end(), literals, literal);
    size_ += literals + match;
    if (match == 0) return;
    bytes_.insert(bytes_.end(), {static_cast<uint8_t>(offset), static_cast<uint8_t>(offset >> 8)});
    Extend(match - 4);
  }
  const Bytes& bytes() const { return bytes_; }
  uint32_t size() const { return size_; }

 private:
  void Extend(uint32_t length) {
    if (length < 15) return;
    bytes_.insert(bytes_.end(), (length - 15) / 255, 255);
    bytes_.push_back((length - 15) % 255);
  }

  Bytes bytes_;
  uint32_t size_ = 0;
};

// No compressor writes these: the most sequences, the longest chains, literals that read as long
// lengths, and lengths that end on either side of a window's end.
TEST_F(WideLz4Test, TakesBlocksAtItsLimits) {
  BlockWriter block;
  for (int i = 0; i < 20; ++i) block.Add(1, i, 1, 4);
  for (int i = 0; i < 3000; ++i) block.Add(0, 0, 4 + i / 1500, 4);
  for (uint32_t more = 0; more < 48; ++more) {
    block.Add(wide_lz4::kWindowBytes - 30 + more, 255 - more % 2, 1 + more, 4);
    block.Add(more, more, 1 + random_() % 5000, 255 * (20 + more) + 18 + more % 3);
  }
  block.Add(0, 0, 65535, 255 * wide_lz4::kWindowBytes + 1000);
  block.Add(5, 7, 0, 0);
  const Unpacked expected = UnpackWithLibrary(BlockCodec::kLz4, block.bytes(), block.size());
  ASSERT_TRUE(expected);
  EXPECT_EQ(UnpackWideOnHost(block.bytes(), block.size()), expected);
}

TEST_F(WideLz4Test, DeclinesAMatchNearTheEndOrFromBeforeTheStart) {
  const auto takes = [](uint32_t offset, uint32_t match, uint32_t last_literals) {
    BlockWriter block;
    block.Add(100, 1, offset, match);
    block.Add(last_literals, 2, 0, 0);
    return UnpackWideOnHost(block.bytes(), block.size()).has_value();
  };
  EXPECT_TRUE(takes(100, 7, 5));
  EXPECT_FALSE(takes(101, 7, 5));
  EXPECT_FALSE(takes(0, 7, 5));
  EXPECT_FALSE(takes(100, 6, 5));
  EXPECT_FALSE(takes(100, 8, 4));
}

}  // namespace
}  // namespace powderd::test
