#include "kernels/cuda/cuda_slot.h"

#include <algorithm>
#include <cassert>
#include <chrono>
#include <utility>
#include <vector>

#include "kernels/base/status_macros.h"
#include "kernels/cuda/cuda_geometry.h"
#include "kernels/cuda/decoder.h"
#include "kernels/cuda/frame_reducer.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/mean_reducer.h"
#include "kernels/cuda/resources.h"
#include "kernels/exact/result_layout.h"

namespace powderd {
namespace {

// From this size on, a card can spare its slots more memory for speed. A smaller one needs it for
// geometries, and a slot never gives any back.
constexpr size_t kLargeCardBytes = size_t{30} << 30;
constexpr size_t kSmallBatchBytes = size_t{8} << 20;
constexpr std::chrono::microseconds kLoneFrameSpin(300);
// The host copies less than this in the time that it takes to start a download.
constexpr size_t kLeastDownloadBytes = size_t{64} << 10;

bool IsSmall(std::span<const Chunk> chunks, const Plan& plan) {
  if (chunks.size() > kSmallBatchFrames) return false;
  size_t bytes = 0;
  for (const Chunk& chunk : chunks) {
    bytes += std::max(chunk.size(), BatchWeight(chunk, plan.geometry.pixels, plan.pixel_type));
  }
  return bytes <= kSmallBatchBytes;
}

// A batch runs in several rounds if it has too many frames, or too much input, packed or unpacked.
class CudaSlot final : public Slot {
 public:
  explicit CudaSlot(int device) : device_(device) {}

  absl::Status Allocate(const DeviceTraits& traits, std::shared_ptr<Uplink> uplink) {
    const DeviceGuard guard(device_);
    POWDERD_ASSIGN_OR_RETURN(usual_stream_, NewStream());
    POWDERD_ASSIGN_OR_RETURN(urgent_stream_, NewStream(/*urgent=*/true));
    POWDERD_ASSIGN_OR_RETURN(done_, NewEvent());
    size_t free = 0;
    size_t total = 0;
    POWDERD_RETURN_IF_ERROR(CudaStatus(cudaMemGetInfo(&free, &total), "opening the GPU"));
    if (total >= kLargeCardBytes) {
      decoder_.staging().unpack_list().AllowLargeRounds();
      means_.AllowLargePasses();
      frames_.AllowLargePasses();
    }
    POWDERD_RETURN_IF_ERROR(decoder_.Allocate(traits, std::move(uplink)));
    POWDERD_RETURN_IF_ERROR(means_.Allocate(stream()));
    // With room for the counters before the patterns.
    const size_t result_bytes = traits.batch_result_bytes + 64 * traits.batch_frames;
    POWDERD_RETURN_IF_ERROR(results_.Reserve(result_bytes));
    return host_results_.Reserve(result_bytes);
  }

  absl::StatusOr<BatchView> Run(std::span<const std::shared_ptr<const Integrator>> integrators,
                                std::span<const Chunk> chunks,
                                std::span<const Destination> destinations) override {
    const DeviceGuard guard(device_);
    lone_ = chunks.size() == 1;
    mean_plans_.clear();
    reductions_.clear();
    plans_.clear();
    for (const auto& integrator : integrators) {
      const auto& cuda = static_cast<const CudaIntegrator&>(*integrator);
      assert(cuda.device == device_ && "a geometry was used on the wrong device");
      mean_plans_.push_back(cuda.reduction.average == Average::kMean ? &cuda.mean : nullptr);
      reductions_.push_back(&cuda.reduction);
      plans_.push_back(&cuda.reduction.plan);
    }
    small_ = IsSmall(chunks, *plans_.front());
    const ResultLayout layout(plans_, chunks.size());
    size_t copies = 0;
    for (const Destination& destination : destinations) copies += destination.arrays.size();
    destinations_ = destinations.first(
        layout.bytes() >= copies * kLeastDownloadBytes ? destinations.size() : 0);
    statuses_.resize(chunks.size());
    POWDERD_RETURN_IF_ERROR(results_.Reserve(layout.bytes()));
    POWDERD_RETURN_IF_ERROR(host_results_.Reserve(HostBytes(layout)));
    POWDERD_RETURN_IF_ERROR(means_.Prepare(mean_plans_, chunks.size(), stream()));
    POWDERD_RETURN_IF_ERROR(frames_.Prepare(reductions_, layout, chunks.size()));

    staging_time_ = {};
    host_decoded_frames_ = 0;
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
      const size_t frames = std::min(MeanReducer::kRoundFrames, chunks.size() - first);
      POWDERD_RETURN_IF_ERROR(decoder_.Stage(chunks.subspan(first, frames), *plans_.front(), unpack,
                                             std::span(statuses_).subspan(first)));
      staging_time_ += std::chrono::steady_clock::now() - start;
      // Wait whatever happened: the caller may free the chunks as soon as this returns.
      absl::Status status = EnqueueRound(layout, first, std::exchange(counter_bytes, 0));
      first += decoder_.staging().frames();
      host_decoded_frames_ += decoder_.staging().host_decoded_frames();
      if (status.ok() && is_whole && first == chunks.size()) status = Download(layout);
      status.Update(Wait());
      POWDERD_RETURN_IF_ERROR(status);
    }
    return absl::OkStatus();
  }

  // Enqueues the frames that are staged, which start at frame `first` of the batch.
  absl::Status EnqueueRound(const ResultLayout& layout, size_t first, size_t counter_bytes) {
    POWDERD_ASSIGN_OR_RETURN(
        const RoundView round,
        decoder_.Enqueue({results_.data(), counter_bytes},
                         ResultLayout::FrameWords(results_.data()) + first, small_, stream()));
    POWDERD_RETURN_IF_ERROR(means_.Enqueue(round, layout, results_.data(), first, stream()));
    return frames_.Enqueue(round, layout, results_.data(), first, stream());
  }

  // Has the host decode the frames that the GPU declined to unpack, which have added to no sum.
  absl::Status RunDeclined(const ResultLayout& layout, std::span<const Chunk> chunks) {
    const uint32_t* faults = ResultLayout::FrameWords(host_results_.data());
    if (std::count(faults, faults + chunks.size(), kDeclined) == 0) return absl::OkStatus();
    for (size_t first = 0, end = 0; first < chunks.size(); first = ++end) {
      while (end < chunks.size() && faults[end] == kDeclined) ++end;
      if (end == first) continue;
      POWDERD_RETURN_IF_ERROR(Zero(ResultLayout::FrameWords(results_.data()) + first,
                                   (end - first) * sizeof *faults, stream()));
      POWDERD_RETURN_IF_ERROR(RunRounds(layout, chunks.first(end), first, /*unpack=*/false));
    }
    absl::Status status = Download(layout);
    status.Update(Wait());
    return status;
  }

  size_t HostBytes(const ResultLayout& layout) const {
    return destinations_.empty() ? layout.bytes() : layout.counter_bytes();
  }

  absl::Status Download(const ResultLayout& layout) {
    const auto copy = [this](uint8_t* target, const uint8_t* source, size_t bytes) {
      return Copy(target, source, bytes, cudaMemcpyDeviceToHost, stream());
    };
    size_t first = 0;
    for (const Destination& destination : destinations_) {
      auto target = destination.arrays.begin();
      for (size_t i = 0; i < plans_.size(); ++i) {
        const PatternRows rows = layout.Rows(results_.data(), i, first);
        for (size_t output = 0; output < plans_[i]->output_count; ++output) {
          POWDERD_RETURN_IF_ERROR(copy(*target++, rows.first + output * rows.stride,
                                       destination.frames * layout.RowBytes(i)));
        }
      }
      first += destination.frames;
    }
    return copy(host_results_.data(), results_.data(), HostBytes(layout));
  }

  BatchView Collect(const ResultLayout& layout, std::span<const Chunk> chunks) {
    const uint32_t* faults = ResultLayout::FrameWords(host_results_.data());
    for (size_t i = 0; i < chunks.size(); ++i) {
      if (faults[i] == 0) continue;
      statuses_[i] = faults[i] == kBadFraming
                         ? decoder_.staging().ExplainFraming(chunks[i])
                         : BlockError(FaultyBlock(faults[i]), FaultOf(faults[i]));
    }
    return BatchView{statuses_,
                     layout.View(host_results_.data(), frames_.host_lists(), destinations_.empty()),
                     staging_time_.count(), host_decoded_frames_};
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
  Event done_;
  Decoder decoder_;
  MeanReducer means_;
  FrameReducer frames_;
  DeviceBuffer results_;
  PinnedBuffer host_results_;
  // The batch that is running:
  bool small_ = false;
  bool lone_ = false;
  size_t host_decoded_frames_ = 0;
  std::chrono::duration<double> staging_time_{0};
  std::span<const Destination> destinations_;  // Empty unless the patterns go straight there.
  std::vector<const GpuPlan*> mean_plans_;
  std::vector<const ReductionPlan*> reductions_;
  std::vector<const Plan*> plans_;
  std::vector<absl::Status> statuses_;
};

}  // namespace

size_t CudaSlotBytes(const DeviceTraits& traits) {
  return Decoder::Bytes(traits) + MeanReducer::kBytes + traits.batch_result_bytes;
}

absl::StatusOr<std::unique_ptr<Slot>> NewCudaSlot(int device, const DeviceTraits& traits,
                                                  std::shared_ptr<Uplink> uplink) {
  auto slot = std::make_unique<CudaSlot>(device);
  POWDERD_RETURN_IF_ERROR(slot->Allocate(traits, std::move(uplink)));
  return slot;
}

}  // namespace powderd
