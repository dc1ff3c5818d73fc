// The daemon's parser of batches against protobuf's. Input: a byte for the size of the slices that
// the message arrives in, then an IntegrateRequest.
#include <google/protobuf/unknown_field_set.h>

#include <bit>
#include <optional>

#include "powderd/v1/service.pb.h"
#include "server/rpc/batch_parser.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/quiet_protobuf.h"

namespace powderd::fuzz {
namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;

const std::string& Ring() {
  static const std::string& ring = *new std::string([] {
    std::string bytes;
    while (bytes.size() < 300) bytes += std::to_string(bytes.size());
    return bytes;
  }());
  return ring;
}

bool HasUnknownFields(const google::protobuf::Message& message) {
  return !message.GetReflection()->GetUnknownFields(message).empty();
}

// Whether the daemon may refuse what protobuf reads: a second `open`, even one that a batch then
// replaces, or a group, which no proto3 message has. `depth` is 0 for the request.
bool MayBeRefused(const std::string& message, int depth = 0) {
  constexpr int kInnerMessage[] = {2, 1, 5, 0};  // batch, chunks, ring.
  UnknownFieldSet fields;
  FUZZ_CHECK(fields.ParseFromString(message));
  for (int i = 0; i < fields.field_count(); ++i) {
    const UnknownField& field = fields.field(i);
    const bool nested = field.type() == UnknownField::TYPE_LENGTH_DELIMITED;
    // The caller judges the result room, once protobuf has merged it.
    if (nested && depth == 1 && field.number() == v1::ChunkBatch::kResultRoomFieldNumber) continue;
    const bool inner = nested && field.number() == kInnerMessage[depth];
    if (inner ? MayBeRefused(std::string(field.length_delimited()), depth + 1)
              : depth < 2 || field.type() == UnknownField::TYPE_GROUP) {
      return true;
    }
  }
  return fields.empty() && depth == 0;
}

// Protobuf drops the bits of a tag above 32, where the daemon calls the message damaged.
bool MayHaveOverlongTag(const std::string& message) {
  int run = 0;
  for (const uint8_t byte : message) {
    if (run >= 4 && byte > 0x0F && byte < 0x80) return true;
    run = byte >= 0x80 ? run + 1 : 0;
  }
  return false;
}

bool IsInRing(const v1::RingSpan& span) {
  return span.offset() <= Ring().size() && span.offset() + span.size() <= Ring().size();
}

// Nothing if the chunk points at bytes that do not exist.
std::optional<std::string> Payload(const v1::Chunk& chunk, std::optional<std::string> previous) {
  if (chunk.same_as_previous()) return previous;
  if (!chunk.has_ring()) return chunk.data();
  const v1::RingSpan& span = chunk.ring();
  if (!IsInRing(span)) return {};
  return Ring().substr(span.offset(), span.size());
}

void Compare(const server::Frame& frame, const v1::Chunk& chunk,
             const std::optional<std::string>& payload) {
  FUZZ_CHECK(frame.id == chunk.frame_id());
  const bool known = !HasUnknownFields(chunk) && !HasUnknownFields(chunk.ring()) &&
                     chunk.encoding() != v1::ENCODING_UNSPECIFIED &&
                     v1::Encoding_IsValid(chunk.encoding());
  FUZZ_CHECK(known == (frame.unsupported == nullptr));
  std::string bytes;
  for (const ByteSpan piece : frame.chunk.pieces) bytes.append(piece.begin(), piece.end());
  if (!known) return;
  FUZZ_CHECK(payload.has_value() == (frame.misplaced == nullptr));
  FUZZ_CHECK(bytes == payload.value_or(""));
  FUZZ_CHECK(static_cast<int>(frame.chunk.encoding) + 1 == chunk.encoding());
  FUZZ_CHECK(std::bit_cast<uint64_t>(frame.chunk.monitor) ==
             std::bit_cast<uint64_t>(chunk.has_monitor() ? chunk.monitor() : 1.0));
  FUZZ_CHECK(frame.chunk.block_bytes == chunk.block_bytes());
  FUZZ_CHECK(frame.chunk.frames_in_chunk == std::max(chunk.frames_in_chunk(), 1U));
  FUZZ_CHECK(frame.chunk.index_in_chunk == chunk.index_in_chunk());
}

void Test(Input input) {
  QuietenProtobuf();
  const uint32_t slice_bytes = input.Number(1);
  const Pieces slices(input.rest(), slice_bytes);
  const auto ours = server::ParseBatch(
      slices.spans(), {reinterpret_cast<const uint8_t*>(Ring().data()), Ring().size()});
  const std::string message = input.Text();
  v1::IntegrateRequest theirs;
  const bool readable = theirs.ParseFromString(message);
  const v1::RingSpan& room = theirs.batch().result_room();
  const bool good_room = IsInRing(room) && !HasUnknownFields(room);
  if (!ours.ok()) {
    FUZZ_CHECK(absl::IsInvalidArgument(ours.status()) || absl::IsUnimplemented(ours.status()));
    FUZZ_CHECK(!readable || !good_room || MayHaveOverlongTag(message) || MayBeRefused(message));
    return;
  }
  FUZZ_CHECK(readable && theirs.has_batch());
  FUZZ_CHECK(!HasUnknownFields(theirs) && !HasUnknownFields(theirs.batch()));
  FUZZ_CHECK(good_room && ours->result_room.offset == room.offset() &&
             ours->result_room.size == room.size());
  FUZZ_CHECK(std::ssize(ours->request.frames) == theirs.batch().chunks_size());
  std::optional<std::string> payload;
  for (int i = 0; i < theirs.batch().chunks_size(); ++i) {
    payload = Payload(theirs.batch().chunks(i), payload);
    Compare(ours->request.frames[i], theirs.batch().chunks(i), payload);
  }
}

}  // namespace
}  // namespace powderd::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  powderd::fuzz::Test({data, size});
  return 0;
}
