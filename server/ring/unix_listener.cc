#include "server/ring/unix_listener.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"

namespace powderd::server {
namespace {

absl::Status LastError() { return absl::UnavailableError(std::generic_category().message(errno)); }

absl::Status CannotListen(const std::string& path) {
  const absl::Status error = LastError();
  return Annotate(error, absl::StrCat("cannot listen on unix:", path));
}

}  // namespace

absl::StatusOr<UnixListener> UnixListener::Open(const std::string& path,
                                                std::optional<gid_t> group) {
  sockaddr_un name{};
  name.sun_family = AF_UNIX;
  path.copy(name.sun_path, sizeof name.sun_path - 1);
  unlink(path.c_str());
  Descriptor bound(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!bound.valid() || bind(bound.get(), reinterpret_cast<sockaddr*>(&name), sizeof name) != 0) {
    return CannotListen(path);
  }
  UnixListener listener(path, std::move(bound));
  // No one can connect before listen().
  if (group && lchown(path.c_str(), static_cast<uid_t>(-1), *group) != 0) {
    const absl::Status error = LastError();
    return Annotate(error, absl::StrCat("cannot give ", path, " to group ", *group,
                                        ", of which the daemon's user must be a member"));
  }
  const mode_t mode = S_IRUSR | S_IWUSR | (group ? S_IRGRP | S_IWGRP : 0);
  if (chmod(path.c_str(), mode) != 0 || listen(listener.descriptor(), SOMAXCONN) != 0) {
    return CannotListen(path);
  }
  return listener;
}

UnixListener::~UnixListener() {
  if (socket_.valid()) unlink(path_.c_str());
}

absl::StatusOr<Descriptor> UnixListener::Accept() const {
  Descriptor connection(accept4(descriptor(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (connection.valid() || errno == EAGAIN || errno == ECONNABORTED || errno == EINTR) {
    return connection;
  }
  return LastError();
}

}  // namespace powderd::server
