// The decoders, seen through a geometry that gives each pixel a bin of its own.
#include <lz4.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "kernels/chunk/bitshuffle.h"
#include "kernels/chunk/codec.h"
#include "kernels/chunk/format.h"
#include "kernels/chunk/lz4_sequences.h"
#include "tests/kernels/device/harness.h"

namespace powderd::test {
namespace {

void AppendBigEndian(uint64_t value, int bytes, Bytes& out) {
  while (bytes-- > 0) out.push_back(value >> (8 * bytes));
}

// A chunk of one standard block.
Frame Wrap(const Bytes& block, uint64_t decoded = kStandardBlockBytes,
           uint32_t block_bytes = kStandardBlockBytes) {
  Frame frame;
  AppendBigEndian(decoded, 8, frame.bytes);
  AppendBigEndian(block_bytes, 4, frame.bytes);
  AppendBigEndian(block.size(), 4, frame.bytes);
  frame.bytes.insert(frame.bytes.end(), block.begin(), block.end());
  return frame;
}

// A match of 0 ends the block.
void AppendSequence(const Bytes& literals, uint32_t offset, size_t match, Bytes& block) {
  const auto extend = [&block](size_t length) {
    if (length < 15) return;
    block.insert(block.end(), (length - 15) / 255, 255);
    block.push_back((length - 15) % 255);
  };
  block.push_back(std::min<size_t>(literals.size(), 15) << 4 |
                  (match == 0 ? 0 : std::min<size_t>(match - 4, 15)));
  extend(literals.size());
  block.insert(block.end(), literals.begin(), literals.end());
  if (match == 0) return;
  block.push_back(offset & 255);
  block.push_back(offset >> 8);
  extend(match - 4);
}

// A valid block that no encoder would write: any mix of lengths and offsets.
Bytes RandomBlock(Random& random) {
  const auto up_to = [&](int bits) {
    return Between(random, 0, (1 << Between(random, 0, bits)) - 1);
  };
  const int literal_bits = static_cast<int>(Between(random, 0, 9));
  const int match_bits = static_cast<int>(Between(random, 0, 13));
  const int64_t set_in = 1 << Between(random, 0, 4);
  const auto literals = [&](size_t count) {
    Bytes bytes(count);
    for (uint8_t& byte : bytes) byte = random() % set_in == 0 ? random() : 0;
    return bytes;
  };
  Bytes block;
  int64_t done = 0;
  for (int64_t room = 0; (room = kStandardBlockBytes - 12 - done) > 8;) {
    const int64_t count = std::min(room - 4, up_to(literal_bits) + (done == 0 ? 1 : 0));
    const int64_t offset = random() % 4 == 0 ? 16 * (1 + up_to(7)) : 1 + up_to(13);
    const int64_t match = std::min(room - count, 4 + up_to(match_bits));
    AppendSequence(literals(count), std::min(offset, done + count), match, block);
    done += count + match;
  }
  AppendSequence(literals(kStandardBlockBytes - done), 0, 0, block);
  return block;
}

std::vector<double> DecodeWithLiblz4(const Bytes& block, PixelType type) {
  Bytes planes(kStandardBlockBytes);
  EXPECT_EQ(LZ4_decompress_safe(reinterpret_cast<const char*>(block.data()),
                                reinterpret_cast<char*>(planes.data()),
                                static_cast<int>(block.size()), kStandardBlockBytes),
            kStandardBlockBytes);
  Bytes pixels(kStandardBlockBytes);
  Unshuffle(planes, PixelBytes(type), pixels.data());
  return FromBytes(pixels, type);
}

bool AllNan(const Answer& answer) {
  return std::ranges::all_of(answer.Doubles(0), [](double value) { return std::isnan(value); });
}

TEST_P(TargetTest, AnyValidBlockDecodesAsInLiblz4) {
  for (const PixelType type : kIntegerTypes) {
    std::vector<Bytes> blocks(300);
    std::ranges::generate(blocks, [&] { return RandomBlock(random_); });
    // Overlapping matches at each offset, of lengths around those where the copying changes.
    for (uint32_t offset = 1; offset < 300; ++offset) {
      Bytes pattern(offset);
      for (uint8_t& byte : pattern) byte = random_() | 1;
      const size_t match = 250 + random_() % 12;
      AppendSequence(pattern, offset, match, blocks.emplace_back());
      AppendSequence({7}, offset, kStandardBlockBytes - offset - match - 6, blocks.back());
      AppendSequence(Bytes(5), 0, 0, blocks.back());
    }
    std::vector<Frame> frames;
    frames.reserve(blocks.size());
    for (const Bytes& block : blocks) frames.push_back(Wrap(block));
    const uint32_t pixels = kStandardBlockBytes / PixelBytes(type);
    const auto answers = Integrate(PlainGeometry(pixels, pixels), SignalOnly(type), frames);
    for (size_t i = 0; i < blocks.size(); ++i) {
      ASSERT_EQ(answers[i].Doubles(0), DecodeWithLiblz4(blocks[i], type))
          << PixelTypeName(type) << ", block " << i << " " << answers[i].error;
    }
  }
}

// Ends in a long match at one of the offsets that let a decoder pass over the upper planes, and in
// literals that may or may not continue it.
Bytes BlockWithRepeatedPlanes(Random& random, uint32_t plane_bytes) {
  Bytes start(Between(random, plane_bytes, kStandardBlockBytes - 20));
  for (uint8_t& byte : start) byte = random() % 8 == 0 ? random() : 0;
  const uint32_t offset = std::array{1U, 2U, plane_bytes, plane_bytes}[random() % 4];
  Bytes block;
  AppendSequence(start, offset, kStandardBlockBytes - start.size() - 5, block);
  while (start.size() < kStandardBlockBytes) start.push_back(start[start.size() - offset]);
  Bytes last(start.end() - 5, start.end());
  if (random() % 3 == 0) last[random() % 5] ^= 1 << random() % 8;
  AppendSequence(last, 0, 0, block);
  return block;
}

TEST_P(TargetTest, RepeatedPlanesAreAllThere) {
  for (const PixelType type : {PixelType::kUint8, PixelType::kInt16, PixelType::kUint32}) {
    const uint32_t pixels = kStandardBlockBytes / PixelBytes(type);
    std::vector<Bytes> blocks(50);
    std::ranges::generate(blocks, [&] { return BlockWithRepeatedPlanes(random_, pixels / 8); });
    std::vector<Frame> frames;
    for (const Bytes& block : blocks) frames.push_back(Wrap(block));
    const auto answers = Integrate(PlainGeometry(pixels, pixels), SignalOnly(type), frames);
    for (size_t i = 0; i < blocks.size(); ++i) {
      ASSERT_EQ(answers[i].Doubles(0), DecodeWithLiblz4(blocks[i], type))
          << PixelTypeName(type) << ", block " << i;
    }
  }
}

// The slot would hide a wrong refusal, by asking the shared parser next.
TEST_P(TargetTest, TheVectorDecoderTakesJustWhatTheParserTakes) {
  if (kernels_ == nullptr) GTEST_SKIP() << "only the CPU back end has this decoder";
  const auto tile = std::make_unique<cpu::Tile>();
  size_t taken = 0;
  for (size_t i = 0; i < 3000; ++i) {
    const uint32_t plane_bytes = 256 << i % 3;
    Bytes block = i % 2 == 0 ? RandomBlock(random_) : BlockWithRepeatedPlanes(random_, plane_bytes);
    // Damage near the end as often as anywhere else.
    const size_t place = block.size() - 1 - random_() % std::min<size_t>(block.size(), 1 << i % 14);
    if (i % 5 == 1) block[place] ^= 1 << random_() % 8;
    if (i % 5 == 2) block[place] = 255;
    if (i % 5 == 3) block.resize(place + 1);
    const size_t size = block.size();
    const Lz4Fault fault =
        ParseLz4Block(block.data(), size, kStandardBlockBytes, [](const Lz4Sequence&) {});
    block.resize(size + cpu::kVectorBytes, random_() % 2 == 0 ? 255 : 0);
    block.shrink_to_fit();
    const bool decoded = kernels_->decode({block.data(), size}, 0, plane_bytes, *tile);
    ASSERT_EQ(decoded, fault == Lz4Fault::kNone) << "block " << i;
    taken += decoded ? 1 : 0;
  }
  EXPECT_GT(taken, 1200U);
  EXPECT_LT(taken, 2400U);
}

// Short sequences of every kind, then one long match, as in a dim frame.
Bytes SmallBlock(Random& random) {
  Bytes block;
  int64_t done = 0;
  const int64_t zero_in = Between(random, 1, 30);  // Runs of other bytes take another way.
  for (int64_t left = Between(random, 1, 90); left > 0 && block.size() < 400 && done < 4000;
       --left) {
    Bytes literals(std::max<int64_t>(Between(random, -20, 15), done == 0 ? 2 : 0));
    for (uint8_t& byte : literals) byte = random();
    const bool run = random() % 3 == 0;
    if (run && random() % zero_in != 0) literals.insert(literals.end(), 2, 0);
    done += std::ssize(literals);
    const int64_t reach = std::min<int64_t>(done, run ? 2 : 1 << Between(random, 2, 10));
    const int64_t match = 4 + Between(random, 0, random() % 8 == 0 ? 280 : 40);
    AppendSequence(literals, Between(random, run ? 1 : std::min<int64_t>(3, done), reach), match,
                   block);
    done += match;
  }
  AppendSequence({}, 1, kStandardBlockBytes - done - 5, block);
  AppendSequence(Bytes(5, 3), 0, 0, block);
  return block;
}

TEST_P(TargetTest, SmallBlocksDecodeTogetherAsTheyDoAlone) {
  if (kernels_ == nullptr) GTEST_SKIP() << "only the CPU back end has this decoder";
  const auto row = std::make_unique<cpu::TileRow>();
  size_t started = 0;
  size_t refused = 0;
  for (size_t round = 0; round < 400; ++round) {
    std::array<Bytes, cpu::kPassFrames> blocks;
    row->taken = row->made = {};
    for (size_t lane = 0; lane < blocks.size(); ++lane) {
      Bytes& block = blocks[lane] = SmallBlock(random_);
      const size_t place = random_() % block.size();
      const size_t damage = random_() % 8;
      if (damage == 0) block[place] ^= 1 << random_() % 8;
      if (damage == 1) block[place] = random_() % 2 == 0 ? 255 : 0;
      row->block_bytes[lane] = static_cast<int32_t>(damage == 2 ? place + 1 : block.size());
      block.resize(cpu::TileRow::kSmallBlock + cpu::kVectorBytes);
      row->blocks[lane] = block.data();
    }
    kernels_->decode_starts(*row);
    for (size_t lane = 0; lane < blocks.size(); ++lane) {
      SCOPED_TRACE(testing::Message() << "round " << round << ", lane " << lane);
      const ByteSpan block(blocks[lane].data(), row->block_bytes[lane]);
      cpu::Tile& tile = row->tiles[lane];
      Bytes expected(kStandardBlockBytes);
      const Lz4Fault fault =
          ParseLz4Block(block.data(), block.size(), kStandardBlockBytes, [](const Lz4Sequence&) {});
      ASSERT_LT(row->taken[lane], row->block_bytes[lane]);
      ASSERT_EQ(kernels_->decode(block.subspan(row->taken[lane]), row->made[lane], 512, tile),
                fault == Lz4Fault::kNone);
      started += row->made[lane] > 0 ? 1 : 0;
      refused += fault == Lz4Fault::kNone ? 0 : 1;
      if (fault != Lz4Fault::kNone) continue;
      ASSERT_EQ(LZ4_decompress_safe(reinterpret_cast<const char*>(block.data()),
                                    reinterpret_cast<char*>(expected.data()),
                                    row->block_bytes[lane], kStandardBlockBytes),
                kStandardBlockBytes);
      expected.resize(size_t{tile.stored} * 512);
      ASSERT_EQ(Bytes(tile.planes.begin(), tile.planes.begin() + expected.size()), expected);
    }
  }
  EXPECT_GT(refused, 800U);
  if (std::string_view(kernels_->name).starts_with("AVX")) {
    EXPECT_GT(started, 2000U);
  }
}

TEST_P(TargetTest, ShortBlocksAndTailsAreExact) {
  for (const PixelType type : kIntegerTypes) {
    const uint32_t b = kStandardBlockBytes / PixelBytes(type);
    for (const uint32_t pixels :
         {1U, 7U, 8U, 9U, 263U, b - 8, b - 1, b, b + 1, b + 8, 3 * b - 25}) {
      Bytes noise(size_t{pixels} * PixelBytes(type));
      for (uint8_t& byte : noise) byte = random_();
      const std::vector<std::vector<double>> images = {
          FromBytes(noise, type), RandomPixels(random_, pixels, type), std::vector(pixels, 0.0)};
      std::vector<Frame> frames;
      for (const auto& image : images) {
        frames.push_back(Compress(image, type));
        frames.push_back(Compress(image, type, 8));
        frames.push_back(Compress(image, type, 1 << 20));
        frames.push_back({ToBytes(image, type), Encoding::kRaw});
        frames.push_back(Compress(image, type));
        std::fill_n(frames.back().bytes.begin() + 8, 4, 0);  // The default block size.
      }
      const auto answers = Integrate(PlainGeometry(pixels, pixels), SignalOnly(type), frames);
      for (size_t i = 0; i < frames.size(); ++i) {
        ASSERT_EQ(answers[i].Doubles(0), images[i / 5])
            << pixels << " of " << PixelTypeName(type) << ", frame " << i;
      }
    }
  }
}

// A GPU parses a batch in one of several ways, by the mean size and the number of its blocks.
TEST_P(DeviceTest, LargeBatchesOfDimFramesAreExact) {
  constexpr PixelType kType = PixelType::kUint8;
  constexpr uint32_t kPixels = 256 * kStandardBlockBytes;
  constexpr uint32_t kBins = 1009;
  for (const uint32_t one_in : {500, 200, 100, 50}) {
    std::vector<double> image(kPixels);
    std::vector<double> sums(kBins);
    for (uint32_t n = kPixels / one_in; n > 0; --n) {
      const uint32_t pixel = random_() % kPixels;
      ++image[pixel];
      ++sums[pixel % kBins];
    }
    const std::vector<Frame> frames(256, Compress(image, kType));
    for (const Answer& answer :
         Integrate(PlainGeometry(kPixels, kBins), SignalOnly(kType), frames)) {
      ASSERT_EQ(answer.Doubles(0), sums) << "one in " << one_in;
    }
  }
}

TEST_P(DeviceTest, EachFaultIsNamed) {
  const auto block = [](uint32_t offset, size_t match, size_t last_literals) {
    Bytes bytes;
    AppendSequence({1, 2}, offset, match, bytes);
    if (last_literals != 0) AppendSequence(Bytes(last_literals), 0, 0, bytes);
    return bytes;
  };
  const Bytes good = block(2, 8170, 20);
  Frame trailing = Wrap(good);
  trailing.bytes.push_back(0);
  Frame endless = Wrap(good);
  std::fill_n(endless.bytes.begin() + 12, 4, 255);
  Bytes long_run(100000, 255);
  const std::vector<std::pair<Frame, std::string>> cases = {
      {Wrap(block(0, 8170, 20)), "block 0 has an LZ4 offset that points outside it"},
      {Wrap(block(3, 8170, 20)), "block 0 has an LZ4 offset that points outside it"},
      {Wrap(block(2, 8171, 20)), "block 0 decodes to more bytes"},
      {Wrap(block(2, 9000, 20)), "block 0 decodes to more bytes"},
      {Wrap(long_run), "block 0 decodes to more bytes"},
      {Wrap(block(2, 8169, 20)), "block 0 decodes to fewer bytes"},
      {Wrap(block(2, 8190, 0)), "block 0 ends in the middle of its LZ4 data"},
      {Wrap(block(0, 8170, 20), 8192, 16384), "block 0 has an LZ4 offset that points outside it"},
      {Wrap({}), "block 0 has length 0"},
      {endless, "bytes past the chunk"},
      {trailing, "1 bytes follow the last block, where 0 should"},
      {Wrap(good, 0), "header says 0 bytes, but 4096 pixels of 16 bits are 8192"},
      {Wrap(good, uint64_t{1} << 63), "header says 9223372036854775808 bytes"},
      {Wrap(good, 8192, 24), "the block size is 12 pixels"},
      {Wrap(good, 8192, 16), "too few for 512 blocks"},
      {{Bytes(8191), Encoding::kRaw}, "has 8191 bytes, but 4096 pixels of 16 bits are 8192"},
      {{}, "has 0 bytes"}};
  for (const auto& [frame, message] : cases) {
    const auto answers = Integrate(PlainGeometry(4096, 4096), SignalOnly(PixelType::kUint16),
                                   {Wrap(good), frame, Wrap(good)});
    EXPECT_NE(answers[1].error.find(message), std::string::npos) << answers[1].error;
    EXPECT_TRUE(AllNan(answers[1]));
    EXPECT_EQ(answers[0].Doubles(0), DecodeWithLiblz4(good, PixelType::kUint16));
    EXPECT_EQ(answers[2], answers[0]);
  }
}

TEST_P(DeviceTest, AChunkCutAtAnyLengthFailsAlone) {
  constexpr PixelType kType = PixelType::kUint16;
  std::vector<double> pixels(2 * 4096 + 45);
  for (size_t i = 0; i < pixels.size(); i += 97) pixels[i] = static_cast<double>(i % 5);
  const Frame whole = Compress(pixels, kType);
  std::vector<Frame> frames;
  for (auto end = whole.bytes.begin(); end != whole.bytes.end(); ++end) {
    frames.push_back({Bytes(whole.bytes.begin(), end)});
    frames.push_back(whole);
  }
  const Geometry geometry = RandomGeometry(random_, pixels.size(), 20);
  const Answer expected = RunOnCpu(geometry, SignalOnly(kType), {whole})[0];
  const auto answers = Integrate(geometry, SignalOnly(kType), frames);
  for (size_t i = 0; i < frames.size(); i += 2) {
    ASSERT_TRUE(!answers[i].error.empty() && AllNan(answers[i])) << i / 2 << " bytes";
    ASSERT_EQ(answers[i + 1], expected);
  }
}

TEST_P(DeviceTest, DamagedChunksGetTheVerdictOfTheCpuAndHarmNoOther) {
  for (const PixelType type : {PixelType::kUint8, PixelType::kInt16, PixelType::kUint32}) {
    constexpr uint32_t kPixels = 12345;
    const Geometry geometry = RandomGeometry(random_, kPixels, 30);
    std::vector<Frame> originals(8);
    for (Frame& frame : originals) frame = Compress(RandomPixels(random_, kPixels, type), type);
    const auto expected = RunOnCpu(geometry, AllOutputs(type), originals);
    std::vector<Frame> frames;
    for (size_t i = 0; i < 600; ++i) {
      Bytes& bytes = frames.emplace_back(originals[i % 8]).bytes;
      for (size_t n = i % 3; n > 0; --n) bytes[random_() % bytes.size()] ^= 1 << random_() % 8;
    }
    const auto answers = Integrate(geometry, AllOutputs(type), frames);
    ASSERT_EQ(answers, RunOnCpu(geometry, AllOutputs(type), frames));
    size_t failed = 0;
    for (size_t i = 0; i < frames.size(); ++i) {
      Bytes decoded(size_t{kPixels} * PixelBytes(type));
      if (i % 3 == 0) {
        ASSERT_EQ(answers[i], expected[i % 8]);
      } else if (DecodeBitshuffleLz4(frames[i].bytes, PixelBytes(type), decoded).ok()) {
        ASSERT_EQ(answers[i], RunOnCpu(geometry, AllOutputs(type), {{decoded, Encoding::kRaw}})[0]);
      } else {
        failed += answers[i].error.empty() ? 0 : 1;
      }
    }
    EXPECT_GT(failed, 20U);
  }
}

}  // namespace
}  // namespace powderd::test
