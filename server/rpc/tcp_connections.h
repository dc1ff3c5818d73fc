// What the kernel knows of this process's TCP connections, whose descriptors gRPC keeps to itself.
#pragma once

#include <sys/socket.h>

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace powderd::server {

struct Endpoint {
  auto operator<=>(const Endpoint&) const = default;

  std::string ip;  // Packed: 4 bytes for IPv4, even on an IPv6 socket, and else 16.
  int port = 0;
  uint32_t scope = 0;  // The interface of a link-local address.
};

// Empty unless `address` is IPv4 or IPv6.
Endpoint ToEndpoint(const sockaddr& address);

// Of a ServerContext::peer(), without the scope.
std::optional<Endpoint> ParsePeer(const std::string& peer);

struct Endpoints {
  auto operator<=>(const Endpoints&) const = default;

  Endpoint local;
  Endpoint remote;
};

struct TcpConnection {
  int descriptor = -1;  // It may be closed at any time, and then stand for something else.
  Endpoints ends;
};

// Those from that address and port, also if they have been reset and still have their descriptor.
// Empty without /proc.
std::vector<TcpConnection> TcpConnectionsFrom(const Endpoint& remote);

bool IsStillConnected(const TcpConnection& connection);

}  // namespace powderd::server
