// powderd.v1.PowderService.
#pragma once

#include <cstdint>
#include <string>

#include "powderd/v1/service.grpc.pb.h"
#include "server/engine/engine.h"
#include "server/ring/ring_lender.h"
#include "server/rpc/callers.h"
#include "server/rpc/landing.h"
#include "server/rpc/limits.h"
#include "server/rpc/options.h"
#include "server/rpc/quota.h"

namespace powderd::server {

// Each call here has a thread of its own and may be slow. Integrate is not here: see
// integrate_call.h. `engine` must outlive the service.
class PowderService final
    : public v1::PowderService::WithRawMethod_Integrate<v1::PowderService::Service> {
 public:
  PowderService(Engine& engine, RpcOptions options);

  Engine& engine() { return engine_; }
  const RpcOptions& options() const { return options_; }
  RingLender& rings() { return rings_; }
  Landing& landing() { return landing_; }
  Quota& streams() { return streams_; }
  // Every Integrate call that may still use the completion queue, with a client or without.
  Quota& calls() { return calls_; }
  Quota& registrations() { return registrations_; }

  grpc::Status GetServerInfo(grpc::ServerContext* context, const v1::GetServerInfoRequest* request,
                             v1::GetServerInfoResponse* response) override;
  grpc::Status RegisterGeometry(grpc::ServerContext* context,
                                grpc::ServerReader<v1::RegisterGeometryRequest>* reader,
                                v1::RegisterGeometryResponse* response) override;
  grpc::Status GetGeometry(grpc::ServerContext* context, const v1::GetGeometryRequest* request,
                           v1::GetGeometryResponse* response) override;
  grpc::Status ListGeometries(grpc::ServerContext* context,
                              const v1::ListGeometriesRequest* request,
                              v1::ListGeometriesResponse* response) override;
  grpc::Status DeleteGeometry(grpc::ServerContext* context,
                              const v1::DeleteGeometryRequest* request,
                              v1::DeleteGeometryResponse* response) override;

 private:
  static std::string NewInstance();

  absl::Status Register(grpc::ServerContext& context, const Caller& caller,
                        grpc::ServerReader<v1::RegisterGeometryRequest>& reader,
                        v1::RegisterGeometryResponse& response);

  Engine& engine_;
  const RpcOptions options_;
  const Clock::time_point start_ = Clock::now();
  const std::string instance_ = NewInstance();
  RingLender rings_{engine_, options_.max_ring_bytes};
  Landing landing_{engine_};
  Quota streams_{options_.max_streams};
  Quota calls_{SIZE_MAX};
  Quota registrations_{kMaxRegistrations};
  Quota upload_bytes_;
};

}  // namespace powderd::server
