#include "client/job/frame_source.h"

#include <algorithm>
#include <utility>

#include "client/job/reworded.h"

namespace powderd::job {

absl::Status AsInputError(const absl::Status& status) {
  if (status.ok()) return status;
  return Reworded(status, status.message(), absl::StatusCode::kInvalidArgument);
}

absl::Status JudgeFrames(uint64_t frames, FrameReader read,
                         std::span<const client::Geometry> registered, Inputs& inputs) {
  std::vector<Pixels> telling;
  // Adds up to `wanted` frames that are not blank, from number `first` on.
  const auto add = [&](uint64_t first, size_t wanted) {
    constexpr uint64_t kMostTried = 1 << 16;
    const uint64_t end = std::min(frames, first + kMostTried);
    size_t useless = 0;
    for (uint64_t number = first; number < end && wanted > 0 && useless < kMostUselessFrames;
         ++number) {
      absl::StatusOr<Pixels> pixels = read(number);
      if (pixels.ok() && !IsBlank(*pixels)) {
        telling.push_back(*std::move(pixels));
        --wanted;
      } else if (!pixels.ok() || !pixels->empty()) {
        ++useless;
      }
    }
  };
  if (inputs.rule.may_have_summed_markers()) {
    add(0, 1);
    if (!telling.empty()) inputs.rule.FindSummedMarkers(telling.front());
    telling.clear();
  }
  if (!WantsFirstFrames(inputs.geometry, registered, inputs.rule)) return absl::OkStatus();
  add(0, FramesToJudge(*inputs.geometry.source.shape));
  const size_t first = telling.size();
  // In case the first ones show nothing, as when the shutter opened late.
  for (const uint64_t number : {frames / 2, frames - 1}) {
    if (number >= first) add(number, 1);
  }
  return JudgeFirstFrames(inputs.geometry, registered, telling, first, inputs.rule);
}

}  // namespace powderd::job
