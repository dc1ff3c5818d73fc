// The rates that the daemon measures by itself: the link to its GPUs, and its engine alone.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "client/bench/trial.h"
#include "powderd/client.h"

namespace powderd::client::internal {
class Channels;
}  // namespace powderd::client::internal

namespace powderd::bench {

struct EngineRate {
  std::optional<double> link_bytes_per_second;  // Both unset without a GPU.
  std::optional<double> download_bytes_per_second;
  double frames_per_second = 0;
};

// Runs the engine for `seconds`, and fails on a wrong answer.
absl::StatusOr<EngineRate> MeasureEngine(const client::internal::Channels& channels,
                                         const client::Limits& limits, const Trial& trial,
                                         double seconds);

}  // namespace powderd::bench
