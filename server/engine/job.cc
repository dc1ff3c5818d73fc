#include "server/engine/job.h"

#include <utility>

#include "kernels/chunk/route.h"

namespace powderd::server {

Load& Load::operator+=(const Load& other) {
  frames += other.frames;
  input_bytes += other.input_bytes;
  result_bytes += other.result_bytes;
  return *this;
}

Load& Load::operator-=(const Load& other) {
  frames -= other.frames;
  input_bytes -= other.input_bytes;
  result_bytes -= other.result_bytes;
  return *this;
}

bool Load::FitsIn(const Load& limit) const {
  return frames <= limit.frames && input_bytes <= limit.input_bytes &&
         result_bytes <= limit.result_bytes;
}

Piece Piece::Whole(std::shared_ptr<Job> job) {
  const size_t frames = job->frames.size();
  std::vector<size_t>& before = job->input_before;
  before.resize(frames + 1);
  const StreamPlan& plan = *job->plan;
  for (size_t i = 0; i < frames; ++i) {
    before[i + 1] =
        before[i] + BatchWeight(job->frames[i].chunk, plan.pixels, plan.options.pixel_type);
  }
  const Load load{frames, before.back(), frames * job->plan->most_frame_bytes()};
  return {std::move(job), 0, load};
}

Piece Piece::CutFront(const Load& used, const Load& limit) {
  const auto load_of = [this](size_t frames) {
    return Load{frames, job->input_before[first + frames] - job->input_before[first],
                frames * job->plan->most_frame_bytes()};
  };
  // Bisects: `low` frames fit, and `high` do not.
  size_t low = used.frames == 0 ? 1 : 0;
  for (size_t high = load.frames + 1; low + 1 < high;) {
    const size_t middle = (low + high) / 2;
    ((load_of(middle) += used).FitsIn(limit) ? low : high) = middle;
  }
  Piece front{job, first, load_of(low)};
  first += low;
  load -= front.load;
  return front;
}

}  // namespace powderd::server
