#include "client/cpp/transport/watch_call.h"

#include <utility>

#include "client/cpp/transport/convert.h"
#include "client/cpp/transport/result_decoder.h"
#include "client/cpp/transport/watchdog.h"
#include "kernels/base/status_macros.h"
#include "powderd/v1/watch.grpc.pb.h"

namespace powderd::client::internal {
namespace {

// `geometries` are those that the call has sent last.
absl::StatusOr<WatchedFrame> Decode(v1::WatchResponse& response,
                                    std::shared_ptr<const std::vector<Geometry>>& geometries) {
  if (!response.geometries().empty()) {
    auto sent = std::make_shared<std::vector<Geometry>>();
    for (const v1::Geometry& geometry : response.geometries()) {
      POWDERD_ASSIGN_OR_RETURN(sent->emplace_back(), FromProto(geometry));
    }
    geometries = std::move(sent);
  }
  v1::ResultBatch& batch = *response.mutable_results();
  if (geometries == nullptr || batch.frame_ids_size() != 1 || batch.patterns().empty()) {
    return absl::DataLossError("the daemon's answer to a viewer is not one frame");
  }
  // The stream may be a later client's, with outputs that have no name here.
  for (v1::Patterns& patterns : *batch.mutable_patterns()) {
    for (int i = patterns.arrays_size(); i-- > 0;) {
      if (!FromProto(patterns.arrays(i).quantity()))
        patterns.mutable_arrays()->DeleteSubrange(i, 1);
    }
  }
  ResultLayout layout;
  if (response.float_type() == v1::FLOAT_TYPE_FLOAT64) layout.float_type = FloatType::kFloat64;
  for (const Geometry& geometry : *geometries) layout.bins.push_back(geometry.bins());
  for (const v1::ResultArray& array : batch.patterns(0).arrays()) {
    if (const auto quantity = FromProto(array.quantity())) layout.outputs.push_back(*quantity);
  }
  POWDERD_ASSIGN_OR_RETURN(const CheckedResults checked, CheckedResults::Of(batch, layout));
  return WatchedFrame{.geometries = geometries, .results = checked.Decode(0, 1)};
}

}  // namespace

absl::Status WatchCall(const Channels& channels, const WatchOptions& options,
                       absl::FunctionRef<void()> begun, absl::FunctionRef<void(WatchedFrame)> take,
                       const std::stop_token& stop) {
  v1::WatchRequest request;
  request.set_stream(options.stream);
  request.set_rate(options.rate);
  request.set_owner(options.owner);
  Watchdog watchdog(channels, stop);
  grpc::ClientContext context;
  const std::stop_callback cancel(watchdog.token(), [&] { context.TryCancel(); });
  v1::WatchService::Stub stub(channels.at(0));
  const auto reader = stub.Watch(&context, request);
  reader->WaitForInitialMetadata();
  if (context.GetServerInitialMetadata().contains("powderd-watching")) begun();
  std::shared_ptr<const std::vector<Geometry>> geometries;
  for (v1::WatchResponse response; reader->Read(&response);) {
    watchdog.Feed();
    if (absl::StatusOr<WatchedFrame> frame = Decode(response, geometries); frame.ok()) {
      take(*std::move(frame));
    } else {
      watchdog.Trip(frame.status());
    }
  }
  const grpc::Status end = reader->Finish();
  watchdog.Trip(
      channels.ToStatus(end.ok() ? grpc::Status(grpc::UNAVAILABLE, "the call has ended") : end));
  return watchdog.cause();
}

}  // namespace powderd::client::internal
