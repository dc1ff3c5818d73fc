// Brings the connections of a Unix socket to gRPC.
//
// gRPC could listen by itself, but would then give all those callers the same name. A connection
// that it is handed is named after its descriptor, of which the kernel tells the user.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "server/ring/unix_listener.h"

namespace grpc {
class Server;
}  // namespace grpc

namespace powderd::server {

// Accepts on a thread of its own. `server` has been started, and is shut down only after this is
// destroyed.
class UnixAcceptor {
 public:
  UnixAcceptor(UnixListener listener, grpc::Server& server);

  // Makes gRPC give such names. It changes the environment, so call it before any thread starts.
  static void KeepDescriptorNames();

  // The user behind a ServerContext::peer(), also once the client has gone. Nothing unless the call
  // came this way.
  static std::optional<absl::StatusOr<uid_t>> UserOf(const std::string& peer);

 private:
  void Run(const std::stop_token& stop, grpc::Server& server) const;

  const UnixListener listener_;
  const Descriptor wake_;
  std::jthread thread_;
};

}  // namespace powderd::server
