#include "client/cpp/transport/wire.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/slice.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <string>
#include <utility>

#include "client/cpp/transport/convert.h"
#include "powderd/v1/service.pb.h"

namespace powderd::client::internal {
namespace {

using Wire = google::protobuf::io::CodedOutputStream;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };

// Chunks below this size are cheaper to copy than to share.
constexpr size_t kMinSharedBytes = 2048;

uint8_t* WriteTag(int field, WireType type, uint8_t* to) {
  return Wire::WriteTagToArray(field << 3 | type, to);
}

uint8_t* WriteVarint(int field, uint64_t value, uint8_t* to) {
  return Wire::WriteVarint64ToArray(value, WriteTag(field, kVarint, to));
}

uint8_t* WriteFixed64(int field, uint64_t value, uint8_t* to) {
  return Wire::WriteLittleEndian64ToArray(value, WriteTag(field, kFixed64, to));
}

// Writes what precedes the `length` bytes of a `bytes` or message field.
uint8_t* WriteFieldHead(int field, size_t length, uint8_t* to) {
  return Wire::WriteVarint64ToArray(length, WriteTag(field, kLengthDelimited, to));
}

// Writes the fields of a `Chunk` other than its payload.
uint8_t* WriteFrame(const Frame& frame, uint8_t* to) {
  using v1::Chunk;
  to = WriteVarint(Chunk::kFrameIdFieldNumber, frame.id, to);
  to = WriteVarint(Chunk::kEncodingFieldNumber, ToProto<v1::Encoding>(frame.EncodingOrDefault()),
                   to);
  if (frame.monitor) {
    to = WriteFixed64(Chunk::kMonitorFieldNumber, std::bit_cast<uint64_t>(*frame.monitor), to);
  }
  const auto write = [&](int field, uint32_t value, uint32_t standard) {
    if (value != standard) to = WriteVarint(field, value, to);
  };
  write(Chunk::kBlockBytesFieldNumber, frame.block_bytes, 0);
  write(Chunk::kFramesInChunkFieldNumber, frame.frames_in_chunk, 1);
  write(Chunk::kIndexInChunkFieldNumber, frame.index_in_chunk, 0);
  return to;
}

uint8_t* WriteRingSpan(int field, uint64_t offset, uint32_t size, uint8_t* to) {
  constexpr size_t kSpanBytes = 2 + sizeof offset + sizeof size;
  to = WriteFieldHead(field, kSpanBytes, to);
  to = WriteFixed64(v1::RingSpan::kOffsetFieldNumber, offset, to);
  return Wire::WriteLittleEndian32ToArray(size,
                                          WriteTag(v1::RingSpan::kSizeFieldNumber, kFixed32, to));
}

grpc::Slice SharedSlice(const SharedBytes& chunk) {
  using Owner = std::shared_ptr<const void>;
  // gRPC only reads a slice that it sends.
  return {const_cast<uint8_t*>(chunk.bytes.data()), chunk.bytes.size(),
          [](void* owner) { delete static_cast<Owner*>(owner); }, new Owner(chunk.owner)};
}

// One request in the making.
class Message {
 public:
  size_t length() const { return length_; }

  // Adds an entry of `ChunkBatch.chunks`: `fields`, and then `data` unless that is null.
  void Add(std::span<const uint8_t> fields, const SharedBytes* data) {
    ++frames_;
    const size_t data_bytes = data == nullptr ? 0 : data->bytes.size();
    std::array<uint8_t, 16> head{};
    Copy({head.data(), WriteFieldHead(v1::ChunkBatch::kChunksFieldNumber,
                                      fields.size() + data_bytes, head.data())});
    Copy(fields);
    if (data == nullptr) return;
    if (data_bytes < kMinSharedBytes) {
      Copy(data->bytes);
      return;
    }
    slices_.emplace_back(copied_);
    copied_.clear();
    slices_.push_back(SharedSlice(*data));
    length_ += data_bytes;
  }

  // Takes the room for its frames from the start of `results`.
  grpc::ByteBuffer Finish(ResultPlace& results) {
    std::array<uint8_t, 16> head{};
    if (const size_t bytes = frames_ * results.frame_bytes; bytes > 0) {
      Copy({head.data(), WriteRingSpan(v1::ChunkBatch::kResultRoomFieldNumber, results.offset,
                                       bytes, head.data())});
      results.offset += bytes;
    }
    if (!copied_.empty()) slices_.emplace_back(copied_);
    const uint8_t* end =
        WriteFieldHead(v1::IntegrateRequest::kBatchFieldNumber, length_, head.data());
    slices_.front() = grpc::Slice(head.data(), end - head.data());
    return {slices_.data(), slices_.size()};
  }

 private:
  void Copy(std::span<const uint8_t> bytes) {
    copied_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    length_ += bytes.size();
  }

  // The first is filled in once the length is known.
  std::vector<grpc::Slice> slices_ = std::vector<grpc::Slice>(1);
  std::string copied_;
  size_t length_ = 0;
  size_t frames_ = 0;
};

}  // namespace

std::vector<grpc::ByteBuffer> EncodeBatch(std::span<const Frame> frames,
                                          std::span<const SharedBytes> chunks,
                                          std::span<const uint8_t> ring, size_t max_message_bytes,
                                          ResultPlace results) {
  std::vector<grpc::ByteBuffer> requests;
  Message message;
  for (size_t i = 0; i < frames.size(); ++i) {
    const std::span<const uint8_t> bytes = chunks[i].bytes;
    const bool in_ring = Contains(ring, bytes);
    bool repeat = i > 0 && Repeats(frames[i], chunks[i], chunks[i - 1]);
    const size_t limit = repeat ? max_message_bytes : std::min(kMessageBytes, max_message_bytes);
    if (i > 0 &&
        message.length() + kFramingBytes + (repeat || in_ring ? 0 : bytes.size()) > limit) {
      requests.push_back(std::exchange(message, {}).Finish(results));
      repeat = false;
    }
    std::array<uint8_t, kFramingBytes> fields{};
    uint8_t* end = WriteFrame(frames[i], fields.data());
    if (repeat) {
      end = WriteVarint(v1::Chunk::kSameAsPreviousFieldNumber, 1, end);
    } else if (in_ring) {
      end =
          WriteRingSpan(v1::Chunk::kRingFieldNumber, bytes.data() - ring.data(), bytes.size(), end);
    } else {
      end = WriteFieldHead(v1::Chunk::kDataFieldNumber, bytes.size(), end);
    }
    message.Add({fields.data(), end}, repeat || in_ring ? nullptr : &chunks[i]);
  }
  requests.push_back(message.Finish(results));
  return requests;
}

}  // namespace powderd::client::internal
