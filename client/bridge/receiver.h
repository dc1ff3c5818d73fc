// Reads the detector's stream, and forwards it.
#pragma once

#include <chrono>
#include <memory>

#include "absl/status/statusor.h"
#include "client/bridge/backlog.h"
#include "client/bridge/metrics.h"
#include "client/bridge/options.h"

namespace powderd::bridge {

// A thread of its own forwards each message, then parses it, and then puts it in the backlog. That
// thread waits for nothing but its two sockets and a backlog that blocks. The methods are for one
// other thread. The arguments must outlive it.
class Receiver {
 public:
  // Prints where it forwards.
  static absl::StatusOr<std::unique_ptr<Receiver>> FromDetector(const BridgeOptions& options,
                                                                const MemoryPlan& memory,
                                                                Backlog& backlog, Metrics& metrics);

  // Of a stream that the bridge has saved. It stops by itself at the end.
  static absl::StatusOr<std::unique_ptr<Receiver>> FromFile(const BridgeOptions& options,
                                                            Backlog& backlog, Metrics& metrics);

  // Stops, and waits until every forwarded message has left.
  virtual ~Receiver() = default;

  // Waits this long, or less if there is news, and tells the user about connections and delays.
  virtual void Watch(std::chrono::milliseconds time) = 0;

  // Leaving in the middle of a burst would lose what is on its way. So it takes messages for a
  // moment more, and then closes the backlog. One that forwards goes on with that until the stream
  // pauses.
  virtual void Stop() = 0;
  virtual bool stopped() const = 0;
  // Once it has stopped: why a file was not read to its end.
  virtual absl::Status status() const { return absl::OkStatus(); }
};

}  // namespace powderd::bridge
