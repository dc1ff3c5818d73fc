#include "server/rpc/powder_service.h"

#include <algorithm>
#include <chrono>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "kernels/base/status_macros.h"
#include "kernels/base/version.h"
#include "server/engine/out_of_memory.h"
#include "server/log/log.h"
#include "server/rpc/convert.h"
#include "server/rpc/geometry_upload.h"

namespace powderd::server {
namespace {

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Bin indices and weights; column starts, a mask and four maps; two axes; and the rest.
size_t UploadLimit(const GeometryLimits& limits) {
  return std::max(kMaxUploadBytes, 8 * limits.max_matrix_entries + 21 * limits.max_pixels +
                                       16 * limits.max_bins + (64 << 20));
}

}  // namespace

PowderService::PowderService(Engine& engine, RpcOptions options)
    : engine_(engine),
      options_(std::move(options)),
      upload_bytes_(UploadLimit(engine.options().geometry_limits)) {}

std::string PowderService::NewInstance() {
  std::random_device random;
  return absl::StrFormat("%08x%08x%08x", random(), random(), random());
}

grpc::Status PowderService::GetServerInfo(grpc::ServerContext* context,
                                          const v1::GetServerInfoRequest* /*request*/,
                                          v1::GetServerInfoResponse* response) {
  const EngineReport report = engine_.Report();
  response->set_version(Version());
  response->set_instance(instance_);
  for (const DeviceReport& device : report.devices) {
    v1::DeviceInfo& info = *response->add_devices();
    info.set_name(device.name);
    info.set_description(device.description);
    info.set_healthy(device.healthy);
    info.set_frames(device.frames);
    info.set_frames_per_second(device.frames_per_second);
    info.set_queued_batches(device.queued_batches);
    info.set_geometry_bytes(device.geometry_bytes);
  }
  const GeometryLimits& geometry_limits = engine_.options().geometry_limits;
  v1::Limits& limits = *response->mutable_limits();
  limits.set_max_message_bytes(options_.max_message_bytes);
  limits.set_max_pixels(geometry_limits.max_pixels);
  limits.set_max_bins(geometry_limits.max_bins);
  limits.set_max_matrix_entries(geometry_limits.max_matrix_entries);
  limits.set_max_streams(options_.max_streams);
  limits.set_max_geometry_bytes(engine_.options().residency.max_bytes);
  limits.set_max_input_bytes(engine_.options().input_credit.total);
  limits.set_max_result_bytes(engine_.options().result_credit.total);
  limits.set_max_ring_bytes(options_.max_ring_bytes);
  for (const char* feature : kFeatures) response->add_features(feature);
  const Owner caller =
      report.streams.empty() ? Owner() : IdentifyCaller(*context, options_.access).owner;
  for (const StreamReport& group : report.streams) {
    if (!group.label.ShowsTo(caller)) continue;
    v1::StreamInfo& info = *response->add_streams();
    info.set_name(group.label.name);
    info.set_priority(group.label.priority == Priority::kBulk ? v1::PRIORITY_BULK
                                                              : v1::PRIORITY_LIVE);
    info.set_calls(group.streams);
    info.set_frames(group.frames);
    info.set_owner(group.label.owner.name());
    info.set_shared(group.label.shared);
  }
  response->set_uptime_seconds(SecondsSince(start_));
  response->set_open_streams(report.open_streams);
  response->set_frames_per_second(report.frames_per_second);
  return grpc::Status::OK;
}

absl::Status PowderService::Register(grpc::ServerContext& context, const Caller& caller,
                                     grpc::ServerReader<v1::RegisterGeometryRequest>& reader,
                                     v1::RegisterGeometryResponse& response) {
  Quota::Share place(registrations_);
  if (!place.Take()) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the limit of ", kMaxRegistrations, " registrations at once is reached; try again"));
  }
  POWDERD_RETURN_IF_ERROR(engine_.Serving());
  const Clock::time_point start = Clock::now();
  Quota::Share memory(upload_bytes_);
  GeometryUpload upload(engine_.options().geometry_limits, engine_.registry());
  for (v1::RegisterGeometryRequest message; reader.Read(&message);) {
    if (!memory.Take(message.ByteSizeLong())) {
      return absl::ResourceExhaustedError(absl::StrCat("the uploads in progress pass the limit of ",
                                                       upload_bytes_.limit(), " bytes; try again"));
    }
    POWDERD_RETURN_IF_ERROR(upload.Add(message));
  }
  if (context.IsCancelled()) return absl::CancelledError("the upload was cancelled");
  POWDERD_ASSIGN_OR_RETURN(GeometryRequest request, upload.Finish());
  POWDERD_ASSIGN_OR_RETURN(const Registration registration,
                           engine_.registry().Register(std::move(request), caller.owner));

  *response.mutable_geometry() = ToProto(*registration.geometry, AxisValues::kInclude);
  for (const std::string& warning : registration.warnings) {
    response.add_warnings(Printable(warning));
  }
  const Geometry& geometry = registration.geometry->geometry();
  Log(LogLevel::kInfo,
      absl::StrFormat("geometry %s registered in %.2f s: %s pixels, %d bins, by %s",
                      registration.geometry->name(), SecondsSince(start), geometry.shape.ToString(),
                      geometry.bins(), caller.description));
  return absl::OkStatus();
}

grpc::Status PowderService::RegisterGeometry(
    grpc::ServerContext* context, grpc::ServerReader<v1::RegisterGeometryRequest>* reader,
    v1::RegisterGeometryResponse* response) {
  const Caller caller = IdentifyCaller(*context, options_.access);
  const absl::Status status =
      CatchOutOfMemory([&] { return Register(*context, caller, *reader, *response); });
  if (!status.ok()) {
    // No warning: the client is told, and one that shares our stderr would say it twice.
    Log(LogLevel::kInfo,
        absl::StrCat("geometry from ", caller.description, " refused: ", status.ToString()));
  }
  return ToGrpc(status);
}

grpc::Status PowderService::GetGeometry(grpc::ServerContext* /*context*/,
                                        const v1::GetGeometryRequest* request,
                                        v1::GetGeometryResponse* response) {
  const auto geometry = engine_.registry().Find(request->name());
  if (geometry.ok()) *response->mutable_geometry() = ToProto(**geometry, AxisValues::kInclude);
  return ToGrpc(geometry.status());
}

grpc::Status PowderService::ListGeometries(grpc::ServerContext* context,
                                           const v1::ListGeometriesRequest* /*request*/,
                                           v1::ListGeometriesResponse* response) {
  for (const auto& geometry :
       engine_.registry().List(IdentifyCaller(*context, options_.access).owner)) {
    *response->add_geometries() = ToProto(*geometry, AxisValues::kLeaveOut);
  }
  return grpc::Status::OK;
}

grpc::Status PowderService::DeleteGeometry(grpc::ServerContext* context,
                                           const v1::DeleteGeometryRequest* request,
                                           v1::DeleteGeometryResponse* /*response*/) {
  const Caller caller = IdentifyCaller(*context, options_.access);
  if (context->IsCancelled()) return grpc::Status::CANCELLED;
  const absl::Status status = engine_.registry().Delete(request->name(), caller.owner);
  if (status.ok() || absl::IsPermissionDenied(status)) {
    Log(LogLevel::kInfo,
        absl::StrCat("geometry ", request->name(),
                     status.ok() ? " deleted by " : " may not be deleted by ", caller.description));
  }
  return ToGrpc(status);
}

}  // namespace powderd::server
