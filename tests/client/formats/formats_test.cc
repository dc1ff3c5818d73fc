// What the command line cannot reach: files that change while they are in use, threads, and
// arbitrary bytes. tests/client/cli compares the readers with h5py and fabio.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

#include "client/formats/hdf5/hdf5.h"
#include "client/formats/image/image_formats.h"
#include "client/formats/result/output_files.h"
#include "client/formats/scan/scan_reader.h"

namespace powderd::formats {
namespace {

namespace fs = std::filesystem;
using client::FrameStatus;
using ::testing::HasSubstr;

constexpr hsize_t kFrames = 40;
constexpr hsize_t kSide = 64;

class FileTest : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { fs::remove_all(folder_); }

  // Every pixel of frame i is i + 1. With `chunk_frames` of 0 the dataset is contiguous.
  Location WriteScan(hsize_t chunk_frames, bool gzip) const {
    const Hdf5Lock lock;
    Location location{.file = folder_ + "/scan.h5"};
    const hsize_t dimensions[] = {kFrames, kSide, kSide};
    const hsize_t chunk[] = {chunk_frames, kSide, kSide};
    const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
    if (chunk_frames > 0) H5Pset_chunk(creation.id(), 3, chunk);
    if (gzip) H5Pset_deflate(creation.id(), 1);
    const Handle file(H5Fcreate(location.file.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    const Handle space(H5Screate_simple(3, dimensions, nullptr));
    const Handle dataset(H5Dcreate2(file.id(), "data", H5T_STD_U8LE, space.id(), H5P_DEFAULT,
                                    creation.id(), H5P_DEFAULT));
    std::vector<uint8_t> pixels;
    for (hsize_t i = 0; i < kFrames; ++i) pixels.insert(pixels.end(), kSide * kSide, i + 1);
    H5Dwrite(dataset.id(), H5T_STD_U8LE, H5S_ALL, H5S_ALL, H5P_DEFAULT, pixels.data());
    return location;
  }

  static bool IsFrame(const StoredFrame& frame, uint64_t index) {
    return std::ranges::count(frame.chunk.bytes, index + 1) == kSide * kSide;
  }

  std::string folder_ = ::testing::TempDir() + "/powderd-XXXXXX";
};

TEST_F(FileTest, AFileThatShrinksGivesErrorsAndNoZeros) {
  for (const hsize_t chunk_frames : {0, 1, 4}) {
    const Location location = WriteScan(chunk_frames, false);
    const auto scan = ScanReader::Open({{location}}).value();
    ASSERT_TRUE(IsFrame(scan->Read(0), 0));
    fs::resize_file(location.file, fs::file_size(location.file) / 2);
    const StoredFrame last = scan->Read(kFrames - 1);
    EXPECT_EQ(last.status, FrameStatus::kBadChunk);
    EXPECT_THAT(last.problem, HasSubstr("shrunk"));
  }
}

TEST_F(FileTest, AFileThatIsReplacedGoesOnGivingItsOwnFrames) {
  const Location location = WriteScan(1, false);
  const auto scan = ScanReader::Open({{location}}).value();
  std::ofstream(folder_ + "/other") << "other";
  fs::rename(folder_ + "/other", location.file);
  EXPECT_TRUE(IsFrame(scan->Read(kFrames - 1), kFrames - 1));
  EXPECT_EQ(scan->Read(kFrames).status, FrameStatus::kMissing);
}

TEST_F(FileTest, AFileMayGrowButNotBeWrittenAnew) {
  for (const hsize_t chunk_frames : {0, 1}) {
    const Location location = WriteScan(chunk_frames, false);
    const auto scan = ScanReader::Open({{location}}).value();
    std::ofstream(location.file, std::ios::app) << "more";
    EXPECT_TRUE(IsFrame(scan->Read(5), 5));
    const std::string other(fs::file_size(location.file) + 1, 'x');
    std::ofstream(location.file) << other;
    EXPECT_THAT(scan->Read(6).problem, HasSubstr("written anew"));
  }
}

TEST_F(FileTest, AFileThatIsReplacedBeforeItsTurnFailsOnlyItsOwnFrames) {
  const Location model = WriteScan(1, false);
  ScanRequest request;
  for (int i = 0; i < 70; ++i) {  // More than stay open.
    request.locations.push_back({.file = folder_ + "/" + std::to_string(i)});
    fs::copy_file(model.file, request.locations.back().file);
  }
  const auto scan = ScanReader::Open(request).value();
  fs::rename(model.file, request.locations[0].file);
  EXPECT_THAT(scan->Read(0).problem, HasSubstr("was replaced"));
  EXPECT_TRUE(IsFrame(scan->Read(kFrames + 3), 3));
}

TEST_F(FileTest, ThreadsReadInAnyOrder) {
  const auto scan = ScanReader::Open({{WriteScan(7, true)}}).value();
  std::atomic<int> right = 0;
  std::vector<std::jthread> threads;
  for (int seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int i = 0; i < 100; ++i) {
        const uint64_t index = random() % kFrames;
        right += IsFrame(scan->Read(index), index) ? 1 : 0;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(right, 400);
}

TEST_F(FileTest, NoHandleOutlivesAReaderOrARefusal) {
  Location location = WriteScan(1, false);
  ASSERT_TRUE(ScanReader::Open({{location}}).ok());
  for (const char* dataset : {"/absent", "/data/below"}) {
    location.dataset = dataset;
    EXPECT_FALSE(ScanReader::Open({{location}}).ok());
  }
  EXPECT_EQ(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL), 0);
}

TEST_F(FileTest, AnOutputThatAppearsMeanwhileIsKeptAndSoIsTheNewOne) {
  const std::string path = folder_ + "/out.h5";
  auto pending = PendingFile::Create(path, /*overwrite=*/false).value();
  std::ofstream(pending->temporary_path()) << "ours";
  std::ofstream(path) << "theirs";
  const absl::Status status = pending->Commit();
  pending.reset();
  ASSERT_TRUE(absl::IsAlreadyExists(status));
  const std::string message(status.message());
  EXPECT_EQ(ReadFile(path).value(), "theirs");
  EXPECT_EQ(ReadFile(message.substr(message.rfind(path))).value(), "ours");
}

TEST(EdfTest, TheHeadAloneDecidesTheFormat) {
  const std::string keys = "Dim_1=1;Dim_2=1;DataType=UnsignedByte;ByteOrder=LowByteFirst;}\n\7";
  for (const std::string start : {"{", " {"}) {
    const size_t room = kImageHeadBytes - start.size() - keys.find('=') - 1;
    for (const size_t blanks : {room, room + 1}) {
      std::string file = start;
      file.append(blanks, ' ').append(keys);
      EXPECT_EQ(LooksLikeImage(file.substr(0, kImageHeadBytes)), blanks == room);
      EXPECT_EQ(ParseImage(file).ok(), blanks == room);
    }
  }
}

TEST(EdfTest, CutOrAlteredFilesGiveAnErrorOrAWholeImage) {
  const std::string file =
      "{\r\nByteOrder = HighByteFirst ;\r\nDataType = SignedShort ;\r\nDim_1 = 3 ;\r\nDim_2 = 1 "
      ";\r\n}\r\n"
      "\x01\x02\xff\xfe\x7f\x7f";
  EXPECT_THAT(ParseImage(file).value().pixels, ::testing::ElementsAre(258, -2, 32639));
  for (size_t size = 0; size < file.size(); ++size)
    EXPECT_FALSE(ParseImage(file.substr(0, size)).ok());
  EXPECT_THAT(ParseImage(file + file).status().ToString(), HasSubstr("more than one image"));
  std::mt19937 random(4);
  for (int i = 0; i < 5000; ++i) {
    std::string altered = file;
    altered.replace(random() % file.size(), random() % 3, random() % 12,
                    file[random() % file.size()]);
    if (const auto image = ParseImage(altered); image.ok()) {
      ASSERT_EQ(image->pixels.size(), image->shape.pixels());
      ASSERT_LE(image->pixels.size(), altered.size());
    }
  }
}

}  // namespace
}  // namespace powderd::formats
