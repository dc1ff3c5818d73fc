#include "client/job/connection.h"

#include <unistd.h>

#include <chrono>
#include <utility>

#include "kernels/base/status_macros.h"

namespace powderd::job {

absl::StatusOr<Connection> Connect(const Options& options, PrivateDaemonOptions daemon,
                                   std::unique_ptr<PrivateDaemon> launched) {
  POWDERD_ASSIGN_OR_RETURN(
      client::ClientOptions connection,
      WithCredentials(options.credentials, options.server, options.connection));
  if (options.server.empty()) {
    daemon.devices = options.devices;
    if (launched == nullptr) {
      POWDERD_ASSIGN_OR_RETURN(launched, PrivateDaemon::Launch(daemon));
    }
    POWDERD_RETURN_IF_ERROR(launched->AwaitReady());
    if (!daemon.restart) connection.outage_timeout = {};
    // No other could take over from it.
    connection.ping_timeout = connection.answer_timeout = std::chrono::milliseconds::max();
  }
  POWDERD_ASSIGN_OR_RETURN(client::Client client,
                           client::Client::Connect(launched ? launched->address() : options.server,
                                                   connection, daemon.stop));
  return Connection{.daemon = std::move(launched), .client = std::move(client)};
}

std::unique_ptr<PrivateDaemon> LaunchAhead(const Options& options) {
  // Without a GPU it is ready at once, and its warning of that would stand beside any refusal.
  const bool falls_back = options.devices == "auto" && access("/dev/nvidiactl", F_OK) != 0;
  if (!options.server.empty() || falls_back) return nullptr;
  return PrivateDaemon::Launch({.devices = options.devices}).value_or(nullptr);
}

}  // namespace powderd::job
