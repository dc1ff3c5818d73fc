// Turns the messages of a stream into entries of the backlog.
#pragma once

#include <memory>

#include "absl/status/status.h"
#include "client/bridge/backlog.h"

namespace powderd::bridge {

// For one thread. The arguments must outlive it.
class Intake {
 public:
  Intake(const BridgeOptions& options, Backlog& backlog, Metrics& metrics)
      : options_(options), backlog_(backlog), metrics_(metrics) {}

  // Returns how long the backlog made it wait. Fails for what is no Dectris message.
  absl::StatusOr<Backlog::Seconds> Take(std::shared_ptr<Parts> parts, Route route);

 private:
  const BridgeOptions& options_;
  const Snapshots snapshots_{options_.integration};
  Backlog& backlog_;
  Metrics& metrics_;
};

}  // namespace powderd::bridge
