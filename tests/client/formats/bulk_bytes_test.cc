// The short cuts that many bytes take: into the stream's memory, into a result, and into a mask.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <numeric>
#include <random>

#include "client/formats/image/image_reader.h"
#include "client/formats/scan/span_reader.h"
#include "kernels/base/descriptor.h"
#include "tests/client/formats/result_fixture.h"

namespace powderd::formats {
namespace {

using BulkBytesTest = ResultWriterTest;
using ::testing::ElementsAre;

TEST_F(BulkBytesTest, PartsOfAnySizeAndAlignmentGetTheirBytesAndNoOthers) {
  std::mt19937 random(1);
  std::vector<uint8_t> content(4 << 20);
  std::ranges::generate(content, std::ref(random));
  std::ofstream(path_).write(reinterpret_cast<const char*>(content.data()), std::ssize(content));
  const Descriptor file(open(path_.c_str(), O_RDONLY));
  for (int round = 0; round < 60; ++round) {
    std::vector<uint8_t> memory(content.size(), 0xAA);
    std::vector<uint8_t> expected = memory;
    std::vector<std::span<uint8_t>> parts;
    const size_t first = random() % 10000;
    size_t end = first;
    for (size_t at = 0; parts.size() < 6;) {
      const size_t size = random() % (size_t{1} << (random() % 20));
      at += random() % 100;
      parts.emplace_back(&memory[at], size);
      std::copy_n(&content[end], size, &expected[at]);
      at += size;
      end += size;
    }
    ASSERT_TRUE(ReadParts(file.get(), first, parts, /*block_bytes=*/round % 4 * 200'000).ok());
    ASSERT_TRUE(memory == expected) << round;
    EXPECT_TRUE(ReadParts(file.get(), content.size() - (end - first), parts).ok());
    EXPECT_TRUE(absl::IsDataLoss(ReadParts(file.get(), content.size() - (end - first) + 1, parts)));
  }
}

TEST_F(BulkBytesTest, AFileSystemWithLargeBlocksGetsFewReads) {
  std::vector<uint8_t> memory(8 << 20);
  std::ofstream(path_).write(reinterpret_cast<const char*>(memory.data()), std::ssize(memory));
  const Descriptor file(open(path_.c_str(), O_RDONLY));
  EXPECT_GE(BlockBytesOf(file.get()), 512U);
  const auto reads_so_far = [] {
    std::ifstream counts("/proc/thread-self/io");
    int64_t count = -1;
    for (std::string name; counts >> name >> count && name != "syscr:";) {
    }
    return count;
  };
  if (const int64_t first = reads_so_far(); reads_so_far() == first)
    GTEST_SKIP() << "this system counts no reads";
  const auto reads = [&](size_t block_bytes) {
    const std::span<uint8_t> whole = memory;
    const int64_t before = reads_so_far();
    EXPECT_TRUE(ReadParts(file.get(), 0, {&whole, 1}, block_bytes).ok());
    return reads_so_far() - before - 1;  // The count takes one itself.
  };
  EXPECT_EQ(reads(4096), 32);
  EXPECT_EQ(reads(1 << 20), 8);
  EXPECT_EQ(reads(1 << 30), 2);
}

// Bin b of frame i holds i * bins + b, even if the frame has failed.
template <typename Value>
client::Results Numbered(uint64_t first, uint64_t count, size_t bins, std::mt19937& random) {
  std::vector<Value> values(count * bins);
  std::iota(values.begin(), values.end(), static_cast<Value>(first * bins));
  client::Results results{
      .rows = {}, .errors = {}, .patterns = {{{}, std::vector<uint64_t>(count)}}};
  results.patterns[0].arrays.emplace_back(client::Quantity::kIntensity, std::move(values));
  for (uint64_t id = first; id < first + count; ++id) {
    const bool good = random() % 16 != 0;
    results.rows.push_back(
        {.frame_id = id,
         .status = good ? client::FrameStatus::kGood : client::FrameStatus::kBadChunk});
  }
  return results;
}

TEST_F(BulkBytesTest, WideRowsLandInTheirPlacesWhetherOrNotTheyAreCopied) {
  constexpr uint64_t kSide = 20;
  constexpr uint32_t kBins = 1500;
  description_.frames = kSide * kSide;
  description_.geometries[0].radial = {
      .unit = "", .bins = kBins, .centers = std::vector<double>(kBins)};
  std::mt19937 random(2);
  for (int round = 0; round < 8; ++round) {
    const bool snake = round % 2 == 1;
    description_.map = MapShape{.rows = kSide, .columns = kSide, .snake = snake};
    description_.float_type = round < 4 ? client::FloatType::kFloat32 : client::FloatType::kFloat64;
    std::vector<double> expected(description_.frames * kBins, NAN);
    const auto writer = Open();
    for (uint64_t first = 0; first < description_.frames;) {
      const uint64_t count = std::min<uint64_t>(1 + random() % 30, description_.frames - first);
      const auto make = random() % 2 == 0 ? Numbered<float> : Numbered<double>;
      client::Results results = make(first, count, kBins, random);
      for (const client::Row& row : results.rows) {
        const uint64_t line = row.frame_id / kSide;
        const uint64_t column = row.frame_id % kSide;
        const uint64_t place =
            line * kSide + (snake && line % 2 == 1 ? kSide - 1 - column : column);
        if (row.status != client::FrameStatus::kGood) continue;
        std::iota(&expected[place * kBins], &expected[place * kBins] + kBins,
                  static_cast<double>(row.frame_id * kBins));
      }
      ASSERT_TRUE(writer->Append({std::move(results)}).ok());
      first += count;
    }
    ASSERT_TRUE(writer->Commit().ok());
    const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    EXPECT_TRUE(std::ranges::equal(Read("data/I"), expected, same)) << round;
  }
}

TEST_F(BulkBytesTest, AMaskOfAnyTypeMasksTheSamePixels) {
  const auto read = [&](const char* name, hid_t type, std::vector<int64_t> values) {
    {
      const Hdf5Lock lock;
      const hsize_t shape[] = {1, values.size()};
      const Handle file(H5Fcreate(path_.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
      const Handle space(H5Screate_simple(2, shape, nullptr));
      const Handle dataset(
          H5Dcreate2(file.id(), name, type, space.id(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
      H5Dwrite(dataset.id(), H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data());
    }
    return ReadMask({.file = path_}, {}).value().pixels;
  };
  const Hdf5Lock lock;
  for (const hid_t type : {H5T_STD_I32LE, H5T_STD_I32BE, H5T_STD_I64LE, H5T_IEEE_F32LE}) {
    const std::vector<int64_t> values = {0, 1, -1, 0x8000, 0x10000, 0x10001, -0x10000};
    EXPECT_THAT(read("mask", type, values), ElementsAre(0, 1, 1, 1, 1, 1, 1));
    EXPECT_THAT(read("pixel_mask", type, values), ElementsAre(0, 1, 1, 1, 0, 1, 0));
  }
  for (const char* name : {"mask", "pixel_mask"}) {
    EXPECT_THAT(read(name, H5T_STD_I8LE, {0, -128, 2}), ElementsAre(0, 1, 1));
    EXPECT_THAT(read(name, H5T_STD_U16BE, {0, 0x100, 0x8000}), ElementsAre(0, 1, 1));
  }
  EXPECT_THAT(read("mask", H5T_STD_U64LE, {0, int64_t{1} << 40}), ElementsAre(0, 1));
}

}  // namespace
}  // namespace powderd::formats
