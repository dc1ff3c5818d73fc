#include "server/engine/stats.h"

#include <gtest/gtest.h>

#include <chrono>
#include <thread>

#include "tests/server/fake_device.h"

namespace powderd::server {
namespace {

using std::chrono::milliseconds;

Clock::time_point At(int64_t ms) { return Clock::time_point(milliseconds(1'000'000 + ms)); }

TEST(RateWindowTest, GivesASteadyRateAtAnyMoment) {
  RateWindow window;
  for (int ms = 0; ms < 12'000; ++ms) {
    window.Add(3, At(ms));
    if (ms >= 5000) {
      ASSERT_NEAR(window.PerSecond(At(ms)), 3000, 1) << ms;
    }
  }
}

TEST(RateWindowTest, ForgetsABurstAfterFiveSeconds) {
  RateWindow window;
  EXPECT_EQ(window.PerSecond(At(0)), 0);
  window.Add(1000, At(0));
  EXPECT_NEAR(window.PerSecond(At(4999)), 200, 0.1);
  EXPECT_EQ(window.PerSecond(At(5000)), 0);
  window.Add(49, At(60'000));  // The same bucket as the burst.
  EXPECT_DOUBLE_EQ(window.PerSecond(At(60'000)), 10);
}

TEST(DeviceStatsTest, CountsTheFramesThatTheHostDecoded) {
  Rig rig({FakeTraits(2, 8)});
  TestStream stream = rig.Open();
  Request request = MakeRequest(0, 30);
  for (const size_t frame : {0, 1, 29}) request.frames[frame].chunk.monitor = 2;
  stream->Submit(std::move(request));
  stream.Take(30);
  EXPECT_EQ(rig.engine->Report().devices[0].host_decoded_frames, 3U);
}

TEST(WaitClockTest, RunsOnceForEachWaiterAndStandsStillWithNone) {
  const auto seconds = [](Clock::duration time) {
    return std::chrono::duration<double>(time).count();
  };
  WaitClock clock;
  EXPECT_EQ(clock.TotalSeconds(), 0);
  const Clock::time_point before = Clock::now();
  clock.Begin();
  clock.Begin();
  std::this_thread::sleep_for(milliseconds(20));
  EXPECT_GE(clock.TotalSeconds(), 0.04);
  clock.End();
  clock.End();
  const double total = clock.TotalSeconds();
  EXPECT_LE(total, 2 * seconds(Clock::now() - before));
  EXPECT_EQ(clock.TotalSeconds(), total);
}

TEST(LatencyHistogramTest, BoundsAreInclusive) {
  LatencyHistogram histogram;
  histogram.Add(milliseconds(500));
  histogram.Add(milliseconds(501));
  histogram.Add(milliseconds(60'000));
  ASSERT_EQ(LatencyHistogram::kBounds[13], 0.5);
  EXPECT_EQ(histogram.count(13), 1);
  EXPECT_EQ(histogram.count(14), 1);
  EXPECT_EQ(histogram.count(LatencyHistogram::kBounds.size()), 1);
  EXPECT_DOUBLE_EQ(histogram.total_seconds(), 61.001);
}

}  // namespace
}  // namespace powderd::server
