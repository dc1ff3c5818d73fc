#include "server/rpc/benchmark_service.h"

#include <memory>
#include <string>
#include <utility>

#include "kernels/base/status_macros.h"
#include "powderd/v1/service.pb.h"
#include "server/engine/benchmark.h"
#include "server/engine/out_of_memory.h"
#include "server/rpc/batch_parser.h"
#include "server/rpc/convert.h"
#include "server/rpc/result_encoder.h"

namespace powderd::server {

absl::Status BenchmarkService::Measure(const grpc::ServerContext& context,
                                       v1::MeasureEngineRequest& request,
                                       v1::MeasureEngineResponse& response) {
  Quota::Share run(runs_);
  if (!run.Take()) return absl::ResourceExhaustedError("another benchmark is running");
  POWDERD_ASSIGN_OR_RETURN(const StreamSettings settings, FromProto(request.open()));

  // Through the same parser and encoder as a stream's chunks, so that they mean the same.
  auto message = std::make_unique<v1::IntegrateRequest>();
  message->mutable_batch()->Swap(request.mutable_batch());
  const std::string bytes = std::exchange(message, nullptr)->SerializeAsString();
  const ByteSpan slice(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  POWDERD_ASSIGN_OR_RETURN(const ParsedBatch sample, ParseBatch({&slice, 1}));

  const EngineBenchmark benchmark{.geometries = settings.geometries,
                                  .options = settings.options,
                                  .frames = sample.request.frames,
                                  .seconds = request.seconds(),
                                  .cancelled = [&context] { return context.IsCancelled(); }};
  POWDERD_ASSIGN_OR_RETURN(const EngineMeasurement measurement,
                           server::MeasureEngine(engine_, benchmark));
  if (measurement.link) {
    response.set_link_bytes_per_second(measurement.link->upload);
    response.set_download_bytes_per_second(measurement.link->download);
  }
  response.set_frames(measurement.frames);
  response.set_seconds(measurement.seconds);
  response.set_differing_frames(measurement.differing_frames);
  for (const Results& results : measurement.first_pass) {
    if (!response.add_results()->ParseFromString(
            Concatenate(EncodeResultBatch(results, settings.options.outputs)))) {
      return absl::InternalError("the results cannot be encoded");
    }
  }
  return absl::OkStatus();
}

grpc::Status BenchmarkService::StreamedMeasureEngine(
    grpc::ServerContext* context,
    grpc::ServerUnaryStreamer<v1::MeasureEngineRequest, v1::MeasureEngineResponse>* stream) {
  return ToGrpc(CatchOutOfMemory([&] {
    v1::MeasureEngineRequest request;
    if (!stream->Read(&request))
      return absl::InvalidArgumentError("the request is missing or damaged");
    v1::MeasureEngineResponse response;
    POWDERD_RETURN_IF_ERROR(Measure(*context, request, response));
    stream->Write(response);
    return absl::OkStatus();
  }));
}

grpc::Status BenchmarkService::MeasureTransport(
    grpc::ServerContext* /*context*/,
    grpc::ServerReaderWriter<v1::MeasureTransportResponse, v1::MeasureTransportRequest>* stream) {
  Quota::Share place(transports_);
  if (!place.Take()) return ToGrpc(absl::ResourceExhaustedError("too many benchmarks are running"));
  return ToGrpc(CatchOutOfMemory([stream] {
    // Parsing is the one copy, into the memory of the message before.
    for (v1::MeasureTransportRequest request; stream->Read(&request);) {
      v1::MeasureTransportResponse response;
      response.set_bytes(request.ByteSizeLong());
      if (!stream->Write(response)) break;
    }
    return absl::OkStatus();
  }));
}

}  // namespace powderd::server
