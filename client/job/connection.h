// The way to the daemon that the options name, or to a private one.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "client/job/options.h"
#include "client/job/private_daemon.h"
#include "powderd/client.h"

namespace powderd::job {

struct Connection {
  std::unique_ptr<PrivateDaemon> daemon;  // Null if the options name a server.
  client::Client client;
};

// The options decide the devices of the private `daemon`. Its `stop` also ends this call. If there
// is one that was `launched` ahead, that is taken instead.
absl::StatusOr<Connection> Connect(const Options& options, PrivateDaemonOptions daemon = {},
                                   std::unique_ptr<PrivateDaemon> launched = nullptr);

// Launches the options' private daemon, so that it gets ready while the caller opens its files.
// Null if none is wanted yet, or if that fails: Connect() will say why.
std::unique_ptr<PrivateDaemon> LaunchAhead(const Options& options);

}  // namespace powderd::job
