#include "server/rpc/result_encoder.h"

#include <google/protobuf/io/coded_stream.h>

#include <array>
#include <cstdint>
#include <utility>

#include "powderd/v1/service.pb.h"
#include "server/log/log.h"
#include "server/rpc/convert.h"

// Serialized messages that follow each other are read as one. So protobuf writes the small fields,
// and only the heads of the fields that enclose an array are written here.

namespace powderd::server {
namespace {

using Segments = std::vector<Segment>;

// The tag and length of a field of bytes, or of a nested message.
std::string FieldHead(uint32_t field, size_t bytes) {
  using google::protobuf::io::CodedOutputStream;
  std::array<uint8_t, 16> head{};
  uint8_t* end = CodedOutputStream::WriteTagToArray(field << 3 | 2, head.data());
  end = CodedOutputStream::WriteVarint64ToArray(bytes, end);
  return {head.data(), end};
}

// Makes `inner` a field of `outer`.
void Nest(uint32_t field, Segments inner, Segments& outer) {
  size_t bytes = 0;
  for (const Segment& segment : inner) bytes += segment.head.size() + segment.array.size();
  inner.insert(inner.begin(), {FieldHead(field, bytes)});
  for (Segment& segment : inner) {
    if (outer.empty() || !outer.back().array.empty()) outer.emplace_back();
    outer.back().head += segment.head;
    outer.back().array = segment.array;
    outer.back().owner = std::move(segment.owner);
  }
}

Segments EncodeLists(const Lists& lists) {
  v1::Lists message;
  message.mutable_found()->Assign(lists.found.begin(), lists.found.end());
  Segments entries;
  for (const ByteSpan frame : *lists.entries) {
    if (!frame.empty()) entries.push_back({"", frame, lists.entries});
  }
  Segments segments = {{message.SerializeAsString()}};
  Nest(v1::Lists::kEntriesFieldNumber, std::move(entries), segments);
  return segments;
}

// Moves `ring_offset` past the arrays.
Segments EncodePatterns(const Patterns& patterns, const std::vector<Quantity>& outputs,
                        const std::shared_ptr<void>& storage,
                        std::optional<uint64_t>& ring_offset) {
  v1::Patterns message;
  message.mutable_invalid_pixels()->Assign(patterns.invalid_pixels.begin(),
                                           patterns.invalid_pixels.end());
  Segments segments = {{message.SerializeAsString()}};
  for (size_t i = 0; i < outputs.size(); ++i) {
    v1::ResultArray array;
    array.set_quantity(ToProto(outputs[i]));
    const ByteSpan data = patterns.arrays[i];
    Segment field;
    if (ring_offset) {
      array.mutable_ring()->set_offset(*ring_offset);
      array.mutable_ring()->set_size(data.size());
      *ring_offset += data.size();
    } else {
      field = {FieldHead(v1::ResultArray::kDataFieldNumber, data.size()), data, storage};
    }
    field.head.insert(0, array.SerializeAsString());
    Nest(v1::Patterns::kArraysFieldNumber, {std::move(field)}, segments);
  }
  constexpr std::array<uint32_t, kListKinds> kFields = {v1::Patterns::kPixelsFieldNumber,
                                                        v1::Patterns::kPeaksFieldNumber};
  for (size_t kind = 0; kind < kListKinds; ++kind) {
    const Lists& lists = patterns.lists[kind];
    if (!lists.found.empty()) Nest(kFields[kind], EncodeLists(lists), segments);
  }
  return segments;
}

}  // namespace

Segments EncodeResultBatch(const Results& results, const std::vector<Quantity>& outputs,
                           std::optional<uint64_t> ring_offset) {
  v1::ResultBatch batch;
  batch.mutable_frame_ids()->Assign(results.frame_ids.begin(), results.frame_ids.end());
  for (const FrameError& error : results.errors) {
    v1::FrameError& message = *batch.add_errors();
    message.set_index(error.index);
    message.set_status(ToProto(error.fault));
    message.set_message(Printable(error.message).substr(0, kMaxFrameErrorBytes));
  }
  Segments segments = {{batch.SerializeAsString()}};
  for (const Patterns& patterns : results.patterns) {
    Nest(v1::ResultBatch::kPatternsFieldNumber,
         EncodePatterns(patterns, outputs, results.storage, ring_offset), segments);
  }
  return segments;
}

Segments EncodeResponse(const Results& results, const std::vector<Quantity>& outputs,
                        std::optional<uint64_t> ring_offset) {
  Segments segments;
  Nest(v1::IntegrateResponse::kResultsFieldNumber, EncodeResultBatch(results, outputs, ring_offset),
       segments);
  return segments;
}

std::string Concatenate(const Segments& segments) {
  std::string bytes;
  for (const Segment& segment : segments) {
    bytes += segment.head;
    bytes.append(segment.array.begin(), segment.array.end());
  }
  return bytes;
}

}  // namespace powderd::server
