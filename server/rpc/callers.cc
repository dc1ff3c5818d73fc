#include "server/rpc/callers.h"

#include <grpc/grpc_security_constants.h>
#include <grpcpp/security/auth_context.h>
#include <grpcpp/server_context.h>

#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernels/base/status_macros.h"
#include "server/rpc/peer_user.h"
#include "server/rpc/tcp_connections.h"
#include "server/rpc/unix_acceptor.h"

namespace powderd::server {
namespace {

constexpr char kAnonymous[] = "anonymous";

absl::StatusOr<Owner> ByCredentials(const grpc::ServerContext& context, const Access& access) {
  std::vector<std::string> parts;
  if (!access.client_ca.empty()) {
    const auto pems = context.auth_context()->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME);
    if (pems.empty()) return absl::InternalError("gRPC has not kept the certificate");
    POWDERD_ASSIGN_OR_RETURN(const std::string fingerprint,
                             Fingerprint({pems.front().begin(), pems.front().end()}));
    parts.push_back("certificate:" + fingerprint);
  }
  if (access.tokens) {
    const std::optional<int> line = TokenLine(context, access);
    if (!line) return absl::InternalError("gRPC has not kept the token");
    parts.push_back(absl::StrCat("token:", *line));
  }
  return Owner(parts.empty() ? kAnonymous : absl::StrJoin(parts, "+"));
}

absl::StatusOr<Owner> OwnerOf(const grpc::ServerContext& context, const Access& access) {
  const std::string peer = context.peer();
  if (const auto user = UnixAcceptor::UserOf(peer)) {
    if (absl::IsUnimplemented(user->status())) return Owner(kAnonymous);
    POWDERD_RETURN_IF_ERROR(user->status());
    return Owner::User(**user);
  }
  if (!CheckTcpPeerUsers().ok()) return ByCredentials(context, access);
  const std::optional<Endpoint> remote = ParsePeer(peer);
  if (!remote) return absl::InternalError("that is no TCP address");
  const absl::StatusOr<uid_t> user = TcpPeerUser(*remote);
  if (user.ok()) return Owner::User(*user);
  // A local user must not become another owner by spoiling the look-up.
  if (MayBeLocal(remote->ip)) return user.status();
  return ByCredentials(context, access);
}

}  // namespace

std::optional<int> TokenLine(const grpc::ServerContextBase& context, const Access& access) {
  if (!access.tokens) return std::nullopt;
  const auto [first, last] = context.client_metadata().equal_range("authorization");
  for (auto header = first; header != last; ++header) {
    const auto line = access.tokens->LineOf({header->second.data(), header->second.size()});
    if (line) return line;
  }
  return std::nullopt;
}

Caller IdentifyCaller(const grpc::ServerContext& context, const Access& access) {
  const absl::StatusOr<Owner> found = OwnerOf(context, access);
  const std::string peer = context.peer();
  Caller caller{.owner = found.value_or(Owner()), .description = {}};
  caller.description = absl::StrCat(caller.owner.name(), " at ",
                                    UnixAcceptor::UserOf(peer) ? "a Unix socket" : peer);
  if (!found.ok()) absl::StrAppend(&caller.description, " (", found.status().message(), ")");
  return caller;
}

}  // namespace powderd::server
