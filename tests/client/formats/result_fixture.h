// A folder in which a test writes a result of patterns with two bins, and reads it back.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "client/formats/hdf5/hdf5.h"
#include "client/formats/result/result_file.h"
#include "client/formats/result/result_writer.h"

namespace powderd::formats {

class ResultWriterTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    path_ = folder_ + "/out.h5";
    description_.geometries.emplace_back().radial = {.unit = "", .bins = 2, .centers = {0, 1}};
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::unique_ptr<ResultWriter> Open(bool resume = false) const {
    return ResultWriter::Open({.path = path_, .overwrite = !resume, .resume = resume}, description_)
        .value();
  }

  std::unique_ptr<ResultFile> OpenGrowing(bool resume = false) {
    description_.growing = true;
    return OpenNexusFile({.path = path_, .resume = resume}, description_).value();
  }

  absl::Status Write(ResultFile& result, const std::vector<RowBatch>& rows) const {
    return WriteRows(rows, description_, result);
  }

  static std::vector<RowBatch> GoodRows(uint64_t first, uint64_t end) {
    std::vector<RowBatch> rows;
    for (uint64_t id = first; id < end; ++id) rows.push_back({Good(id)});
    return rows;
  }

  // Every row with status 0 has its pattern. Returns how many those are.
  size_t CountWholeRows(const std::string& suffix) const {
    const std::vector<double> status = Read("frames/status", suffix);
    const std::vector<double> intensity = Read("data/I", suffix);
    for (size_t row = 0; row < status.size(); ++row) {
      EXPECT_TRUE(status[row] == 2 || intensity.at(2 * row) == static_cast<double>(row)) << row;
    }
    return std::ranges::count(status, 0);
  }

  // A good row's pattern is {id, -id}.
  static client::Results Good(uint64_t id, uint32_t frames = 1) {
    client::Results results{
        .rows = {{.frame_id = id, .good_frames = frames}}, .errors = {}, .patterns = {{{}, {7}}}};
    const auto value = static_cast<float>(id);
    results.patterns[0].arrays.emplace_back(client::Quantity::kIntensity,
                                            std::vector<float>{value, -value});
    return results;
  }

  std::vector<double> Read(const std::string& name, const std::string& suffix = "") const {
    const Hdf5Lock lock;
    const Handle file = OpenHdf5(path_ + suffix).value();
    const Handle dataset(H5Dopen2(file.id(), ("/entry/" + name).c_str(), H5P_DEFAULT));
    const Handle space(H5Dget_space(dataset.id()));
    std::vector<double> values(H5Sget_simple_extent_npoints(space.id()));
    H5Dread(dataset.id(), H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data());
    return values;
  }

  bool MarkedUnfinished(const std::string& suffix) const {
    const Hdf5Lock lock;
    return H5Aexists(OpenHdf5(path_ + suffix).value().id(), "powderd_unfinished") > 0;
  }

  std::string folder_ = std::filesystem::temp_directory_path() / "powderd-results-XXXXXX";
  std::string path_;
  ResultDescription description_{.outputs = {client::Quantity::kIntensity}};
};

}  // namespace powderd::formats
