#include "client/bridge/link.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "absl/strings/match.h"
#include "client/job/terminal.h"
#include "kernels/base/status_macros.h"

namespace powderd::bridge {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kFirstPause(50);
constexpr std::chrono::milliseconds kLongestPause(1000);
// The forwarding waits for the trial.
constexpr std::chrono::milliseconds kTrialTimeout(2000);

// Whether time or its keeper can make the daemon take the same request: it is full for now, or
// lacks the geometry or the token. Of a request that can never fit, it says what "the limit is".
bool IsWorthWaiting(const absl::Status& status) {
  if (absl::IsResourceExhausted(status))
    return !absl::StrContains(status.message(), "the limit is");
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsNotFound(status) || absl::IsUnauthenticated(status);
}

// By their bits, so that NaN equals itself.
template <typename T>
bool Same(const std::optional<client::Image<T>>& a, const std::optional<client::Image<T>>& b) {
  if (!a || !b) return !a && !b;
  return a->shape == b->shape &&
         std::memcmp(a->pixels.data(), b->pixels.data(), a->pixels.size() * sizeof(T)) == 0;
}

// The rest comes from flags.
bool Same(const job::GeometryInputs& a, const job::GeometryInputs& b) {
  return a.source.text == b.source.text && a.source.shape == b.source.shape &&
         a.source.spline == b.source.spline && Same(a.maps.corners, b.maps.corners) &&
         Same(a.maps.mask, b.maps.mask) && Same(a.maps.dark, b.maps.dark) &&
         Same(a.maps.flat, b.maps.flat) && Same(a.maps.absorption, b.maps.absorption);
}

bool Has(const std::vector<client::Geometry>& geometries, const std::string& name) {
  return std::ranges::count(geometries, name, &client::Geometry::name) > 0;
}

absl::Status TryStream(const client::Client& client, const job::Options& options) {
  POWDERD_ASSIGN_OR_RETURN(const client::Geometry first,
                           client.GetGeometry(options.stream.geometries.front()));
  job::GeometryInputs inputs;
  inputs.source.shape = first.shape;
  POWDERD_ASSIGN_OR_RETURN(const std::vector<client::Geometry> geometries,
                           job::GeometriesFor(client, options, inputs, SayOnStderr));
  client::StreamOptions trial = job::Job{options, inputs, geometries}.StreamOptions();
  trial.pixel_type = client::PixelType::kFloat32;  // The detector's is not known yet.
  POWDERD_ASSIGN_OR_RETURN(
      client::Stream stream,
      client.OpenStream(trial, [](const client::Results&) { return absl::OkStatus(); }));
  return stream.Finish();
}

}  // namespace

absl::Status Link::CheckNamedGeometries() const {
  if (options_.stream.geometries.empty()) return absl::OkStatus();
  client::ClientOptions brief = options_.connection;
  brief.timeout = brief.ping_timeout = kTrialTimeout;
  brief.outage_timeout = {};
  brief.ring_bytes = 0;
  const absl::StatusOr<client::Client> client = client::Client::Connect(options_.server, brief);
  if (!client.ok()) return absl::OkStatus();
  const absl::Status status = TryStream(*client, options_);
  const bool refused = absl::IsInvalidArgument(status) || absl::IsUnimplemented(status) ||
                       (absl::IsResourceExhausted(status) && !IsWorthWaiting(status));
  return refused || job::IsUsageError(status) ? status : absl::OkStatus();
}

absl::Status Link::Connect() {
  if (connection_) return absl::OkStatus();
  POWDERD_ASSIGN_OR_RETURN(connection_, job::Connect(options_, {.restart = true}));
  return absl::OkStatus();
}

absl::Status Link::Retry(absl::FunctionRef<absl::Status(const client::Client&)> call) {
  const Clock::time_point start = Clock::now();
  std::chrono::milliseconds pause = kFirstPause;
  bool warned = false;
  for (; !abandoned(); pause = std::min(2 * pause, kLongestPause)) {
    absl::Status status = Connect();
    if (status.ok()) status = call(connection_->client);
    if (status.ok() && warned) Note("the daemon answers");
    if (!IsWorthWaiting(status)) return status;
    if (std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - start) >=
        options_.connection.outage_timeout) {
      return absl::UnavailableError(status.message());
    }
    if (!std::exchange(warned, true)) Warn("waiting for the daemon: ", status.message());
    Lock lock(mutex_);
    changed_.wait_for(lock, pause,
                      [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return abandoned_; });
  }
  return absl::CancelledError("the bridge stopped before the daemon answered");
}

absl::Status Link::Replace(const client::Client& client, Geometries& next) {
  POWDERD_ASSIGN_OR_RETURN(const client::ServerInfo info, client.GetServerInfo());
  POWDERD_ASSIGN_OR_RETURN(const std::vector<client::Geometry> before, client.ListGeometries());
  POWDERD_ASSIGN_OR_RETURN(next.list,
                           job::GeometriesFor(client, options_, next.inputs, SayOnStderr));
  next.daemon_version = info.version;
  std::vector<std::string> added;
  for (const client::Geometry& geometry : next.list) {
    if (!Has(before, geometry.name)) added.push_back(geometry.name);
  }
  for (const std::string& name : added_) {
    if (!Has(next.list, name)) {
      client.DeleteGeometry(name).IgnoreError();  // It may have been evicted.
    } else if (Has(before, name)) {
      added.push_back(name);
    }
  }
  added_ = std::move(added);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Geometries>> Link::Register(job::GeometryInputs inputs) {
  if (current_ != nullptr && Same(current_->inputs, inputs)) return current_;
  const auto next = std::make_shared<Geometries>();
  next->inputs = std::move(inputs);
  POWDERD_RETURN_IF_ERROR(
      Retry([&](const client::Client& client) { return Replace(client, *next); }));
  return current_ = next;
}

absl::StatusOr<std::shared_ptr<client::Stream>> Link::Open(const client::StreamOptions& options,
                                                           const client::ResultHandler& handler) {
  std::shared_ptr<client::Stream> stream;
  POWDERD_RETURN_IF_ERROR(Retry([&](const client::Client& client) {
    POWDERD_ASSIGN_OR_RETURN(client::Stream opened, client.OpenStream(options, handler));
    stream = std::make_shared<client::Stream>(std::move(opened));
    return absl::OkStatus();
  }));
  const Lock lock(mutex_);
  stream_ = stream;
  if (abandoned_) stream->Cancel();
  return stream;
}

void Link::Abandon() {
  std::shared_ptr<client::Stream> stream;
  {
    const Lock lock(mutex_);
    abandoned_ = true;
    stream = stream_.lock();
  }
  changed_.notify_all();
  if (stream != nullptr) stream->Cancel();
}

bool Link::abandoned() const {
  const Lock lock(mutex_);
  return abandoned_;
}

}  // namespace powderd::bridge
