// Order, packing, back-pressure and the counting of answers, against a daemon that misbehaves.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <random>
#include <set>
#include <stdexcept>
#include <thread>

#include "powderd/client.h"
#include "tests/client/cpp/collector.h"
#include "tests/client/cpp/mock_daemon.h"

namespace powderd::client {
namespace {

using ::testing::HasSubstr;
using Call = MockDaemon::Call;

SharedBytes Bytes(size_t size) { return SharedBytes::From(std::vector<uint8_t>(size, 7)); }

std::string Text(const absl::Status& status) { return status.ToString(); }

class StreamTest : public ::testing::Test {
 protected:
  absl::StatusOr<Stream> TryOpen(ResultHandler handler = nullptr) {
    return Client::Connect(daemon_.address(), client_options_)
        .value()
        .OpenStream(options_, handler ? std::move(handler) : got_.Handler());
  }
  Stream Open(ResultHandler handler = nullptr) { return TryOpen(std::move(handler)).value(); }

  // Sends frames 0 and up until the stream fails.
  static absl::Status SendAndFinish(Stream& stream, uint64_t frames, size_t bytes) {
    const SharedBytes chunk = Bytes(bytes);
    for (uint64_t id = 0; id < frames && stream.Send({.id = id}, chunk).ok();) ++id;
    return stream.Finish();
  }

  void ExpectFirstFramesInOrder() const {
    for (size_t i = 0; i < got_.rows.size(); ++i) ASSERT_EQ(got_.rows[i].frame_id, i);
  }

  // What the daemon's threads use is declared before it.
  Collector got_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<std::string> peers_;
  MockDaemon daemon_;
  ClientOptions client_options_{.timeout = kPatience, .ping_timeout = kPatience};
  StreamOptions options_{.geometries = {"mock"}, .pixel_type = PixelType::kUint16};
};

TEST_F(StreamTest, RandomFramesComeBackWholeAndInOrder) {
  // The daemon cuts its answers anywhere.
  daemon_.serve = [](const Call& call) {
    std::mt19937 random(1);
    for (v1::ChunkBatch batch; call.Read(batch);) {
      v1::ResultBatch results;
      for (const v1::Chunk& chunk : batch.chunks()) {
        MockDaemon::AddAnswer(chunk, results);
        if (random() % 4 == 0) call.Write(std::exchange(results, {}));
      }
      if (!results.frame_ids().empty()) call.Write(results);
    }
    return grpc::Status::OK;
  };
  std::mt19937_64 random(2);
  std::vector<uint8_t> noise(3 << 20);
  std::ranges::generate(noise, random);
  const SharedBytes all = SharedBytes::From(std::move(noise));
  options_.max_bytes_in_flight = 12 << 20;
  Stream stream = Open();
  std::vector<Frame> frames(1500);
  std::vector<float> digests;
  for (Frame& frame : frames) {
    // Ids repeat, and sizes cross each length of a varint and the size of a batch.
    frame = {.id = random() >> (random() % 64), .encoding = static_cast<Encoding>(random() % 2)};
    if (random() % 2 == 0) frame.monitor = 1 + random() % 100;
    const size_t limit = random() % 100 == 0 ? all.bytes.size() : size_t{1} << (random() % 19);
    const auto chunk = all.bytes.last(random() % limit);
    const uint64_t way = random() % 21;
    digests.push_back(way == 0 ? NAN : MockDaemon::Digest(chunk));
    const absl::Status sent = way == 0       ? stream.Skip(frame.id, FrameStatus::kMissing, "gone")
                              : way % 2 == 0 ? stream.Send(frame, chunk)
                                             : stream.Send(frame, SharedBytes{all.owner, chunk});
    ASSERT_EQ(Text(sent), "OK");
  }
  ASSERT_EQ(Text(stream.Finish()), "OK");

  ASSERT_EQ(got_.rows.size(), frames.size());
  const std::vector<double>& values = got_.Of(Quantity::kIntensity);
  size_t skipped = 0;
  for (size_t i = 0; i < frames.size(); ++i) {
    ASSERT_EQ(got_.rows[i].frame_id, frames[i].id);
    if (std::isnan(digests[i])) {
      ASSERT_EQ(got_.rows[i].status, FrameStatus::kMissing);
      ASSERT_TRUE(std::isnan(values[2 * i]) && std::isnan(values[2 * i + 1]));
      ASSERT_EQ(got_.errors.at(skipped++).row, i);
    } else {
      ASSERT_EQ(values[2 * i], digests[i]);
      ASSERT_EQ(values[2 * i + 1], frames[i].monitor.value_or(0));
      ASSERT_EQ(got_.rows[i].monitor, frames[i].monitor.value_or(1));
      ASSERT_EQ(got_.invalid[0][i], frames[i].encoding == Encoding::kRaw
                                        ? v1::ENCODING_RAW
                                        : v1::ENCODING_BITSHUFFLE_LZ4);
    }
  }
  EXPECT_EQ(got_.errors.size(), skipped);
  EXPECT_GT(skipped, 0);
}

TEST_F(StreamTest, LoneFramesAreAnsweredAtOnceOnOneConnection) {
  Stream stream = Open();
  for (uint64_t id = 0; id < 20; ++id) {
    ASSERT_TRUE((id % 5 == 4 ? stream.Skip(id, FrameStatus::kMissing, "")
                             : stream.Send({.id = id}, Bytes(150'000)))
                    .ok());
    ASSERT_TRUE(got_.AwaitRows(id + 1));
  }
  EXPECT_EQ(Text(stream.Finish()), "OK");
  EXPECT_EQ(daemon_.calls, 1);
  EXPECT_TRUE(absl::IsFailedPrecondition(stream.Send({}, Bytes(1))));
}

TEST_F(StreamTest, ALoadSpreadsOverConnectionsInLargeMessages) {
  client_options_.connections = 4;
  std::atomic<size_t> largest = 0;
  // No call gets past its first batch until every connection has brought one.
  daemon_.serve = [&](const Call& call) {
    for (v1::ChunkBatch batch; call.Read(batch);) {
      std::unique_lock lock(mutex_);
      peers_.insert(call.context.peer());
      largest = std::max(largest.load(), batch.ByteSizeLong());
      changed_.notify_all();
      if (!changed_.wait_for(lock, kPatience, [&] { return peers_.size() == 4; })) {
        return grpc::Status::CANCELLED;
      }
      lock.unlock();
      call.Write(MockDaemon::Answers(batch));
    }
    return grpc::Status::OK;
  };
  Stream stream = Open();
  ASSERT_EQ(Text(SendAndFinish(stream, 1000, 150'000)), "OK");
  EXPECT_EQ(got_.rows.size(), 1000);
  ExpectFirstFramesInOrder();
  EXPECT_GT(largest, 3'900'000);
  EXPECT_LE(largest, 4 << 20);
}

TEST_F(StreamTest, DoesWithoutConnectionsThatAreRefusedOrNeverOpen) {
  client_options_.connections = 8;
  daemon_.admit = [&](const Call& call) {
    std::unique_lock lock(mutex_);
    peers_.insert(call.context.peer());
    changed_.notify_all();
    const size_t position = peers_.size();
    lock.unlock();
    if (position == 1) return grpc::Status::OK;
    if (position % 2 == 0) call.AnswerAll();  // Waits for the client to give up.
    return grpc::Status(grpc::RESOURCE_EXHAUSTED, "too many streams");
  };
  daemon_.serve = [&](const Call& call) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, kPatience, [&] { return peers_.size() == 8; });
    }
    return call.AnswerAll();
  };
  Stream stream = Open();
  ASSERT_EQ(Text(SendAndFinish(stream, 400, 150'000)), "OK");
  EXPECT_EQ(got_.rows.size(), 400);
  EXPECT_EQ(daemon_.calls, 8);
}

TEST_F(StreamTest, AnAnswerMaySpanRequests) {
  client_options_.connections = 1;
  daemon_.serve = [](const Call& call) {
    v1::ResultBatch results;
    for (v1::ChunkBatch batch; call.Read(batch);) {
      for (const v1::Chunk& chunk : batch.chunks()) MockDaemon::AddAnswer(chunk, results);
    }
    v1::FrameError& error = *results.add_errors();
    error.set_index(7);
    error.set_status(static_cast<v1::FrameStatus>(42));  // From a later daemon.
    call.Write(results);
    return grpc::Status::OK;
  };
  Stream stream = Open();
  ASSERT_EQ(Text(SendAndFinish(stream, 10, 1'000'000)), "OK");
  ASSERT_EQ(got_.errors.size(), 1);
  EXPECT_EQ(got_.errors[0].row, 7);
  EXPECT_EQ(got_.errors[0].frame_id, 7);
  EXPECT_EQ(static_cast<int>(got_.rows.at(7).status), 42);
}

TEST_F(StreamTest, ASlowHandlerBoundsWhatIsInFlight) {
  options_.max_bytes_in_flight = 1'050'000;
  std::atomic<int64_t> sent = 0;
  int64_t handled = 0;
  int64_t most_ahead = 0;
  Stream stream = Open([&](const Results& results) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    most_ahead = std::max(most_ahead, sent - handled);
    handled += std::ssize(results.rows);
    return absl::OkStatus();
  });
  for (; sent < 100; ++sent) ASSERT_TRUE(stream.Send({}, Bytes(100'000)).ok());
  ASSERT_TRUE(stream.Send({}, Bytes(2'000'000)).ok());  // Larger than the bound.
  EXPECT_EQ(Text(stream.Finish()), "OK");
  EXPECT_EQ(handled, 101);
  EXPECT_LE(most_ahead, 10);
}

TEST_F(StreamTest, LetsGoOfASharedChunkWhileTheStreamIsOpen) {
  const std::vector<uint8_t> chunk(100'000);
  auto released = std::make_shared<std::promise<void>>();
  Stream stream = Open();
  std::shared_ptr<const void> owner(chunk.data(),
                                    [released](const void*) { released->set_value(); });
  ASSERT_TRUE(stream.Send({}, SharedBytes{std::move(owner), chunk}).ok());
  EXPECT_EQ(released->get_future().wait_for(kPatience), std::future_status::ready);
}

TEST_F(StreamTest, AChunkAboveTheLimitFailsAlone) {
  daemon_.max_message_bytes = 5000;
  Stream stream = Open();
  for (const size_t size : {4000, 5000, 4000}) ASSERT_TRUE(stream.Send({}, Bytes(size)).ok());
  ASSERT_EQ(Text(stream.Finish()), "OK");
  EXPECT_EQ(got_.rows.size(), 3);
  ASSERT_EQ(got_.errors.size(), 1);
  EXPECT_EQ(got_.errors[0].row, 1);
  EXPECT_THAT(got_.errors[0].message, HasSubstr("limit of 5000 bytes"));
}

TEST_F(StreamTest, WrongAnswersFailTheStreamAndNeverReachTheHandler) {
  using Spoil = void (*)(v1::ResultBatch&);
  const std::pair<Spoil, const char*> cases[] = {
      {[](v1::ResultBatch& r) { r.set_frame_ids(0, 9); }, "frame 9 when frame 0 was due"},
      {[](v1::ResultBatch& r) { r.clear_patterns(); }, "results for 0 geometries"},
      {[](v1::ResultBatch& r) { r.mutable_patterns(0)->clear_arrays(); }, "not those asked for"},
      {[](v1::ResultBatch& r) { r.mutable_patterns(0)->clear_invalid_pixels(); }, "invalid-pixel"},
      {[](v1::ResultBatch& r) { r.mutable_patterns(0)->mutable_arrays(0)->clear_data(); },
       "0 bytes"},
      {[](v1::ResultBatch& r) { r.add_errors(); }, "an error with status 0"},
      {[](v1::ResultBatch& r) {
         r.add_errors()->set_index(1);
         r.mutable_errors(0)->set_status(v1::FRAME_STATUS_BAD_CHUNK);
       },
       "position 1 of 1"},
  };
  for (const auto& [spoil, message] : cases) {
    MockDaemon daemon;
    daemon.serve = [spoil = spoil](const Call& call) {
      for (v1::ChunkBatch batch; call.Read(batch);) {
        v1::ResultBatch results = MockDaemon::Answers(batch);
        spoil(results);
        call.Write(results);
      }
      return grpc::Status::OK;
    };
    Stream stream = Client::Connect(daemon.address())->OpenStream(options_, got_.Handler()).value();
    const absl::Status status = SendAndFinish(stream, 1, 10);
    EXPECT_TRUE(absl::IsDataLoss(status));
    EXPECT_THAT(Text(status), HasSubstr(message));
  }
  EXPECT_TRUE(got_.rows.empty());
}

TEST_F(StreamTest, AnAnswerTooManyFailsTheStream) {
  daemon_.serve = [](const Call& call) {
    call.AnswerAll();
    v1::ResultBatch extra;
    MockDaemon::AddAnswer({}, extra);
    call.Write(extra);
    return grpc::Status::OK;
  };
  Stream stream = Open();
  EXPECT_THAT(Text(SendAndFinish(stream, 3, 10)), HasSubstr("when no answer was due"));
  EXPECT_EQ(got_.rows.size(), 3);
}

TEST_F(StreamTest, ACleanEndWithoutEveryAnswerFailsTheStream) {
  daemon_.serve = [](const Call& call) {
    for (v1::ChunkBatch batch; call.Read(batch);) {
      if (batch.chunks().rbegin()->frame_id() < 99) call.Write(MockDaemon::Answers(batch));
    }
    return grpc::Status::OK;
  };
  Stream stream = Open();
  EXPECT_THAT(Text(SendAndFinish(stream, 100, 150'000)), HasSubstr("before it answered every"));
  EXPECT_LT(got_.rows.size(), 100);
  ExpectFirstFramesInOrder();
}

TEST_F(StreamTest, TheDaemonsErrorEndsABlockedSenderAndEarlierAnswersStand) {
  options_.max_bytes_in_flight = 1;
  daemon_.serve = [](const Call& call) {
    for (v1::ChunkBatch batch; call.Read(batch) && batch.chunks(0).frame_id() < 5;) {
      call.Write(MockDaemon::Answers(batch));
    }
    return grpc::Status(grpc::INTERNAL, "the GPU fell off the bus");
  };
  Stream stream = Open();
  EXPECT_EQ(SendAndFinish(stream, 1000, 10), absl::InternalError("the GPU fell off the bus"));
  EXPECT_EQ(got_.rows.size(), 5);
}

TEST_F(StreamTest, CancelEndsABlockedSender) {
  options_.max_bytes_in_flight = 1;
  std::promise<void> arrived;
  daemon_.serve = [&](const Call& call) {
    for (v1::ChunkBatch batch; call.Read(batch);) arrived.set_value();
    return grpc::Status::OK;
  };
  Stream stream = Open();
  auto sender = std::async(std::launch::async, [&] { return SendAndFinish(stream, 2, 10); });
  arrived.get_future().wait();
  stream.Cancel();
  EXPECT_TRUE(absl::IsCancelled(sender.get()));
}

TEST_F(StreamTest, AHandlerCanEndTheStream) {
  Stream failing = Open([](const Results&) { return absl::DataLossError("disk full"); });
  EXPECT_EQ(SendAndFinish(failing, 200, 150'000), absl::DataLossError("disk full"));
  Stream throwing = Open([](const Results&) -> absl::Status { throw std::runtime_error("oops"); });
  EXPECT_THAT(Text(SendAndFinish(throwing, 2, 10)), HasSubstr("threw: oops"));
  std::optional<Stream> own;
  own = Open([&](const Results&) { return own->Finish(); });
  EXPECT_TRUE(absl::IsFailedPrecondition(SendAndFinish(*own, 1, 10)));
}

TEST_F(StreamTest, OpeningGivesUpOnASilentDaemon) {
  daemon_.admit = [](const Call& call) { return call.AnswerAll(); };
  client_options_.timeout = std::chrono::milliseconds(300);
  // On a loaded machine it may be the connection that is too slow.
  const absl::StatusOr<Client> client = Client::Connect(daemon_.address(), client_options_);
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      client.ok() ? client->OpenStream(options_, got_.Handler()).status() : client.status()));
}

TEST_F(StreamTest, RefusesOptionsThatMakeNoSense) {
  const auto refusal = [&](void (*change)(StreamOptions&)) {
    StreamOptions options = options_;
    change(options);
    return Text(Client::Connect(daemon_.address())->OpenStream(options, got_.Handler()).status());
  };
  EXPECT_THAT(refusal([](StreamOptions& o) { o.pixel_type.reset(); }), HasSubstr("pixel_type"));
  EXPECT_THAT(refusal([](StreamOptions& o) { o.merge = 0; }), HasSubstr("merge"));
  EXPECT_THAT(refusal([](StreamOptions& o) {
                o.dummy.emplace();
                o.no_dummy = true;
              }),
              HasSubstr("contradict"));
  EXPECT_THAT(refusal([](StreamOptions& o) { o.outputs.assign(2, Quantity::kCount); }),
              HasSubstr("twice"));
  EXPECT_EQ(daemon_.calls, 0);
  EXPECT_TRUE(absl::IsInvalidArgument(Open().Skip(0, FrameStatus::kGood, "")));
  EXPECT_TRUE(
      absl::IsInvalidArgument(Client::Connect(daemon_.address(), {.connections = 0}).status()));
}

}  // namespace
}  // namespace powderd::client
