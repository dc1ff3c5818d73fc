#include "client/bench/client_rate.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/bench/background_checker.h"
#include "kernels/base/status_macros.h"

namespace powderd::bench {

namespace {

// Chunks in the ring are repeated to fill this much, so that the daemon sees long runs of them.
constexpr size_t kRingPoolBytes = size_t{64} << 20;
// They are handed over in groups, as a reader of files does.
constexpr size_t kGroupBytes = size_t{4} << 20;
constexpr size_t kMostGroupFrames = 256;

std::vector<WorkloadFrame> Pool(const Trial& trial, Source source, const client::Stream& stream) {
  if (source == Source::kHeap) return trial.workload->frames;
  if (source == Source::kHeapForRing) return trial.uncached_frames;
  return trial.workload->Repeat(kRingPoolBytes,
                                [&](size_t bytes) { return stream.Allocate(bytes); });
}

}  // namespace

absl::StatusOr<double> MeasureClient(const client::Client& client, const Trial& trial,
                                     Source source, uint64_t frames, client::Priority priority,
                                     const std::stop_token& stop) {
  BackgroundChecker checker(*trial.checker);
  uint64_t answered = 0;
  const auto receive = [&](client::Results results) {
    POWDERD_RETURN_IF_ERROR(CheckOrder(results, answered));
    return checker.Add(std::move(results));
  };
  client::StreamOptions options = trial.options;
  options.priority = priority;
  POWDERD_ASSIGN_OR_RETURN(client::Stream stream, client.OpenStream(options, receive));
  if (source != Source::kHeap && !stream.uses_ring()) {
    return absl::FailedPreconditionError(
        "the daemon lends no ring; leave this measurement out with --only");
  }
  const std::vector<WorkloadFrame> pool = Pool(trial, source, stream);

  const auto start = std::chrono::steady_clock::now();
  uint64_t sent = 0;
  do {
    std::vector<client::FrameChunk> group;
    for (size_t bytes = 0; sent < frames && bytes < kGroupBytes && group.size() < kMostGroupFrames;
         ++sent) {
      const auto& [frame, chunk] = pool[sent % pool.size()];
      group.push_back({frame, chunk});
      group.back().frame.id = sent;
      bytes += chunk.bytes.size();
    }
    POWDERD_RETURN_IF_ERROR(stream.SendMany(std::move(group)));
  } while (sent < frames && !stop.stop_requested());
  POWDERD_RETURN_IF_ERROR(stream.Finish());
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  POWDERD_RETURN_IF_ERROR(checker.Finish());
  if (answered != sent) {
    return absl::DataLossError(absl::StrCat(answered, " answers came for ", sent, " frames"));
  }
  return static_cast<double>(sent) / elapsed.count();
}

absl::StatusOr<double> WarmUpClient(const client::Client& client, const Trial& trial, Source source,
                                    double seconds) {
  uint64_t frames = trial.workload->frames.size();
  // The first stream may wait for the daemon to allocate its buffers, so its time says nothing.
  POWDERD_RETURN_IF_ERROR(MeasureClient(client, trial, source, frames).status());
  while (true) {
    POWDERD_ASSIGN_OR_RETURN(const double rate, MeasureClient(client, trial, source, frames));
    const auto enough = static_cast<uint64_t>(rate * seconds);
    if (frames >= enough) return rate;
    frames = std::max(2 * frames, enough);
  }
}

}  // namespace powderd::bench
