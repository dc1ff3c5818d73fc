#include "server/engine/batch_runner.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"
#include "server/engine/out_of_memory.h"

namespace powderd::server {
namespace {

// Whether the frame goes to the device.
bool Acceptable(const Frame& frame) {
  return frame.unsupported == nullptr && frame.misplaced == nullptr && frame.chunk.monitor > 0 &&
         std::isfinite(frame.chunk.monitor);
}

FrameError MakeError(const Job& job, size_t index, FrameFault fault, absl::string_view reason) {
  std::string message = absl::StrCat("frame ", job.frames[index].id, ": ", reason);
  message.resize(std::min(message.size(), kMaxFrameErrorBytes));
  return {static_cast<uint32_t>(index), fault, std::move(message)};
}

template <typename T>
void FillWithNan(std::span<uint8_t> bytes) {
  constexpr T kNan = std::numeric_limits<T>::quiet_NaN();
  for (size_t i = 0; i < bytes.size(); i += sizeof(T)) std::memcpy(&bytes[i], &kNan, sizeof(T));
}

void BlankRow(Job& job, size_t index) {
  const StreamPlan& plan = *job.plan;
  for (size_t g = 0; g < plan.row_bytes.size(); ++g) {
    job.results.patterns[g].invalid_pixels[index] = 0;
    for (Lists& lists : job.results.patterns[g].lists) {
      if (lists.found.empty()) continue;
      lists.found[index] = 0;
      (*lists.entries)[index] = {};
    }
    for (const std::span<uint8_t> array : job.results.patterns[g].arrays) {
      const auto row = array.subspan(index * plan.row_bytes[g], plan.row_bytes[g]);
      if (plan.options.float_type == FloatType::kFloat32) {
        FillWithNan<float>(row);
      } else {
        FillWithNan<double>(row);
      }
    }
  }
}

// Answers a frame that is not acceptable.
FrameError Refuse(Job& job, size_t index) {
  BlankRow(job, index);
  const Frame& frame = job.frames[index];
  if (frame.unsupported != nullptr) {
    return MakeError(job, index, FrameFault::kUnsupported, frame.unsupported);
  }
  if (frame.misplaced != nullptr) {
    return MakeError(job, index, FrameFault::kBadChunk, frame.misplaced);
  }
  return MakeError(
      job, index, FrameFault::kBadMonitor,
      absl::StrCat("the monitor is ", frame.chunk.monitor, ", but must be positive and finite"));
}

void CopyRows(const BatchView& view, size_t from, Job& job, size_t to, size_t rows) {
  for (size_t g = 0; g < view.patterns.size(); ++g) {
    const PatternsView& source = view.patterns[g];
    Patterns& target = job.results.patterns[g];
    const size_t row_bytes = job.plan->row_bytes[g];
    for (size_t i = 0; i < source.arrays.size(); ++i) {
      std::memcpy(&target.arrays[i][to * row_bytes], &source.arrays[i][from * row_bytes],
                  rows * row_bytes);
    }
    std::copy_n(&source.invalid_pixels[from], rows, &target.invalid_pixels[to]);
    for (size_t kind = 0; kind < kListKinds; ++kind) {
      const ListsView& lists = source.lists[kind];
      for (size_t i = 0; i < rows && !lists.found.empty(); ++i) {
        const uint32_t found = target.lists[kind].found[to + i] = lists.found[from + i];
        const uint8_t* entries = lists.entries + (from + i) * lists.stride;
        (*target.lists[kind].entries)[to + i].assign(
            entries, entries + std::min(found, job.plan->ListLimit(g, kind)) * EntryBytes(kind));
      }
    }
  }
}

// Empty unless every frame goes to the device, and has its rows in a result room.
std::vector<Destination> DestinationsOf(std::span<const Piece> batch) {
  std::vector<Destination> destinations;
  for (const Piece& piece : batch) {
    const Job& job = *piece.job;
    if (job.results.storage != nullptr || !std::ranges::all_of(piece.frames(), Acceptable))
      return {};
    Destination& destination = destinations.emplace_back();
    destination.frames = piece.load.frames;
    for (size_t g = 0; g < job.results.patterns.size(); ++g) {
      for (const std::span<uint8_t> array : job.results.patterns[g].arrays) {
        destination.arrays.push_back(&array[piece.first * job.plan->row_bytes[g]]);
      }
    }
  }
  return destinations;
}

// Adds the stream's mask to a good frame's invalid pixels, and returns whether any pixel is left.
bool CountInvalid(Job& job, size_t index) {
  const StreamPlan& plan = *job.plan;
  bool any_valid = false;
  for (size_t g = 0; g < plan.unmasked_pixels.size(); ++g) {
    uint32_t& invalid = job.results.patterns[g].invalid_pixels[index];
    invalid += plan.stream_masked_pixels[g];
    any_valid = any_valid || invalid < plan.unmasked_pixels[g];
  }
  return any_valid;
}

// Counts what a piece has asked for besides the mean, and returns the bytes of its lists.
size_t CountReductions(const Piece& piece, size_t good_frames, Stats& stats) {
  const StreamPlan& plan = *piece.job->plan;
  size_t list_bytes = 0;
  for (size_t g = 0; g < plan.options.reductions.size(); ++g) {
    const Reduction& reduction = plan.options.reductions[g];
    const std::array<bool, kReductionNames.size()> asked = {
        reduction.sigma_clip.has_value(), reduction.quantiles.has_value(),
        reduction.pixels.has_value(), reduction.peaks.has_value()};
    for (size_t i = 0; i < asked.size(); ++i) {
      if (asked[i]) stats.reduced_frames[i] += good_frames;
    }
    for (size_t kind = 0; kind < kListKinds; ++kind) {
      const Lists& lists = piece.job->results.patterns[g].lists[kind];
      if (lists.found.empty()) continue;
      for (size_t i = piece.first; i < piece.first + piece.load.frames; ++i) {
        list_bytes += (*lists.entries)[i].size();
        if (lists.found[i] > plan.ListLimit(g, kind)) ++stats.cut_lists;
      }
    }
  }
  return list_bytes;
}

}  // namespace

BatchRunner::BatchRunner(size_t device, std::unique_ptr<Slot> slot, Stats& stats, DeviceCheck check,
                         std::function<bool()> free_memory)
    : device_(device),
      slot_(std::move(slot)),
      stats_(stats),
      check_(std::move(check)),
      free_memory_(std::move(free_memory)) {}

void BatchRunner::Run(std::span<const Piece> batch) {
  const absl::Status status = IntegrateMakingRoom(batch);
  if (!absl::IsResourceExhausted(status) || batch.size() == 1) {
    Report(batch, status);
    return;
  }
  // The pieces may be those of several streams. Only one that does not fit alone is to fail.
  for (size_t i = 0; i < batch.size(); ++i) {
    const std::span<const Piece> alone = batch.subspan(i, 1);
    Report(alone, IntegrateMakingRoom(alone));
  }
}

void BatchRunner::RenewSlot(Device& device) {
  auto slot = CatchOutOfMemory([&] { return device.NewSlot(); });
  if (slot.ok()) slot_ = *std::move(slot);
}

absl::Status BatchRunner::IntegrateMakingRoom(std::span<const Piece> batch) {
  while (true) {
    absl::Status status = CatchOutOfMemory([&] { return Integrate(batch); });
    if (!absl::IsResourceExhausted(status) || !free_memory_()) return status;
  }
}

absl::Status BatchRunner::Integrate(std::span<const Piece> batch) {
  const Clock::time_point start = Clock::now();
  chunks_.clear();
  for (const Piece& piece : batch) {
    stats_.AddLatency(Stage::kWait, start - piece.job->results.received);
    for (const Frame& frame : piece.frames()) {
      if (Acceptable(frame)) chunks_.push_back(frame.chunk);
    }
  }
  BatchView view;
  if (!chunks_.empty()) {
    POWDERD_ASSIGN_OR_RETURN(view, slot_->Run(batch.front().job->plan->integrators[device_],
                                              chunks_, DestinationsOf(batch)));
  }
  const Clock::time_point ran = Clock::now();

  errors_.assign(batch.size(), {});
  size_t row = 0;
  for (size_t i = 0; i < batch.size(); ++i) row = CopyOut(batch[i], view, row, errors_[i]);

  const Clock::time_point copied = Clock::now();
  const auto staging = std::chrono::duration_cast<Clock::duration>(
      std::chrono::duration<double>(view.staging_seconds));
  stats_.AddLatency(Stage::kStaging, staging);
  stats_.AddLatency(Stage::kDevice, ran - start - staging);
  stats_.AddLatency(Stage::kCopy, copied - ran);
  stats_.devices[device_].host_decoded_frames += view.host_decoded_frames;
  Count(batch, copied);
  return absl::OkStatus();
}

size_t BatchRunner::CopyOut(const Piece& piece, const BatchView& view, size_t row,
                            std::vector<FrameError>& errors) const {
  Job& job = *piece.job;
  const size_t end = piece.first + piece.load.frames;
  for (size_t index = piece.first; index < end;) {
    size_t rows = 0;
    while (index + rows < end && Acceptable(job.frames[index + rows])) ++rows;
    if (rows == 0) {
      errors.push_back(Refuse(job, index++));
      continue;
    }
    CopyRows(view, row, job, index, rows);
    for (; rows > 0; --rows, ++row, ++index) {
      if (const absl::Status& status = view.frames[row]; !status.ok()) {
        errors.push_back(MakeError(job, index, FrameFault::kBadChunk, status.message()));
      } else if (!CountInvalid(job, index)) {
        BlankRow(job, index);
        errors.push_back(MakeError(job, index, FrameFault::kBadChunk,
                                   "it has no valid pixel: each is masked, saturated or a marker"));
      }
    }
  }
  return row;
}

void BatchRunner::Count(std::span<const Piece> batch, Clock::time_point now) {
  Load load;
  for (size_t i = 0; i < batch.size(); ++i) {
    const size_t good_frames = batch[i].load.frames - errors_[i].size();
    load.frames += good_frames;
    for (const Frame& frame : batch[i].frames()) load.input_bytes += frame.chunk.share();
    load.result_bytes += batch[i].load.frames * batch[i].job->plan->frame_result_bytes +
                         CountReductions(batch[i], good_frames, stats_);
    for (const FrameError& error : errors_[i]) {
      ++stats_.frame_errors[static_cast<size_t>(error.fault)];
    }
  }
  DeviceStats& device = stats_.devices[device_];
  device.frames += load.frames;
  device.input_bytes += load.input_bytes;
  device.result_bytes += load.result_bytes;
  device.rate.Add(load.frames, now);
}

void BatchRunner::Report(std::span<const Piece> batch, absl::Status status) {
  if (absl::IsResourceExhausted(status)) {
    status = check_(device_, status);
  } else if (!status.ok()) {
    // A slot has no other way to fail that leaves it fit for use.
    status = check_(device_, absl::InternalError(status.message()));
  }
  for (size_t i = 0; i < batch.size(); ++i) {
    Job& job = *batch[i].job;
    if (const std::shared_ptr<JobOwner> owner = job.owner.lock()) {
      owner->OnFramesDone(job, batch[i].load.frames,
                          status.ok() ? std::move(errors_[i]) : std::vector<FrameError>(), status);
    }
  }
}

}  // namespace powderd::server
