// One integration from end to end: FrameSource, pixel rule, stream, daemon, ResultSink.
//
//   ScanSource scan;
//   FileSink file(options, say);
//   absl::StatusOr<Outcome> outcome = Integrate(options, connect, scan, file, {.say = say});
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/job/frame_source.h"
#include "client/job/result_sink.h"

namespace powderd::job {

struct Tally {
  uint64_t total = 0;  // 0 if it is not known.
  formats::FrameCounts done{};
  formats::FrameCounts resumed{};  // Those of them that an earlier run did.
  double seconds = 0;
};

// Both are called on any thread, and perhaps at once.
struct Observer {
  Say say;
  std::function<void(const client::Results&, const Tally&)> on_rows{};
};

struct Outcome {
  Tally frames;
  std::string devices;  // For the user.
};

// `options` is complete. `connect` is called once, as late as may be, so that bad files are refused
// without a wait for a daemon. To cancel, it gives a client with a stop token.
absl::StatusOr<Outcome> Integrate(const Options& options,
                                  absl::FunctionRef<absl::StatusOr<client::Client>()> connect,
                                  FrameSource& source, ResultSink& sink, const Observer& observer);

// The same with geometries that are at hand, for which it asks the daemon nothing. `options` need
// not be complete.
absl::StatusOr<Outcome> Integrate(const Options& options, const client::Client& client,
                                  const client::ServerInfo& info,
                                  const std::vector<client::Geometry>& geometries,
                                  FrameSource& source, ResultSink& sink, const Observer& observer);

}  // namespace powderd::job
