#include "server/rpc/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "kernels/base/status_macros.h"

namespace powderd::server {
namespace {

class Socket {
 public:
  explicit Socket(int family)
      : descriptor_(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

absl::Status LastError() { return absl::UnavailableError(std::generic_category().message(errno)); }

absl::StatusOr<Address> ParseTcp(absl::string_view text) {
  const size_t colon = text.rfind(':');
  absl::string_view host = text.substr(0, colon);
  const bool bracketed = absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]");
  Address address;
  if (colon == absl::string_view::npos || host.empty() ||
      (!bracketed && absl::StrContains(host, ':')) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > 65535) {
    return absl::InvalidArgumentError(
        absl::StrCat("\"", text, "\" is not HOST:PORT, such as 127.0.0.1:50051 or [::1]:50051"));
  }
  POWDERD_ASSIGN_OR_RETURN(const AddressList list, Resolve(std::string(host), address.port));
  const addrinfo* chosen = list.get();
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = list.get();
  std::array<char, NI_MAXHOST> ip{};
  if (const int error = getnameinfo(chosen->ai_addr, chosen->ai_addrlen, ip.data(), ip.size(),
                                    nullptr, 0, NI_NUMERICHOST)) {
    return absl::InvalidArgumentError(absl::StrCat(text, ": ", gai_strerror(error)));
  }
  address.ip = ip.data();
  address.loopback = absl::StartsWith(address.ip, "127.") || address.ip == "::1";
  return address;
}

absl::Status CheckUnixFree(const std::string& path) {
  struct stat file{};
  if (lstat(path.c_str(), &file) != 0) {
    if (errno != ENOENT) return LastError();
    const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
    return access(folder.c_str(), W_OK) == 0 ? absl::OkStatus() : LastError();
  }
  if (!S_ISSOCK(file.st_mode)) return absl::UnavailableError("the path exists and is no socket");
  sockaddr_un name{};
  name.sun_family = AF_UNIX;
  path.copy(name.sun_path, sizeof name.sun_path - 1);
  const Socket probe(AF_UNIX);
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0 ||
      errno == EAGAIN) {
    return absl::UnavailableError("Address already in use");
  }
  return errno == ECONNREFUSED ? absl::OkStatus() : LastError();
}

absl::Status CheckTcpFree(const Address& address) {
  POWDERD_ASSIGN_OR_RETURN(const AddressList list, Resolve(address.ip, address.port));
  const Socket probe(list->ai_family);
  const int yes = 1;  // Connections that linger from an earlier daemon do not count.
  const bool free = probe.get() >= 0 &&
                    setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0 &&
                    bind(probe.get(), list->ai_addr, list->ai_addrlen) == 0;
  return free ? absl::OkStatus() : LastError();
}

}  // namespace

absl::StatusOr<AddressList> Resolve(const std::string& host, int port) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  if (const int error = getaddrinfo(host.c_str(), absl::StrCat(port).c_str(), &hints, &list)) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot resolve \"", host, "\": ", gai_strerror(error)));
  }
  return AddressList(list, freeaddrinfo);
}

std::string Address::ToString() const {
  if (is_unix()) return absl::StrCat("unix:", unix_path);
  return absl::StrContains(ip, ':') ? absl::StrCat("[", ip, "]:", port)
                                    : absl::StrCat(ip, ":", port);
}

absl::StatusOr<Address> ParseAddress(const std::string& text) {
  absl::string_view path = text;
  if (!absl::ConsumePrefix(&path, "unix:")) return ParseTcp(text);
  if (absl::StartsWith(path, "///")) path.remove_prefix(2);  // The URI form of an absolute path.
  constexpr size_t kMaxPathBytes = sizeof(sockaddr_un::sun_path) - 1;
  if (path.empty() || path.size() > kMaxPathBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the path of a Unix socket has 1 to ",
                                                   kMaxPathBytes, " bytes, not ", path.size()));
  }
  Address address;
  address.unix_path = std::string(path);
  return address;
}

absl::Status CheckFree(const Address& address) {
  return Annotate(address.is_unix() ? CheckUnixFree(address.unix_path) : CheckTcpFree(address),
                  absl::StrCat("cannot listen on ", address.ToString()));
}

}  // namespace powderd::server
