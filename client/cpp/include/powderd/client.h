// The C++ client of powderd. This header brings in the rest of the API.
//
//   absl::StatusOr<Client> client = Client::Connect("gpu1:50051,gpu2:50051");
//   if (!client.ok()) return client.status();
//   std::stop_source stop;  // Another thread may request it.
//   return client->WithStop(stop.get_token()).Watch({.stream = "live"}, Show);
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "powderd/geometry.h"
#include "powderd/results.h"
#include "powderd/stream.h"
#include "powderd/types.h"

namespace powderd::client {

// Gives the IP addresses of a host name. It is called on any thread, one call at a time, until the
// client and its streams are gone. The last of them waits for that call.
using Resolver = std::function<absl::StatusOr<std::vector<std::string>>(const std::string& name)>;

// Certificates and keys are PEM text.
struct TlsOptions {
  std::string ca{};  // The authorities to trust. Default: SSL_CERT_FILE, or the system's.
  // The client's certificate chain and its unencrypted key, for mutual TLS.
  std::string certificate{};
  std::string key{};
  // The name that the daemons' certificates must have. Default: the host in each address.
  std::string server_name{};
};

struct ClientOptions {
  // The most connections that carry a stream to one node. It starts with one, and adds the rest
  // under load.
  int connections = 12;
  // How long to wait for the answer to a query, or for a stream to open. Registering and streaming
  // take as long as they need.
  std::chrono::milliseconds timeout = std::chrono::seconds(30);
  // A stream fails once no node has been usable for this long. 0 makes it fail at once. So does a
  // token that every node refuses, unless this is milliseconds::max().
  std::chrono::milliseconds outage_timeout = std::chrono::seconds(60);
  // A stream fails once a frame has been sent this often, each time to a node that was then lost.
  int max_tries = 5;
  // A node that has gone quiet is asked whether it is there, and is lost unless it says so within
  // this time.
  std::chrono::milliseconds ping_timeout = std::chrono::seconds(10);
  // So is one that says so, but has frames and answers none of them in this time.
  std::chrono::milliseconds answer_timeout = std::chrono::seconds(120);
  // How often host names are resolved again.
  std::chrono::milliseconds resolve_interval = std::chrono::seconds(10);
  Resolver resolver{};  // Default: the system's.
  // The shared memory to ask of each daemon at a unix: address, at the first registration or stream
  // there. It should hold all streams' bytes in flight and the buffers that wait to be sent. A
  // daemon that is short of it lends less, or none. 0 asks for none.
  size_t ring_bytes = size_t{512} << 20;
  // These two are for TCP. The permissions of a Unix socket decide who may use it.
  std::optional<TlsOptions> tls{};
  std::string token{};  // A bearer token. Without `tls`, it travels in the clear.
  // Whether OpenStream() too waits for `outage_timeout` while no node can be reached.
  bool wait_to_open = false;
};

// One device queue of a daemon.
struct DeviceInfo {
  std::string name;         // "cuda:0" or "cpu".
  std::string description;  // The hardware.
  bool healthy = false;
  uint64_t frames = 0;           // Since the start.
  double frames_per_second = 0;  // Over the last 5 s.
  uint32_t queued_batches = 0;
  uint64_t geometry_bytes = 0;
};

// The bounds of a daemon. service.proto describes each.
struct Limits {
  uint64_t max_message_bytes = 0;
  uint64_t max_pixels = 0;
  uint64_t max_bins = 0;
  uint64_t max_matrix_entries = 0;
  uint32_t max_streams = 0;
  uint64_t max_geometry_bytes = 0;
  uint64_t max_input_bytes = 0;
  uint64_t max_result_bytes = 0;
  uint64_t max_ring_bytes = 0;
};

// The open calls that agree in name, priority, owner and `shared`.
struct StreamInfo {
  std::string name;
  Priority priority = Priority::kLive;
  uint32_t calls = 0;
  uint64_t frames = 0;  // Answered so far.
  std::string owner{};  // Such as "uid:1000". service.proto lists the forms.
  bool shared = false;
};

struct ServerInfo {
  std::string version;
  std::vector<DeviceInfo> devices;
  Limits limits;
  std::vector<std::string> features;
  double uptime_seconds = 0;
  uint32_t open_streams = 0;          // Everyone's.
  double frames_per_second = 0;       // On all devices, over the last 5 s.
  std::vector<StreamInfo> streams{};  // The caller's own and the shared ones; for root, all.
};

struct NodeInfo {
  std::string address;              // IP:PORT or unix:PATH, or as given if it cannot be resolved.
  absl::StatusOr<ServerInfo> info;  // Or why the node does not answer.
  std::string host{};               // The name that led to the address, if one did.
};

struct WatchOptions {
  std::string stream{};  // A StreamOptions::name.
  double rate = 10;      // The most frames a second.
  std::string owner{};   // As in StreamInfo. Default: this user's own, or else a shared one.
};

// Takes one frame of a watched stream, and that stream's geometries. It runs on any thread, one
// call at a time, and must not throw.
using WatchHandler = std::function<void(const std::vector<Geometry>&, Results)>;

namespace internal {
class Cluster;
}  // namespace internal

// A handle on one or more daemons, its nodes. Thread-safe; copies share their connections. A call
// succeeds if it does on any node. Errors carry the daemons' status code and message, or
// Unavailable if none can be reached.
class Client {
 public:
  // `addresses` is HOST:PORT or unix:PATH, or several with commas between them. A host name stands
  // for all of its addresses. Fails, without retrying, unless a daemon answers at one.
  static absl::StatusOr<Client> Connect(const std::string& addresses,
                                        const ClientOptions& options = {},
                                        const std::stop_token& stop = {});

  // A copy whose calls and streams end with Cancelled once `stop` is requested. That of Connect()
  // holds for that call alone.
  Client WithStop(std::stop_token stop) const;
  // Whether a daemon has lent this client a ring.
  bool uses_ring() const;

  // Of the node that answers first.
  absl::StatusOr<ServerInfo> GetServerInfo() const;
  // Asks every node. A daemon with several addresses is listed once, and a name's IPv6 addresses
  // not at all if only its IPv4 addresses answer, or the other way round.
  std::vector<NodeInfo> GetNodes() const;

  // Builds a geometry and makes it resident on every device. Doing so again is harmless. A PONI
  // with an unknown detector is refused with Unimplemented. Fails with FailedPrecondition if
  // nodes build it differently. The client keeps a copy of the input, with which it registers again
  // on a node that lacks the geometry when a stream needs it.
  absl::StatusOr<Registration> Register(const PoniSource& source, const PixelMaps& maps = {}) const;
  absl::StatusOr<Registration> RegisterMatrix(const MatrixSource& source,
                                              const PixelMaps& maps = {}) const;
  absl::StatusOr<Geometry> GetGeometry(const std::string& name) const;
  // Those that this user has registered; for root, all.
  absl::StatusOr<std::vector<Geometry>> ListGeometries() const;
  // Open streams, and other users who have registered the geometry, keep it. Fails with
  // PermissionDenied if only others have, unless this user is root.
  absl::Status DeleteGeometry(const std::string& name) const;

  // Returns once a node has accepted `options`. Fails, without retrying, if none does: but see
  // ClientOptions::wait_to_open.
  absl::StatusOr<Stream> OpenStream(const StreamOptions& options, ResultHandler handler) const;

  // Follows the latest good frame of other streams, on every node, and skips the rest. Returns when
  // it is stopped, when all nodes refuse, or after ClientOptions::outage_timeout without one.
  absl::Status Watch(const WatchOptions& options, const WatchHandler& handler) const;

 private:
  explicit Client(std::shared_ptr<internal::Cluster> cluster);

  std::shared_ptr<internal::Cluster> cluster_;
  std::stop_token stop_;
};

}  // namespace powderd::client
