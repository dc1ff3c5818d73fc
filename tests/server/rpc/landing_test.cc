#include "server/rpc/landing.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "kernels/base/stream_copy.h"
#include "tests/server/fake_device.h"

namespace powderd::server {
namespace {

using Bytes = std::vector<uint8_t>;

Bytes RandomBytes(std::mt19937& random, size_t size) {
  Bytes bytes(size);
  std::ranges::generate(bytes, std::ref(random));
  return bytes;
}

Bytes BytesOf(const Frame& frame) {
  Bytes bytes;
  for (const ByteSpan piece : frame.chunk.pieces)
    bytes.insert(bytes.end(), piece.begin(), piece.end());
  return bytes;
}

// Each frame has the pieces from one of `starts` to the next. A start that is repeated gives a
// frame with none.
Request RequestOf(std::vector<ByteSpan> pieces, const std::vector<size_t>& starts) {
  Request request;
  request.pieces = std::move(pieces);
  for (const ByteSpan piece : request.pieces) request.owned_bytes += piece.size();
  for (size_t i = 1; i < starts.size(); ++i) {
    request.frames.emplace_back().chunk.pieces =
        std::span(request.pieces).subspan(starts[i - 1], starts[i] - starts[i - 1]);
  }
  return request;
}

DeviceTraits Named(const std::string& name) {
  DeviceTraits traits = FakeTraits(1, 8);
  traits.name = name;
  return traits;
}

TEST(StreamCopyTest, CopiesAnyLengthBetweenAnyAddressesAndNothingElse) {
  std::mt19937 random(1);
  const Bytes source = RandomBytes(random, 10'000);
  for (int i = 0; i < 2000; ++i) {
    const ByteSpan from = std::span(source).subspan(random() % 100, random() % 9900);
    const size_t offset = random() % 100;
    Bytes found(source.size(), 7);
    Bytes expected = found;
    StreamCopy(from, &found[offset]);
    std::ranges::copy(from, &expected[offset]);
    ASSERT_EQ(found, expected);
  }
}

TEST(LandingTest, ChunksKeepTheirBytesAndLetGoOfTheMessage) {
  const Rig rig({Named("cpu"), Named("cuda:0")});
  Landing landing(*rig.engine);
  landing.Prepare();
  std::mt19937 random(2);
  for (int round = 0; round < 50; ++round) {
    auto message = std::make_shared<Bytes>(RandomBytes(random, 20'000));
    std::vector<ByteSpan> pieces(12);
    for (ByteSpan& piece : pieces)
      piece = std::span(*message).subspan(random() % 99, random() % 9000);
    Request request = RequestOf(pieces, {0, 1, 1, 2 + random() % 9, 12});
    request.frames.push_back(request.frames.back());  // Another frame of the same chunk.
    std::vector<Bytes> expected;
    for (const Frame& frame : request.frames) expected.push_back(BytesOf(frame));
    const std::weak_ptr<Bytes> held = message;
    request.owner = std::move(message);

    landing.Take(request);
    EXPECT_TRUE(held.expired());
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_EQ(BytesOf(request.frames[i]), expected[i]);
      EXPECT_EQ(request.frames[i].chunk.pinned, i != 1);
      EXPECT_EQ(request.frames[i].chunk.pieces.size(), i != 1 ? 1 : 0);
    }
    EXPECT_EQ(request.frames[4].chunk.pieces[0].data(), request.frames[3].chunk.pieces[0].data());
  }
}

TEST(LandingTest, LeavesChunksWhereTheyAreWithoutAGpuOrWithoutRoom) {
  const Bytes bytes(Landing::kBytes / 64);
  const auto lands = [&](const Landing& landing, size_t pieces, Request& request) {
    request = RequestOf(std::vector<ByteSpan>(pieces, bytes), {0, pieces});
    landing.Take(request);
    EXPECT_EQ(request.frames[0].chunk.size(), pieces * bytes.size());
    return request.frames[0].chunk.pinned;
  };
  for (const bool gpu : {false, true}) {
    const Rig rig({Named(gpu ? "cuda:0" : "cpu")});
    Landing landing(*rig.engine);
    landing.Prepare();
    Request first;
    Request second;
    EXPECT_EQ(lands(landing, 1, first), gpu);
    EXPECT_FALSE(lands(landing, 64, second));
    first = {};
    EXPECT_EQ(lands(landing, 64, second), gpu);
  }
}

}  // namespace
}  // namespace powderd::server
