#include "client/bench/latency.h"

#include <chrono>
#include <cmath>
#include <thread>

#include "absl/strings/str_cat.h"
#include "client/job/terminal.h"
#include "kernels/base/status_macros.h"

namespace powderd::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// This many more frames go first, as a share of those that are timed.
constexpr double kWarmUpShare = 0.2;
// A run that takes this much longer than its frames were due has fallen behind.
constexpr double kLateFactor = 1.1;
constexpr double kLateSeconds = 0.05;

}  // namespace

absl::StatusOr<std::vector<double>> MeasureLatencies(const client::Client& client,
                                                     const Trial& trial, double rate,
                                                     double seconds) {
  const auto warm_up = static_cast<size_t>(std::ceil(kWarmUpShare * rate * seconds));
  const size_t frames = warm_up + static_cast<size_t>(std::ceil(rate * seconds));
  std::vector<Clock::time_point> sent(frames);
  std::vector<Clock::time_point> received;
  received.reserve(frames);
  uint64_t answered = 0;
  const auto receive = [&](const client::Results& results) {
    received.insert(received.end(), results.rows.size(), Clock::now());
    POWDERD_RETURN_IF_ERROR(CheckOrder(results, answered));
    return trial.checker->Check(results);
  };
  POWDERD_ASSIGN_OR_RETURN(client::Stream stream, client.OpenStream(trial.options, receive));

  const Clock::time_point start = Clock::now();
  for (size_t id = 0; id < frames; ++id) {
    std::this_thread::sleep_until(start + Seconds(static_cast<double>(id) / rate));
    auto [frame, chunk] = trial.workload->Cycle(id);
    frame.id = id;
    sent[id] = Clock::now();
    POWDERD_RETURN_IF_ERROR(stream.Send(frame, std::move(chunk)));
  }
  POWDERD_RETURN_IF_ERROR(stream.Finish());
  if (answered != frames) {
    return absl::DataLossError(absl::StrCat(answered, " answers came for ", frames, " frames"));
  }
  const double took = Seconds(received.back() - start).count();
  if (took > kLateFactor * static_cast<double>(frames) / rate + kLateSeconds) {
    Warn("only ", std::llround(static_cast<double>(frames) / took),
         " frames/s were answered, so the latencies are those of a queue. Lower --rate");
  }
  std::vector<double> latencies;
  for (size_t id = warm_up; id < frames; ++id) {
    latencies.push_back(Seconds(received[id] - sent[id]).count());
  }
  return latencies;
}

}  // namespace powderd::bench
