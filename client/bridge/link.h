// The bridge's way to a daemon, which may be absent for any time.
#pragma once

#include <condition_variable>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/job/connection.h"
#include "client/job/job.h"
#include "kernels/base/mutex.h"

namespace powderd::bridge {

struct Geometries {
  job::GeometryInputs inputs;
  std::vector<client::Geometry> list;
  std::string daemon_version;
};

// Calls wait for a daemon that is absent, busy or not ready for this bridge until the options'
// outage timeout, and then fail with Unavailable. A private daemon that dies is started again. For
// one thread, but for Abandon().
class Link {
 public:
  explicit Link(const job::Options& options) : options_(options) {}

  // Tries once, unless it is connected, and starts the private daemon if there is to be one. The
  // other calls do so by themselves.
  absl::Status Connect();

  // Fails if the daemon would refuse every stream of the geometries that the options name. One that
  // is absent, busy or slow, or lacks them, refuses nothing yet.
  absl::Status CheckNamedGeometries() const;

  // Makes these the current geometries, at no cost if they are already. Those that they replace are
  // deleted from the daemon, unless it had them from someone else.
  absl::StatusOr<std::shared_ptr<const Geometries>> Register(job::GeometryInputs inputs);

  // For the current geometries.
  absl::StatusOr<std::shared_ptr<client::Stream>> Open(const client::StreamOptions& options,
                                                       const client::ResultHandler& handler);

  // Cancels the stream, and makes every call that needs the daemon fail with Cancelled.
  void Abandon();
  bool abandoned() const;

 private:
  absl::Status Retry(absl::FunctionRef<absl::Status(const client::Client&)> call);
  absl::Status Replace(const client::Client& client, Geometries& next);

  const job::Options& options_;
  std::optional<job::Connection> connection_;
  std::shared_ptr<const Geometries> current_;
  std::vector<std::string> added_;  // Geometries that the daemon has from this bridge alone.

  mutable Mutex mutex_;
  std::condition_variable changed_;
  bool abandoned_ ABSL_GUARDED_BY(mutex_) = false;
  std::weak_ptr<client::Stream> stream_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace powderd::bridge
