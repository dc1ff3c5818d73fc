#include "server/rpc/unix_acceptor.h"

#include <grpcpp/server_posix.h>
#include <grpcpp/version_info.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "kernels/base/status_macros.h"
#include "server/engine/out_of_memory.h"
#include "server/rpc/descriptor_users.h"
#include "server/rpc/peer_user.h"

namespace powderd::server {
namespace {

// How soon the thread tries again after an error, and stops if it cannot be woken.
constexpr std::chrono::milliseconds kTick{500};

// Those of the whole process. Never destroyed, because gRPC's threads outlive main().
DescriptorUsers& Users() {
  static auto* const users = new DescriptorUsers;
  return *users;
}

absl::StatusOr<Descriptor> Accept(const UnixListener& listener) {
  POWDERD_ASSIGN_OR_RETURN(Descriptor connection, listener.Accept());
  if (!connection.valid()) return connection;
  const absl::StatusOr<uid_t> user = UnixPeerUser(connection.get());
  return Users().Assign(std::move(connection), user);
}

}  // namespace

UnixAcceptor::UnixAcceptor(UnixListener listener, grpc::Server& server)
    : listener_(std::move(listener)),
      wake_(eventfd(0, EFD_CLOEXEC)),
      thread_([this, &server](const std::stop_token& stop) { Run(stop, server); }) {}

void UnixAcceptor::Run(const std::stop_token& stop, grpc::Server& server) const {
  const std::stop_callback waker(stop, [this] { eventfd_write(wake_.get(), 1); });
  std::array watched = {pollfd{.fd = listener_.descriptor(), .events = POLLIN, .revents = 0},
                        pollfd{.fd = wake_.get(), .events = POLLIN, .revents = 0}};
  while (!stop.stop_requested()) {
    if (poll(watched.data(), watched.size(), static_cast<int>(kTick.count())) == 0) continue;
    absl::StatusOr<Descriptor> connection = CatchOutOfMemory([&] { return Accept(listener_); });
    if (!connection.ok()) {
      std::this_thread::sleep_for(kTick);
    } else if (connection->valid()) {
      grpc::AddInsecureChannelFromFd(&server, connection->release());
    }
  }
}

// gRPC's EventEngine names a connection after its peer's address, which a Unix client lacks.
void UnixAcceptor::KeepDescriptorNames() {
#if GRPC_CPP_VERSION_MINOR >= 73
  std::string experiments = "-event_engine_for_all_other_endpoints";
  if (const char* given = std::getenv("GRPC_EXPERIMENTS")) {
    experiments = absl::StrCat(given, ",", experiments);
  }
  setenv("GRPC_EXPERIMENTS", experiments.c_str(), /*replace=*/1);
#endif
}

std::optional<absl::StatusOr<uid_t>> UnixAcceptor::UserOf(const std::string& peer) {
  absl::string_view number = peer;
  int descriptor = -1;
  if (absl::ConsumePrefix(&number, "fd:") && absl::SimpleAtoi(number, &descriptor)) {
    return Users().Find(descriptor);
  }
  return std::nullopt;
}

}  // namespace powderd::server
