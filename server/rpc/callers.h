// Tells who is calling. docs/security.md states the rules.
#pragma once

#include <optional>
#include <string>

#include "server/engine/owner.h"
#include "server/rpc/access.h"

namespace grpc {
class ServerContext;
class ServerContextBase;
}  // namespace grpc

namespace powderd::server {

struct Caller {
  Owner owner;
  std::string description;  // For the log: "uid:1000 at ipv4:127.0.0.1:40112".
};

// The line of the call's token in the daemon's file, if it has one of those.
std::optional<int> TokenLine(const grpc::ServerContextBase& context, const Access& access);

// Takes some system calls for each of the daemon's connections, so ask once a call. Thread-safe.
//
// Once a TCP connection has closed, its port may be a later caller's. So before a call changes
// anything in its caller's name, it checks that it has not been cancelled.
Caller IdentifyCaller(const grpc::ServerContext& context, const Access& access);

}  // namespace powderd::server
