// Holds the parser and the encoder that avoid copies to what protobuf itself does.
#include <google/protobuf/util/message_differencer.h>
#include <gtest/gtest.h>

#include <bit>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/numeric/int128.h"
#include "powderd/v1/service.pb.h"
#include "server/rpc/batch_parser.h"
#include "server/rpc/limits.h"
#include "server/rpc/result_encoder.h"
#include "tests/support/quiet_protobuf.h"

namespace powderd::server {
namespace {

using Random = std::mt19937_64;

std::string RandomBytes(Random& random, size_t size) {
  std::string bytes(size, 0);
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

uint64_t AnyWidth(Random& random) {
  const uint64_t bits = random();
  return bits >> random() % 64;
}

const std::string& Ring() {
  static const std::string ring = [] {
    Random random(0);
    return RandomBytes(random, 100);
  }();
  return ring;
}

ByteSpan AsBytes(const std::string& text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

v1::IntegrateRequest RandomRequest(Random& random) {
  v1::IntegrateRequest request;
  v1::ChunkBatch& batch = *request.mutable_batch();
  for (size_t i = random() % 6; i > 0; --i) {
    v1::Chunk& chunk = *batch.add_chunks();
    chunk.set_frame_id(AnyWidth(random));
    chunk.set_encoding(static_cast<v1::Encoding>(static_cast<int>(random() % 10) - 1));
    if (random() % 2 == 0) chunk.set_monitor(std::bit_cast<double>(random()));
    if (random() % 8 != 0) chunk.set_data(RandomBytes(random, random() % 2 == 0 ? 3 : 200));
    if (random() % 4 == 0) chunk.set_same_as_previous(random() % 4 != 0);
    if (random() % 4 == 0) {
      // Near both ends of the ring, and where a sum would wrap.
      chunk.mutable_ring()->set_offset(random() % 120 - 10);
      chunk.mutable_ring()->set_size(random() % 70 - 5);
    }
    if (random() % 2 == 0) chunk.set_block_bytes(AnyWidth(random));
    if (random() % 2 == 0) chunk.set_frames_in_chunk(AnyWidth(random));
    if (random() % 2 == 0) chunk.set_index_in_chunk(AnyWidth(random));
  }
  if (random() % 2 == 0) {
    batch.mutable_result_room()->set_offset(random() % 51);
    batch.mutable_result_room()->set_size(random() % 51);
  }
  return request;
}

// A message cut at random, with each slice on the heap by itself, where a sanitizer guards its
// ends.
class Sliced {
 public:
  Sliced(const std::string& bytes, Random& random) {
    const size_t longest = 1 + AnyWidth(random) % 300;
    for (auto next = bytes.begin(); next != bytes.end();) {
      const auto size = std::min<ptrdiff_t>(random() % (longest + 1), bytes.end() - next);
      spans_.emplace_back(slices_.emplace_back(next, next + size));
      next += size;
    }
  }

  absl::StatusOr<ParsedBatch> Parse() const { return ParseBatch(spans_, AsBytes(Ring())); }

 private:
  std::vector<std::vector<uint8_t>> slices_;
  std::vector<ByteSpan> spans_;
};

bool HasUnknownFields(const google::protobuf::Message& message) {
  return !message.GetReflection()->GetUnknownFields(message).empty();
}

bool IsInRing(const v1::RingSpan& span) {
  return absl::uint128(span.offset()) + span.size() <= Ring().size();
}

// Nothing if the chunk points nowhere.
std::optional<std::string> BytesOf(const v1::ChunkBatch& batch, int index) {
  const v1::Chunk& chunk = batch.chunks(index);
  if (chunk.same_as_previous()) return index == 0 ? std::nullopt : BytesOf(batch, index - 1);
  if (!chunk.has_ring()) return chunk.data();
  if (!IsInRing(chunk.ring())) return std::nullopt;
  return Ring().substr(chunk.ring().offset(), chunk.ring().size());
}

bool HasUnknownChunkFields(const v1::Chunk& chunk) {
  return HasUnknownFields(chunk) || HasUnknownFields(chunk.ring());
}

void ExpectSameFrames(const Request& parsed, const v1::ChunkBatch& batch) {
  ASSERT_EQ(parsed.frames.size(), batch.chunks_size());
  for (int i = 0; i < batch.chunks_size(); ++i) {
    const Frame& frame = parsed.frames[i];
    const v1::Chunk& chunk = batch.chunks(i);
    std::string data;
    for (const ByteSpan piece : frame.chunk.pieces) data.append(piece.begin(), piece.end());
    ASSERT_EQ(data, BytesOf(batch, i).value_or(""));
    ASSERT_EQ(frame.misplaced == nullptr, BytesOf(batch, i).has_value());
    if (!chunk.same_as_previous()) {
      ASSERT_EQ(frame.chunk.pinned, chunk.has_ring() && !data.empty());
    }
    ASSERT_EQ(frame.chunk.block_bytes, chunk.block_bytes());
    ASSERT_EQ(frame.chunk.frames_in_chunk, std::max(chunk.frames_in_chunk(), 1U));
    ASSERT_EQ(frame.chunk.index_in_chunk, chunk.index_in_chunk());
    ASSERT_EQ(frame.id, chunk.frame_id());
    ASSERT_EQ(std::bit_cast<uint64_t>(frame.chunk.monitor),
              std::bit_cast<uint64_t>(chunk.has_monitor() ? chunk.monitor() : 1.0));
    const bool known = v1::Encoding_IsValid(chunk.encoding()) &&
                       chunk.encoding() != v1::ENCODING_UNSPECIFIED &&
                       !HasUnknownChunkFields(chunk);
    ASSERT_EQ(frame.unsupported == nullptr, known);
    if (known) {
      ASSERT_EQ(static_cast<int>(frame.chunk.encoding) + 1, chunk.encoding());
    }
  }
}

// Whatever the parser accepts, protobuf reads alike; and it refuses no batch that protobuf wholly
// understands. Returns whether it accepted.
bool ExpectAgreement(const std::string& bytes, Random& random) {
  v1::IntegrateRequest expected;
  const bool is_readable = expected.ParseFromString(bytes);
  const v1::RingSpan& room = expected.batch().result_room();
  const bool is_batch = is_readable && expected.has_batch() && !HasUnknownFields(expected) &&
                        !HasUnknownFields(expected.batch()) && !HasUnknownFields(room) &&
                        IsInRing(room);
  const Sliced sliced(bytes, random);
  const absl::StatusOr<ParsedBatch> parsed = sliced.Parse();
  if (parsed.ok()) {
    EXPECT_TRUE(is_batch);
    ExpectSameFrames(parsed->request, expected.batch());
    EXPECT_EQ(parsed->result_room.offset, room.offset());
    EXPECT_EQ(parsed->result_room.size, room.size());
  } else if (is_batch) {
    // Groups, which proto3 cannot express, are refused. They would be unknown fields.
    EXPECT_TRUE(std::ranges::any_of(expected.batch().chunks(), HasUnknownChunkFields))
        << parsed.status();
  }
  return parsed.ok();
}

TEST(BatchParserTest, ReadsWhatProtobufWroteHoweverItIsSliced) {
  Random random(1);
  for (int i = 0; i < 2000; ++i) {
    std::string bytes = RandomRequest(random).SerializeAsString();
    if (i % 4 == 0) bytes += RandomRequest(random).SerializeAsString();  // The batches merge.
    ASSERT_TRUE(ExpectAgreement(bytes, random));
  }
}

TEST(BatchParserTest, RefusesEveryTruncation) {
  Random random(2);
  for (int i = 0; i < 30; ++i) {
    const std::string bytes = RandomRequest(random).SerializeAsString();
    for (size_t size = 0; size < bytes.size(); ++size) {
      ASSERT_TRUE(absl::IsInvalidArgument(Sliced(bytes.substr(0, size), random).Parse().status()));
    }
  }
}

TEST(BatchParserTest, AgreesWithProtobufOnDamagedMessages) {
  QuietenProtobuf();
  Random random(3);
  int accepted = 0;
  for (int i = 0; i < 30'000 && !HasFailure(); ++i) {
    std::string bytes = RandomRequest(random).SerializeAsString();
    for (size_t flips = 1 + random() % 3; flips > 0; --flips) {
      const size_t position = AnyWidth(random) % bytes.size();
      bytes[position] ^= static_cast<char>(1 << random() % 8);
    }
    accepted += ExpectAgreement(bytes, random) ? 1 : 0;
  }
  EXPECT_GT(accepted, 3000);
  EXPECT_LT(accepted, 27'000);
}

TEST(BatchParserTest, TakesTheLastOfARepeatedField) {
  Random random(4);
  const std::string bytes = "\x12\x0d\x0a\x0b\x22\x02xy\x08\x07\x22\x01z\x08\x09";
  ASSERT_TRUE(ExpectAgreement(bytes, random));
  EXPECT_EQ(Sliced(bytes, random).Parse()->request.frames[0].id, 9);
}

TEST(BatchParserTest, NeverSkipsWhatMightHoldFrames) {
  Random random(5);
  const auto status = [&](const std::string& bytes) {
    return Sliced(bytes, random).Parse().status();
  };
  EXPECT_EQ(status("\x1a\x01x"),
            absl::UnimplementedError("this daemon does not know field 3 of IntegrateRequest"));
  EXPECT_EQ(status("\x12\x03\x1a\x01x"),
            absl::UnimplementedError("this daemon does not know field 3 of ChunkBatch"));
  v1::IntegrateRequest open;
  open.mutable_open();
  EXPECT_TRUE(absl::IsInvalidArgument(
      status(RandomRequest(random).SerializeAsString() + open.SerializeAsString())));
}

TEST(BatchParserTest, LimitsTheChunksOfOneMessage) {
  std::vector<uint8_t> bytes;
  for (size_t i = 0; i <= kMaxBatchChunks; ++i) bytes.insert(bytes.end(), {0x12, 2, 0x0a, 0});
  const ByteSpan all(bytes);
  const ByteSpan one_less = all.subspan(4);
  EXPECT_TRUE(ParseBatch({&one_less, 1}).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(ParseBatch({&all, 1}).status()));
}

TEST(ResultEncoderTest, WritesWhatProtobufReads) {
  Random random(6);
  const std::vector<Quantity> outputs = {Quantity::kSumVariance, Quantity::kIntensity};
  for (int i = 0; i < 100; ++i) {
    Results results;
    v1::IntegrateResponse expected;
    v1::ResultBatch& batch = *expected.mutable_results();
    for (size_t frames = 1 + random() % 9; frames > 0; --frames) {
      batch.add_frame_ids(results.frame_ids.emplace_back(AnyWidth(random)));
    }
    if (i % 2 == 0) {
      results.errors.push_back({0, FrameFault::kBadMonitor, "not UTF-8: \xff"});
      v1::FrameError& error = *batch.add_errors();
      error.set_status(v1::FRAME_STATUS_BAD_MONITOR);
      error.set_message("not UTF-8: \\xff");
    }
    for (size_t geometries = 1 + random() % 3; geometries > 0; --geometries) {
      Patterns& patterns = results.patterns.emplace_back();
      v1::Patterns& message = *batch.add_patterns();
      for (size_t j = 0; j < results.frame_ids.size(); ++j) {
        message.add_invalid_pixels(patterns.invalid_pixels.emplace_back(AnyWidth(random)));
      }
      for (const v1::Quantity quantity : {v1::QUANTITY_SUM_VARIANCE, v1::QUANTITY_INTENSITY}) {
        v1::ResultArray& array = *message.add_arrays();
        array.set_quantity(quantity);
        array.set_data(RandomBytes(random, 1 + AnyWidth(random) % 40'000));
        patterns.arrays.emplace_back(reinterpret_cast<uint8_t*>(array.mutable_data()->data()),
                                     array.data().size());
      }
    }
    v1::IntegrateResponse response;
    ASSERT_TRUE(response.ParseFromString(Concatenate(EncodeResponse(results, outputs))));
    ASSERT_TRUE(google::protobuf::util::MessageDifferencer::Equals(response, expected));

    uint64_t offset = AnyWidth(random) / 2;
    ASSERT_TRUE(response.ParseFromString(Concatenate(EncodeResponse(results, outputs, offset))));
    for (v1::Patterns& patterns : *batch.mutable_patterns()) {
      for (v1::ResultArray& array : *patterns.mutable_arrays()) {
        array.mutable_ring()->set_offset(offset);
        array.mutable_ring()->set_size(array.data().size());
        offset += array.data().size();
        array.clear_data();
      }
    }
    ASSERT_TRUE(google::protobuf::util::MessageDifferencer::Equals(response, expected));
  }
}

}  // namespace
}  // namespace powderd::server
