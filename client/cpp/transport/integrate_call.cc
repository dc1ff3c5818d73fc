#include "client/cpp/transport/integrate_call.h"

#include <algorithm>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cpp/transport/ring.h"
#include "client/cpp/transport/wire.h"
#include "kernels/base/status_macros.h"

namespace powderd::client::internal {

IntegrateCall::IntegrateCall(const Channels& channels, size_t index)
    : channels_(channels), index_(index) {}

absl::StatusOr<v1::StreamOpened> IntegrateCall::Open(const v1::OpenStream& open) {
  call_->stream.Start(channels_.at(index_), "/powderd.v1.PowderService/Integrate",
                      channels_.authorization());
  v1::IntegrateRequest request;
  *request.mutable_open() = open;
  const grpc::Slice slice(request.SerializeAsString());
  call_->stream.Write(grpc::ByteBuffer(&slice, 1));  // If this fails, so does the read.

  const absl::StatusOr<Response> response = Read();
  if (!response.ok()) return End(response.status());
  const Response& message = *response;
  if (!message) {
    POWDERD_RETURN_IF_ERROR(End(absl::OkStatus()));
    return absl::DataLossError("the daemon ended the stream without opening it");
  }
  if (!message->has_opened()) {
    return End(absl::DataLossError("the daemon answered before it opened the stream"));
  }
  if (settled_.exchange(true)) return End(absl::CancelledError("the call was abandoned"));
  max_message_bytes_ = message->opened().max_message_bytes();
  return message->opened();
}

void IntegrateCall::Abandon() {
  if (!settled_.exchange(true)) Cancel();
}

std::deque<std::shared_ptr<Batch>> IntegrateCall::unanswered() const {
  const Lock lock(mutex_);
  return unanswered_;
}

std::optional<IntegrateCall::Clock::time_point> IntegrateCall::waiting_since() const {
  const Lock lock(mutex_);
  if (unanswered_.empty()) return std::nullopt;
  return waiting_since_;
}

void IntegrateCall::Run(BatchSource& source, Watchdog& watchdog) {
  std::thread writer;
  absl::Status fault;
  try {
    writer = std::thread([this, &source, call = call_] {
      WriteBatches(source);
      const Lock lock(call->mutex);
      call->ended = true;
      call->writer_ended.notify_one();
    });
    fault = ReadAnswers(source, watchdog);
  } catch (const std::exception& error) {
    fault = absl::ResourceExhaustedError(absl::StrCat("cannot read answers: ", error.what()));
    source.Fail(fault);
  }
  if (!fault.ok()) watchdog.Trip(fault);  // This cancels the call.
  {
    const Lock lock(mutex_);
    reading_ = false;
  }
  left_ring_.notify_one();
  // Either no frame is left to send, or the node is lost.
  source.Close();
  const bool left_behind = writer.joinable() && !AwaitWriter(watchdog);
  if (writer.joinable() && !left_behind) writer.join();
  const std::deque<std::shared_ptr<Batch>> left = unanswered();
  for (const std::shared_ptr<Batch>& batch : left) batch->room.reset();
  if (left_behind) {
    writer.detach();
    return;
  }
  absl::Status status = End(fault);
  if (!left.empty() || !source.Drained()) {
    status.Update(
        absl::DataLossError("the daemon ended the stream before it answered every frame"));
  }
  if (!status.ok()) watchdog.Trip(status);
}

bool IntegrateCall::Call::Write(absl::FunctionRef<bool()> write) {
  Lock lock(mutex);
  writing = true;
  lock.unlock();
  const bool written = write();
  lock.lock();
  writing = false;
  return written && !left_behind;
}

bool IntegrateCall::AwaitWriter(Watchdog& watchdog) {
  constexpr std::chrono::seconds kPatience(1);
  Call& call = *call_;
  Lock lock(call.mutex);
  const auto ended = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(call.mutex) { return call.ended; };
  while (!call.writer_ended.wait_for(lock, kPatience, ended)) {
    call.left_behind = call.writing && watchdog.token().stop_requested();
    if (call.left_behind) return false;
  }
  return true;
}

void IntegrateCall::PlaceInRing(Batch& batch, Ring& ring, size_t result_bytes) {
  const auto frames = std::span(batch.frames).subspan(batch.answered);
  const size_t room_bytes = frames.size() * result_bytes;
  Lock lock(mutex_);
  while (true) {
    const size_t earlier = batches_in_ring_;
    lock.unlock();
    batch.chunks_in_ring = ring.Adopt(frames, std::span(batch.chunks).subspan(batch.answered));
    const bool wants_room = ResultRoom::Suits(room_bytes) && batch.room == nullptr;
    if (wants_room) batch.room = ResultRoom::Reserve(ring.memory(), room_bytes);
    if (earlier == 0 || (batch.chunks_in_ring && (!wants_room || batch.room != nullptr))) return;
    lock.lock();
    while (reading_ && batches_in_ring_ == earlier) left_ring_.wait(lock);
    if (!reading_) return;
  }
}

std::vector<grpc::ByteBuffer> IntegrateCall::Encode(Batch& batch, Ring* ring, size_t result_bytes) {
  batch.chunks_in_ring = false;
  const auto frames = std::span(batch.frames).subspan(batch.answered);
  const auto chunks = std::span(batch.chunks).subspan(batch.answered);
  if (ring == nullptr) return EncodeBatch(frames, chunks, {}, max_message_bytes_);
  PlaceInRing(batch, *ring, result_bytes);
  return EncodeBatch(frames, chunks, ring->bytes(), max_message_bytes_,
                     batch.room ? ResultPlace{batch.room->offset(), result_bytes} : ResultPlace{});
}

void IntegrateCall::WriteBatches(BatchSource& source) {
  Call& call = *call_;
  const size_t result_bytes = source.layout().BytesPerFrame();
  try {
    while (const std::shared_ptr<Batch> batch = source.Take()) {
      // Before the reader can see the batch, which it changes.
      const std::vector<grpc::ByteBuffer> requests = Encode(*batch, source.ring(), result_bytes);
      {
        const Lock lock(mutex_);
        if (unanswered_.empty()) waiting_since_ = Clock::now();
        unanswered_.push_back(batch);
        if (batch->chunks_in_ring) ++batches_in_ring_;
      }
      for (const grpc::ByteBuffer& request : requests) {
        // The reader learns why it failed, and closes the source.
        if (!call.Write([&] { return call.stream.Write(request); })) return;
      }
      source.Written();
    }
    if (source.Drained()) call.Write([&] { return call.stream.WritesDone(); });
  } catch (const std::exception& error) {
    source.Fail(absl::ResourceExhaustedError(absl::StrCat("cannot send: ", error.what())));
  }
}

absl::StatusOr<IntegrateCall::Response> IntegrateCall::Read() {
  grpc::ByteBuffer buffer;
  if (!call_->stream.Read(buffer)) return nullptr;
  return responses_.Parse(buffer);
}

absl::Status IntegrateCall::ReadAnswers(BatchSource& source, Watchdog& watchdog) {
  while (true) {
    POWDERD_ASSIGN_OR_RETURN(const Response response, Read());
    if (!response) return absl::OkStatus();
    watchdog.Feed();
    if (response->has_opened()) return absl::DataLossError("the daemon opened the stream twice");
    // A later daemon may send other kinds of message.
    if (response->results().frame_ids().empty()) continue;
    POWDERD_RETURN_IF_ERROR(Accept(response, source));
  }
}

absl::Status IntegrateCall::Accept(const Response& response, BatchSource& source) {
  const v1::ResultBatch& results = response->results();
  Lock lock(mutex_);
  // Only this thread takes the room from a batch that was sent.
  const ResultRoom* room = unanswered_.empty() ? nullptr : unanswered_.front()->room.get();
  lock.unlock();
  POWDERD_ASSIGN_OR_RETURN(const CheckedResults checked,
                           CheckedResults::Of(results, source.layout(), response, room));
  const Buffer room_buffer = room != nullptr ? room->buffer() : Buffer();
  const size_t frames = results.frame_ids().size();
  for (size_t first = 0; first < frames;) {
    lock.lock();
    if (unanswered_.empty()) {
      return absl::DataLossError(absl::StrCat("the daemon answered frame ",
                                              results.frame_ids(static_cast<int>(first)),
                                              " when no answer was due"));
    }
    const std::shared_ptr<Batch> batch = unanswered_.front();
    waiting_since_ = Clock::now();
    lock.unlock();

    const size_t count = std::min(frames - first, batch->frames.size() - batch->answered);
    Results answers = checked.Decode(first, count);
    size_t due = batch->answered;
    for (Row& row : answers.rows) {
      const Frame& frame = batch->frames[due++];
      if (row.frame_id != frame.id) {
        return absl::DataLossError(absl::StrCat("the daemon answered frame ", row.frame_id,
                                                " when frame ", frame.id, " was due"));
      }
      if (row.status == FrameStatus::kGood) row.monitor = frame.monitor.value_or(1);
    }
    batch->answered = due;  // Only now, or a batch that is sent again would skip frames.
    first += count;
    if (batch->answered == batch->frames.size()) {
      batch->chunks.clear();  // The ring has this room again before the sender has.
      if (const std::unique_ptr<ResultRoom> used = std::move(batch->room)) used->Vacate();
      const Lock held(mutex_);
      unanswered_.pop_front();
      if (batch->chunks_in_ring) --batches_in_ring_;
      left_ring_.notify_one();
    }
    source.Answer(*batch, {std::move(answers), room_buffer});
  }
  return absl::OkStatus();
}

absl::Status IntegrateCall::End(const absl::Status& fault) {
  if (!fault.ok()) {
    Cancel();
    // The status comes only after the messages that have arrived.
    for (grpc::ByteBuffer dropped; call_->stream.Read(dropped);) dropped.Clear();
  }
  const absl::Status status = channels_.ToStatus(call_->stream.Finish());
  return fault.ok() ? status : fault;
}

}  // namespace powderd::client::internal
