// powderd.v1.BenchmarkService.
#pragma once

#include "powderd/v1/benchmark.grpc.pb.h"
#include "server/engine/engine.h"
#include "server/rpc/quota.h"

namespace powderd::server {

// MeasureEngine reads its request by itself, because that is large: a connection that has shown no
// token yet is read only so far, and is admitted when a method starts. `engine` must outlive the
// service.
class BenchmarkService final : public v1::BenchmarkService::WithStreamedUnaryMethod_MeasureEngine<
                                   v1::BenchmarkService::Service> {
 public:
  explicit BenchmarkService(Engine& engine) : engine_(engine) {}

  grpc::Status StreamedMeasureEngine(
      grpc::ServerContext* context,
      grpc::ServerUnaryStreamer<v1::MeasureEngineRequest, v1::MeasureEngineResponse>* stream)
      override;
  grpc::Status MeasureTransport(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<v1::MeasureTransportResponse, v1::MeasureTransportRequest>* stream)
      override;

 private:
  absl::Status Measure(const grpc::ServerContext& context, v1::MeasureEngineRequest& request,
                       v1::MeasureEngineResponse& response);

  Engine& engine_;
  Quota runs_{1};
  Quota transports_{64};
};

}  // namespace powderd::server
