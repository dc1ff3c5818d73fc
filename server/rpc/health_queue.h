// Counts, for each connection, the health calls without a token that have passed the check of their
// headers and wait for a thread. gRPC starts calls faster than threads take them, and would queue
// thousands. Thread-safe.
#pragma once

struct grpc_auth_context;

namespace grpc {
class ServerContextBase;
}  // namespace grpc

namespace powderd::server {

inline constexpr char kTooManyHealthCalls[] =
    "too many health calls at once on this connection; send a token, or wait for some to end";

// Gives a connection its number, unless it has one. Every call passes here before it can read
// `connection`.
void NumberConnection(grpc_auth_context* connection);

// Returns false if too many calls of that connection wait already.
bool JoinHealthQueue(const grpc_auth_context* connection);
void LeaveHealthQueue(const grpc::ServerContextBase& call);

}  // namespace powderd::server
