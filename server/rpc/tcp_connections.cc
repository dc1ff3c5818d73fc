#include "server/rpc/tcp_connections.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <filesystem>
#include <optional>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"

namespace powderd::server {
namespace {

using GetName = int (*)(int, sockaddr*, socklen_t*);

// getpeername() fails once the connection has been reset.
int GetLastPeerName(int descriptor, sockaddr* address, socklen_t* size) {
  if (getpeername(descriptor, address, size) == 0) return 0;
  if (getsockname(descriptor, address, size) != 0) return -1;  // The option wants the exact size.
  return getsockopt(descriptor, SOL_SOCKET, SO_PEERNAME, address, size);
}

std::optional<Endpoint> EndpointOf(int descriptor, GetName get) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  if (get(descriptor, address, &size) != 0) return std::nullopt;
  return ToEndpoint(*address);
}

std::optional<Endpoints> EndsOf(int descriptor, GetName get_peer) {
  int protocol = 0;
  socklen_t size = sizeof protocol;
  if (getsockopt(descriptor, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) != 0 ||
      protocol != IPPROTO_TCP) {
    return std::nullopt;
  }
  const std::optional<Endpoint> local = EndpointOf(descriptor, getsockname);
  const std::optional<Endpoint> remote = EndpointOf(descriptor, get_peer);
  if (!local || !remote) return std::nullopt;
  return Endpoints{*local, *remote};
}

}  // namespace

Endpoint ToEndpoint(const sockaddr& address) {
  if (address.sa_family == AF_INET) {
    const auto& v4 = reinterpret_cast<const sockaddr_in&>(address);
    return {{reinterpret_cast<const char*>(&v4.sin_addr), 4}, ntohs(v4.sin_port)};
  }
  if (address.sa_family != AF_INET6) return {};
  const auto& v6 = reinterpret_cast<const sockaddr_in6&>(address);
  const in6_addr& ip = v6.sin6_addr;
  return {{ip.s6_addr + (IN6_IS_ADDR_V4MAPPED(&ip) ? 12 : 0), ip.s6_addr + 16},
          ntohs(v6.sin6_port),
          v6.sin6_scope_id};
}

std::optional<Endpoint> ParsePeer(const std::string& peer) {
  // "ipv4:127.0.0.1:40112" or "ipv6:%5Bfe80::1%25eth0%5D:40112".
  const size_t first = peer.find(':');
  const size_t last = peer.rfind(':');
  Endpoint end;
  if (first == last || !absl::SimpleAtoi(peer.substr(last + 1), &end.port)) return std::nullopt;
  std::string host = absl::StrReplaceAll(peer.substr(first + 1, last - first - 1),
                                         {{"%5B", ""}, {"%5D", ""}, {"[", ""}, {"]", ""}});
  host = host.substr(0, host.find('%'));
  const bool is_v4 = peer.starts_with("ipv4:");
  end.ip.resize(is_v4 ? sizeof(in_addr) : sizeof(in6_addr));
  if (inet_pton(is_v4 ? AF_INET : AF_INET6, host.c_str(), end.ip.data()) != 1) return std::nullopt;
  return end;
}

std::vector<TcpConnection> TcpConnectionsFrom(const Endpoint& remote) {
  std::vector<TcpConnection> connections;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end; entry != end;
       entry.increment(error)) {
    int descriptor = -1;
    if (!absl::SimpleAtoi(entry->path().filename().native(), &descriptor)) continue;
    const std::optional<Endpoints> ends = EndsOf(descriptor, GetLastPeerName);
    if (ends && ends->remote.ip == remote.ip && ends->remote.port == remote.port) {
      connections.push_back({descriptor, *ends});
    }
  }
  if (error) connections.clear();  // All or none.
  return connections;
}

bool IsStillConnected(const TcpConnection& connection) {
  return EndsOf(connection.descriptor, getpeername) == connection.ends;
}

}  // namespace powderd::server
