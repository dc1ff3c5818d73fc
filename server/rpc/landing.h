// Pinned memory for chunks that come in messages.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include "server/engine/engine.h"
#include "server/engine/messages.h"

namespace powderd::server {

// Chunks are copied there as they arrive, while they are in the cache, and the network has its
// buffers back at once. Thread-safe. Requests may outlive it.
class Landing {
 public:
  static constexpr size_t kBytes = size_t{192} << 20;

  explicit Landing(Engine& engine) : engine_(engine) {}

  // Takes the memory at the first call, if the engine has a GPU and there is any to be had.
  void Prepare();

  // After Prepare(): moves the chunks of `request`, none of which is in a ring. While there is no
  // room it does nothing, and the device's workers copy them.
  void Take(Request& request) const;

 private:
  struct Space;

  Engine& engine_;
  std::once_flag prepared_;
  std::shared_ptr<Space> space_;
};

}  // namespace powderd::server
