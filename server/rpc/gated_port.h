// A TCP port that hands gRPC only a few bytes of each connection until it has shown a token.
// Whatever those bytes are, a message, headers or calls by the hundred, gRPC cannot hold more than
// it was given. See also strangers.h.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/rpc/access.h"
#include "server/rpc/address.h"

namespace grpc {
class ServerBuilder;
}  // namespace grpc

namespace powderd::server {

// Used by one thread. Destroy it before the server shuts down; its connections stay.
class GatedPort {
 public:
  virtual ~GatedPort() = default;

  // Once the server has started. Sets the address's port to the one that was picked.
  virtual absl::Status Listen() = 0;
};

// Takes the place of ServerBuilder::AddListeningPort(). `address` outlives the port. It exists only
// if POWDERD_GRPC_HAS_LIMITS.
std::unique_ptr<GatedPort> NewGatedPort(grpc::ServerBuilder& builder, Address& address,
                                        const Access& access);

}  // namespace powderd::server
