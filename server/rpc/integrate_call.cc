#include "server/rpc/integrate_call.h"

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"
#include "server/engine/out_of_memory.h"
#include "server/log/log.h"
#include "server/rpc/batch_parser.h"
#include "server/rpc/callers.h"
#include "server/rpc/convert.h"
#include "server/rpc/powder_service.h"
#include "server/rpc/result_encoder.h"
#include "server/rpc/serializer.h"
#include "server/rpc/strangers.h"

namespace powderd::server {
namespace {

// A tag of the completion queue. Whoever takes it from there calls it and deletes it.
using Completion = std::function<void(bool ok)>;

std::span<uint8_t> BytesOf(const std::shared_ptr<const Ring>& ring) {
  return ring == nullptr ? std::span<uint8_t>() : ring->bytes();
}

// The frames point into `ring`, which may be null, and into `landing` or the network's own buffers.
// The request keeps them alive.
absl::StatusOr<Request> TakeBatch(grpc::ByteBuffer& buffer, const std::shared_ptr<const Ring>& ring,
                                  const Landing& landing, size_t max_chunk_bytes) {
  struct Owner {
    std::vector<grpc::Slice> slices;
    std::shared_ptr<const Ring> ring;
  };
  auto owner = std::make_shared<Owner>();
  owner->ring = ring;
  if (!buffer.Dump(&owner->slices).ok())
    return absl::InvalidArgumentError("the request is damaged");
  std::vector<ByteSpan> spans;
  spans.reserve(owner->slices.size());
  for (const grpc::Slice& slice : owner->slices) spans.emplace_back(slice.begin(), slice.size());
  POWDERD_ASSIGN_OR_RETURN(ParsedBatch batch, ParseBatch(spans, BytesOf(ring), max_chunk_bytes));
  batch.request.owner = std::move(owner);
  batch.request.result_room =
      BytesOf(ring).subspan(batch.result_room.offset, batch.result_room.size);
  buffer.Clear();
  if (ring == nullptr) landing.Take(batch.request);
  return std::move(batch.request);
}

grpc::ByteBuffer ToBuffer(const Results& results, const std::vector<Quantity>& outputs,
                          ByteSpan ring) {
  std::optional<uint64_t> ring_offset;
  if (results.storage == nullptr) ring_offset = results.patterns[0].arrays[0].data() - ring.data();
  using Owner = std::shared_ptr<const void>;
  std::vector<grpc::Slice> slices;
  for (const Segment& segment : EncodeResponse(results, outputs, ring_offset)) {
    slices.emplace_back(segment.head);
    if (segment.array.empty()) continue;
    slices.emplace_back(
        const_cast<uint8_t*>(segment.array.data()), segment.array.size(),
        [](void* owner) { delete static_cast<Owner*>(owner); }, new Owner(segment.owner));
  }
  return {slices.data(), slices.size()};
}

// Joins one call to one engine stream. It lives while an operation or a thread refers to it. Events
// come from gRPC's threads, from workers and from the thread that opens the stream; the serializer
// takes them one at a time, and after each, Advance starts whatever has become possible.
class IntegrateCall : public std::enable_shared_from_this<IntegrateCall> {
 public:
  IntegrateCall(PowderService& service, grpc::ServerCompletionQueue& queue)
      : alive_(service.calls()), service_(service), queue_(queue), place_(service.streams()) {
    static_cast<void>(alive_.Take());  // There is no limit.
  }

  void WaitForClient() {
    Completion* done = Tag([this](bool) { Post([this] { Fail(Gone()); }); });
    context_.AsyncNotifyWhenDone(done);
    service_.RequestIntegrate(&context_, &wire_, &queue_, &queue_, Tag([this, done](bool ok) {
      if (!ok) {
        delete done;  // The server has shut down, and never returns the tag of an unused context.
        return;
      }
      std::make_shared<IntegrateCall>(service_, queue_)->WaitForClient();
      Post([this] { Begin(); });
    }));
  }

 private:
  enum class Phase : uint8_t { kNoClient, kAwaitingOpen, kOpening, kStreaming, kFinished };

  struct Opened {
    std::shared_ptr<Stream> stream;
    grpc::ByteBuffer response;
  };

  // gRPC ends a call whose message is too large by itself, and tells only the client why.
  static absl::Status Gone() {
    return absl::CancelledError(
        "the client cancelled or went away, or sent a message over --max-message-size");
  }

  Completion* Tag(Completion handler) {
    return new Completion(
        [self = shared_from_this(), handler = std::move(handler)](bool ok) { handler(ok); });
  }

  // The caller holds a reference to this object.
  void Post(std::function<void()> event) {
    serializer_.Run([this, event = std::move(event)] {
      if (phase_ == Phase::kFinished) return;
      const absl::Status status = CatchOutOfMemory([&] {
        event();
        Advance();
        return absl::OkStatus();
      });
      if (!status.ok()) {
        Fail(status);
        Advance();
      }
    });
  }

  void Begin() {
    phase_ = Phase::kAwaitingOpen;
    peer_ = context_.peer();
    AdmitConnection(peer_);
    if (!place_.Take()) {
      Fail(absl::ResourceExhaustedError(
          absl::StrCat("the limit of ", service_.streams().limit(), " open streams is reached")));
    }
  }

  // Ends the call without answering anything more.
  void Fail(const absl::Status& status) {
    if (!end_) end_ = status;
    stream_.reset();
  }

  void Advance() {
    if (phase_ == Phase::kNoClient || phase_ == Phase::kOpening) return;
    if (stream_ != nullptr && !writing_) {
      if (std::optional<Results> results = stream_->Next()) {
        const grpc::ByteBuffer response =
            ToBuffer(*results, stream_->plan().options.outputs, BytesOf(ring_));
        sending_ = std::move(results);
        Write(response);
      } else {
        end_ = stream_->End();
      }
    }
    if (end_) {
      if (!writing_) Finish(*end_);
    } else if (!reading_ && (phase_ == Phase::kAwaitingOpen || stream_->WantsInput())) {
      Read();
    }
  }

  void Read() {
    const bool first = phase_ == Phase::kAwaitingOpen;
    reading_ = true;
    wire_.Read(&incoming_, Tag([this, first](bool ok) {
      if (!ok) {
        Post([this] { EndInput(absl::OkStatus()); });
      } else if (first) {
        Post([this] { StartOpening(); });
      } else {
        // Parsed outside the serializer, where it cannot fall to a worker.
        auto batch = CatchOutOfMemory([&] {
          return TakeBatch(incoming_, ring_, service_.landing(),
                           service_.options().max_message_bytes);
        });
        Post([this, batch = std::move(batch)]() mutable { Submit(std::move(batch)); });
      }
    }));
  }

  // What came before is still answered. `reading_` stays set, so nothing more is read.
  void EndInput(const absl::Status& status) {
    if (stream_ != nullptr) {
      stream_->Close(status);
    } else {
      Fail(status);
    }
  }

  void Submit(absl::StatusOr<Request> batch) {
    if (!batch.ok()) {
      EndInput(batch.status());
    } else if (stream_ != nullptr) {
      stream_->Submit(*std::move(batch));
      reading_ = false;
    }
  }

  void Write(const grpc::ByteBuffer& response) {
    wire_.Write(response, Tag([this](bool ok) { Post([this, ok] { OnWritten(ok); }); }));
    writing_ = true;
  }

  void OnWritten(bool ok) {
    writing_ = false;
    std::optional<Results> results = std::exchange(sending_, std::nullopt);
    if (!ok) {
      Fail(Gone());
    } else if (results && stream_ != nullptr) {
      answered_ += results->frame_ids.size();
      failed_ += results->errors.size();
      stream_->Release(*results);
    }
  }

  // Opening may build tables, so it gets a thread of its own. The server waits for that thread when
  // it shuts down, because the thread keeps the call alive.
  void StartOpening() {
    if (end_) return;
    try {
      std::thread([this, self = shared_from_this()] {
        auto opened = CatchOutOfMemory([&] { return Open(); });
        Post([this, opened = std::move(opened)]() mutable { OnOpened(std::move(opened)); });
      }).detach();
      phase_ = Phase::kOpening;
    } catch (const std::system_error&) {
      Fail(absl::ResourceExhaustedError("the daemon cannot start another thread"));
    }
  }

  absl::StatusOr<Opened> Open() {
    const Caller caller = IdentifyCaller(context_, service_.options().access);
    peer_ = caller.description;
    v1::IntegrateRequest request;
    if (!grpc::SerializationTraits<v1::IntegrateRequest>::Deserialize(&incoming_, &request).ok()) {
      return absl::InvalidArgumentError("the first request is damaged");
    }
    if (!request.has_batch()) POWDERD_RETURN_IF_ERROR(CheckAllKnown(request));
    if (!request.has_open()) return absl::InvalidArgumentError("the first message must be `open`");
    name_ = StreamName(request.open().name());
    POWDERD_ASSIGN_OR_RETURN(StreamSettings settings, FromProto(request.open()));
    settings.label.owner = caller.owner;
    if (const std::string& key = request.open().ring(); !key.empty()) {
      POWDERD_ASSIGN_OR_RETURN(ring_, service_.rings().Find(key));
    } else {
      service_.landing().Prepare();
    }
    const auto notify = [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->Post([] {});
    };
    POWDERD_ASSIGN_OR_RETURN(
        std::shared_ptr<Stream> stream,
        service_.engine().Open(settings.geometries, settings.options, notify, settings.label));
    v1::IntegrateResponse response;
    response.mutable_opened()->set_max_message_bytes(service_.options().max_message_bytes);
    for (const auto& geometry : stream->plan().geometries) {
      *response.mutable_opened()->add_geometries() = ToProto(*geometry, AxisValues::kInclude);
    }
    Log(LogLevel::kDebug, absl::StrCat(Describe(), " opened"));
    const grpc::Slice bytes(response.SerializeAsString());
    return Opened{std::move(stream), grpc::ByteBuffer(&bytes, 1)};
  }

  void OnOpened(absl::StatusOr<Opened> opened) {
    phase_ = Phase::kStreaming;
    if (!opened.ok()) Fail(opened.status());
    if (end_) return;
    stream_ = std::move(opened->stream);
    reading_ = false;
    Write(opened->response);
  }

  void Finish(const absl::Status& status) {
    phase_ = Phase::kFinished;
    // A client that has seen the status finds the place free.
    stream_.reset();
    place_.Return();
    // A cancelled call looks like one that was half-closed until its status cannot be sent.
    wire_.Finish(ToGrpc(status), Tag([this, status](bool sent) {
                   LogEnd(sent || !status.ok() ? status : Gone());
                 }));
  }

  void LogEnd(const absl::Status& status) const {
    // What the client asked wrongly is for the client to report.
    const bool ours = absl::IsUnavailable(status) || absl::IsResourceExhausted(status) ||
                      absl::IsInternal(status) || absl::IsUnknown(status);
    Log(ours ? LogLevel::kWarning : LogLevel::kInfo,
        absl::StrCat(Describe(), " ended after ", answered_, " frames, ", failed_,
                     " of them failed: ", status.ToString()));
  }

  std::string Describe() const { return absl::StrCat("stream \"", name_, "\" from ", peer_); }

  // First, so that it is destroyed last: the server's shutdown waits for that.
  Quota::Share alive_;
  grpc::ServerContext context_;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> wire_{&context_};
  PowderService& service_;
  grpc::ServerCompletionQueue& queue_;
  Serializer serializer_;
  grpc::ByteBuffer incoming_;         // Belongs to whoever handles the one read in flight.
  std::string name_;                  // Written by the opening thread.
  std::shared_ptr<const Ring> ring_;  // Likewise. Null if the call has none.
  std::string peer_;                  // Likewise, once the call has begun.

  // Only for events.
  Phase phase_ = Phase::kNoClient;
  Quota::Share place_;
  std::shared_ptr<Stream> stream_;
  bool reading_ = false;
  bool writing_ = false;
  std::optional<Results> sending_;  // Keeps its credit until gRPC has taken it.
  std::optional<absl::Status> end_;
  uint64_t answered_ = 0;
  uint64_t failed_ = 0;
};

}  // namespace

void ServeIntegrateCalls(grpc::ServerCompletionQueue& queue) {
  void* tag = nullptr;
  bool ok = false;
  while (queue.Next(&tag, &ok)) {
    const std::unique_ptr<Completion> completion(static_cast<Completion*>(tag));
    (*completion)(ok);
  }
}

void AcceptIntegrateCall(PowderService& service, grpc::ServerCompletionQueue& queue) {
  std::make_shared<IntegrateCall>(service, queue)->WaitForClient();
}

}  // namespace powderd::server
