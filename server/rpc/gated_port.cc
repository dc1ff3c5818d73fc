#include "server/rpc/gated_port.h"

#include <grpc/event_engine/event_engine.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>

#include <future>
#include <optional>
#include <utility>

#include "kernels/base/status_macros.h"
#include "server/rpc/gated_endpoint.h"
#include "server/rpc/limits.h"

namespace powderd::server {
namespace {

namespace events = grpc_event_engine::experimental;

// What gRPC's own listener takes from the server's arguments.
class SocketSettings final : public events::EndpointConfig {
 public:
  std::optional<int> GetInt(absl::string_view key) const override {
    if (key == GRPC_ARG_ALLOW_REUSEPORT) return 0;
    if (key == GRPC_ARG_KEEPALIVE_TIME_MS || key == GRPC_ARG_KEEPALIVE_TIMEOUT_MS) {
      return kKeepaliveMs;
    }
    return std::nullopt;
  }
  std::optional<absl::string_view> GetString(absl::string_view /*key*/) const override {
    return std::nullopt;
  }
  void* GetVoidPointer(absl::string_view key) const override {
    return key == GRPC_ARG_RESOURCE_QUOTA ? quota_.c_resource_quota() : nullptr;
  }

 private:
  grpc::ResourceQuota quota_;
};

// The sockets take their buffers from the settings' quota.
class NoAllocators final : public events::MemoryAllocatorFactory {
 public:
  events::MemoryAllocator CreateMemoryAllocator(absl::string_view /*name*/) override { return {}; }
};

class Port final : public GatedPort {
 public:
  Port(grpc::ServerBuilder& builder, Address& address, const Access& access) : address_(address) {
    builder.experimental().AddPassiveListener(NewCredentials(access), server_);
  }

  ~Port() override {
    if (listener_ == nullptr) return;
    listener_.reset();
    silent_.wait();
  }

  absl::Status Listen() override {
    return Annotate(Bind(), "cannot listen on " + address_.ToString());
  }

 private:
  absl::Status Bind() {
    const auto accept = [this](std::unique_ptr<events::EventEngine::Endpoint> socket,
                               events::MemoryAllocator /*allocator*/) {
      if (auto gated = NewGatedEndpoint(std::move(socket), engine_)) {
        server_->AcceptConnectedEndpoint(std::move(gated)).IgnoreError();
      }
    };
    std::promise<void> silent;
    silent_ = silent.get_future();
    auto end = [silent = std::move(silent)](const absl::Status&) mutable { silent.set_value(); };
    POWDERD_ASSIGN_OR_RETURN(listener_,
                             engine_->CreateListener(accept, std::move(end), SocketSettings(),
                                                     std::make_unique<NoAllocators>()));
    POWDERD_ASSIGN_OR_RETURN(const AddressList where, Resolve(address_.ip, address_.port));
    POWDERD_ASSIGN_OR_RETURN(address_.port, listener_->Bind({where->ai_addr, where->ai_addrlen}));
    return listener_->Start();
  }

  Address& address_;
  const std::shared_ptr<events::EventEngine> engine_ = events::GetDefaultEventEngine();
  std::unique_ptr<grpc::experimental::PassiveListener> server_;
  std::unique_ptr<events::EventEngine::Listener> listener_;
  std::future<void> silent_;  // Once `listener_` has made its last call.
};

}  // namespace

std::unique_ptr<GatedPort> NewGatedPort(grpc::ServerBuilder& builder, Address& address,
                                        const Access& access) {
  return std::make_unique<Port>(builder, address, access);
}

}  // namespace powderd::server
