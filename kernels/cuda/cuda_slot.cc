#include "kernels/cuda/cuda_slot.h"

#include <algorithm>
#include <cassert>
#include <chrono>
#include <utility>
#include <vector>

#include "kernels/base/status_macros.h"
#include "kernels/cuda/cuda_geometry.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/resources.h"
#include "kernels/cuda/staging.h"
#include "kernels/cuda/tile.h"
#include "kernels/exact/result_layout.h"

namespace powderd {
namespace {

// A batch runs in several rounds if its frames' sums, or its input once decoded, are too large.
constexpr size_t kRoundSumBytes = size_t{64} << 20;
constexpr size_t kRoundFrames = 1024;

constexpr size_t kSmallBatchBytes = size_t{8} << 20;
constexpr std::chrono::microseconds kLoneFrameSpin(300);

bool IsSmall(std::span<const Chunk> chunks, const Plan& plan) {
  if (chunks.size() > kSmallBatchFrames) return false;
  size_t bytes = 0;
  for (const Chunk& chunk : chunks) {
    bytes += std::max(chunk.size(), BatchWeight(chunk, plan.geometry.pixels, plan.pixel_type));
  }
  return bytes <= kSmallBatchBytes;
}

size_t RecordBytes(size_t input_bytes) {
  return (input_bytes / kLeastRecordBytes + 1) * sizeof(BlockRecord);
}

class CudaSlot final : public Slot {
 public:
  explicit CudaSlot(int device) : device_(device) {}

  absl::Status Allocate(const DeviceTraits& traits) {
    const DeviceGuard guard(device_);
    POWDERD_ASSIGN_OR_RETURN(usual_stream_, NewStream());
    POWDERD_ASSIGN_OR_RETURN(urgent_stream_, NewStream(/*urgent=*/true));
    int reads_pinned = 0;
    POWDERD_RETURN_IF_ERROR(
        CudaStatus(cudaDeviceGetAttribute(&reads_pinned,
                                          cudaDevAttrCanUseHostPointerForRegisteredMem, device_),
                   "opening the GPU"));
    can_fetch_ = reads_pinned != 0;
    POWDERD_ASSIGN_OR_RETURN(done_, NewEvent());
    // With room for the padding between chunks, and for the counters before the patterns.
    const size_t input_bytes = traits.batch_input_bytes + Staging::kPageBytes * traits.batch_frames;
    const size_t result_bytes = traits.batch_result_bytes + 64 * traits.batch_frames;
    POWDERD_RETURN_IF_ERROR(staging_.Allocate(input_bytes));
    POWDERD_RETURN_IF_ERROR(ReserveInput(input_bytes, input_bytes, input_bytes / 8));
    POWDERD_RETURN_IF_ERROR(ReserveSums(kRoundSumBytes));
    POWDERD_RETURN_IF_ERROR(results_.Reserve(result_bytes));
    POWDERD_RETURN_IF_ERROR(host_results_.Reserve(result_bytes));
    return Wait();
  }

  absl::StatusOr<BatchView> Run(std::span<const std::shared_ptr<const Integrator>> integrators,
                                std::span<const Chunk> chunks) override {
    const DeviceGuard guard(device_);
    lone_ = chunks.size() == 1;
    gpu_plans_.clear();
    plans_.clear();
    size_t sum_bytes = 0;
    for (const auto& integrator : integrators) {
      const auto& cuda = static_cast<const CudaIntegrator&>(*integrator);
      assert(cuda.device == device_ && "a geometry was used on the wrong device");
      gpu_plans_.push_back(&cuda.plan);
      plans_.push_back(&cuda.plan.plan);
      sum_bytes = std::max(sum_bytes, cuda.plan.plan.frame_words * sizeof(int64_t));
    }
    small_ = IsSmall(chunks, *plans_.front());
    const ResultLayout layout(plans_, chunks.size());
    statuses_.resize(chunks.size());
    POWDERD_RETURN_IF_ERROR(results_.Reserve(layout.bytes()));
    POWDERD_RETURN_IF_ERROR(host_results_.Reserve(layout.bytes()));
    // Whole groups of frames, since the kernel takes as long over a part of one.
    round_frames_ =
        std::clamp<size_t>(kRoundSumBytes / sum_bytes / kFramesTogether * kFramesTogether,
                           kFramesTogether, kRoundFrames);
    POWDERD_RETURN_IF_ERROR(ReserveSums(std::min(round_frames_, chunks.size()) * sum_bytes));

    staging_time_ = {};
    unpacked_frames_ = 0;
    POWDERD_RETURN_IF_ERROR(RunRounds(layout, chunks, 0, /*unpack=*/true));
    POWDERD_RETURN_IF_ERROR(RunDeclined(layout, chunks));
    return Collect(layout, chunks);
  }

 private:
  cudaStream_t stream() const { return (small_ ? urgent_stream_ : usual_stream_).get(); }

  // Runs the frames from `first` to the end of `chunks`. Unless they are being run again, with no
  // unpacking, they are the whole batch.
  absl::Status RunRounds(const ResultLayout& layout, std::span<const Chunk> chunks, size_t first,
                         bool unpack) {
    const bool is_whole = unpack;
    size_t counter_bytes = is_whole ? layout.counter_bytes() : 0;
    while (first < chunks.size()) {
      const auto start = std::chrono::steady_clock::now();
      POWDERD_RETURN_IF_ERROR(
          staging_.Stage(chunks.subspan(first, std::min(round_frames_, chunks.size() - first)),
                         plans_.front()->geometry.pixels, plans_.front()->pixel_type, unpack,
                         std::span(statuses_).subspan(first)));
      staging_time_ += std::chrono::steady_clock::now() - start;
      // Most slots never need this memory, and one that cannot have it does without.
      if (!staging_.packed_blocks().empty() && !unpacked_.Reserve(UnpackList::kMostBytes).ok()) {
        unpack = false;
        continue;
      }
      // Wait whatever happened: the caller may free the chunks as soon as this returns.
      absl::Status status = EnqueueRound(layout, first, std::exchange(counter_bytes, 0));
      first += staging_.frames();
      unpacked_frames_ += staging_.packed_frames();
      if (status.ok() && is_whole && first == chunks.size()) status = Download(layout);
      status.Update(Wait());
      POWDERD_RETURN_IF_ERROR(status);
    }
    return absl::OkStatus();
  }

  // Has the host decode the frames that the GPU declined to unpack, which have added to no sum.
  absl::Status RunDeclined(const ResultLayout& layout, std::span<const Chunk> chunks) {
    const uint32_t* faults = ResultLayout::FrameWords(host_results_.data());
    const size_t declined = std::count(faults, faults + chunks.size(), kDeclined);
    if (declined == 0) return absl::OkStatus();
    unpacked_frames_ -= declined;
    for (size_t first = 0, end = 0; first < chunks.size(); first = ++end) {
      while (end < chunks.size() && faults[end] == kDeclined) ++end;
      if (end == first) continue;
      POWDERD_RETURN_IF_ERROR(
          Zero(ResultLayout::FrameWords(results_.data()) + first, (end - first) * sizeof *faults));
      POWDERD_RETURN_IF_ERROR(RunRounds(layout, chunks.first(end), first, /*unpack=*/false));
    }
    POWDERD_RETURN_IF_ERROR(Download(layout));
    return Wait();
  }

  absl::Status Download(const ResultLayout& layout) {
    return Copy(host_results_.data(), results_.data(), layout.bytes(), cudaMemcpyDeviceToHost);
  }

  BatchView Collect(const ResultLayout& layout, std::span<const Chunk> chunks) {
    const uint32_t* faults = ResultLayout::FrameWords(host_results_.data());
    for (size_t i = 0; i < chunks.size(); ++i) {
      if (faults[i] == 0) continue;
      statuses_[i] = faults[i] == kBadFraming
                         ? staging_.ExplainFraming(chunks[i])
                         : BlockError(FaultyBlock(faults[i]), FaultOf(faults[i]));
    }
    return BatchView{statuses_, layout.View(host_results_.data()), staging_time_.count(),
                     unpacked_frames_};
  }

  absl::Status ReserveInput(size_t input_bytes, size_t blocks_end, size_t table_bytes) {
    POWDERD_RETURN_IF_ERROR(input_.Reserve(input_bytes + kInputPadding));
    POWDERD_RETURN_IF_ERROR(records_.Reserve(RecordBytes(blocks_end)));
    POWDERD_RETURN_IF_ERROR(table_.Reserve(table_bytes));
    return parsed_.Reserve(table_bytes / sizeof(uint32_t) * sizeof(ParsedBlock));
  }

  absl::Status ReserveSums(size_t bytes) {
    if (bytes <= sums_.size()) return absl::OkStatus();
    POWDERD_RETURN_IF_ERROR(sums_.Reserve(bytes));
    POWDERD_RETURN_IF_ERROR(Zero(sums_.data(), sums_.size()));
    return Wait();  // The next to use them may be the other stream.
  }

  absl::Status Zero(void* memory, size_t bytes) {
    return CudaStatus(cudaMemsetAsync(memory, 0, bytes, stream()), "clearing memory");
  }

  absl::Status Copy(uint8_t* target, const uint8_t* source, size_t bytes, cudaMemcpyKind kind) {
    return CudaStatus(cudaMemcpyAsync(target, source, bytes, kind, stream()), "copying a batch");
  }

  // Uploads what is staged, and zeroes the first `counter_bytes` of the results.
  absl::Status Upload(size_t counter_bytes) {
    const ByteSpan table = staging_.table();
    const ByteSpan packed = staging_.packed_blocks();
    if (small_ && can_fetch_) {
      Fetches fetches;
      const auto add = [&fetches](const uint8_t* source, uint8_t* target, size_t bytes) {
        fetches.each[fetches.count++] = {source, target, static_cast<uint32_t>(bytes)};
      };
      add(nullptr, results_.data(), counter_bytes);
      add(table.data(), table_.data(), table.size());
      if (!packed.empty()) add(packed.data(), packed_blocks_.data(), packed.size());
      for (const Staging::Upload& upload : staging_.uploads()) {
        add(upload.source, input_.data() + upload.offset, upload.bytes);
      }
      FetchAll(fetches, stream());
      return absl::OkStatus();
    }
    if (counter_bytes != 0) POWDERD_RETURN_IF_ERROR(Zero(results_.data(), counter_bytes));
    POWDERD_RETURN_IF_ERROR(
        Copy(table_.data(), table.data(), table.size(), cudaMemcpyHostToDevice));
    if (!packed.empty()) {
      POWDERD_RETURN_IF_ERROR(
          Copy(packed_blocks_.data(), packed.data(), packed.size(), cudaMemcpyHostToDevice));
    }
    for (const Staging::Upload& upload : staging_.uploads()) {
      POWDERD_RETURN_IF_ERROR(
          Copy(input_.data() + upload.offset, upload.source, upload.bytes, cudaMemcpyHostToDevice));
    }
    return absl::OkStatus();
  }

  // Enqueues the frames that are staged, which start at frame `first` of the batch.
  absl::Status EnqueueRound(const ResultLayout& layout, size_t first, size_t counter_bytes) {
    POWDERD_RETURN_IF_ERROR(
        ReserveInput(staging_.input_bytes(), staging_.blocks_end(), staging_.table_bytes()));
    POWDERD_RETURN_IF_ERROR(packed_blocks_.Reserve(staging_.packed_blocks().size()));
    POWDERD_RETURN_IF_ERROR(Upload(counter_bytes));

    const RoundView round{
        .frame_count = static_cast<uint32_t>(staging_.frames()),
        .blocks = staging_.layout().blocks,
        .shuffled_bytes = static_cast<uint32_t>(staging_.layout().shuffled_bytes),
        .input = input_.data(),
        .unpacked = unpacked_.data(),
        .frames = table_.data<FrameRef>(),
        .starts = reinterpret_cast<uint32_t*>(table_.data() + staging_.starts_offset()),
        .records = records_.data<BlockRecord>(),
        .parsed = parsed_.data<ParsedBlock>(),
        .faults = ResultLayout::FrameWords(results_.data()) + first};
    if (staging_.leaves_walk()) WalkBlocks(round, staging_.layout().tail_bytes, stream());
    if (staging_.blocks_end() != 0) ParseBlocks(round, staging_.blocks_end(), stream());
    if (const size_t count = staging_.packed_blocks().size() / sizeof(PackedBlock); count != 0) {
      UnpackBlocks(round, packed_blocks_.data<PackedBlock>(), count, stream());
    }
    for (size_t i = 0; i < plans_.size(); ++i) {
      uint32_t* invalid_pixels = layout.InvalidPixels(results_.data(), i) + first;
      SumFrames(round, *gpu_plans_[i], sums_.data<int64_t>(), invalid_pixels, stream());
      FinishFrames(round, *plans_[i], sums_.data<int64_t>(), invalid_pixels,
                   layout.Rows(results_.data(), i, first), stream());
    }
    absl::Status status = CudaStatus(cudaGetLastError(), "launching a kernel");
    if (!status.ok()) sums_ = DeviceBuffer();  // They may not be zero any more.
    return status;
  }

  absl::Status Wait() {
    POWDERD_RETURN_IF_ERROR(CudaStatus(cudaEventRecord(done_.get(), stream()), "running a batch"));
    // Waking a thread takes about as long as a lone frame does.
    const auto deadline = std::chrono::steady_clock::now() + kLoneFrameSpin;
    while (lone_ && cudaEventQuery(done_.get()) == cudaErrorNotReady &&
           std::chrono::steady_clock::now() < deadline) {
    }
    return CudaStatus(cudaEventSynchronize(done_.get()), "running a batch");
  }

  const int device_;
  Stream usual_stream_;
  Stream urgent_stream_;
  bool can_fetch_ = false;
  // The batch that is running:
  bool small_ = false;
  bool lone_ = false;
  size_t round_frames_ = 0;
  size_t unpacked_frames_ = 0;
  std::chrono::duration<double> staging_time_{0};
  Event done_;
  Staging staging_;
  DeviceBuffer input_;
  DeviceBuffer table_;
  DeviceBuffer records_;
  DeviceBuffer parsed_;
  DeviceBuffer packed_blocks_;
  DeviceBuffer unpacked_;
  DeviceBuffer sums_;  // All zero between rounds.
  DeviceBuffer results_;
  PinnedBuffer host_results_;
  std::vector<const GpuPlan*> gpu_plans_;
  std::vector<const Plan*> plans_;
  std::vector<absl::Status> statuses_;
};

}  // namespace

size_t CudaSlotBytes(const DeviceTraits& traits) {
  const size_t input = traits.batch_input_bytes;
  return input + RecordBytes(input) + input / 2 + kRoundSumBytes + traits.batch_result_bytes;
}

absl::StatusOr<std::unique_ptr<Slot>> NewCudaSlot(int device, const DeviceTraits& traits) {
  auto slot = std::make_unique<CudaSlot>(device);
  POWDERD_RETURN_IF_ERROR(slot->Allocate(traits));
  return slot;
}

}  // namespace powderd
