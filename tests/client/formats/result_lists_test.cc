// Lists of pixels and peaks in a result file, whatever the order and the fate of the writes.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <numeric>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "client/formats/result/structure_edit.h"
#include "tests/client/formats/result_fixture.h"

namespace powderd::formats {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Ids = std::vector<uint64_t>;

Ids Range(uint64_t first, uint64_t end) {
  Ids ids(end - first);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

class ResultListsTest : public ResultWriterTest {
 protected:
  void SetUp() override {
    ResultWriterTest::SetUp();
    description_.geometries[0].shape = {.rows = 1000, .columns = 300};
    description_.pixels = client::PixelType::kUint16;
    description_.peaks = true;
  }

  size_t PixelsOf(uint64_t id) const { return id % 4 * scale_; }

  // The pixels of a frame have its id as their value, and so has its peak if the id is odd.
  RowBatch Listed(uint64_t id) const {
    client::Results results = Good(id);
    auto& pixels = results.patterns[0].pixels.emplace();
    for (uint32_t i = 0; i < PixelsOf(id); ++i) {
      pixels.entries.push_back({.index = 7 * i, .bits = static_cast<uint32_t>(id)});
    }
    pixels.starts.push_back(pixels.entries.size());
    pixels.found = {static_cast<uint32_t>(pixels.entries.size() + (id == 1 ? 5 : 0))};
    auto& peaks = results.patterns[0].peaks.emplace();
    peaks.entries.assign(id % 2, {.row = 1, .column = 2, .intensity = static_cast<float>(id)});
    peaks.starts.push_back(id % 2);
    peaks.found = {static_cast<uint32_t>(id % 2)};
    return {.results = results};
  }

  absl::Status WriteLists(ResultFile& result, const Ids& ids) const {
    std::vector<RowBatch> rows;
    for (const uint64_t id : ids) rows.push_back(Listed(id));
    return Write(result, rows);
  }

  std::unique_ptr<ResultFile> OpenFixed(bool resume = false) const {
    return OpenNexusFile({.path = path_, .resume = resume}, description_).value();
  }

  int64_t Attribute(const char* name) const {
    const Hdf5Lock lock;
    const Handle file = OpenHdf5(path_).value();
    const Handle attribute(
        H5Aopen_by_name(file.id(), "/entry/pixels", name, H5P_DEFAULT, H5P_DEFAULT));
    int64_t value = -1;
    H5Aread(attribute.id(), H5T_NATIVE_INT64, &value);
    return value;
  }

  // The finished file has the lists of `rows`, one after the other, but none of the `missing`.
  void ExpectLists(const Ids& rows, const std::set<uint64_t>& missing = {}) const {
    std::vector<double> lengths;
    std::vector<double> values;
    std::vector<double> columns;
    std::vector<double> peaks;
    for (const uint64_t id : rows) {
      const bool came = !missing.contains(id);
      lengths.push_back(came ? static_cast<double>(PixelsOf(id)) : 0);
      for (size_t i = 0; came && i < PixelsOf(id); ++i) {
        values.push_back(static_cast<double>(id));
        columns.push_back(static_cast<double>(7 * i % 300));
      }
      if (came && id % 2 == 1) peaks.push_back(static_cast<double>(id));
    }
    EXPECT_EQ(Read("pixels/nnz"), lengths);
    EXPECT_EQ(Read("pixels/intensity"), values);
    EXPECT_EQ(Read("pixels/col"), columns);
    EXPECT_EQ(Read("pixels/row").size(), values.size());
    EXPECT_EQ(Read("peaks/intensity"), peaks);
    EXPECT_EQ(Attribute("npx"), values.size());
    EXPECT_EQ(Attribute("nframes"), rows.size());
    ExpectGoodRowsToBeWhole("");
    EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 1);
  }

  void ExpectGoodRowsToBeWhole(const std::string& suffix) const {
    const std::vector<double> status = Read("frames/status", suffix);
    const std::vector<double> ids = Read("frames/index", suffix);
    const std::vector<double> starts = Read("pixels/start", suffix);
    const std::vector<double> lengths = Read("pixels/nnz", suffix);
    const std::vector<double> values = Read("pixels/intensity", suffix);
    for (size_t row = 0; row < status.size(); ++row) {
      if (status[row] != 0) continue;
      ASSERT_EQ(lengths[row], PixelsOf(static_cast<uint64_t>(ids[row])));
      ASSERT_LE(starts[row] + lengths[row], values.size());
      const auto first = values.begin() + static_cast<ptrdiff_t>(starts[row]);
      ASSERT_EQ(std::count(first, first + static_cast<ptrdiff_t>(lengths[row]), ids[row]),
                lengths[row]);
    }
  }

  size_t scale_ = 3000;  // So that lists lie in several chunks.
};

TEST_F(ResultListsTest, RowsInAnyOrderGiveListsInTheOrderOfTheRows) {
  Ids order = Range(0, 60);
  std::ranges::shuffle(order, std::mt19937(1));
  order.push_back(7);  // It replaces the earlier one.
  for (const bool growing : {false, true}) {
    fs::remove(path_);
    description_.frames = growing ? 0 : 60;
    const auto result = growing ? OpenGrowing() : OpenFixed();
    for (auto next = order.begin(); next != order.end();) {
      const auto end = next + std::min<ptrdiff_t>(9, order.end() - next);
      ASSERT_TRUE(WriteLists(*result, {std::exchange(next, end), end}).ok());
    }
    ASSERT_TRUE(result->Commit(60).ok());
    ExpectLists(Range(0, 60));
  }
}

TEST_F(ResultListsTest, RowsThatNeverCameHaveNoEntries) {
  scale_ = 1;
  const auto result = OpenGrowing();
  ASSERT_TRUE(WriteLists(*result, {1, 3001}).ok() && WriteLists(*result, {3}).ok());
  ASSERT_TRUE(result->Commit(3003).ok());
  const Ids all = Range(0, 3003);
  std::set<uint64_t> missing(all.begin(), all.end());
  for (const uint64_t id : {1, 3, 3001}) missing.erase(id);
  ExpectLists(all, missing);
}

TEST_F(ResultListsTest, ASnakeIsResumedAtItsFirstGap) {
  description_.frames = 12;
  description_.map = {.rows = 3, .columns = 4, .snake = true};
  auto result = OpenFixed();
  ASSERT_TRUE(WriteLists(*result, Range(0, 5)).ok() && WriteLists(*result, {5, 9, 10}).ok());
  result->Suspend();
  result.reset();
  ExpectGoodRowsToBeWhole(".partial");

  result = OpenFixed(/*resume=*/true);
  EXPECT_EQ(result->resumed().total(), 6);
  EXPECT_EQ(result->resumed().cut.pixels.frames, 1);
  EXPECT_EQ(result->resumed().cut.pixels.most_found, scale_ + 5);
  // These take the place of the entries of frames 9 and 10.
  ASSERT_TRUE(WriteLists(*result, {6, 7, 8}).ok());
  result->Suspend();
  result.reset();
  ExpectGoodRowsToBeWhole(".partial");

  result = OpenFixed(/*resume=*/true);
  ASSERT_TRUE(WriteLists(*result, Range(result->resumed().total(), 12)).ok());
  ASSERT_TRUE(result->Commit(12).ok());
  ExpectLists({0, 1, 2, 3, 7, 6, 5, 4, 8, 9, 10, 11});
}

TEST_F(ResultListsTest, WhatAnEarlierRunHasLeftOverIsDropped) {
  description_.frames = 40;
  auto result = OpenFixed();
  ASSERT_TRUE(WriteLists(*result, {0}).ok() && WriteLists(*result, Range(2, 40)).ok());
  result->Suspend();
  result.reset();
  scale_ = 10;
  result = OpenFixed(/*resume=*/true);
  ASSERT_TRUE(WriteLists(*result, Range(1, 40)).ok());
  ASSERT_TRUE(result->Commit(40).ok());
  ExpectLists(Range(0, 40));
}

// A kill has come when a chunk was in the index, and the table not yet longer.
TEST_F(ResultListsTest, AChunkPastTheEndOfItsTableTakesEntries) {
  description_.frames = 40;
  auto result = OpenFixed();
  ASSERT_TRUE(WriteLists(*result, Range(0, 4)).ok());
  result->Suspend();
  result.reset();
  {
    const LockedFile file = LockedFile::Open(path_ + ".partial").value();
    StructureEdit edit(file);
    Handle table(H5Dopen2(edit.id(), "/entry/pixels/intensity", H5P_DEFAULT));
    const std::vector<uint16_t> chunk(1 << 15);
    const hsize_t start = chunk.size();
    const hsize_t end = 2 * start;
    ASSERT_GE(H5Dset_extent(table.id(), &end), 0);
    ASSERT_GE(H5Dwrite_chunk(table.id(), H5P_DEFAULT, 0, &start, 2 * chunk.size(), chunk.data()),
              0);
    table.Close();
    std::vector<Patch> patches = edit.Finish().value();
    patches.pop_back();
    for (const Patch& patch : patches) ASSERT_TRUE(file.Write(patch.offset, patch.bytes).ok());
  }
  ASSERT_EQ(Read("pixels/intensity", ".partial").size(), 6 * scale_);
  result = OpenFixed(/*resume=*/true);
  ASSERT_TRUE(WriteLists(*result, Range(4, 40)).ok());
  ASSERT_TRUE(result->Commit(40).ok());
  ExpectLists(Range(0, 40));
}

TEST_F(ResultListsTest, AGrowingFileTakesListsAgainWhereverAWriteFails) {
  const auto result = OpenGrowing();
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  std::mt19937 random(2);
  int failures = 0;
  const auto twice = [&](const auto& step) {
    const uint64_t size = fs::file_size(path_ + ".partial");
    const rlimit tight = {size / 2 + random() % (size / 2 + 200'000), usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &tight);
    const absl::Status status = step();
    setrlimit(RLIMIT_FSIZE, &usual);
    if (status.ok()) return;
    ++failures;
    ExpectGoodRowsToBeWhole(".partial");
    ASSERT_TRUE(step().ok());
  };
  for (uint64_t first = 1; first < 101; first += 10) {
    twice([&] { return WriteLists(*result, Range(first, first + 10)); });
  }
  ASSERT_TRUE(WriteLists(*result, {0}).ok());
  twice([&] { return result->Commit(0); });
  EXPECT_GT(failures, 5);
  ExpectLists(Range(0, 101));
}

TEST_F(ResultListsTest, FramesTooWideForUint16KeepTheirColumns) {
  description_.frames = 1;
  description_.geometries[0].shape = {.rows = 2, .columns = 70000};
  RowBatch batch = Listed(0);
  batch.results.patterns[0].pixels = {{{.index = 139999, .bits = 9}}, {0, 1}, {1}};
  const auto result = OpenFixed();
  ASSERT_TRUE(Write(*result, {batch}).ok() && result->Commit(1).ok());
  EXPECT_THAT(Read("pixels/row"), ElementsAre(1));
  EXPECT_THAT(Read("pixels/col"), ElementsAre(69999));
}

TEST_F(ResultListsTest, RowsWithoutTheirListsAreRefused) {
  description_.frames = 1;
  EXPECT_THAT(Write(*OpenFixed(), {{Good(0)}}).ToString(), HasSubstr("lack an array"));
}

}  // namespace
}  // namespace powderd::formats
