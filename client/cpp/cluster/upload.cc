#include "client/cpp/cluster/upload.h"

#include <chrono>
#include <future>
#include <memory>
#include <thread>
#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/cluster/node.h"
#include "client/cpp/transport/convert.h"
#include "client/cpp/transport/watchdog.h"
#include "kernels/base/status_macros.h"

namespace powderd::client::internal {
namespace {

constexpr size_t kPartBytes = size_t{1} << 20;

// A write to a daemon that has stopped reading outlasts a cancellation: gRPC ends it only with the
// connection. So each runs on a thread that shares this, and can be left behind.
struct Call {
  grpc::ClientContext context;
  v1::RegisterGeometryResponse response;
  std::unique_ptr<grpc::ClientWriter<v1::RegisterGeometryRequest>> writer;
};

bool AwaitWrite(std::packaged_task<bool()> write, const std::stop_token& lost) {
  std::future<bool> written = write.get_future();
  std::thread thread(std::move(write));
  while (written.wait_for(std::chrono::seconds(1)) != std::future_status::ready) {
    if (!lost.stop_requested()) continue;
    thread.detach();
    return false;
  }
  thread.join();
  return written.get();
}

}  // namespace

Upload::Upload(v1::GeometrySpec spec) : spec_(std::move(spec)) {}

template <typename T>
void Upload::Add(v1::ArrayRole role, const std::vector<T>& values,
                 std::initializer_list<uint64_t> dimensions) {
  v1::ArrayHeader& header = *spec_.add_arrays();
  header.set_role(role);
  for (const uint64_t length : dimensions) header.add_dimensions(length);
  const auto* bytes = reinterpret_cast<const char*>(values.data());
  arrays_.emplace_back(bytes, bytes + values.size() * sizeof(T));
}

template <typename T>
absl::Status Upload::AddImage(v1::ArrayRole role, const char* name,
                              const std::optional<Image<T>>& image) {
  if (!image) return absl::OkStatus();
  if (image->pixels.size() != image->shape.pixels()) {
    return absl::InvalidArgumentError(absl::StrCat(name, " is ", image->shape.ToString(),
                                                   " but has ", image->pixels.size(), " pixels"));
  }
  if constexpr (std::is_same_v<T, PixelCorners>) {
    Add(role, image->pixels, {image->shape.rows, image->shape.columns, 4, 3});
  } else {
    Add(role, image->pixels, {image->shape.rows, image->shape.columns});
  }
  return absl::OkStatus();
}

absl::Status Upload::AddMaps(const PixelMaps& maps) {
  absl::Status status = AddImage(v1::ARRAY_ROLE_MASK, "mask", maps.mask);
  status.Update(AddImage(v1::ARRAY_ROLE_DARK, "dark", maps.dark));
  status.Update(AddImage(v1::ARRAY_ROLE_FLAT, "flat", maps.flat));
  status.Update(AddImage(v1::ARRAY_ROLE_ABSORPTION, "absorption", maps.absorption));
  status.Update(AddImage(v1::ARRAY_ROLE_NORMALIZATION, "normalization", maps.normalization));
  status.Update(AddImage(v1::ARRAY_ROLE_PIXEL_CORNERS, "corners", maps.corners));
  return status;
}

absl::StatusOr<Upload> Upload::Of(const PoniSource& source, const PixelMaps& maps) {
  Upload upload(ToProto(source, maps.mask.has_value()));
  if (!source.edges.empty())
    upload.Add(v1::ARRAY_ROLE_BIN_EDGES, source.edges, {source.edges.size()});
  POWDERD_RETURN_IF_ERROR(upload.AddMaps(maps));
  return upload;
}

absl::StatusOr<Upload> Upload::Of(const MatrixSource& source, const PixelMaps& maps) {
  Upload upload(ToProto(source));
  const auto add = [&](v1::ArrayRole role, const auto& values) {
    upload.Add(role, values, {values.size()});
  };
  add(v1::ARRAY_ROLE_COLUMN_STARTS, source.column_starts);
  add(v1::ARRAY_ROLE_BIN_INDICES, source.bin_indices);
  add(v1::ARRAY_ROLE_WEIGHTS, source.weights);
  if (!source.radial_axis.empty()) add(v1::ARRAY_ROLE_RADIAL_AXIS, source.radial_axis);
  if (!source.azimuthal_axis.empty()) add(v1::ARRAY_ROLE_AZIMUTHAL_AXIS, source.azimuthal_axis);
  POWDERD_RETURN_IF_ERROR(upload.AddMaps(maps));
  return upload;
}

size_t Upload::bytes() const {
  size_t bytes = spec_.SpaceUsedLong();
  for (const std::string& array : arrays_) bytes += array.size();
  return bytes;
}

absl::StatusOr<Registration> Upload::SendOnce(const Channels& channels,
                                              const std::stop_token& stop) const {
  Watchdog watchdog(channels, stop);
  const auto call = std::make_shared<Call>();
  const std::stop_token lost = watchdog.token();
  const std::stop_callback cancel(lost, [&] { call->context.TryCancel(); });
  const v1::RegisterGeometryResponse& response = call->response;
  Stub stub(channels.at(0));
  call->writer = stub.RegisterGeometry(&call->context, &call->response);
  v1::RegisterGeometryRequest request;
  using Task = std::packaged_task<bool()>;
  const auto write = [&] {
    return AwaitWrite(Task([call, request] { return call->writer->Write(request); }), lost);
  };
  *request.mutable_spec() = spec_;
  // A write fails once the daemon has refused, and Finish() then gives the reason.
  bool open = write();
  for (int i = 0; i < spec_.arrays_size(); ++i) {
    request.mutable_array_part()->set_role(spec_.arrays(i).role());
    for (size_t at = 0; open && at < arrays_[i].size(); at += kPartBytes) {
      request.mutable_array_part()->mutable_data()->assign(arrays_[i], at, kPartBytes);
      open = write();
    }
  }
  if (open) open = AwaitWrite(Task([call] { return call->writer->WritesDone(); }), lost);
  if (!open && lost.stop_requested()) return watchdog.cause();
  if (const absl::Status status = channels.ToStatus(call->writer->Finish()); !status.ok()) {
    watchdog.Trip(status);
    return watchdog.cause();
  }
  POWDERD_ASSIGN_OR_RETURN(Geometry geometry, FromProto(response.geometry()));
  return Registration{.geometry = std::move(geometry),
                      .warnings = {response.warnings().begin(), response.warnings().end()}};
}

absl::StatusOr<Registration> Upload::Send(Node& node, const std::stop_token& stop) const {
  absl::StatusOr<Registration> registration;
  POWDERD_RETURN_IF_ERROR(node.Call(stop, [&](const Channels& channels) {
    registration = SendOnce(channels, stop);
    return registration.status();
  }));
  return registration;
}

absl::StatusOr<Registration> Upload::SendAgain(Node& node, const std::string& name,
                                               const std::stop_token& stop) const {
  POWDERD_ASSIGN_OR_RETURN(Registration registration, Send(node, stop));
  if (registration.geometry.name == name) return registration;
  return node.Blame(absl::FailedPreconditionError(
      absl::StrCat("it builds geometry ", name, " as ", registration.geometry.name,
                   ", so its results would differ; does it run another release?")));
}

}  // namespace powderd::client::internal
