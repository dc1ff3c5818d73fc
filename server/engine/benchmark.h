// Times the engine with no network in the way.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/base/options.h"
#include "server/engine/engine.h"
#include "server/engine/messages.h"

namespace powderd::server {

struct EngineBenchmark {
  std::vector<std::string> geometries;
  IntegrationOptions options;
  std::span<const Frame> frames;
  double seconds = 0;
  // Polled from several threads. If it is true, the run ends early with Cancelled.
  std::function<bool()> cancelled = [] { return false; };
};

struct EngineMeasurement {
  std::optional<LinkSpeeds> link;  // Summed over the distinct devices that have one.
  uint64_t frames = 0;
  double seconds = 0;  // From the first submission to the last result.
  std::vector<Results> first_pass;
  uint64_t differing_frames = 0;  // Later answers whose bits were not those of the first pass.
};

// Copies the frames into pinned memory and sends them over and over through ordinary streams, after
// a warm-up that is not timed. Returns when that is done.
absl::StatusOr<EngineMeasurement> MeasureEngine(Engine& engine, const EngineBenchmark& benchmark);

}  // namespace powderd::server
