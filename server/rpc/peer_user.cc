#include "server/rpc/peer_user.h"

#include <ifaddrs.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "kernels/base/descriptor.h"
#include "kernels/base/status_macros.h"

namespace powderd::server {
namespace {

absl::Status Failed(const char* what, int error) {
  return absl::UnavailableError(absl::StrCat(what, ": ", std::generic_category().message(error)));
}

// In a container, all users who do not exist there have one number.
absl::StatusOr<uid_t> Distinct(uid_t uid) {
  static const uid_t overflow = [] {
    uid_t number = 0;
    return std::ifstream("/proc/sys/kernel/overflowuid") >> number ? number : 65534;
  }();
  if (uid != overflow || uid == geteuid()) return uid;
  return absl::NotFoundError(absl::StrCat("uid ", uid, " may stand for several users"));
}

// The socket that has the same ends, the other way round; or else one that listens on that port.
absl::StatusOr<inet_diag_msg> FindOtherEnd(const Endpoints& ends) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{};
  request.header.nlmsg_len = sizeof request;
  request.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  request.header.nlmsg_flags = NLM_F_REQUEST;
  // AF_INET also finds an IPv6 socket with a mapped address.
  request.body.sdiag_family = ends.remote.ip.size() == sizeof(in_addr) ? AF_INET : AF_INET6;
  request.body.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& id = request.body.id;
  id.idiag_sport = htons(ends.remote.port);
  id.idiag_dport = htons(ends.local.port);
  ends.remote.ip.copy(reinterpret_cast<char*>(id.idiag_src), sizeof id.idiag_src);
  ends.local.ip.copy(reinterpret_cast<char*>(id.idiag_dst), sizeof id.idiag_dst);
  id.idiag_if = ends.local.scope != 0 ? ends.local.scope : ends.remote.scope;
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  struct {
    nlmsghdr header;
    union {
      inet_diag_msg found;
      nlmsgerr failure;
    };
  } reply{};
  // The kernel has answered by the time that send() returns. The attributes are cut off.
  const Descriptor kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!kernel.valid() || send(kernel.get(), &request, sizeof request, 0) < 0 ||
      recv(kernel.get(), &reply, sizeof reply, MSG_DONTWAIT) < 0) {
    return Failed("sock_diag", errno);
  }
  if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return Failed("sock_diag", -reply.failure.error);
  }
  return reply.found;
}

absl::Status TrySockDiag() {
  if (std::error_code error; !std::filesystem::is_directory("/proc/self/fd", error)) {
    return absl::UnavailableError("there is no /proc/self/fd");
  }
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* any = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const Descriptor listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (bind(listener.get(), any, size) != 0 || listen(listener.get(), 0) != 0 ||
      getsockname(listener.get(), any, &size) != 0) {
    return Failed("a socket on loopback", errno);
  }
  Endpoints ends;
  ends.remote = ToEndpoint(*any);
  POWDERD_ASSIGN_OR_RETURN(const inet_diag_msg found, FindOtherEnd(ends));
  if (found.idiag_uid != geteuid()) return absl::InternalError("sock_diag names the wrong user");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<uid_t> UnixPeerUser(int descriptor) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return Failed("SO_PEERCRED", errno);
  }
  // Some sandboxes describe whoever asks.
  if (peer.pid == getpid()) return absl::UnimplementedError("SO_PEERCRED names the daemon itself");
  return Distinct(peer.uid);
}

absl::StatusOr<uid_t> TcpPeerUser(const Endpoint& remote) {
  std::optional<uid_t> user;
  for (const TcpConnection& connection : TcpConnectionsFrom(remote)) {
    POWDERD_ASSIGN_OR_RETURN(const inet_diag_msg other, FindOtherEnd(connection.ends));
    // A socket that no process holds reports uid 0. After a reset, the same ports may already serve
    // someone else.
    if (other.idiag_state != TCP_ESTABLISHED || other.idiag_inode == 0 ||
        !IsStillConnected(connection)) {
      return absl::NotFoundError("the connection has closed");
    }
    POWDERD_ASSIGN_OR_RETURN(const uid_t found, Distinct(other.idiag_uid));
    if (user && found != *user) {
      return absl::NotFoundError("several users have connected from that port");
    }
    user = found;
  }
  if (!user) return absl::NotFoundError("the connection is not in /proc/self/fd");
  return *user;
}

absl::Status CheckTcpPeerUsers() {
  static const auto* const status = new absl::Status(TrySockDiag());
  return *status;
}

bool MayBeLocal(const std::string& ip) {
  if (ip.size() == sizeof(in_addr) && ip.front() == IN_LOOPBACKNET) return true;
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return true;
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> list(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr && ToEndpoint(*entry->ifa_addr).ip == ip) return true;
  }
  return false;
}

}  // namespace powderd::server
