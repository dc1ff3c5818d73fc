// One row of the benchmark: what to send, how, and what must come back.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "client/bench/answer_checker.h"
#include "client/bench/workload.h"
#include "powderd/stream.h"

namespace powderd::bench {

struct Trial {
  const Workload* workload = nullptr;
  client::StreamOptions options;  // With the default outputs in float32.
  std::vector<size_t> bins;       // In a pattern or cake of each geometry.
  client::Shape shape;
  std::unique_ptr<AnswerChecker> checker;
  // For the copy into the ring: the workload, repeated in more memory than a cache holds.
  std::vector<WorkloadFrame> uncached_frames;
};

}  // namespace powderd::bench
