// The library against the real daemon, with a matrix small enough to work out by hand.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <random>

#include "client/job/private_daemon.h"
#include "powderd/client.h"
#include "tests/client/cpp/collector.h"

namespace powderd::client {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;
using Pixels = std::array<int16_t, 4>;

constexpr char kPoni[] =
    "Detector: Pilatus100k\nDetector_config: {}\nDistance: 0.1\nPoni1: 0.01\nPoni2: 0.02\n"
    "Wavelength: 1e-10\n";

fs::path TestFolder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

// Bin 0 has pixel 0 and half of pixel 1. Bin 1 has the other half and pixel 2. Bin 2 has pixel 3.
MatrixSource SmallMatrix() {
  return {.shape = {2, 2},
          .bins = 3,
          .column_starts = {0, 1, 3, 4, 5},
          .bin_indices = {0, 0, 1, 1, 2},
          .weights = {1, 0.5, 0.5, 1, 1},
          .unit = "q_A^-1",
          .radial_axis = {10, 20, 30},
          .dummy = Dummy{.value = -1}};
}

class DaemonTest : public ::testing::Test {
 protected:
  void SetUp() override {
    const char* folder = std::getenv("POWDERD_BIN_DIR");
    const fs::path bin = folder != nullptr ? fs::path(folder) : TestFolder() / "../../bin";
    // The daemon must outlive the thread that starts it.
    auto started =
        std::async(std::launch::async, [&] {
          return job::PrivateDaemon::Start({.devices = "cpu,cpu", .executable = bin / "powderd"});
        }).get();
    ASSERT_TRUE(started.ok()) << started.status();
    daemon_ = *std::move(started);
    client_ = Client::Connect(daemon_->address(), {.outage_timeout = {}, .ping_timeout = kPatience})
                  .value();
  }

  Stream Open(StreamOptions options, Collector& got, const PixelMaps& maps = {}) const {
    options.geometries.insert(options.geometries.begin(),
                              client_->RegisterMatrix(SmallMatrix(), maps).value().geometry.name);
    options.pixel_type = PixelType::kInt16;
    return client_->OpenStream(options, got.Handler()).value();
  }

  static void Send(Stream& stream, uint64_t id, const Pixels& pixels,
                   std::optional<double> monitor = {}) {
    ASSERT_TRUE(stream
                    .Send({.id = id, .encoding = Encoding::kRaw, .monitor = monitor},
                          {reinterpret_cast<const uint8_t*>(pixels.data()), sizeof(pixels)})
                    .ok());
  }

  std::unique_ptr<job::PrivateDaemon> daemon_;
  std::optional<Client> client_;
  Collector got_;
};

TEST_F(DaemonTest, ManagesGeometries) {
  const Geometry cake =
      client_->Register({.text = kPoni, .bins = 20, .unit = "2th_deg", .azimuth_bins = 6})
          .value()
          .geometry;
  EXPECT_EQ(cake.shape, (Shape{195, 487}));
  EXPECT_EQ(cake.bins(), 120);
  EXPECT_EQ(cake.radial.unit, "2th_deg");
  EXPECT_TRUE(cake.negative_markers);
  EXPECT_EQ(cake.provenance.wavelength, 1e-10);
  const std::string name = client_->RegisterMatrix(SmallMatrix()).value().geometry.name;
  EXPECT_THAT(client_->GetGeometry(name).value().radial.centers, ElementsAre(10, 20, 30));
  EXPECT_EQ(client_->ListGeometries().value().size(), 2);
  EXPECT_TRUE(client_->DeleteGeometry(name).ok());
  EXPECT_TRUE(absl::IsNotFound(client_->GetGeometry(name).status()));
  EXPECT_TRUE(absl::IsNotFound(
      client_->OpenStream({.geometries = {name}, .pixel_type = PixelType::kUint8}, got_.Handler())
          .status()));
  EXPECT_EQ(client_->GetServerInfo().value().devices.size(), 2);
}

TEST_F(DaemonTest, RefusalsOfAGeometryComeThrough) {
  // Large enough for the daemon to refuse while the upload goes on.
  const Image<float> flat{{2000, 2000}, std::vector<float>(4'000'000, 1)};
  EXPECT_THAT(client_->RegisterMatrix(SmallMatrix(), {.flat = flat}).status().ToString(),
              HasSubstr("2000 x 2000"));
  EXPECT_THAT(
      client_->Register({.text = kPoni}, {.mask = Image<uint8_t>{{2, 2}, {0}}}).status().ToString(),
      HasSubstr("mask is 2 x 2 but has 1 pixels"));
}

TEST_F(DaemonTest, GivesEveryOutputForEachGeometry) {
  MatrixSource total = SmallMatrix();
  total.bins = 1;
  total.bin_indices.assign(5, 0);
  total.radial_axis.clear();
  Stream stream = Open(
      {.geometries = {client_->RegisterMatrix(total).value().geometry.name},
       .outputs = {Quantity::kCount, Quantity::kSumVariance, Quantity::kSumSignal,
                   Quantity::kSumNormalization, Quantity::kSigma, Quantity::kIntensity},
       .float_type = FloatType::kFloat64,
       .error_model = ErrorModel::kPoisson,
       .max_valid = 100,
       .empty = -7},
      got_,
      {.dark = Image<float>{{2, 2}, {1, 0, 0, 0}}, .flat = Image<float>{{2, 2}, {1, 2, 1, 1}}});
  Send(stream, 5, {7, 8, 0, 101}, 2);
  ASSERT_TRUE(stream.Finish().ok());
  EXPECT_THAT(got_.Of(Quantity::kSumSignal), ElementsAre(10, 4, 0));
  EXPECT_THAT(got_.Of(Quantity::kSumNormalization), ElementsAre(4, 4, 0));
  EXPECT_THAT(got_.Of(Quantity::kCount), ElementsAre(1.5, 1.5, 0));
  EXPECT_THAT(got_.Of(Quantity::kSumVariance), ElementsAre(9, 3, 0));
  EXPECT_THAT(got_.Of(Quantity::kIntensity), ElementsAre(2.5, 1, -7));
  EXPECT_THAT(got_.Of(Quantity::kSigma), ElementsAre(0.75, std::sqrt(3.0) / 4, -7));
  EXPECT_THAT(got_.Of(Quantity::kSumSignal, 1), ElementsAre(15));
  EXPECT_THAT(got_.invalid[0], ElementsAre(1));
  EXPECT_EQ(stream.geometries().at(1).bins(), 1);
}

TEST_F(DaemonTest, TheDummyCanBeReplacedOrTurnedOff) {
  const auto counts = [&](StreamOptions options) {
    Collector got;
    options.outputs = {Quantity::kCount};
    Stream stream = Open(options, got);
    Send(stream, 0, {-1, 0, 5, 6});
    EXPECT_TRUE(stream.Finish().ok());
    return got.Of(Quantity::kCount);
  };
  EXPECT_THAT(counts({}), ElementsAre(0.5, 1.5, 1));
  EXPECT_THAT(counts({.no_dummy = true}), ElementsAre(1.5, 1.5, 1));
  EXPECT_THAT(counts({.dummy = Dummy{5.5, 0.5}}), ElementsAre(1.5, 0.5, 0));
}

TEST_F(DaemonTest, AChunkOfFilter32004NeedsItsEncodingNamed) {
  // 8 bytes in one block of 8, which is stored as it is: the pixels 2, 4, 6 and 8.
  const std::vector<uint8_t> chunk = {0, 0, 0, 0, 0, 0, 0, 8, 0, 0, 0, 8,
                                      0, 0, 0, 8, 2, 0, 4, 0, 6, 0, 8, 0};
  Stream stream = Open({.outputs = {Quantity::kSumSignal}}, got_);
  ASSERT_TRUE(stream.Send({.id = 5}, chunk).ok());
  ASSERT_TRUE(stream.Send({.id = 6, .encoding = Encoding::kLz4}, chunk).ok());
  ASSERT_TRUE(stream.Finish().ok());
  ASSERT_EQ(got_.errors.size(), 1);
  EXPECT_THAT(got_.errors[0].message,
              HasSubstr("frame 5: the chunk's blocks are not the usual 8192 bytes"));
  EXPECT_THAT(got_.Of(Quantity::kSumSignal), ElementsAre(IsNan(), IsNan(), IsNan(), 4, 8, 8));
}

TEST_F(DaemonTest, ListsTheValidPixelsAboveTheCut) {
  Stream stream = Open({.reductions = {{.pixels = PixelsAbove{.cut = 4, .limit = 2}}}}, got_);
  Send(stream, 0, {4, INT16_MAX, 0, 9});
  Send(stream, 1, {9, 9, 9, 9}, 0);  // A bad monitor.
  Send(stream, 2, {5, 6, 7, 8});
  ASSERT_TRUE(stream.Finish().ok());
  EXPECT_THAT(got_.pixels.found, ElementsAre(1, 0, 4));
  EXPECT_THAT(got_.pixels.entries, ElementsAre(FieldsAre(3, 9), FieldsAre(0, 5), FieldsAre(1, 6)));
}

TEST_F(DaemonTest, MergedFramesPoolTheirScatterAndAddWhatWasClipped) {
  constexpr uint32_t kPixels = 100;
  MatrixSource ring{.shape = {1, kPixels},
                    .bins = 1,
                    .column_starts = {0},
                    .bin_indices = std::vector<uint32_t>(kPixels, 0),
                    .weights = std::vector<float>(kPixels, 1)};
  for (uint32_t pixel = 1; pixel <= kPixels; ++pixel) ring.column_starts.push_back(pixel);
  const std::string name = client_->RegisterMatrix(ring).value().geometry.name;
  const StreamOptions options{.geometries = {name, name},
                              .pixel_type = PixelType::kUint8,
                              .outputs = {Quantity::kIntensity, Quantity::kStd, Quantity::kClipped},
                              .error_model = ErrorModel::kAzimuthal,
                              .merge = 2,
                              .reductions = {{.sigma_clip = SigmaClip{.threshold = 3}}}};
  Stream stream = client_->OpenStream(options, got_.Handler()).value();
  // Half of the pixels are `spread` above 10, and half below, but for a spot on one of each.
  for (const int spread : {1, 7}) {
    std::vector<uint8_t> pixels(kPixels, 210);
    for (size_t i = 2; i < kPixels; ++i) pixels[i] = i % 2 == 0 ? 10 - spread : 10 + spread;
    ASSERT_TRUE(stream.Send({.encoding = Encoding::kRaw}, pixels).ok());
  }
  ASSERT_TRUE(stream.Finish().ok());
  EXPECT_THAT(got_.Of(Quantity::kIntensity), ElementsAre(10));
  EXPECT_THAT(got_.Of(Quantity::kStd), ElementsAre(5));
  EXPECT_THAT(got_.Of(Quantity::kClipped), ElementsAre(4));
  EXPECT_THAT(got_.Of(Quantity::kIntensity, 1), ElementsAre(14));
  EXPECT_THAT(got_.Of(Quantity::kClipped, 1), ElementsAre(0));
}

TEST_F(DaemonTest, MergingLeavesOutFailedFramesAndKeepsAShortGroup) {
  Stream stream = Open({.error_model = ErrorModel::kPoissonCounts, .empty = -7, .merge = 3}, got_);
  Send(stream, 10, {9, 9, 9, 9}, 0);  // A bad monitor.
  Send(stream, 11, {4, 0, 9, -1}, 1);
  Send(stream, 12, {-1, 0, 7, -1}, 3);
  for (const uint64_t id : {13, 14}) ASSERT_TRUE(stream.Skip(id, FrameStatus::kMissing, "").ok());
  ASSERT_TRUE(stream.Send({.id = 15}, std::vector<uint8_t>(5)).ok());
  Send(stream, 16, {3, 0, 6, 9});
  ASSERT_TRUE(stream.Finish().ok());

  const auto f = [](double value) { return static_cast<float>(value); };
  EXPECT_EQ(got_.float_type, FloatType::kFloat32);
  EXPECT_THAT(got_.Of(Quantity::kIntensity),
              ElementsAre(f(4.0 / 3), f(16.0 / 6), -7, IsNan(), IsNan(), IsNan(), 2, 4, 9));
  EXPECT_THAT(got_.Of(Quantity::kSigma),
              ElementsAre(f(2.0 / 3), f(4.0 / 6), -7, IsNan(), IsNan(), IsNan(),
                          f(std::sqrt(3.0) / 1.5), f(std::sqrt(6.0) / 1.5), 3));
  EXPECT_THAT(got_.invalid[0], ElementsAre(3, 0, 0));
  using ::testing::_;
  using ::testing::FieldsAre;
  EXPECT_THAT(got_.rows, ElementsAre(FieldsAre(10, FrameStatus::kGood, 2, 4),
                                     FieldsAre(13, FrameStatus::kMissing, 0, 0),
                                     FieldsAre(16, FrameStatus::kGood, 1, 1)));
  EXPECT_THAT(got_.errors, ElementsAre(FieldsAre(0, 10, FrameStatus::kBadMonitor, _),
                                       FieldsAre(1, 13, FrameStatus::kMissing, _),
                                       FieldsAre(1, 14, FrameStatus::kMissing, _),
                                       FieldsAre(1, 15, FrameStatus::kBadChunk, _)));
}

TEST_F(DaemonTest, MergedSumsAreThoseOfTheFramesAddedInOrder) {
  const auto run = [&](uint32_t merge, size_t window) {
    Collector got;
    Stream stream = Open({.outputs = {Quantity::kSumNormalization},
                          .float_type = FloatType::kFloat64,
                          .merge = merge,
                          .max_bytes_in_flight = window},
                         got);
    std::mt19937 random(3);
    for (uint64_t id = 0; id < 200; ++id)
      Send(stream, id, {1, 2, 3, 4}, 1e9 / (1 + random() % 9999));
    EXPECT_TRUE(stream.Finish().ok());
    return got.Of(Quantity::kSumNormalization);
  };
  const std::vector<double> single = run(1, 1 << 20);
  for (const uint32_t merge : {2, 7, 200, 1000}) {
    std::vector<double> expected((200 + merge - 1) / merge * 3);
    for (size_t i = 0; i < single.size(); ++i) expected[i / 3 / merge * 3 + i % 3] += single[i];
    EXPECT_EQ(run(merge, merge == 7 ? 1 : 1 << 20), expected);
  }
}

TEST_F(DaemonTest, AKilledDaemonFailsTheStreamAndItsOpenGroup) {
  Stream stream = Open({.merge = 2}, got_);
  for (const uint64_t id : {0, 1, 2}) Send(stream, id, {});
  ASSERT_TRUE(got_.AwaitRows(1));
  kill(daemon_->pid(), SIGKILL);
  const std::string address = daemon_->address();
  daemon_.reset();
  stream.Send({.id = 3}, std::vector<uint8_t>(1)).IgnoreError();
  EXPECT_TRUE(absl::IsUnavailable(stream.Finish()));
  EXPECT_EQ(got_.rows.size(), 1);
  EXPECT_THAT(Client::Connect(address).status().ToString(), HasSubstr(address + " is unavailable"));
}

TEST_F(DaemonTest, TheManualsExampleRuns) {
  const std::string command = "printf '" + std::string(kPoni) + "' | '" +
                              (TestFolder() / "client_example").string() + "' " +
                              daemon_->address() + " /dev/stdin";
  FILE* example = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
  ASSERT_NE(example, nullptr);
  std::string output(4096, '\0');
  output.resize(std::fread(output.data(), 1, output.size(), example));
  EXPECT_EQ(pclose(example), 0);
  std::string expected;
  for (int i = 0; i < 100; ++i) expected += std::to_string(i) + ": " + std::to_string(i) + "\n";
  EXPECT_EQ(output, expected);
}

}  // namespace
}  // namespace powderd::client
