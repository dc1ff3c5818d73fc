// Which node gets the next batch, on a simulated clock.
#include "client/cpp/cluster/balancer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "client/cpp/cluster/rate_estimator.h"

namespace powderd::client {
namespace {

using std::chrono::milliseconds;

TEST(RateEstimatorTest, SharesFollowTheRates) {
  // Two nodes take 1 and 4 ms for a batch, and 40 batches are in flight.
  using Clock = internal::RateEstimator::Clock;
  struct Node {
    int period;
    internal::RateEstimator rate{};
    int queued = 0;
    int spent = 0;
    int answered = 0;
  };
  Node fast{.period = 1};
  Node slow{.period = 4};
  for (int tick = 0; tick < 5000; ++tick) {
    const Clock::time_point now(std::chrono::hours(1) + milliseconds(tick));
    for (Node* node : {&fast, &slow}) {
      if (node->queued == 0 || ++node->spent < node->period) continue;
      node->rate.Answered(1000, now);
      node->spent = 0;
      --node->queued;
      ++node->answered;
    }
    while (fast.queued + slow.queued < 40) {
      const auto ours = fast.rate.Forecast(1000, now);
      const auto theirs = slow.rate.Forecast(1000, now);
      if (!ours && !theirs) break;
      Node& node = ours && (!theirs || *ours < *theirs) ? fast : slow;
      node.rate.Sent(1000, now);
      ++node.queued;
    }
  }
  // Neither was ever idle, and both would finish together.
  EXPECT_EQ(fast.answered, 4999);
  EXPECT_EQ(slow.answered, 1249);
  EXPECT_NEAR(slow.queued, 8, 1);
}

TEST(RateEstimatorTest, LoneFramesGoToTheFastestAndANodeThatHasRecoveredIsFound) {
  internal::RateEstimator steady;
  internal::RateEstimator recovering;
  std::array<int, 4> picks{};  // Of `recovering`, in each quarter of the run.
  for (int step = 0; step < 400; ++step) {
    const internal::RateEstimator::Clock::time_point now(std::chrono::hours(1) +
                                                         step * milliseconds(100));
    const bool picked = recovering.Forecast(1, now) < steady.Forecast(1, now);
    internal::RateEstimator& node = picked ? recovering : steady;
    node.Sent(1, now);
    node.Answered(1, now + milliseconds(!picked ? 10 : step < 200 ? 50 : 1));
    picks.at(step / 100) += picked ? 1 : 0;
  }
  // Trying the slow one takes a twentieth of the time at most.
  EXPECT_LE(picks[1] * 50, 10'000 / 20);
  EXPECT_GT(picks[3], 50);
}

TEST(BalancerTest, ANodeThatKeepsFailingDoesNotUseUpTheTriesOfABatch) {
  internal::Batcher batcher(/*result_bytes=*/8, /*list_bytes=*/0, /*max_bytes_in_flight=*/1000);
  internal::Balancer balancer(batcher, /*max_tries=*/2);
  const auto send = [&](internal::Route& route) {
    auto batch = std::make_shared<internal::Batch>();
    batch->frames.resize(batch->weight = 1);
    balancer.Sent(route, *batch);
    return batch;
  };
  const auto busy = balancer.Open(nullptr);
  balancer.Answered(*busy, *send(*busy));
  send(*busy);
  const auto failing = balancer.Open(nullptr);
  balancer.Choose();
  ASSERT_EQ(balancer.chosen(), failing);
  const auto lost = send(*failing);
  balancer.Close(*failing);
  ASSERT_EQ(balancer.Return({lost}, absl::UnavailableError("crashed")), absl::OkStatus());
  balancer.Open(nullptr);  // It is back, and idle.
  balancer.Choose();
  EXPECT_EQ(balancer.chosen(), busy);
}

}  // namespace
}  // namespace powderd::client
