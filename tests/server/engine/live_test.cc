// Live streams beside bulk ones, and their viewers.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/server/fake_device.h"

namespace powderd::server {
namespace {

using testing::ElementsAre;

const StreamLabel kLive = {"live", Priority::kLive, Owner::User(1000)};
const StreamLabel kBulk = {"bulk", Priority::kBulk};

// A device tells them from bulk frames by their monitor.
Request LiveFrames(size_t frames) {
  Request request = MakeRequest(0, frames);
  for (Frame& frame : request.frames) frame.chunk.monitor = 2;
  return request;
}

// Notes each batch of a device with one slot: "L3" is three live frames, and "B8" eight bulk ones.
void RecordBatches(FakeDevice& device, std::vector<std::string>& batches) {
  device.on_run = [&batches](std::span<const Chunk> chunks) {
    const auto live = std::ranges::count(chunks, 2, &Chunk::monitor);
    batches.push_back(absl::StrCat(live == 0 ? "B" : (live == std::ssize(chunks) ? "L" : "mixed"),
                                   chunks.size()));
    return absl::OkStatus();
  };
}

TEST(PriorityTest, LiveFrameOvertakesAllThatWaitsAndGoesAlone) {
  std::vector<std::string> batches;
  Rig rig({FakeTraits(1, 8)});
  RecordBatches(*rig.devices[0], batches);
  Gate& gate = rig.devices[0]->run_gate;
  gate.Close();
  TestStream bulk = rig.OpenAs(kBulk);
  bulk->Submit(MakeRequest(0, 400));
  ASSERT_TRUE(Eventually([&] { return gate.waiting() == 1; }));
  TestStream live = rig.OpenAs(kLive);
  live->Submit(LiveFrames(1));
  gate.Open();
  EXPECT_EQ(bulk.TakeIds(400), Ids(0, 400));
  batches.resize(4);
  EXPECT_THAT(batches, ElementsAre("B8", "L1", "B2", "B2"));
}

TEST(PriorityTest, BulkAdvancesWhileLiveCouldFillTheDevice) {
  std::vector<std::string> batches;
  Rig rig({FakeTraits(1, 8)});
  RecordBatches(*rig.devices[0], batches);
  Gate& gate = rig.devices[0]->run_gate;
  gate.Close();
  TestStream live = rig.OpenAs(kLive);
  TestStream bulk = rig.OpenAs(kBulk);
  live->Submit(LiveFrames(88));
  ASSERT_TRUE(Eventually([&] { return gate.waiting() == 1; }));
  bulk->Submit(MakeRequest(0, 4));
  gate.Open();
  live.Take(88);
  bulk.Take(4);
  EXPECT_EQ(batches, (std::vector<std::string>{"L8", "L8", "L8", "L8", "L8", "B2", "L8", "L8", "L8",
                                               "L8", "B2", "L8", "L8"}));
}

TEST(PriorityTest, LiveFramesFindAFreeSlotWhileBulkIsStuckOnEveryDevice) {
  Gate bulk_gate;
  bulk_gate.Close();
  Rig rig({FakeTraits(8, 16), FakeTraits(8, 16)});
  for (FakeDevice* device : rig.devices) {
    device->on_run = [&](std::span<const Chunk> chunks) {
      if (chunks[0].monitor == 1) bulk_gate.Pass();
      return absl::OkStatus();
    };
  }
  TestStream live = rig.OpenAs(kLive);
  TestStream bulk = rig.OpenAs(kBulk);
  bulk->Submit(MakeRequest(0, 2000));
  EXPECT_TRUE(Eventually([&] { return bulk_gate.waiting() == 12; }));
  for (int i = 0; i < 20; ++i) {
    live->Submit(LiveFrames(1));
    EXPECT_EQ(live.TakeIds(1), Ids(0, 1));
  }
  EXPECT_EQ(bulk_gate.waiting(), 12);
  bulk_gate.Open();
  EXPECT_EQ(bulk.TakeIds(2000), Ids(0, 2000));
}

TEST(PriorityTest, BulkTakesEverySlotOnceLiveHasGoneQuiet) {
  EngineOptions options = Rig::Options();
  options.times.live_memory = std::chrono::milliseconds(20);
  Rig rig({FakeTraits(8, 16)}, options);
  rig.devices[0]->run_gate.Close();
  const TestStream live = rig.OpenAs(kLive);
  std::this_thread::sleep_for(options.times.live_memory);
  TestStream bulk = rig.OpenAs(kBulk);
  bulk->Submit(MakeRequest(0, 2000));
  EXPECT_TRUE(Eventually([&] { return rig.devices[0]->run_gate.waiting() == 8; }));
}

TEST(PriorityTest, BulkStreamsCannotTakeTheCreditOfLiveOnes) {
  Rig rig({FakeTraits(1, 8)});
  rig.devices[0]->run_gate.Close();
  const auto flood = [](TestStream& stream) {
    size_t mebibytes = 0;
    for (; stream->WantsInput(); mebibytes += 8) stream->Submit(MakeRequest(0, 1, 8 << 20));
    return mebibytes;
  };
  std::vector<TestStream> bulk;
  while (rig.engine->Report().held_input_bytes < size_t{1} << 30) {
    flood(bulk.emplace_back(rig.OpenAs(kBulk)));
  }
  TestStream live = rig.OpenAs(kLive);
  EXPECT_GE(flood(live), 48);
}

TEST(PriorityTest, ReportGroupsStreamsByLabel) {
  Rig rig({FakeTraits(1, 8)});
  std::vector<TestStream> streams = {rig.OpenAs(kLive), rig.OpenAs(kBulk), rig.OpenAs(kLive)};
  for (TestStream& stream : streams) {
    stream->Submit(MakeRequest(0, 3));
    stream.Take(3);
  }
  std::vector<std::string> groups;
  for (const StreamReport& group : rig.engine->Report().streams) {
    groups.push_back(absl::StrCat(group.label.name, " ", group.streams, " ", group.frames));
  }
  EXPECT_THAT(groups, ElementsAre("bulk 1 3", "live 2 6"));
}

// Integrates a request, and returns the memory of its results.
std::weak_ptr<void> Integrate(TestStream& stream, Request request) {
  stream->Submit(std::move(request));
  return stream.Take(1).at(0).storage;
}

TEST(ViewerTest, SeesOnlyTheLatestGoodFrameOfItsName) {
  Rig rig({FakeTraits(1, 8)});
  Viewer viewer(rig.engine->topics().Get(kLive.name), kLive.owner);
  TestStream other = rig.OpenAs(kBulk);
  Integrate(other, MakeRequest(0, 3));
  EXPECT_EQ(viewer.Next({}), nullptr);

  TestStream live = rig.OpenAs(kLive);
  Integrate(live, MakeRequest(10, 3));
  Request partly_bad = MakeRequest(20, 5);
  for (const size_t i : {1, 3, 4}) partly_bad.frames[i].chunk.monitor = 0;
  Integrate(live, std::move(partly_bad));
  Request bad = MakeRequest(30, 1);
  bad.frames[0].chunk.monitor = 0;
  Integrate(live, std::move(bad));
  live.Cancel();

  const auto glimpse = viewer.Next({});
  ASSERT_NE(glimpse, nullptr);
  EXPECT_EQ(glimpse->results.frame_ids, Ids(22, 1));
  const std::span<uint8_t> row = glimpse->results.patterns.at(0).arrays.at(0);
  std::vector<float> values(row.size() / sizeof(float));
  std::memcpy(values.data(), row.data(), row.size());
  EXPECT_EQ(values, std::vector<float>(Rig::kBins, ByteOf(22)));
  EXPECT_EQ(viewer.Next({}), nullptr);
}

// The id of the frame that `viewer` is shown once `stream` has integrated frame `id`, or -1.
int Shown(Viewer& viewer, TestStream& stream, uint64_t id) {
  Integrate(stream, MakeRequest(id, 1));
  const auto glimpse = viewer.Next({});
  return glimpse == nullptr ? -1 : static_cast<int>(glimpse->results.frame_ids.at(0));
}

TestStream OpenBy(Rig& rig, const Owner& owner, bool shared) {
  return rig.OpenAs({.name = "bridge", .owner = owner, .shared = shared});
}

TEST(ViewerTest, SeesOnlyItsOwnStreamsAndSharedOnesUnlessItIsRoot) {
  const std::vector<Owner> owners = {Owner::User(1), Owner("token:1"), Owner(), Owner::Root()};
  Rig rig({FakeTraits(1, 8)});
  for (size_t from = 0; from < owners.size(); ++from) {
    for (size_t to = 0; to < owners.size(); ++to) {
      for (const bool shared : {false, true}) {
        Viewer viewer(rig.engine->topics().Get("bridge"), owners[to], owners[from].name());
        TestStream stream = OpenBy(rig, owners[from], shared);
        const bool sees = shared || to == 3 || (from == to && to != 2);
        EXPECT_EQ(Shown(viewer, stream, 7), sees ? 7 : -1) << from << " " << to << " " << shared;
      }
    }
  }
}

TEST(ViewerTest, FollowsOneOwnerAtATimeAndItsOwnForGood) {
  Rig rig({FakeTraits(1, 8)});
  Viewer viewer(rig.engine->topics().Get("bridge"), Owner::User(1));
  TestStream second = OpenBy(rig, Owner::User(2), true);
  TestStream third = OpenBy(rig, Owner::User(3), true);
  EXPECT_EQ(Shown(viewer, second, 1), 1);
  EXPECT_EQ(Shown(viewer, third, 2), -1);
  second.Cancel();
  EXPECT_TRUE(Eventually([&] { return Shown(viewer, third, 3) == 3; }));

  TestStream own = OpenBy(rig, Owner::User(1), false);
  Viewer late(rig.engine->topics().Get("bridge"), Owner::User(1));
  EXPECT_EQ(Shown(late, third, 4), -1);
  EXPECT_EQ(Shown(viewer, own, 5), 5);
  own.Cancel();
  EXPECT_EQ(Shown(viewer, third, 6), -1);
}

TEST(ViewerTest, HoldsNoCreditAndNoneOfAStreamsMemory) {
  Rig rig({FakeTraits(1, 8)});
  TestStream live = rig.OpenAs(kLive);
  Viewer viewer(rig.engine->topics().Get(kLive.name), kLive.owner);
  EXPECT_EQ(rig.engine->Report().viewers, 1);
  EXPECT_TRUE(Integrate(live, MakeRequest(3, 3)).expired());
  EXPECT_EQ(rig.engine->Report().held_result_bytes, 0);

  std::vector<float> room(3 * Rig::kBins);
  Request request = MakeRequest(6, 3);
  request.result_room = {reinterpret_cast<uint8_t*>(room.data()), room.size() * sizeof(float)};
  Integrate(live, std::move(request));
  EXPECT_EQ(room.back(), ByteOf(8));
  std::ranges::fill(room, 0);  // As a client may, once it has the answer.
  const auto glimpse = viewer.Next({});
  float shown = 0;
  std::memcpy(&shown, glimpse->results.patterns.at(0).arrays.at(0).data(), sizeof shown);
  EXPECT_EQ(shown, ByteOf(8));
}

}  // namespace
}  // namespace powderd::server
