#include "kernels/cuda/decoder.h"

#include <utility>
#include <vector>

#include "kernels/base/status_macros.h"
#include "kernels/cuda/unpack_wide.h"

namespace powderd {
namespace {

size_t RecordBytes(size_t input_bytes) {
  return (input_bytes / kLeastRecordBytes + 1) * sizeof(BlockRecord);
}

// Kernels load from these buffers what they then ignore: the bytes around the frames, and the
// blocks of frames that have none. With zeros there, compute-sanitizer reports only the reads that
// matter.
absl::Status ReserveZeroed(DeviceBuffer& buffer, size_t bytes) {
  if (bytes <= buffer.size()) return absl::OkStatus();
  POWDERD_RETURN_IF_ERROR(buffer.Reserve(bytes));
  POWDERD_RETURN_IF_ERROR(Zero(buffer.data(), buffer.size(), cudaStreamPerThread));
  return CudaStatus(cudaStreamSynchronize(cudaStreamPerThread), "clearing memory");
}

}  // namespace

size_t Decoder::Bytes(const DeviceTraits& traits) {
  const size_t input = traits.batch_input_bytes;
  return input + RecordBytes(input) + input / 2;
}

absl::Status Decoder::Allocate(const DeviceTraits& traits, std::shared_ptr<Uplink> uplink) {
  uplink_ = std::move(uplink);
  POWDERD_ASSIGN_OR_RETURN(arrived_, NewEvent());
  // With room for the padding between chunks.
  const size_t input_bytes = traits.batch_input_bytes + Staging::kPageBytes * traits.batch_frames;
  POWDERD_RETURN_IF_ERROR(staging_.Allocate(input_bytes, traits.batch_frames));
  return Reserve(input_bytes, input_bytes, traits.batch_frames, input_bytes / 32);
}

absl::Status Decoder::Reserve(size_t input_bytes, size_t blocks_end, size_t frames, size_t starts) {
  POWDERD_RETURN_IF_ERROR(ReserveZeroed(input_, input_bytes + kInputPadding));
  POWDERD_RETURN_IF_ERROR(records_.Reserve(RecordBytes(blocks_end)));
  POWDERD_RETURN_IF_ERROR(table_.Reserve(frames * sizeof(FrameRef)));
  POWDERD_RETURN_IF_ERROR(ReserveZeroed(starts_, starts * sizeof(uint32_t)));
  return ReserveZeroed(parsed_, starts * sizeof(ParsedBlock));
}

absl::Status Decoder::ReserveUnpacking() {
  POWDERD_RETURN_IF_ERROR(ReserveZeroed(unpacked_, staging_.unpack_list().NeededBytes()));
  return packed_blocks_.Reserve(staging_.packed_blocks().size());
}

absl::Status Decoder::Stage(std::span<const Chunk> chunks, const Plan& plan, bool unpack,
                            std::span<absl::Status> statuses) {
  POWDERD_RETURN_IF_ERROR(
      staging_.Stage(chunks, plan.geometry.pixels, plan.pixel_type, unpack, statuses));
  // Most slots never need this memory, and one that cannot have it does without.
  if (staging_.packed_blocks().empty() || ReserveUnpacking().ok()) return absl::OkStatus();
  return Stage(chunks, plan, /*unpack=*/false, statuses);
}

absl::Status Decoder::Upload(std::span<uint8_t> counters, bool small, cudaStream_t stream) {
  const auto copy = [](const uint8_t* source, uint8_t* target, size_t bytes) {
    return Fetches::Fetch{source, target, static_cast<uint32_t>(bytes)};
  };
  const ByteSpan packed = staging_.packed_blocks();
  const Fetches::Fetch tables[] = {
      copy(nullptr, counters.data(), counters.size()),
      copy(staging_.table().data(), table_.data(), staging_.table().size()),
      copy(packed.data(), packed_blocks_.data(), packed.size())};
  std::vector<Fetches::Fetch> chunks;
  for (const Staging::Upload& upload : staging_.uploads()) {
    chunks.push_back(copy(upload.source, input_.data() + upload.offset, upload.bytes));
  }
  return uplink_->Send(tables, chunks, small, arrived_.get(), stream);
}

absl::StatusOr<RoundView> Decoder::Enqueue(std::span<uint8_t> counters, uint32_t* faults,
                                           bool small, cudaStream_t stream) {
  POWDERD_RETURN_IF_ERROR(Reserve(staging_.input_bytes(), staging_.blocks_end(), staging_.frames(),
                                  staging_.frames() * (staging_.layout().blocks + 1)));
  POWDERD_RETURN_IF_ERROR(Upload(counters, small, stream));
  POWDERD_RETURN_IF_ERROR(CheckLaunches());

  const RoundView round{.frame_count = static_cast<uint32_t>(staging_.frames()),
                        .blocks = staging_.layout().blocks,
                        .shuffled_bytes = static_cast<uint32_t>(staging_.layout().shuffled_bytes),
                        .input = input_.data(),
                        .unpacked = unpacked_.data(),
                        .frames = table_.data<FrameRef>(),
                        .starts = starts_.data<uint32_t>(),
                        .records = records_.data<BlockRecord>(),
                        .parsed = parsed_.data<ParsedBlock>(),
                        .faults = faults,
                        .any_dim = staging_.AnyDim()};
  if (staging_.blocks_end() != 0) {
    WalkBlocks(round, staging_.layout().tail_bytes, stream);
    POWDERD_RETURN_IF_ERROR(CheckLaunches());
    ParseBlocks(round, staging_.blocks_end(), stream);
  }
  const auto* packed = packed_blocks_.data<PackedBlock>();
  const size_t wide = staging_.unpack_list().wide_blocks();
  const size_t narrow = staging_.packed_blocks().size() / sizeof(PackedBlock) - wide;
  if (narrow != 0) UnpackBlocks(round, packed, narrow, stream);
  if (wide != 0) UnpackWideBlocks(round, packed + narrow, wide, stream);
  POWDERD_RETURN_IF_ERROR(CheckLaunches());
  return round;
}

}  // namespace powderd
