// Parses the daemon's messages into memory that is used again. Not installed.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "powderd/v1/service.pb.h"

namespace grpc {
class ByteBuffer;
}  // namespace grpc

namespace powderd::client::internal {

// Results point into the message that brought them, so their arrays are copied once, and into pages
// that need no faulting in. Thread-safe. Messages may outlive the pool.
class ResponsePool {
 public:
  ResponsePool();

  // A message of a kind that is unknown here may come as empty results.
  absl::StatusOr<std::shared_ptr<const v1::IntegrateResponse>> Parse(grpc::ByteBuffer& bytes) const;

 private:
  struct Shelf;
  std::shared_ptr<Shelf> shelf_;
};

}  // namespace powderd::client::internal
