// Brings the connections of a Unix socket to gRPC.
//
// gRPC could listen by itself, but would then give all those callers the same name. A connection
// that it is handed is named after its descriptor, of which the kernel tells the user.
#pragma once

#include <optional>
#include <string>
#include <thread>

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

  // The descriptor behind a ServerContext::peer(), if the call came this way. gRPC keeps it open
  // for as long as the call exists, also once the client has gone.
  static std::optional<int> DescriptorOf(const std::string& peer);

 private:
  void Run(const std::stop_token& stop, grpc::Server& server) const;

  const UnixListener listener_;
  const Descriptor wake_;
  std::jthread thread_;
};

}  // namespace powderd::server
