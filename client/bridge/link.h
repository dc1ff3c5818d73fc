// The bridge's way to a daemon, which may be absent for any time.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/cli/integration.h"

namespace powderd::bridge {

struct Geometries {
  cli::GeometryInputs inputs;
  std::vector<client::Geometry> list;
  std::string daemon_version;
};

// Calls wait for a daemon that is absent, busy or not ready for this bridge until the options'
// outage timeout, and then fail with Unavailable. A private daemon that dies is started again. For
// one thread, but for Abandon().
class Link {
 public:
  explicit Link(const cli::IntegrateOptions& options) : options_(options) {}

  // Tries once, unless it is connected, and starts the private daemon if there is to be one. The
  // other calls do so by themselves.
  absl::Status Connect();

  // Makes these the current geometries, at no cost if they are already. Those that they replace are
  // deleted from the daemon, unless it had them from someone else.
  absl::StatusOr<std::shared_ptr<const Geometries>> Register(cli::GeometryInputs inputs);

  // For the current geometries.
  absl::StatusOr<std::shared_ptr<client::Stream>> Open(const client::StreamOptions& options,
                                                       const client::ResultHandler& handler);
  // Whether a stream that failed like this has used up the outage timeout.
  bool WaitedOut(const absl::Status& failure) const;

  // Cancels the stream, and makes every call that needs the daemon fail with Cancelled.
  void Abandon();
  bool abandoned() const;

 private:
  absl::Status Retry(absl::FunctionRef<absl::Status(const client::Client&)> call);
  absl::Status Replace(const client::Client& client, Geometries& next);

  const cli::IntegrateOptions& options_;
  std::optional<cli::Connection> connection_;
  std::shared_ptr<const Geometries> current_;
  bool registered_ = false;         // With this connection.
  std::vector<std::string> added_;  // Geometries that the daemon has from this bridge alone.

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool abandoned_ = false;
  std::weak_ptr<client::Stream> stream_;
};

}  // namespace powderd::bridge
