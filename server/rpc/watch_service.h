// powderd.v1.WatchService.
#pragma once

#include "powderd/v1/watch.grpc.pb.h"
#include "server/engine/engine.h"
#include "server/rpc/access.h"
#include "server/rpc/limits.h"
#include "server/rpc/quota.h"

namespace powderd::server {

// Each viewer has a thread of its own, and only that waits for it. `engine` and `access` must
// outlive the service.
class WatchService final : public v1::WatchService::Service {
 public:
  WatchService(Engine& engine, const Access& access) : engine_(engine), access_(access) {}

  grpc::Status Watch(grpc::ServerContext* context, const v1::WatchRequest* request,
                     grpc::ServerWriter<v1::WatchResponse>* writer) override;

 private:
  absl::Status Serve(grpc::ServerContext& context, const v1::WatchRequest& request,
                     grpc::ServerWriter<v1::WatchResponse>& writer);

  Engine& engine_;
  const Access& access_;
  Quota viewers_{kMaxViewers};
};

}  // namespace powderd::server
