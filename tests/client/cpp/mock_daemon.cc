#include "tests/client/cpp/mock_daemon.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include <array>
#include <chrono>
#include <string_view>
#include <utility>

namespace powderd::client {

namespace {

void Describe(v1::Geometry& geometry) {
  geometry.mutable_shape()->set_rows(100);
  geometry.mutable_shape()->set_columns(100);
  geometry.mutable_radial()->set_bins(2);
  geometry.mutable_radial()->mutable_centers()->resize(2 * sizeof(double));
}

}  // namespace

MockDaemon::MockDaemon(const std::string& address) {
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(static_cast<int>(max_message_bytes));
  builder.RegisterService(this);
  server_ = builder.BuildAndStart();
  address_ = address.substr(0, address.rfind(':') + 1) + std::to_string(port);
}

MockDaemon::~MockDaemon() { server_->Shutdown(std::chrono::system_clock::now()); }

float MockDaemon::Digest(std::span<const uint8_t> chunk) {
  const std::string_view bytes(reinterpret_cast<const char*>(chunk.data()), chunk.size());
  return static_cast<float>(std::hash<std::string_view>()(bytes) % (1 << 24));
}

void MockDaemon::AddAnswer(const v1::Chunk& chunk, v1::ResultBatch& results) {
  if (results.patterns().empty()) {
    results.add_patterns()->add_arrays()->set_quantity(v1::QUANTITY_INTENSITY);
  }
  const std::array<float, 2> values = {
      Digest({reinterpret_cast<const uint8_t*>(chunk.data().data()), chunk.data().size()}),
      static_cast<float>(chunk.monitor())};
  results.add_frame_ids(chunk.frame_id());
  v1::Patterns& patterns = *results.mutable_patterns(0);
  patterns.add_invalid_pixels(chunk.encoding());
  patterns.mutable_arrays(0)->mutable_data()->append(reinterpret_cast<const char*>(values.data()),
                                                     sizeof(values));
}

v1::ResultBatch MockDaemon::Answers(const v1::ChunkBatch& batch) {
  v1::ResultBatch results;
  for (const v1::Chunk& chunk : batch.chunks()) AddAnswer(chunk, results);
  return results;
}

void MockDaemon::Call::Write(const v1::ResultBatch& results) const {
  v1::IntegrateResponse response;
  *response.mutable_results() = results;
  stream.Write(response);
}

bool MockDaemon::Call::Read(v1::ChunkBatch& batch) const {
  v1::IntegrateRequest request;
  if (!stream.Read(&request)) return false;
  batch = std::move(*request.mutable_batch());
  return true;
}

grpc::Status MockDaemon::Call::AnswerAll() const {
  for (v1::ChunkBatch batch; Read(batch);) Write(Answers(batch));
  return grpc::Status::OK;
}

grpc::Status MockDaemon::GetServerInfo(grpc::ServerContext* /*context*/,
                                       const v1::GetServerInfoRequest* /*request*/,
                                       v1::GetServerInfoResponse* /*response*/) {
  return grpc::Status::OK;
}

grpc::Status MockDaemon::RegisterGeometry(
    grpc::ServerContext* context, grpc::ServerReader<v1::RegisterGeometryRequest>* /*reader*/,
    v1::RegisterGeometryResponse* response) {
  build(*context);
  Describe(*response->mutable_geometry());
  response->mutable_geometry()->set_name(geometry_name);
  return grpc::Status::OK;
}

grpc::Status MockDaemon::Integrate(
    grpc::ServerContext* context,
    grpc::ServerReaderWriter<v1::IntegrateResponse, v1::IntegrateRequest>* stream) {
  ++calls;
  const Call call{.context = *context, .stream = *stream};
  v1::IntegrateRequest request;
  if (!stream->Read(&request)) return grpc::Status::CANCELLED;
  if (grpc::Status status = admit(call); !status.ok()) return status;
  v1::IntegrateResponse response;
  response.mutable_opened()->set_max_message_bytes(max_message_bytes);
  Describe(*response.mutable_opened()->add_geometries());
  stream->Write(response);
  return serve(call);
}

}  // namespace powderd::client
