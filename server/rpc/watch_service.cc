#include "server/rpc/watch_service.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"
#include "server/engine/out_of_memory.h"
#include "server/rpc/callers.h"
#include "server/rpc/convert.h"
#include "server/rpc/result_encoder.h"

namespace powderd::server {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr double kDefaultRate = 10;
constexpr double kMaxRate = 1000;
// How soon a call notices that it was cancelled, or that the daemon is stopping.
constexpr Seconds kPoll{0.1};

using Geometries = std::vector<std::weak_ptr<const RegisteredGeometry>>;

// Nothing if the viewer needs a geometry that is gone. `known` are those that it has.
std::optional<v1::WatchResponse> Describe(const Glimpse& glimpse, Geometries& known) {
  v1::WatchResponse response;
  const auto same = [](const auto& a, const auto& b) {
    return !a.owner_before(b) && !b.owner_before(a);
  };
  if (!std::ranges::equal(known, glimpse.geometries, same)) {
    for (const auto& weak : glimpse.geometries) {
      const auto geometry = weak.lock();
      if (geometry == nullptr) return std::nullopt;
      *response.add_geometries() = ToProto(*geometry, AxisValues::kInclude);
    }
  }
  response.set_float_type(glimpse.options.float_type == FloatType::kFloat64
                              ? v1::FLOAT_TYPE_FLOAT64
                              : v1::FLOAT_TYPE_FLOAT32);
  if (!response.mutable_results()->ParseFromString(
          Concatenate(EncodeResultBatch(glimpse.results, glimpse.options.outputs)))) {
    return std::nullopt;
  }
  known = glimpse.geometries;
  return response;
}

}  // namespace

absl::Status WatchService::Serve(grpc::ServerContext& context, const v1::WatchRequest& request,
                                 grpc::ServerWriter<v1::WatchResponse>& writer) {
  POWDERD_RETURN_IF_ERROR(CheckAllKnown(request));
  if (request.stream().empty()) return absl::InvalidArgumentError("the stream's name is not set");
  const double rate = request.has_rate() ? request.rate() : kDefaultRate;
  const bool possible = rate > 0 && rate <= kMaxRate;
  if (!possible) {
    return absl::InvalidArgumentError(
        absl::StrCat("the rate is ", rate, ", but must be above 0 and ", kMaxRate, " at most"));
  }
  Quota::Share place(viewers_);
  if (!place.Take()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the limit of ", kMaxViewers, " viewers is reached"));
  }

  Viewer viewer(engine_.topics().Get(StreamName(request.stream())),
                IdentifyCaller(context, access_).owner, request.owner());
  context.AddInitialMetadata("powderd-watching", "1");
  writer.SendInitialMetadata();
  Geometries known;
  std::optional<Clock::time_point> last_sent;
  while (!context.IsCancelled()) {
    POWDERD_RETURN_IF_ERROR(engine_.Serving());
    const Seconds period(1 / rate);
    if (const auto now = Clock::now(); last_sent && now - *last_sent < period) {
      std::this_thread::sleep_for(std::min<Seconds>(period - (now - *last_sent), kPoll));
      continue;
    }
    std::optional<v1::WatchResponse> response;
    if (const auto glimpse = viewer.Next(std::chrono::duration_cast<Clock::duration>(kPoll))) {
      response = Describe(*glimpse, known);
    }
    if (!response) continue;
    last_sent = Clock::now();
    if (!writer.Write(*response)) break;
  }
  return absl::CancelledError("the call was cancelled");
}

grpc::Status WatchService::Watch(grpc::ServerContext* context, const v1::WatchRequest* request,
                                 grpc::ServerWriter<v1::WatchResponse>* writer) {
  return ToGrpc(CatchOutOfMemory([&] { return Serve(*context, *request, *writer); }));
}

}  // namespace powderd::server
