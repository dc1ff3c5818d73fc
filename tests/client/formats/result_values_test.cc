// What a NeXus result stores beside its patterns.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "client/formats/hdf5/dataspace.h"
#include "tests/client/formats/result_fixture.h"

namespace powderd::formats {
namespace {

namespace fs = std::filesystem;
using client::FrameStatus;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;
using Ids = std::vector<uint64_t>;

class ResultValuesTest : public ResultWriterTest {
 protected:
  std::vector<std::string> Texts(const std::string& name) const {
    const Hdf5Lock lock;
    const Handle file = OpenHdf5(path_).value();
    const Handle dataset(H5Dopen2(file.id(), ("/entry/metadata/" + name).c_str(), H5P_DEFAULT));
    const Handle type(H5Dget_type(dataset.id()));
    const size_t width = H5Tget_size(type.id());
    std::string all(width * Volume(DimensionsOf(dataset.id())), '?');
    EXPECT_GE(H5Dread(dataset.id(), type.id(), H5S_ALL, H5S_ALL, H5P_DEFAULT, all.data()), 0);
    std::vector<std::string> texts;
    for (size_t at = 0; at < all.size(); at += width) {
      if (H5Tis_variable_str(type.id()) > 0) {
        char* text = nullptr;
        std::memcpy(static_cast<void*>(&text), &all[at], width);
        texts.emplace_back(text != nullptr ? text : "");
        H5free_memory(text);
      } else {
        texts.emplace_back(&all[at], strnlen(&all[at], width));
      }
    }
    return texts;
  }

  // Deals the frames out to so many groups, of which none is empty.
  std::vector<Ids> GroupAtRandom(size_t rows, std::mt19937& random) {
    description_.frames = rows + random() % 60;
    description_.first_frame = random() % 5;
    description_.frame_step = 1 + random() % 3;
    std::vector<size_t> row_of(description_.frames);
    for (size_t k = 0; k < row_of.size(); ++k) row_of[k] = k < rows ? k : random() % rows;
    std::ranges::shuffle(row_of, random);
    std::vector<Ids> groups(rows);
    for (size_t k = 0; k < row_of.size(); ++k) {
      groups[row_of[k]].push_back(description_.first_frame + k * description_.frame_step);
    }
    Ids ids;
    Ids starts;
    for (const Ids& group : groups) {
      starts.push_back(ids.size());
      ids.insert(ids.end(), group.begin(), group.end());
    }
    description_.groups = std::make_shared<Grouping>(ids, starts);
    return groups;
  }

  static bool Fails(uint64_t id) { return id % 5 == 0; }

  static RowBatch RowOf(const Ids& group) {
    RowBatch batch{Good(group[0], group.size() - std::ranges::count_if(group, Fails))};
    if (std::ranges::all_of(group, Fails)) batch.results.rows[0].status = FrameStatus::kMissing;
    for (const uint64_t id : group) {
      if (!Fails(id)) continue;
      batch.results.errors.push_back(
          {.row = 0, .frame_id = id, .status = FrameStatus::kMissing, .message = ""});
    }
    const auto first = static_cast<double>(group[0]);
    batch.metadata = {{first / 2}, {std::fmod(first, 2)}};
    batch.peaks = {{{.area = first, .area_error = 1, .centroid = 2, .width = -first}}};
    return batch;
  }

  // The group is the stored `row`, and has the input frames from `start` on.
  void ExpectGroup(const Ids& group, size_t row, size_t start) const {
    const auto first = static_cast<double>(group[0]);
    const bool good = !std::ranges::all_of(group, Fails);
    const std::map<std::string, double> expected = {
        {"frames/index", first},
        {"frames/status", good ? 0 : 2},
        {"frames/merged", group.size() - std::ranges::count_if(group, Fails)},
        {"metadata/half", first / 2},
        {"regions/50% Cu/area", first},
        {"map/regions/50% Cu/width", -first}};
    for (const auto& [name, value] : expected) EXPECT_EQ(Read(name).at(row), value) << name;
    EXPECT_THAT(Read("data/I").at(2 * row), testing::NanSensitiveDoubleEq(good ? first : NAN));
    EXPECT_EQ(Texts("parity").at(row), description_.metadata[1].texts[group[0] % 2]);
    const std::vector<double> index = Read("input_frames/index");
    const std::vector<double> rows = Read("input_frames/row");
    const std::vector<double> status = Read("input_frames/status");
    for (size_t k = 0; k < group.size(); ++k) {
      EXPECT_EQ(index.at(start + k), group[k]);
      EXPECT_EQ(rows.at(start + k), row);
      EXPECT_EQ(status.at(start + k), Fails(group[k]) ? 2 : 0);
    }
  }

  std::string Refusal(const ResultDescription& description) const {
    return ResultWriter::Open({.path = path_, .resume = true}, description).status().ToString();
  }
};

TEST_F(ResultValuesTest, RandomGroupsInAnyOrderAreStoredAndResumed) {
  description_.regions = {{"50% Cu", 0, 1}};
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const MapShape map{
        .rows = 1 + random() % 4, .columns = 2 + random() % 3, .snake = seed % 3 > 0};
    description_.map = map;
    description_.metadata = {{.name = "half"},
                             {.name = "parity", .texts = {"é", std::string(1 + seed * 30, 'x')}}};
    const std::vector<Ids> groups = GroupAtRandom(map.rows * map.columns, random);
    std::vector<size_t> order(groups.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    const size_t gap = order.back();
    order.pop_back();
    fs::remove(path_);
    auto writer = Open();
    for (const size_t row : order) ASSERT_TRUE(writer->Append(RowOf(groups[row])).ok());
    writer.reset();

    writer = Open(/*resume=*/true);
    FrameCounts before;
    for (size_t row = 0; row < gap; ++row) {
      for (const uint64_t id : groups[row]) ++(Fails(id) ? before.missing : before.good);
    }
    EXPECT_EQ(writer->resumed().good, before.good);
    EXPECT_EQ(writer->resumed().total(), before.total());
    for (size_t row = gap; row < groups.size(); ++row) {
      ASSERT_TRUE(writer->Append(RowOf(groups[row])).ok());
    }
    ASSERT_TRUE(writer->Commit().ok());
    for (size_t position = 0, start = 0; position < groups.size(); ++position) {
      const size_t line = position / map.columns;
      const size_t step = position % map.columns;
      const size_t column = map.snake && line % 2 == 1 ? map.columns - 1 - step : step;
      ExpectGroup(groups[position], line * map.columns + column, start);
      start += groups[position].size();
    }
  }
}

TEST_F(ResultValuesTest, RowsThatDoNotFitTheDescriptionAreRefused) {
  description_.frames = 4;
  description_.groups = std::make_shared<Grouping>(Ids{1, 3, 0, 2}, Ids{0, 2});
  description_.metadata = {{.name = "half"}, {.name = "parity", .texts = {"even", "odd"}}};
  description_.regions = {{"peak", 0, 1}};
  const auto result = OpenNexusFile({.path = path_}, description_).value();
  EXPECT_TRUE(Write(*result, {RowOf({0, 2})}).ok());
  EXPECT_THAT(Write(*result, {RowOf({3})}).ToString(), HasSubstr("no row for frame 3"));
  EXPECT_THAT(Write(*result, {RowOf({1, 0})}).ToString(), HasSubstr("failed frames"));
  std::vector<RowBatch> wrong(4, RowOf({1, 3}));
  wrong[0].metadata.pop_back();
  wrong[1].metadata[0].clear();
  wrong[2].metadata[1] = {2};
  wrong[3].peaks.clear();
  for (const RowBatch& batch : wrong) {
    EXPECT_THAT(Write(*result, {batch}).ToString(), HasSubstr("the metadata or the peaks"));
  }
}

TEST_F(ResultValuesTest, ConstantsTakeNoRoom) {
  description_.frames = 20'000;
  description_.metadata = {{.name = "note", .texts = {"", std::string(16, 'x')}},
                           {.name = "file", .texts = {"a", std::string(200, 'f')}, .constant = 1}};
  for (int i = 0; i < 100; ++i) {
    description_.metadata.push_back({.name = std::to_string(i), .constant = i});
  }
  const auto result = OpenNexusFile({.path = path_}, description_).value();
  std::vector<RowBatch> rows = GoodRows(0, description_.frames);
  for (RowBatch& row : rows) row.metadata = {{1}};
  ASSERT_TRUE(Write(*result, rows).ok() && result->Commit(0).ok());
  // A row has 8 bytes of pattern, 17 of index, status and invalid pixels, and a note of 16.
  EXPECT_LT(fs::file_size(path_), 41 * description_.frames + 250'000);
  EXPECT_EQ(Read("metadata/99"), std::vector<double>(description_.frames, 99));
}

TEST_F(ResultValuesTest, TextsOfAnyKindAreReadable) {
  const std::string huge(70'000, 'h');
  description_.frames = 3;
  description_.metadata = {{.name = "short", .texts = {"a b", "caf\xe9"}},
                           {.name = "long", .texts = {huge, "µ"}},
                           {.name = "same", .texts = {"unused", "Ångström"}, .constant = 1},
                           {.name = "huge", .texts = {huge}, .constant = 0},
                           {.name = "none", .texts = {"unused"}, .constant = NAN}};
  std::vector<RowBatch> rows = GoodRows(0, 3);
  rows[0].metadata = {{0}, {0}};
  rows[1].metadata = {{1}, {1}};
  rows[2].metadata = {{NAN}, {NAN}};
  const auto result = OpenNexusFile({.path = path_}, description_).value();
  ASSERT_TRUE(Write(*result, rows).ok() && result->Commit(0).ok());
  EXPECT_THAT(Texts("short"), ElementsAre("a b", "caf\\xe9", ""));
  EXPECT_THAT(Texts("long"), ElementsAre(huge, "µ", ""));
  EXPECT_THAT(Texts("same"), ElementsAre("Ångström", "Ångström", "Ångström"));
  EXPECT_THAT(Texts("huge"), ElementsAre(huge, huge, huge));
  EXPECT_THAT(Texts("none"), ElementsAre("", "", ""));
}

TEST_F(ResultValuesTest, AGrowingFileTakesMetadataAndRegions) {
  const std::string wide(300, 'w');
  description_.metadata = {{.name = "half"},
                           {.name = "parity", .texts = {"even", wide}},
                           {.name = "file", .texts = {"a.h5"}, .constant = 0}};
  description_.regions = {{"peak", 0, 1}};
  ASSERT_TRUE(Write(*OpenGrowing(), {RowOf({1})}).ok());
  const auto result = OpenGrowing(/*resume=*/true);
  ASSERT_TRUE(Write(*result, {RowOf({2})}).ok() && result->Commit(0).ok());
  EXPECT_THAT(Read("metadata/half"), ElementsAre(IsNan(), 0.5, 1));
  EXPECT_THAT(Read("regions/peak/area"), ElementsAre(IsNan(), 1, 2));
  EXPECT_THAT(Texts("parity"), ElementsAre("", wide, "even"));
  EXPECT_THAT(Texts("file"), ElementsAre("", "a.h5", "a.h5"));
}

TEST_F(ResultValuesTest, AnotherExperimentIsNotResumed) {
  description_.frames = 4;
  description_.groups = std::make_shared<Grouping>(Ids{0, 1, 2, 3}, Ids{0, 2});
  description_.map = {.rows = 1, .columns = 2, .axes = {{"y", "", {0}}, {"x", "", {0, 1}}}};
  description_.metadata = {{.name = "half"}, {.name = "parity", .texts = {"even", "odd"}}};
  description_.regions = {{"peak", 0, 1}};
  description_.background = {{.intensity = {1, 2}, .sigma = {3, 4}}};
  // Far more than an attribute in an object's header could hold, and the same name twice.
  for (int i = 0; i < 5000; ++i) {
    description_.stamps.emplace_back("the file " + std::to_string(i / 2), std::to_string(i));
  }
  ASSERT_TRUE(Open()->Append(RowOf({0, 1})).ok());
  const std::map<std::string, std::function<void(ResultDescription&)>> changes = {
      {"groups",
       [](auto& d) { d.groups = std::make_shared<Grouping>(Ids{0, 2, 1, 3}, Ids{0, 2}); }},
      {"the groups",
       [](auto& d) { d.groups = std::make_shared<Grouping>(Ids{0, 1, 2, 3}, Ids{0, 1}); }},
      {"axis", [](auto& d) { d.map.value().axes[1].positions[1] = 2; }},
      {"kept was half, parity and is now other", [](auto& d) { d.metadata[0].name = "other"; }},
      {"unit of half", [](auto& d) { d.metadata[0].units = "K"; }},
      {"value of half", [](auto& d) { d.metadata[0].constant = 1; }},
      {"texts of parity", [](auto& d) { d.metadata[1].texts = {"eve", "nodd"}; }},
      {"regions was peak 0 1 and is now peak 0 2", [](auto& d) { d.regions[0].high = 2; }},
      {"pattern of the background", [](auto& d) { d.background[0].sigma[1] = 5; }},
      {"scale of the background", [](auto& d) { d.background_scale = 2; }},
      {"the file 2499 (2) was 4999", [](auto& d) { d.stamps.back().second = "4998"; }}};
  for (const auto& [cause, change] : changes) {
    ResultDescription other = description_;
    change(other);
    EXPECT_THAT(Refusal(other), HasSubstr(cause));
  }
  EXPECT_EQ(Open(/*resume=*/true)->resumed().total(), 2);
}

TEST_F(ResultValuesTest, AResultBegunWithoutMetadataIsNotResumedWithIt) {
  description_.frames = 2;
  ASSERT_TRUE(Open()->Append({Good(0)}).ok());
  description_.metadata = {{.name = "exposure", .constant = 1}};
  EXPECT_THAT(Refusal(description_), HasSubstr("begun without metadata"));
  EXPECT_THAT(Read("frames/status", ".partial"), ElementsAre(0, 255));
}

}  // namespace
}  // namespace powderd::formats
