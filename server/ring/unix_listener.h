// A listening Unix socket, and its file.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "kernels/base/descriptor.h"

namespace powderd::server {

class UnixListener {
 public:
  // Only this process's user can connect, and `group` if there is one, whatever the umask. The
  // caller has made sure that whatever lies at `path` is stale.
  static absl::StatusOr<UnixListener> Open(const std::string& path, std::optional<gid_t> group);

  UnixListener(UnixListener&&) = default;
  // Removes the file.
  ~UnixListener();

  // For poll().
  int descriptor() const { return socket_.get(); }

  // A non-blocking connection, or an invalid descriptor if none waits. An error, such as a lack of
  // descriptors, leaves the connection waiting, so pause before the next poll().
  absl::StatusOr<Descriptor> Accept() const;

 private:
  UnixListener(std::string path, Descriptor socket)
      : path_(std::move(path)), socket_(std::move(socket)) {}

  std::string path_;
  Descriptor socket_;
};

}  // namespace powderd::server
