// A daemon for one run of `powder`, or of Python.
#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace powderd::job {

struct PrivateDaemonOptions {
  std::string devices = "auto";  // As the daemon's --devices.
  // Listens on a free loopback port, besides a Unix socket that only this user can reach.
  bool tcp = false;
  // Starts it again, at the same Unix socket, whenever it dies. Streams then go on by themselves.
  bool restart = false;
  // Default: `powderd` beside this program, or else on PATH.
  std::string executable{};
  std::vector<std::string> flags{};  // More of the daemon's.
  std::stop_token stop{};            // Ends it for good, also while it starts.
};

// Runs a daemon until it is destroyed, the user interrupts, or this process dies in any way. The
// daemon's warnings and errors go to stderr.
class PrivateDaemon {
 public:
  // Returns once the daemon is ready.
  static absl::StatusOr<std::unique_ptr<PrivateDaemon>> Start(
      const PrivateDaemonOptions& options = {});
  // Returns once the process runs. Call AwaitReady() once before the daemon is used.
  static absl::StatusOr<std::unique_ptr<PrivateDaemon>> Launch(const PrivateDaemonOptions& options);

  virtual ~PrivateDaemon() = default;

  virtual absl::Status AwaitReady() = 0;

  // For Client::Connect. With `tcp` there are two, with a comma between them.
  virtual const std::string& address() const = 0;
  virtual int pid() const = 0;
};

}  // namespace powderd::job
