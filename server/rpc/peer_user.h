// Asks the kernel which user is at the other end of a connection. It fails rather than guess.
#pragma once

#include <sys/types.h>

#include "absl/status/statusor.h"
#include "server/rpc/tcp_connections.h"

namespace powderd::server {

// Of a connected Unix socket. Unimplemented says that the kernel tells of no connection's user.
absl::StatusOr<uid_t> UnixPeerUser(int descriptor);

// Of this process's connection from `remote`, which must stay open meanwhile. Fails if the other
// end is on another machine or has closed, or if several users have connected from that port.
absl::StatusOr<uid_t> TcpPeerUser(const Endpoint& remote);

// Says why TcpPeerUser cannot work here. The first answer stands, so ask before anyone can connect.
absl::Status CheckTcpPeerUsers();

// False only if `ip`, packed as in Endpoint, is certainly no address of this machine.
bool MayBeLocal(const std::string& ip);

}  // namespace powderd::server
