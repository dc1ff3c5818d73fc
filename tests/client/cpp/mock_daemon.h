// A daemon on loopback whose answers a test can delay and spoil.
#pragma once

#include <grpcpp/server.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "powderd/v1/service.grpc.pb.h"

namespace powderd::client {

// Its one geometry has two bins, for frames of 100 x 100. A frame's float32 intensities are
// Digest() of its chunk, and its monitor (or 0). Set the members before opening a stream.
class MockDaemon final : public v1::PowderService::Service {
 public:
  struct Call {
    grpc::ServerContext& context;
    grpc::ServerReaderWriter<v1::IntegrateResponse, v1::IntegrateRequest>& stream;

    void Write(const v1::ResultBatch& results) const;
    // Reads a batch. False at the end of the call.
    bool Read(v1::ChunkBatch& batch) const;
    // Answers the remaining batches as a daemon should.
    grpc::Status AnswerAll() const;
  };

  // `address` is on loopback, and may have port 0.
  explicit MockDaemon(const std::string& address = "127.0.0.1:0");
  ~MockDaemon() override;

  static float Digest(std::span<const uint8_t> chunk);
  static void AddAnswer(const v1::Chunk& chunk, v1::ResultBatch& results);
  static v1::ResultBatch Answers(const v1::ChunkBatch& batch);

  const std::string& address() const { return address_; }

  grpc::Status GetServerInfo(grpc::ServerContext* context, const v1::GetServerInfoRequest* request,
                             v1::GetServerInfoResponse* response) override;
  grpc::Status RegisterGeometry(grpc::ServerContext* context,
                                grpc::ServerReader<v1::RegisterGeometryRequest>* reader,
                                v1::RegisterGeometryResponse* response) override;
  grpc::Status Integrate(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<v1::IntegrateResponse, v1::IntegrateRequest>* stream) override;

  // Runs before a call is opened, and ends it unless it returns OK.
  std::function<grpc::Status(const Call&)> admit = [](const Call&) { return grpc::Status::OK; };
  // Runs once it is opened.
  std::function<grpc::Status(const Call&)> serve = &Call::AnswerAll;
  // Runs when a geometry is registered.
  std::function<void(grpc::ServerContext&)> build = [](grpc::ServerContext&) {};
  std::string geometry_name = "mock";  // Whatever is registered.
  uint64_t max_message_bytes = 16 << 20;
  std::atomic<int> calls = 0;

 private:
  std::string address_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace powderd::client
