// The addresses that the daemon listens on.
#pragma once

#include <netdb.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace powderd::server {

struct Address {
  std::string unix_path;  // Empty for TCP.
  std::string ip;         // Numeric, without brackets.
  int port = 0;
  bool loopback = true;  // Whether only this machine can reach it.

  bool is_unix() const { return !unix_path.empty(); }
  // "127.0.0.1:50051", "[::1]:50051" or "unix:PATH".
  std::string ToString() const;
};

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

absl::StatusOr<AddressList> Resolve(const std::string& host, int port);

// Parses HOST:PORT or unix:PATH. A host name stands for one address, IPv4 if it has one: given
// several, gRPC is content if any is free, and two daemons could share a name and port.
absl::StatusOr<Address> ParseAddress(const std::string& text);

// Says why the daemon cannot listen there, which neither gRPC nor the metrics library would. A Unix
// socket that a dead process left behind is free; UnixListener would replace a live one just as
// readily.
absl::Status CheckFree(const Address& address);

}  // namespace powderd::server
