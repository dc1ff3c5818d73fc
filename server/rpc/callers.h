// Tells who is calling. docs/security.md states the rules.
#pragma once

#include <string>

#include "server/engine/owner.h"
#include "server/rpc/access.h"

namespace grpc {
class ServerContext;
}  // namespace grpc

namespace powderd::server {

struct Caller {
  Owner owner;
  std::string description;  // For the log: "uid:1000 at ipv4:127.0.0.1:40112".
};

// Takes some system calls for each of the daemon's connections, so ask once a call. Thread-safe.
Caller IdentifyCaller(const grpc::ServerContext& context, const Access& access);

}  // namespace powderd::server
