#include "kernels/cuda/mean_reducer.h"

#include <algorithm>

#include "kernels/base/status_macros.h"
#include "kernels/cuda/tile.h"

namespace powderd {
namespace {

size_t SumBytes(const GpuPlan& gpu) { return gpu.plan.frame_words * sizeof(int64_t); }

bool CanShareTiles(const GpuPlan& a, const GpuPlan& b) {
  return a.stream_mask == b.stream_mask && a.plan.rule.ordinary_bits == b.plan.rule.ordinary_bits &&
         a.plan.rule.Invalid(int64_t{0}) == b.plan.rule.Invalid(int64_t{0});
}

Stacks StacksOf(const Plan& plan, size_t frames, uint8_t* frames_left) {
  const uint32_t tile_pixels = kTileBytes / PixelBytes(plan.pixel_type);
  return {.tiles = (plan.geometry.pixels - 1) / tile_pixels + 1,
          .per_tile = static_cast<uint32_t>((frames + kFramesTogether - 1) / kFramesTogether),
          .frames_left = frames_left};
}

// Whole stacks, since the kernels take as long over a part of one.
size_t FramesThatFit(size_t bytes, size_t frame_bytes) {
  return std::max<size_t>(bytes / frame_bytes / kFramesTogether, 1) * kFramesTogether;
}

}  // namespace

absl::Status MeanReducer::Reserve(size_t bytes, cudaStream_t stream) {
  if (bytes <= sums_.size()) return absl::OkStatus();
  POWDERD_RETURN_IF_ERROR(sums_.Reserve(bytes));
  POWDERD_RETURN_IF_ERROR(Zero(sums_.data(), sums_.size(), stream));
  // The next to use them may be another stream.
  return CudaStatus(cudaStreamSynchronize(stream), "clearing memory");
}

void MeanReducer::AddToGroup(size_t plan) {
  const size_t bytes = SumBytes(*plans_[plan]);
  auto group = std::ranges::find_if(groups_, [&](const Group& other) {
    return other.plans.size() < PlanGroup::kMostMembers &&
           (other.frame_bytes + bytes) * kFramesTogether <= kBytes &&
           CanShareTiles(*plans_[other.plans.front()], *plans_[plan]);
  });
  if (group == groups_.end()) group = groups_.emplace(group);
  group->plans.push_back(plan);
  group->frame_bytes += bytes;
}

size_t MeanReducer::NeededBytes(size_t frames) const {
  size_t bytes = 0;
  for (const Group& group : groups_) {
    const size_t pass =
        std::min({frames, kRoundFrames, FramesThatFit(most_bytes_, group.frame_bytes)});
    bytes = std::max(bytes, pass * group.frame_bytes);
  }
  return bytes;
}

absl::Status MeanReducer::Prepare(std::span<const GpuPlan* const> plans, size_t frames,
                                  cudaStream_t stream) {
  plans_ = plans;
  groups_.clear();
  for (size_t i = 0; i < plans.size(); ++i) {
    if (plans[i] != nullptr) AddToGroup(i);
  }
  if (groups_.empty()) return absl::OkStatus();
  absl::Status status = Reserve(NeededBytes(frames), stream);
  if (absl::IsResourceExhausted(status)) {
    most_bytes_ = kBytes;  // A full GPU takes more passes from now on.
    status = Reserve(NeededBytes(frames), stream);
  }
  POWDERD_RETURN_IF_ERROR(status);
  // For the longest round, so that it need not grow with the batches.
  const Plan& any_plan = plans[groups_.front().plans.front()]->plan;
  return frames_left_.Reserve(StacksOf(any_plan, kRoundFrames, nullptr).count());
}

absl::Status MeanReducer::Enqueue(const RoundView& round, const ResultLayout& layout,
                                  uint8_t* results, size_t first, cudaStream_t stream) {
  for (const Group& group : groups_) {
    const size_t most_frames = FramesThatFit(most_bytes_, group.frame_bytes);
    for (size_t done = 0; done < round.frame_count; done += most_frames) {
      const RoundView part = round.Part(done, most_frames);
      PlanGroup pass;
      auto* sums = sums_.data<int64_t>();
      for (const size_t i : group.plans) {
        pass.members[pass.count++] = {*plans_[i], sums,
                                      layout.InvalidPixels(results, i) + first + done,
                                      layout.Rows(results, i, first + done)};
        sums += size_t{part.frame_count} * plans_[i]->plan.frame_words;
      }
      SumFrames(part, pass,
                StacksOf(pass.members[0].gpu.plan, part.frame_count, frames_left_.data()), stream);
      FinishFrames(part, pass, stream);
    }
  }
  absl::Status status = CheckLaunches();
  if (!status.ok()) sums_ = DeviceBuffer();  // They may not be zero any more.
  return status;
}

}  // namespace powderd
