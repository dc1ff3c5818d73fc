// The gRPC server: powderd.v1, health and reflection.
#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/rpc/address.h"
#include "server/rpc/options.h"

namespace powderd::server {

// Used by one thread. `engine` must outlive it.
class RpcServer {
 public:
  // Listens on all of `addresses`, or fails.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(Engine& engine,
                                                          std::vector<Address> addresses,
                                                          const RpcOptions& options = {});
  // Stops at once, if it has not been stopped.
  ~RpcServer();

  // With the ports that were picked.
  const std::vector<Address>& addresses() const;

  // Turns health to NOT_SERVING and drains the engine. Calls get `grace` to end; the rest are then
  // cancelled. Only a stuck device or a geometry that is being built makes it take longer.
  void Stop(std::chrono::milliseconds grace);

 private:
  struct State;

  explicit RpcServer(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace powderd::server
