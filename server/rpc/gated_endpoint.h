// A connection of a GatedPort, as gRPC reads and writes it.
#pragma once

#include <grpc/event_engine/event_engine.h>

#include <memory>

namespace powderd::server {

// Enters `socket` among the strangers. Null if they refuse it, which closes it.
std::unique_ptr<grpc_event_engine::experimental::EventEngine::Endpoint> NewGatedEndpoint(
    std::unique_ptr<grpc_event_engine::experimental::EventEngine::Endpoint> socket,
    std::shared_ptr<grpc_event_engine::experimental::EventEngine> engine);

}  // namespace powderd::server
