#include "client/formats/result/result_writer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "client/formats/hdf5/hdf5.h"
#include "client/formats/location.h"
#include "client/formats/result/result_file.h"
#include "client/formats/result/structure_edit.h"
#include "tests/client/formats/result_fixture.h"

namespace powderd::formats {
namespace {

namespace fs = std::filesystem;
using client::FrameStatus;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;

TEST_F(ResultWriterTest, RowsInAnyOrderLandInTheirPlaces) {
  description_.frames = 3000;
  description_.first_frame = 5;
  description_.frame_step = 3;
  std::vector<uint64_t> order(description_.frames);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(1));
  for (const bool growing : {false, true}) {
    if (growing) {
      fs::remove(path_);
      description_.frames = 0;
      const auto result = OpenGrowing();
      std::vector<RowBatch> rows;
      for (const uint64_t k : order) {
        rows.push_back({Good(5 + 3 * k)});
        if (rows.size() < 300) continue;
        ASSERT_TRUE(Write(*result, std::exchange(rows, {})).ok());
      }
      ASSERT_TRUE(result->Commit(0).ok());
    } else {
      const auto writer = Open();
      for (const uint64_t k : order) ASSERT_TRUE(writer->Append({Good(5 + 3 * k)}).ok());
      ASSERT_TRUE(writer->Commit().ok());
    }
    const std::vector<double> intensity = Read("data/I");
    const std::vector<double> index = Read("frames/index");
    ASSERT_EQ(index.size(), order.size());
    for (size_t k = 0; k < index.size(); ++k) {
      ASSERT_EQ(index[k], 5 + 3 * k);
      ASSERT_EQ(intensity[2 * k + 1], -index[k]);
    }
  }
}

TEST_F(ResultWriterTest, AGrowingFileMarksDroppedRowsAndThoseThatNeverCame) {
  description_.timed = true;
  description_.first_frame = 10;
  const auto result = OpenGrowing();
  ASSERT_TRUE(Write(*result, {{Good(12), {{.start = 1, .stop = 3, .exposure = 2}}}}).ok());
  client::Results dropped;
  dropped.rows = {{.frame_id = 10, .status = FrameStatus::kDropped}};
  ASSERT_TRUE(Write(*result, {{dropped, {{.start = 0}}}}).ok());
  EXPECT_TRUE(absl::IsInternal(Write(*result, {{Good(9)}})));
  EXPECT_TRUE(absl::IsInternal(Write(*result, {{Good(uint64_t{1} << 40)}})));
  EXPECT_FALSE(fs::exists(path_));
  ASSERT_TRUE(result->Commit(4).ok());
  EXPECT_FALSE(MarkedUnfinished(""));
  EXPECT_THAT(Read("frames/index"), ElementsAre(10, 11, 12, 13));
  EXPECT_THAT(Read("frames/status"), ElementsAre(5, 2, 0, 2));
  EXPECT_THAT(Read("frames/invalid_pixels"), ElementsAre(0, 0, 7, 0));
  EXPECT_THAT(Read("frames/start_time"), ElementsAre(0, IsNan(), 1, IsNan()));
  EXPECT_EQ(Read("frames/stop_time")[2], 3);
  EXPECT_EQ(Read("frames/exposure_time")[2], 2);
  const std::vector<double> intensity = Read("data/I");
  EXPECT_EQ(intensity[4], 12);
  EXPECT_EQ(std::ranges::count_if(intensity, [](double value) { return std::isnan(value); }), 6);
}

TEST_F(ResultWriterTest, AGrowingFileOfGroupsListsEveryFrame) {
  description_.merge = 3;
  const auto result = OpenGrowing();
  client::Results first = Good(0, 2);
  first.errors = {{.row = 0, .frame_id = 1, .status = FrameStatus::kDropped, .message = ""}};
  ASSERT_TRUE(Write(*result, {{Good(6, 2)}, {first}}).ok());
  EXPECT_TRUE(absl::IsInternal(Write(*result, {{Good(4)}})));
  ASSERT_TRUE(result->Commit(0).ok());
  EXPECT_THAT(Read("frames/index"), ElementsAre(0, 3, 6));
  EXPECT_THAT(Read("frames/merged"), ElementsAre(2, 0, 2));
  EXPECT_THAT(Read("input_frames/index"), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT(Read("input_frames/row"), ElementsAre(0, 0, 0, 1, 1, 1, 2, 2));
  EXPECT_THAT(Read("input_frames/status"), ElementsAre(0, 5, 0, 2, 2, 2, 0, 0));
}

TEST_F(ResultWriterTest, AGrowingFileThatIsGivenUpSaysSoAndIsResumed) {
  auto result = OpenGrowing();
  ASSERT_TRUE(Write(*result, GoodRows(1, 1500)).ok());
  EXPECT_EQ(result->Suspend(), path_ + ".partial");
  result.reset();
  EXPECT_TRUE(MarkedUnfinished(".partial"));

  result = OpenGrowing(/*resume=*/true);
  EXPECT_EQ(result->resumed().good, 1499);
  EXPECT_EQ(result->resumed().missing, 1);
  ASSERT_TRUE(Write(*result, GoodRows(1500, 2500)).ok());
  ASSERT_TRUE(result->Commit(2502).ok());
  result.reset();
  EXPECT_EQ(CountWholeRows(""), 2499);
  EXPECT_EQ(OpenGrowing(/*resume=*/true)->resumed().total(), 2502);
}

TEST_F(ResultWriterTest, AGapInAGrowingFileTakesNoRoomForPatterns) {
  const auto result = OpenGrowing();
  ASSERT_TRUE(Write(*result, {{Good(0)}, {Good(1'000'000)}}).ok());
  EXPECT_LT(fs::file_size(path_ + ".partial"), 200'000);
  EXPECT_EQ(CountWholeRows(".partial"), 2);
}

// Over 64 chunks, so that the nodes of their index split.
TEST_F(ResultWriterTest, AGrowingFileStaysWholeWhereverAWriteFailsAndTakesTheRowsAgain) {
  constexpr uint64_t kBatch = 2500;
  constexpr uint64_t kRows = 32 * kBatch;
  const auto result = OpenGrowing();
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  std::mt19937 random(2);
  int failures = 0;
  for (uint64_t first = 0; first < kRows; first += kBatch) {
    const std::vector<RowBatch> rows = GoodRows(first, first + kBatch);
    const uint64_t size = fs::file_size(path_ + ".partial");
    const rlimit tight = {random() % 4 == 0 ? random() % size : size + random() % 80'000,
                          usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &tight);
    const absl::Status status = Write(*result, rows);
    setrlimit(RLIMIT_FSIZE, &usual);
    if (status.ok()) continue;
    ++failures;
    ASSERT_THAT(status.ToString(), HasSubstr("File too large"));
    ASSERT_EQ(CountWholeRows(".partial"), first);
    ASSERT_TRUE(Write(*result, rows).ok());
  }
  EXPECT_GT(failures, 16);
  ASSERT_TRUE(result->Commit(0).ok());
  EXPECT_EQ(CountWholeRows(""), kRows);
}

// As a kill would leave it.
TEST_F(ResultWriterTest, EachPatchOfAnEditLeavesTheEarlierRowsReadable) {
  constexpr uint64_t kRows = 64 << 10;  // The root of the index is full.
  {
    const auto result = OpenGrowing();
    ASSERT_TRUE(Write(*result, GoodRows(0, kRows)).ok());
  }
  const LockedFile file = LockedFile::Open(path_ + ".partial").value();
  for (hsize_t rows = kRows; rows < 3 * kRows; rows += kRows / 2) {
    std::vector<Patch> patches;
    {
      StructureEdit edit(file);
      Handle table(H5Dopen2(edit.id(), "/entry/data/I", H5P_DEFAULT));
      ASSERT_GE(H5Dset_extent(table.id(), std::array<hsize_t, 2>{rows + kRows / 2, 2}.data()), 0);
      for (std::array<hsize_t, 2> at = {rows, 0}; at[0] < rows + kRows / 2; at[0] += 1024) {
        const std::vector<float> chunk(2 << 10, static_cast<float>(at[0]));
        ASSERT_GE(H5Dwrite_chunk(table.id(), H5P_DEFAULT, 0, at.data(), 8 << 10, chunk.data()), 0);
      }
      table.Close();
      patches = edit.Finish().value();
    }
    ASSERT_GE(patches.size(), 3);
    for (const Patch& patch : patches) {
      ASSERT_TRUE(file.Write(patch.offset, patch.bytes).ok());
      const std::vector<double> intensity = Read("data/I", ".partial");
      ASSERT_GE(intensity.size(), 2 * rows);
      for (size_t row = 0; 2 * row < intensity.size(); row += 1024)
        ASSERT_EQ(intensity[2 * row], row);
    }
  }
}

TEST_F(ResultWriterTest, AFileWithRowsLackingIsNotCommittedAndResumesAtTheFirstGap) {
  description_.frames = 3;
  auto writer = Open();
  ASSERT_TRUE(writer->Append({Good(0)}).ok() && writer->Append({Good(2)}).ok());
  EXPECT_THAT(writer->Commit().ToString(), HasSubstr("only 2 of its 3 rows"));
  writer.reset();
  EXPECT_FALSE(fs::exists(path_));
  EXPECT_THAT(Read("frames/status", ".partial"), ElementsAre(0, 255, 0));
  EXPECT_EQ(Open(/*resume=*/true)->resumed().total(), 1);
}

// An obstacle stops the files' move halfway, as a kill could.
TEST_F(ResultWriterTest, TextFilesThatAreHalfMovedAreResumed) {
  path_ = folder_ + "/out.xy";
  description_.geometries[0].radial.unit = "2th_deg";
  description_.frames = 3;
  auto writer = Open();
  for (const uint64_t id : {0, 1, 2}) ASSERT_TRUE(writer->Append({Good(id)}).ok());
  fs::create_directory(folder_ + "/out_00001.xy");
  EXPECT_THAT(writer->Commit().ToString(), HasSubstr("out_00001.xy"));
  writer.reset();
  fs::remove(folder_ + "/out_00001.xy");
  writer = Open(/*resume=*/true);
  EXPECT_EQ(writer->resumed().good, 3);
  ASSERT_TRUE(writer->Commit().ok());
  EXPECT_EQ(ReadFile(folder_ + "/out_00002.xy").value(), "0 2\n1 -2\n");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 3);
}

}  // namespace
}  // namespace powderd::formats
