#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <cstring>
#include <future>
#include <limits>
#include <new>
#include <random>
#include <thread>
#include <vector>

#include "tests/server/fake_device.h"

namespace powderd::server {
namespace {

constexpr size_t kAll = std::numeric_limits<size_t>::max();
constexpr size_t kMiB = 1 << 20;

std::vector<float> Row(const Results& results, size_t geometry, size_t output, size_t index) {
  const std::span<uint8_t> array = results.patterns[geometry].arrays[output];
  const size_t bytes = array.size() / results.frame_ids.size();
  std::vector<float> row(bytes / sizeof(float));
  std::memcpy(row.data(), &array[index * bytes], bytes);
  return row;
}

bool AllNan(const std::vector<float>& row) {
  return std::ranges::all_of(row, [](float value) { return std::isnan(value); });
}

void Damage(Request& request, size_t index) { request.pieces[index] = {&kBadByte, 1}; }

bool HoldsNothing(const Rig& rig) {
  const EngineReport report = rig.engine->Report();
  return report.held_input_bytes + report.held_result_bytes + report.backlog_frames +
             report.open_streams ==
         0;
}

// One client of the test below. Every seventh frame has one of the three faults.
void SendAndCheck(Rig& rig, const std::string& wide, unsigned seed) {
  std::mt19937 random(seed);
  IntegrationOptions options;
  options.outputs = {Quantity::kIntensity, Quantity::kCount};
  TestStream stream(*rig.engine, {rig.name, wide}, options);
  uint64_t sent = 0;
  for (int i = 0; i < 40; ++i) {
    Request request = MakeRequest(sent, random() % 60);
    for (size_t j = 0; j < request.frames.size(); ++j, ++sent) {
      if (sent % 21 == 0) Damage(request, j);
      request.frames[j].chunk.monitor = sent % 21 == 7 ? -1 : 2;
      if (sent % 21 == 14) request.frames[j].unsupported = "unknown";
    }
    stream->Submit(std::move(request));
  }
  stream->Close(absl::OkStatus());

  uint64_t id = 0;
  for (const Results& results : stream.Take(kAll)) {
    auto error = results.errors.begin();
    for (size_t i = 0; i < results.frame_ids.size(); ++i, ++id) {
      ASSERT_EQ(results.frame_ids[i], id);
      if (id % 7 == 0) {
        ASSERT_TRUE(error != results.errors.end());
        ASSERT_EQ(error->index, i);
        ASSERT_EQ(error->fault, static_cast<FrameFault>(id % 21 / 7));
        ASSERT_TRUE(AllNan(Row(results, 0, 0, i)) && AllNan(Row(results, 1, 1, i)));
        ASSERT_EQ(results.patterns[1].invalid_pixels[i], 0);
        ++error;
      } else {
        ASSERT_EQ(Row(results, 0, 0, i), std::vector<float>(Rig::kBins, 2 * ByteOf(id)));
        ASSERT_EQ(Row(results, 1, 1, i), std::vector<float>(9, 2 * ByteOf(id) + 1));
        ASSERT_EQ(results.patterns[1].invalid_pixels[i], ByteOf(id) % 4);
      }
    }
    ASSERT_TRUE(error == results.errors.end());
  }
  EXPECT_EQ(id, sent);
  EXPECT_TRUE(stream.WaitForEnd().ok());
}

TEST(StreamTest, EachFrameGetsItsOwnAnswerInOrder) {
  EngineOptions options = Rig::Options();
  options.response_bytes = 8000;
  options.result_credit = {.guaranteed = 1, .per_stream = 40'000, .total = 100'000};
  Rig rig({FakeTraits(3, 5), FakeTraits(3, 5), FakeTraits(2, 16)}, options);
  for (FakeDevice* device : rig.devices) {
    device->on_run = [](std::span<const Chunk> chunks) {  // Batches overtake each other.
      std::this_thread::sleep_for(std::chrono::microseconds(chunks[0].pieces[0][0]));
      return absl::OkStatus();
    };
  }
  const std::string wide = rig.Register(9);
  {
    std::vector<std::jthread> clients;
    for (unsigned seed = 0; seed < 6; ++seed) {
      clients.emplace_back([&, seed] { SendAndCheck(rig, wide, seed); });
    }
  }
  EXPECT_TRUE(Eventually([&] { return HoldsNothing(rig); }));
}

TEST(StreamTest, ErrorsNameTheFrameAndAreCounted) {
  Rig rig({FakeTraits(1, 8)});
  TestStream stream = rig.Open();
  Request request = MakeRequest(412, 6);
  Damage(request, 0);
  request.frames[1].chunk.monitor = 0;
  request.frames[2].chunk.monitor = std::numeric_limits<double>::infinity();
  request.frames[3].chunk.monitor = std::numeric_limits<double>::quiet_NaN();
  request.frames[4].unsupported = "unknown";
  stream->Submit(std::move(request));
  const std::vector<Results> results = stream.Take(6);
  ASSERT_EQ(results[0].errors.size(), 5);
  EXPECT_EQ(results[0].errors[0].message, "frame 412: damaged");
  EXPECT_EQ(results[0].errors[1].message,
            "frame 413: the monitor is 0, but must be positive and finite");
  EXPECT_EQ(rig.Frames(0), 1);
  EXPECT_EQ(rig.engine->stats().frame_errors[static_cast<size_t>(FrameFault::kBadMonitor)], 3);
}

TEST(StreamTest, LargeRequestIsAnsweredInPartsWithinTheCredit) {
  Rig rig({FakeTraits(2, 64)});
  TestStream stream(*rig.engine, {rig.Register(10'000)}, {});
  stream->Submit(MakeRequest(0, 2500));  // 100 MB of results.
  EXPECT_LE(rig.engine->Report().held_result_bytes, (64 + 4) * kMiB);
  EXPECT_FALSE(stream->WantsInput());
  for (uint64_t id = 0; id < 2500;) {
    const std::vector<Results> results = stream.Take(1);
    ASSERT_LT(results[0].patterns[0].arrays[0].size(), 4 * kMiB);
    ASSERT_EQ(results[0].frame_ids, Ids(id, results[0].frame_ids.size()));
    id += results[0].frame_ids.size();
  }
  EXPECT_TRUE(stream->WantsInput());
}

TEST(StreamTest, TheLongestPossibleListsCountAgainstTheCredit) {
  Rig rig({FakeTraits(2, 64)});
  const std::string name =
      rig.engine->registry().Register(SmallGeometry(4, {250, 400})).value().geometry->name();
  IntegrationOptions options;
  options.reductions = {{.pixels = PixelsAbove{.limit = 50'000}}};
  TestStream stream(*rig.engine, {name}, options);
  stream->Submit(MakeRequest(0, 500));  // Up to 200 MB of lists.
  EXPECT_GE(rig.engine->Report().held_result_bytes, 50 * kMiB);
  EXPECT_LE(rig.engine->Report().held_result_bytes, (64 + 4) * kMiB);
  EXPECT_FALSE(stream->WantsInput());
  for (size_t frames = 0; frames < 500;) {
    const size_t more = stream.TakeIds(1).size();
    ASSERT_LT(more * 50'000 * sizeof(ListedPixel), 4 * kMiB);
    frames += more;
  }
  EXPECT_TRUE(stream->WantsInput());
}

// Submits requests that claim 2 MiB for as long as the stream wants them.
size_t Flood(TestStream& stream, size_t frames_each = 1) {
  size_t requests = 0;
  for (; stream->WantsInput() && requests < 10'000; ++requests) {
    stream->Submit(MakeRequest(requests * frames_each, frames_each, 2 * kMiB));
  }
  return requests;
}

TEST(StreamTest, SlowDeviceStopsTheInputOfEachStreamAndOfAll) {
  Rig rig({FakeTraits(1, 8)});
  rig.devices[0]->run_gate.Close();
  std::vector<TestStream> streams;
  std::vector<size_t> requests;
  for (int i = 0; i < 24; ++i) requests.push_back(Flood(streams.emplace_back(rig.Open())));
  EXPECT_EQ(requests.front(), 64);
  EXPECT_GT(requests[8], 16);     // Eight stuck streams leave a ninth enough to go on.
  EXPECT_EQ(requests.back(), 2);  // The pool is empty; this much is guaranteed.
  EXPECT_LE(rig.engine->Report().held_input_bytes, (1024 + 24 * 6) * kMiB);

  rig.devices[0]->run_gate.Open();
  for (size_t i = 0; i < streams.size(); ++i) {
    EXPECT_EQ(streams[i].TakeIds(requests[i]), Ids(0, requests[i]));
    EXPECT_TRUE(Eventually([&] { return streams[i]->WantsInput(); }));
  }
}

TEST(StreamTest, ClientsThatNeverReadHoldLittleAndStarveNoOne) {
  EngineOptions options = Rig::Options();
  options.result_credit = {.guaranteed = 10'000, .per_stream = 100'000, .total = 200'000};
  Rig rig({FakeTraits(1, 8)}, options);
  std::vector<TestStream> deaf;
  size_t frames = 0;
  for (int i = 0; i < 5; ++i) frames += 20 * Flood(deaf.emplace_back(rig.Open()), 20);
  ASSERT_TRUE(Eventually([&] { return rig.Frames(0) == frames; }));
  EXPECT_TRUE(Eventually([&] { return rig.engine->Report().held_input_bytes == 0; }));
  EXPECT_GE(rig.engine->Report().held_result_bytes, 100'000);
  EXPECT_LE(rig.engine->Report().held_result_bytes, 200'000);

  TestStream good = rig.Open();
  for (uint64_t id = 0; id < 1000; id += 100) {
    ASSERT_TRUE(Eventually([&] { return good->WantsInput(); }));
    good->Submit(MakeRequest(id, 100));
    ASSERT_EQ(good.TakeIds(100), Ids(id, 100));
  }
  EXPECT_FALSE(deaf[0]->WantsInput());
}

TEST(StreamTest, CancelFreesTheInputOnlyAfterTheDeviceIsDone) {
  Rig rig({FakeTraits(1, 4)});
  rig.devices[0]->run_gate.Close();
  TestStream stream = rig.Open();
  Request running = MakeRequest(0, 4);
  Request waiting = MakeRequest(4, 100);
  const std::weak_ptr<const void> running_bytes = running.owner;
  const std::weak_ptr<const void> waiting_bytes = waiting.owner;
  stream->Submit(std::move(running));
  ASSERT_TRUE(Eventually([&] { return rig.devices[0]->run_gate.waiting() == 1; }));
  stream->Submit(std::move(waiting));

  stream.Cancel();
  EXPECT_TRUE(waiting_bytes.expired());
  EXPECT_FALSE(running_bytes.expired());
  rig.devices[0]->run_gate.Open();
  EXPECT_TRUE(Eventually([&] { return running_bytes.expired() && HoldsNothing(rig); }));
  EXPECT_EQ(rig.Frames(0), 4);
}

TEST(StreamTest, CancelsAtAnyMomentLeaveNothingBehind) {
  Rig rig({FakeTraits(2, 4), FakeTraits(2, 4)});
  std::mt19937 random(1);
  for (int i = 0; i < 500; ++i) {
    TestStream stream = rig.Open();
    for (int j = 0; j < 4; ++j) stream->Submit(MakeRequest(j * 10, 10));
    const size_t wanted = random() % 5 * 10;
    ASSERT_EQ(stream.TakeIds(wanted), Ids(0, wanted));
  }
  EXPECT_TRUE(Eventually([&] { return HoldsNothing(rig); }));
}

TEST(StreamTest, OutOfMemoryFailsOnlyTheStreamThatCausesIt) {
  for (const bool throws : {false, true}) {
    Rig rig({FakeTraits(1, 64)});
    rig.devices[0]->on_run = [throws](std::span<const Chunk> chunks) {
      if (std::ranges::count(chunks, 3.0, &Chunk::monitor) == 0) return absl::OkStatus();
      if (throws) throw std::bad_alloc();
      return absl::ResourceExhaustedError("out of memory");
    };
    rig.devices[0]->run_gate.Close();
    TestStream greedy = rig.Open();
    TestStream bystander = rig.Open();
    greedy->Submit(MakeRequest(0, 1));
    ASSERT_TRUE(Eventually([&] { return rig.devices[0]->run_gate.waiting() == 1; }));
    Request too_much = MakeRequest(3, 2);
    too_much.frames[1].chunk.monitor = 3;
    greedy->Submit(MakeRequest(1, 2));  // All four of these go into one batch.
    greedy->Submit(std::move(too_much));
    greedy->Submit(MakeRequest(5, 2));
    bystander->Submit(MakeRequest(0, 5));
    greedy->Close(absl::OkStatus());
    rig.devices[0]->run_gate.Open();

    EXPECT_EQ(greedy.TakeIds(kAll), Ids(0, 3));
    EXPECT_TRUE(absl::IsResourceExhausted(greedy.WaitForEnd()));
    EXPECT_EQ(bystander.TakeIds(5), Ids(0, 5));
    EXPECT_TRUE(rig.engine->Serving().ok());
  }
}

TEST(StreamTest, LostDeviceEndsEveryStreamAndIsReportedOnce) {
  std::atomic<int> reports = 0;
  std::atomic<bool> broken = false;
  EngineOptions options = Rig::Options();
  options.on_device_lost = [&](const absl::Status&) { ++reports; };
  Rig rig({FakeTraits(2, 4), FakeTraits(2, 4)}, options);
  rig.devices[1]->on_run = [&](auto) {
    return broken ? absl::UnknownError("illegal address") : absl::OkStatus();
  };
  TestStream busy = rig.Open();
  TestStream idle = rig.Open();
  busy->Submit(MakeRequest(0, 16));
  EXPECT_EQ(busy.TakeIds(16), Ids(0, 16));

  broken = true;
  busy->Submit(MakeRequest(16, 64));
  const absl::Status expected = absl::UnavailableError("device cpu#2 has failed: illegal address");
  EXPECT_EQ(busy.WaitForEnd(), expected);
  EXPECT_EQ(idle.WaitForEnd(), expected);
  EXPECT_EQ(rig.engine->Open({rig.name}, {}, [] {}).status(), expected);
  EXPECT_EQ(reports, 1);
  EXPECT_TRUE(rig.engine->HasLostDevice());
  EXPECT_TRUE(rig.engine->Report().devices[0].healthy);
  EXPECT_FALSE(rig.engine->Report().devices[1].healthy);
}

TEST(StreamTest, DrainAnswersWhatWasTakenAndNoMore) {
  Rig rig({FakeTraits(1, 4)});
  rig.devices[0]->run_gate.Close();
  TestStream open = rig.Open();
  TestStream closed = rig.Open();
  open->Submit(MakeRequest(0, 30));
  closed->Submit(MakeRequest(0, 30));
  closed->Close(absl::OkStatus());

  rig.engine->Drain();
  EXPECT_FALSE(open->WantsInput());
  open->Submit(MakeRequest(30, 1));
  rig.devices[0]->run_gate.Open();
  EXPECT_EQ(open.TakeIds(kAll), Ids(0, 30));
  EXPECT_TRUE(absl::IsUnavailable(open.WaitForEnd()));
  EXPECT_EQ(closed.TakeIds(kAll), Ids(0, 30));
  EXPECT_TRUE(closed.WaitForEnd().ok());
  EXPECT_TRUE(absl::IsUnavailable(rig.engine->Open({rig.name}, {}, [] {}).status()));
  EXPECT_FALSE(rig.engine->HasLostDevice());
}

TEST(StreamTest, OpenRefusesWhatCannotWork) {
  EngineOptions options = Rig::Options();
  options.max_frame_result_bytes = 4000;
  Rig rig({FakeTraits(1, 4)}, options);
  const auto open = [&](const std::vector<std::string>& names) {
    return rig.engine->Open(names, {}, [] {}).status();
  };
  EXPECT_TRUE(absl::IsInvalidArgument(open({})));
  EXPECT_TRUE(absl::IsNotFound(open({rig.name, "unknown"})));
  EXPECT_TRUE(open(std::vector(64, rig.name)).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(open(std::vector(65, rig.name))));
  EXPECT_TRUE(open({rig.Register(1000)}).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(open({rig.Register(1001)})));
  const std::string other =
      rig.engine->registry().Register(SmallGeometry(4, {1, 4}))->geometry->name();
  EXPECT_EQ(open({rig.name, other}),
            absl::InvalidArgumentError("geometry " + other + " is for frames of 1 x 4 but " +
                                       rig.name + " is for 2 x 2"));
}

}  // namespace
}  // namespace powderd::server
