#include "client/cpp/transport/response_pool.h"

#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "kernels/base/mutex.h"

namespace powderd::client::internal {
namespace {

constexpr size_t kMaxIdleMessages = 8;
// The heap serves smaller ones as well, and results that are kept then hold no large memory.
constexpr size_t kMinPooledBytes = size_t{64} << 10;
// The daemon passes this only for a single frame.
constexpr size_t kMaxPooledBytes = size_t{4} << 20;

using Message = std::unique_ptr<v1::IntegrateResponse>;

}  // namespace

struct ResponsePool::Shelf {
  Shelf() { idle.reserve(kMaxIdleMessages); }

  Message Take() {
    const Lock lock(mutex);
    if (idle.empty()) return std::make_unique<v1::IntegrateResponse>();
    Message message = std::move(idle.back());
    idle.pop_back();
    return message;
  }

  void Return(Message message) {
    if (!message->has_results()) return;
    message->mutable_results()->Clear();  // Clearing the whole message would free the arrays.
    const Lock lock(mutex);
    if (idle.size() < kMaxIdleMessages) idle.push_back(std::move(message));
  }

  Mutex mutex;
  std::vector<Message> idle ABSL_GUARDED_BY(mutex);
};

ResponsePool::ResponsePool() : shelf_(std::make_shared<Shelf>()) {}

absl::StatusOr<std::shared_ptr<const v1::IntegrateResponse>> ResponsePool::Parse(
    grpc::ByteBuffer& bytes) const {
  std::shared_ptr<v1::IntegrateResponse> message;
  const size_t size = bytes.Length();
  if (size < kMinPooledBytes || size > kMaxPooledBytes) {
    message = std::make_shared<v1::IntegrateResponse>();
  } else {
    message.reset(shelf_->Take().release(),
                  [shelf = shelf_](v1::IntegrateResponse* used) { shelf->Return(Message(used)); });
  }
  const auto length = static_cast<int>(std::min<size_t>(bytes.Length(), INT32_MAX));
  grpc::ProtoBufferReader reader(&bytes);
  if (!reader.status().ok() || !message->MergeFromBoundedZeroCopyStream(&reader, length)) {
    return absl::DataLossError("the daemon sent a message that cannot be parsed");
  }
  return message;
}

}  // namespace powderd::client::internal
