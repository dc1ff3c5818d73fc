#include "server/engine/benchmark.h"

#include <gtest/gtest.h>

#include <atomic>
#include <limits>
#include <vector>

#include "tests/server/fake_device.h"

namespace powderd::server {
namespace {

EngineBenchmark ShortBenchmark(const Rig& rig, const Request& sample) {
  return {.geometries = {rig.name}, .options = {}, .frames = sample.frames, .seconds = 0.01};
}

TEST(BenchmarkTest, CountsFramesThatTheDevicesReallyRan) {
  Rig rig({FakeTraits(2, 8)});
  const Request sample = MakeRequest(100, 5);
  const EngineMeasurement measured =
      MeasureEngine(*rig.engine, ShortBenchmark(rig, sample)).value();
  EXPECT_FALSE(measured.link.has_value());
  ASSERT_EQ(measured.first_pass.size(), 1);
  EXPECT_EQ(measured.first_pass[0].frame_ids, Ids(100, 5));
  EXPECT_EQ(measured.first_pass[0].patterns[0].invalid_pixels[3], ByteOf(103) % 4);
  EXPECT_GT(measured.frames, 0);
  EXPECT_LT(measured.frames + 5, rig.Frames(0));  // The first pass and the warm-up do not count.
  EXPECT_GE(measured.seconds, 0.01);
  EXPECT_EQ(measured.differing_frames, 0);
}

TEST(BenchmarkTest, NoticesAnAnswerThatChanges) {
  int batches = 0;
  Rig rig({FakeTraits(1, 8)});
  rig.devices[0]->on_run = [&](std::span<const Chunk> chunks) {
    if (++batches == 3) const_cast<Chunk&>(chunks[2]).monitor = 2;
    return absl::OkStatus();
  };
  const Request sample = MakeRequest(100, 5);
  EXPECT_EQ(MeasureEngine(*rig.engine, ShortBenchmark(rig, sample)).value().differing_frames, 1);
}

TEST(BenchmarkTest, GpusGetAlignedPinnedChunksAndEachLinkCountsOnce) {
  std::vector<DeviceTraits> traits(3, FakeTraits(1, 8));
  traits[0].name = traits[1].name = "cuda:0";
  traits[2].name = "cuda:1";
  std::atomic<int> wrong = 0;
  Rig rig(traits);
  rig.devices[0]->on_run = [&](std::span<const Chunk> chunks) {
    for (const Chunk& chunk : chunks) {
      const auto address = reinterpret_cast<uintptr_t>(chunk.pieces[0].data());
      if (!chunk.pinned || chunk.pieces.size() != 1 || address % 16 != 0) ++wrong;
    }
    return absl::OkStatus();
  };
  const Request sample = MakeRequest(1, 3);
  const EngineMeasurement measured =
      MeasureEngine(*rig.engine, ShortBenchmark(rig, sample)).value();
  EXPECT_EQ(measured.link.value().upload, 2 * FakeDevice::kLinkBytesPerSecond);
  EXPECT_EQ(measured.link.value().download, FakeDevice::kLinkBytesPerSecond);
  EXPECT_EQ(measured.differing_frames, 0);
  EXPECT_GT(rig.Frames(0), 0);
  EXPECT_EQ(wrong, 0);
}

TEST(BenchmarkTest, RefusesBadSettingsAndEndsEarlyWhenItMust) {
  Rig rig({FakeTraits(1, 8)});
  const Request sample = MakeRequest(0, 5);
  EngineBenchmark benchmark = ShortBenchmark(rig, sample);
  for (const double seconds : {0.0, 30.5, std::numeric_limits<double>::quiet_NaN()}) {
    benchmark.seconds = seconds;
    EXPECT_TRUE(absl::IsInvalidArgument(MeasureEngine(*rig.engine, benchmark).status()));
  }
  EXPECT_TRUE(
      absl::IsInvalidArgument(MeasureEngine(*rig.engine, ShortBenchmark(rig, {})).status()));

  benchmark.seconds = 30;
  benchmark.cancelled = [&] { return rig.Frames(0) > 100; };
  EXPECT_TRUE(absl::IsCancelled(MeasureEngine(*rig.engine, benchmark).status()));
  benchmark.cancelled = [&] {
    rig.engine->Drain();
    return false;
  };
  EXPECT_TRUE(absl::IsUnavailable(MeasureEngine(*rig.engine, benchmark).status()));
}

}  // namespace
}  // namespace powderd::server
