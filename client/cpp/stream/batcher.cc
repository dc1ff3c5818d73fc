#include "client/cpp/stream/batcher.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/chunk/format.h"

namespace powderd::client::internal {
namespace {

// What a frame takes in queues, however small its chunk and its results are.
constexpr size_t kBookkeepingBytes = 256;
// Offsets cost nothing to send, so only the messages count. A batch is held to a sixteenth of the
// bytes in flight, which keeps every stage busy.
constexpr size_t kMaxRingScale = 4;
constexpr size_t kMinBatchesInFlight = 16;
constexpr size_t kListScale = 8;

// Filter 32004 has the framing of bitshuffle-LZ4, as which it would decode to wrong pixels. Blocks
// of 8192 bytes are the default of bitshuffle alone. Bytes that are no header at all are left to
// the daemon, which names their fault.
bool HasUnusualBlocks(std::span<const uint8_t> chunk) {
  if (chunk.size() < kChunkHeaderBytes || BigEndian32(chunk.data()) != 0) return false;
  const uint32_t block_bytes = BigEndian32(chunk.data() + 8);
  return block_bytes != 0 && block_bytes != kStandardBlockBytes;
}

}  // namespace

absl::Status Batcher::Limit(uint64_t max_message_bytes) {
  if (max_message_bytes < largest_message_) {
    return absl::FailedPreconditionError(absl::StrCat("its limit of ", max_message_bytes,
                                                      " bytes a message is below the ",
                                                      largest_message_, " that the stream uses"));
  }
  max_message_bytes_ = std::min<uint64_t>(max_message_bytes_, max_message_bytes);
  batch_weight_ = std::min(batch_weight_, max_message_bytes_);
  return absl::OkStatus();
}

void Batcher::UseRing(std::span<const uint8_t> ring, bool on_every_node) {
  ring_ = ring;
  const size_t most = max_bytes_in_flight_ / kMinBatchesInFlight / kMessageBytes;
  ring_scale_ = on_every_node ? std::clamp<size_t>(most, 1, kMaxRingScale) : 1;
}

Batcher::Entry Batcher::Weigh(FrameChunk& frame) {
  Entry entry{.frame = frame.frame};
  const auto fail = [&entry](const auto&... cause) {
    entry.error = FrameError{.frame_id = entry.frame.id,
                             .status = FrameStatus::kBadChunk,
                             .message = absl::StrCat("frame ", entry.frame.id, ": ", cause...)};
  };
  if (const size_t bytes = frame.chunk.bytes.size(); bytes + kFramingBytes > max_message_bytes_) {
    // Sending it would end the call, and with it the frames around it.
    fail("a chunk of ", bytes, " bytes passes the daemon's limit of ", max_message_bytes_,
         " bytes a message");
  } else if (!frame.frame.encoding && HasUnusualBlocks(frame.chunk.bytes)) {
    fail(
        "the chunk's blocks are not the usual 8192 bytes, so it may be of HDF5 filter 32004; name "
        "its encoding, in Python with Chunk(data, \"lz4\") or Chunk(data, \"bitshuffle-lz4\"), and "
        "in C++ with Frame::encoding");
  } else {
    largest_message_ = std::max({largest_message_, batch_weight_, bytes + kFramingBytes});
    entry.chunk = std::move(frame.chunk);
  }
  SetWeight(entry);
  return entry;
}

Batcher::Entry Batcher::Weigh(FrameError error) const {
  Entry entry{.frame = {.id = error.frame_id}, .error = std::move(error)};
  SetWeight(entry);
  return entry;
}

void Batcher::SetWeight(Entry& entry) const {
  const size_t chunk_bytes = entry.chunk.bytes.size();
  // A chunk is sent again after about its own size in results, which keeps batches bounded.
  entry.repeat = !waiting_.empty() && Repeats(entry.frame, entry.chunk, waiting_.back().chunk) &&
                 repeats_weight_ < std::max(batch_weight_, chunk_bytes);
  const size_t bytes = entry.repeat ? 0 : chunk_bytes;
  entry.cost = bytes + result_bytes_ + list_bytes_ + kBookkeepingBytes;
  // A writer has to copy what is not in the ring yet, and all writers should have their share.
  const size_t scale = Contains(ring_, entry.chunk.bytes) ? ring_scale_ : (ring_scale_ + 1) / 2;
  // The larger direction counts, so that cakes of small chunks also spread over the connections.
  // Lists are mostly far below their limit, and count only to keep several batches in flight.
  entry.weight =
      std::max({bytes / scale, result_bytes_ / ((ring_scale_ + 1) / 2), list_bytes_ / kListScale}) +
      kFramingBytes;
}

void Batcher::Add(Entry& entry) {
  waiting_weight_ += entry.weight;
  repeats_weight_ = entry.repeat ? repeats_weight_ + entry.weight : 0;
  waiting_.push_back(std::move(entry));
}

std::shared_ptr<Batch> Batcher::Pack() {
  auto batch = std::make_shared<Batch>();
  const bool local = waiting_.front().error.has_value();
  size_t& weight = batch->weight;
  do {
    Entry& next = waiting_.front();
    weight += next.weight;
    batch->cost += next.cost;
    batch->chunk_cost += next.cost - result_bytes_ - list_bytes_ - kBookkeepingBytes;
    batch->frames.push_back(next.frame);
    if (next.error) {
      batch->errors.push_back(*std::move(next.error));
    } else {
      batch->chunks.push_back(std::move(next.chunk));
    }
    waiting_.pop_front();
  } while (!waiting_.empty() && waiting_.front().error.has_value() == local &&
           (waiting_.front().repeat || weight + waiting_.front().weight <= batch_weight_));
  waiting_weight_ -= weight;
  return batch;
}

}  // namespace powderd::client::internal
