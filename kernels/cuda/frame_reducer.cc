#include "kernels/cuda/frame_reducer.h"

#include <algorithm>

#include "kernels/base/status_macros.h"
#include "kernels/cuda/tile.h"

namespace powderd {
namespace {

// Bins so long that their spill would pass this get fewer blocks.
constexpr size_t kMostSpillBytes = size_t{64} << 20;
constexpr size_t kAlignment = 256;

absl::Status EnqueueBins(const FramePass& pass, cudaStream_t stream) {
  const auto* marks_end = pass.Marks(pass.round.frame_count);
  POWDERD_RETURN_IF_ERROR(
      Zero(pass.queue_ends, (marks_end - pass.queue_ends) * sizeof *marks_end, stream));
  DecodeFrames(pass, stream);
  POWDERD_RETURN_IF_ERROR(CheckLaunches());
  ReduceBins(pass, stream);
  return CheckLaunches();
}

absl::Status EnqueueList(const FramePass& pass, ListKind kind, const ListTarget& target,
                         cudaStream_t stream) {
  (kind == kPeakList ? PickPeaks : PickPixels)(pass, stream);
  POWDERD_RETURN_IF_ERROR(CheckLaunches());
  WriteLists(pass, kind, target, stream);
  return CheckLaunches();
}

}  // namespace

size_t FrameReducer::LayOut(size_t frames, uint8_t* scratch, FramePass& pass) const {
  const Plan& plan = pass.reduction.plan;
  const uint32_t tile_pixels = kTileBytes / PixelBytes(plan.pixel_type);
  pass.padded_pixels = (plan.geometry.pixels + tile_pixels - 1) / tile_pixels * tile_pixels;
  size_t used = 0;
  const auto take = [&]<typename T>(T*& array, size_t count) {
    if (scratch != nullptr) array = reinterpret_cast<T*>(scratch + used);
    used += (count * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment;
  };
  take(pass.pixels, frames * pass.padded_pixels * PixelBytes(plan.pixel_type));
  take(pass.picked, frames * pass.words());
  take(pass.counts, frames * pass.units());
  take(pass.listed, frames * pass.ListLength());
  if (pass.reduction.average == Average::kMean) return used;

  take(pass.lit, frames * pass.words());
  take(pass.backgrounds, frames * plan.geometry.bins);
  take(pass.least_strong, frames * plan.geometry.bins);
  take(pass.queue, frames * plan.geometry.bins);
  take(pass.queue_ends, 2);  // Cleared together with what follows.
  take(pass.marks, frames * (pass.reduction.table.entries / 32));
  pass.blocks = std::clamp<size_t>(kMostSpillBytes / sizeof(Item) / pass.SpillItems(), 1,
                                   size_t{kBinBlocksPerMultiprocessor} * multiprocessors_);
  take(pass.spill, size_t{pass.blocks} * pass.SpillItems());
  return used;
}

absl::Status FrameReducer::ReserveScratch(size_t frames) {
  size_t bytes = 0;
  for (Work& work : work_) {
    FramePass pass{.round = {}, .reduction = *plans_[work.plan]};
    const size_t frame_bytes = LayOut(1, nullptr, pass) - LayOut(0, nullptr, pass);
    const size_t most = std::max<size_t>(most_bytes_ / frame_bytes, 1);
    // Passes of one size, so that the last is not a few frames.
    work.frames = (frames - 1) / ((frames - 1) / most + 1) + 1;
    bytes = std::max(bytes, LayOut(work.frames, nullptr, pass));
  }
  return scratch_.Reserve(bytes);
}

absl::Status FrameReducer::Prepare(std::span<const ReductionPlan* const> plans,
                                   const ResultLayout& layout, size_t frames) {
  plans_ = plans;
  work_.clear();
  for (size_t i = 0; i < plans.size(); ++i) {
    if (plans[i]->average != Average::kMean || plans[i]->plan.list_limits[kPixelList] != 0) {
      work_.push_back({i, 0});
    }
  }
  if (work_.empty()) return absl::OkStatus();
  POWDERD_RETURN_IF_ERROR(
      CudaStatus(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount,
                                        DeviceGuard::Current()),
                 "opening the GPU"));
  POWDERD_RETURN_IF_ERROR(host_lists_.Reserve(layout.list_bytes()));
  absl::Status status = ReserveScratch(frames);
  if (!absl::IsResourceExhausted(status)) return status;
  most_bytes_ = kSmallBytes;  // A full GPU takes more passes from now on.
  return ReserveScratch(frames);
}

absl::Status FrameReducer::Enqueue(const RoundView& round, const ResultLayout& layout,
                                   uint8_t* results, size_t first, cudaStream_t stream) {
  for (const auto [plan, most_frames] : work_) {
    for (size_t done = 0; done < round.frame_count; done += most_frames) {
      const size_t frame = first + done;
      FramePass pass{.round = round.Part(done, most_frames),
                     .reduction = *plans_[plan],
                     .invalid_pixels = layout.InvalidPixels(results, plan) + frame,
                     .rows = layout.Rows(results, plan, frame)};
      LayOut(pass.round.frame_count, scratch_.data(), pass);
      if (pass.reduction.average != Average::kMean) {
        POWDERD_RETURN_IF_ERROR(EnqueueBins(pass, stream));
      }
      // The peaks come first, while the frames are as the bins have had them.
      for (const ListKind kind : {kPeakList, kPixelList}) {
        if (pass.reduction.plan.list_limits[kind] == 0) continue;
        const ListTarget target{.found = layout.Found(results, plan, kind) + frame,
                                .entries = layout.List(host_lists(), plan, kind, frame),
                                .stride = layout.ListStride(plan, kind)};
        POWDERD_RETURN_IF_ERROR(EnqueueList(pass, kind, target, stream));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace powderd
