// Lists of pixels and peaks, against daemons that cut, lose and spoil their answers.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <random>
#include <vector>

#include "tests/client/cpp/two_daemons.h"

namespace powderd::client {
namespace {

using ::testing::HasSubstr;
using Call = MockDaemon::Call;

constexpr uint32_t kLimit = 3;

template <typename Entry>
void Append(const Entry& entry, v1::Lists& lists) {
  lists.mutable_entries()->append(reinterpret_cast<const char*>(&entry), sizeof entry);
}

// A frame has id % 5 pixels and id % 2 peaks, each with the id as its value.
void AddAnswer(const v1::Chunk& chunk, v1::ResultBatch& results) {
  MockDaemon::AddAnswer(chunk, results);
  const auto id = static_cast<uint32_t>(chunk.frame_id());
  v1::Patterns& patterns = *results.mutable_patterns(0);
  patterns.mutable_pixels()->add_found(id % 5);
  for (uint32_t i = 0; i < std::min(id % 5, kLimit); ++i) {
    Append(ListedPixel{.index = i, .bits = id}, *patterns.mutable_pixels());
  }
  patterns.mutable_peaks()->add_found(id % 2);
  if (id % 2 == 1) Append(Peak{.sigma = static_cast<float>(id)}, *patterns.mutable_peaks());
}

class ListsTest : public TwoDaemons {
 protected:
  ListsTest() {
    options_.reductions = {
        {.sigma_clip = SigmaClip{}, .pixels = PixelsAbove{.limit = kLimit}, .peaks = PeakSearch{}}};
  }
};

TEST_F(ListsTest, EachRowHasItsOwnHoweverTheAnswersAreCutOrLost) {
  first_.serve = second_.serve = [&](const Call& call) {
    std::mt19937 random(++count_);
    for (v1::ChunkBatch batch; call.Read(batch);) {
      v1::ResultBatch results;
      for (const v1::Chunk& chunk : batch.chunks()) {
        if (random() % 150 == 0) return grpc::Status(grpc::UNAVAILABLE, "gone");
        AddAnswer(chunk, results);
        if (random() % 8 == 0) call.Write(std::exchange(results, {}));
      }
      call.Write(results);
    }
    return grpc::Status::OK;
  };
  client_options_.max_tries = 1000;
  options_.max_bytes_in_flight = 8 << 20;
  Stream stream = OpenBoth();
  const auto skipped = [](uint64_t id) { return id % 97 == 3; };
  for (uint64_t id = 0; id < 600; ++id) {
    ASSERT_TRUE((skipped(id) ? stream.Skip(id, FrameStatus::kMissing, "")
                             : stream.Send({.id = id}, SharedBytes{noise_.owner, Chunk(id)}))
                    .ok());
  }
  ASSERT_EQ(stream.Finish(), absl::OkStatus());
  EXPECT_GT(count_, 2);
  ASSERT_EQ(got_.pixels.found.size(), 600);
  for (uint32_t id = 0; id < 600; ++id) {
    const uint32_t found = skipped(id) ? 0 : id % 5;
    ASSERT_EQ(got_.pixels.found[id], found);
    ASSERT_EQ(got_.pixels[id].size(), std::min(found, kLimit));
    ASSERT_EQ(got_.pixels.overflowed(id), found > kLimit);
    for (const ListedPixel& pixel : got_.pixels[id]) ASSERT_EQ(pixel.value(PixelType::kUint16), id);
    ASSERT_EQ(got_.peaks[id].size(), skipped(id) ? 0 : id % 2);
    for (const Peak& peak : got_.peaks[id]) ASSERT_EQ(peak.sigma, id);
  }
}

TEST_F(ListsTest, MalformedListsReachNoHandler) {
  using Spoil = std::function<void(v1::ResultBatch&, v1::Lists&)>;
  const auto set_index = [](uint32_t index) -> Spoil {
    return [index](v1::ResultBatch&, v1::Lists& pixels) {
      std::memcpy(&(*pixels.mutable_entries())[sizeof(ListedPixel)], &index, sizeof index);
    };
  };
  const std::vector<std::pair<const char*, Spoil>> cases = {
      {"0 lists for 1 frames",
       [](auto& batch, auto&) { batch.mutable_patterns(0)->clear_peaks(); }},
      {"2 lists for 1 frames", [](auto&, auto& pixels) { pixels.add_found(0); }},
      {"lists of 15 bytes, not 16",
       [](auto&, auto& pixels) { pixels.mutable_entries()->pop_back(); }},
      {"lists of 16 bytes, not 24", [](auto&, auto& pixels) { pixels.set_found(0, UINT32_MAX); }},
      {"a frame that failed has a list",
       [](auto& batch, auto&) { batch.add_errors()->set_status(v1::FRAME_STATUS_BAD_CHUNK); }},
      {"not in the order of the pixels", set_index(0)},
      {"passes the frame's 10000 pixels", set_index(10000)}};
  client_options_.max_tries = 1;
  for (const auto& [message, spoil] : cases) {
    MockDaemon daemon;
    daemon.serve = [&spoil](const Call& call) {
      for (v1::ChunkBatch batch; call.Read(batch);) {
        v1::ResultBatch results;
        AddAnswer(batch.chunks(0), results);
        spoil(results, *results.mutable_patterns(0)->mutable_pixels());
        call.Write(results);
      }
      return grpc::Status::OK;
    };
    const Client client = Client::Connect(daemon.address(), client_options_).value();
    Stream stream = client.OpenStream(options_, got_.Handler()).value();
    ASSERT_TRUE(stream.Send({.id = 2}, Chunk(0)).ok());
    EXPECT_THAT(stream.Finish().ToString(), HasSubstr(message));
    EXPECT_TRUE(got_.rows.empty());
  }
}

TEST_F(ListsTest, AFrameInFlightIsChargedItsLongestLists) {
  // The peaks of 10,000 pixels may take 200 kB, so there is room for one frame.
  options_.max_bytes_in_flight = 300'000;
  chunk_bytes_ = 10;
  first_.serve = [&](const Call& call) {
    for (v1::ChunkBatch batch; call.Read(batch);) {
      count_ = std::max<int>(count_, batch.chunks_size());
      v1::ResultBatch results;
      for (const v1::Chunk& chunk : batch.chunks()) AddAnswer(chunk, results);
      call.Write(results);
    }
    return grpc::Status::OK;
  };
  Stream stream = OpenFirst();
  ExpectOneRightAnswerEach(stream, 200);
  EXPECT_EQ(count_, 1);
}

TEST_F(ListsTest, WhatCannotCombineIsRefusedWithoutADaemon) {
  const auto refusal = [&](const Reduction& reduction, uint32_t merge) {
    options_.reductions = {{}, reduction};
    options_.merge = merge;
    return ConnectFirst().OpenStream(options_, got_.Handler()).status().ToString();
  };
  EXPECT_THAT(refusal({.sigma_clip = SigmaClip{}, .quantiles = Quantiles{}}, 1),
              HasSubstr("both sigma_clip and quantiles"));
  EXPECT_THAT(refusal({.quantiles = Quantiles{}}, 2), HasSubstr("their quantiles"));
  EXPECT_THAT(refusal({.pixels = PixelsAbove{}}, 2), HasSubstr("their lists"));
  EXPECT_EQ(first_.calls, 0);
}

}  // namespace
}  // namespace powderd::client
