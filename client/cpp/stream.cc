#include "powderd/stream.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <stop_token>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/cluster/cluster.h"
#include "client/cpp/cluster/frame_queue.h"
#include "client/cpp/cluster/node_supervisor.h"
#include "client/cpp/stream/copier.h"
#include "client/cpp/stream/merger.h"
#include "client/cpp/transport/convert.h"
#include "client/cpp/transport/ring.h"
#include "kernels/base/buffer_pool.h"
#include "kernels/base/mutex.h"
#include "kernels/base/status_macros.h"
#include "powderd/client.h"

namespace powderd::client {
namespace internal {
namespace {

constexpr unsigned kMaxCopyThreads = 8;

absl::Status CheckReduction(const Reduction& reduction, bool merged) {
  if (reduction.sigma_clip && reduction.quantiles) {
    return absl::InvalidArgumentError(
        "a reduction has both sigma_clip and quantiles; name the geometry twice to have both");
  }
  if (merged && (reduction.quantiles || reduction.pixels || reduction.peaks)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "merge adds the sums of frames, which does not give their ",
        reduction.quantiles ? "quantiles" : "lists of pixels or peaks", "; leave merge at 1"));
  }
  return absl::OkStatus();
}

// What the daemon cannot see, or would see differently once frames are merged.
absl::Status CheckOptions(const StreamOptions& options) {
  if (!options.pixel_type) return absl::InvalidArgumentError("the stream has no pixel_type");
  if (options.merge == 0) return absl::InvalidArgumentError("merge must be 1 or more");
  if (options.dummy && options.no_dummy) {
    return absl::InvalidArgumentError("dummy and no_dummy contradict each other");
  }
  if (options.mask && options.mask->pixels.size() != options.mask->shape.pixels()) {
    return absl::InvalidArgumentError(absl::StrCat("the mask is ", options.mask->shape.ToString(),
                                                   " but has ", options.mask->pixels.size(),
                                                   " pixels"));
  }
  for (const Quantity quantity : options.outputs) {
    if (static_cast<size_t>(quantity) >= kOutputNames.size()) {
      return absl::InvalidArgumentError("outputs has an unknown quantity");
    }
    if (std::ranges::count(options.outputs, quantity) > 1) {
      return absl::InvalidArgumentError("outputs names a quantity twice");
    }
  }
  for (const Reduction& reduction : options.reductions) {
    POWDERD_RETURN_IF_ERROR(CheckReduction(reduction, options.merge > 1));
  }
  return absl::OkStatus();
}

}  // namespace

// The threads and the state behind a Stream, which has the contract.
class StreamImpl {
 public:
  StreamImpl(StreamOptions options, int max_tries, ResultHandler handler)
      : options_(std::move(options)), max_tries_(max_tries), handler_(std::move(handler)) {}
  StreamImpl(const StreamImpl&) = delete;
  StreamImpl& operator=(const StreamImpl&) = delete;
  ~StreamImpl();

  // The other methods need this to have succeeded.
  absl::Status Open(std::shared_ptr<Cluster> cluster, const std::stop_token& stop);

  const std::vector<Geometry>& geometries() const { return geometries_; }
  FrameQueue& queue() const { return *queue_; }
  Buffer Allocate(size_t bytes) const;
  SharedBytes Copy(std::span<const uint8_t> chunk);
  absl::Status CheckNotInHandler() const;
  absl::Status Finish();
  void Cancel();

 private:
  // Sets the stream up for the first node that opens it, and holds the others against that.
  absl::StatusOr<FrameQueue*> Admit(const v1::StreamOpened& opened, const StreamOptions& asked);
  void Deliver();
  absl::Status DeliverAll();

  const StreamOptions options_;
  const int max_tries_;
  const ResultHandler handler_;
  const BufferPool<Buffer> pool_{};
  Copier copier_{std::min(std::thread::hardware_concurrency() / 2, kMaxCopyThreads)};
  // Set by the first Admit().
  std::vector<Geometry> geometries_;
  std::unique_ptr<FrameQueue> queue_;
  std::unique_ptr<Merger> merger_;  // Null unless frames are merged.

  std::unique_ptr<NodeSupervisor> supervisor_;  // Its threads use the above.
  std::atomic<std::thread::id> deliverer_id_;
  Mutex finish_mutex_;
  std::thread deliverer_ ABSL_GUARDED_BY(finish_mutex_);
  std::optional<absl::Status> outcome_ ABSL_GUARDED_BY(finish_mutex_);
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;  // Set once it is open.
};

StreamImpl::~StreamImpl() {
  if (!on_stop_) return;
  Cancel();
  Finish().IgnoreError();
}

absl::Status StreamImpl::Open(std::shared_ptr<Cluster> cluster, const std::stop_token& stop) {
  const StreamOptions asked = options_.merge > 1 ? Merger::SingleFrames(options_) : options_;
  supervisor_ = std::make_unique<NodeSupervisor>(
      std::move(cluster), ToProto(asked),
      [this, asked](const v1::StreamOpened& opened) { return Admit(opened, asked); },
      asked.on_node);
  POWDERD_RETURN_IF_ERROR(supervisor_->Start(stop));
  on_stop_.emplace(stop, [this] { Cancel(); });
  const Lock lock(finish_mutex_);
  deliverer_ = std::thread(&StreamImpl::Deliver, this);
  return absl::OkStatus();
}

absl::StatusOr<FrameQueue*> StreamImpl::Admit(const v1::StreamOpened& opened,
                                              const StreamOptions& asked) {
  std::vector<Geometry> geometries;
  ResultLayout layout{.bins = {},
                      .outputs = asked.outputs,
                      .float_type = asked.float_type,
                      .pixel_type = *asked.pixel_type};
  for (const v1::Geometry& proto : opened.geometries()) {
    POWDERD_ASSIGN_OR_RETURN(geometries.emplace_back(), FromProto(proto));
    layout.bins.push_back(geometries.back().bins());
    if (const size_t g = layout.lists.size(); g < asked.reductions.size()) {
      layout.lists.push_back(ListLimits::Of(asked.reductions[g], geometries.back().shape));
    }
    if (const Shape frames = geometries.back().shape; asked.mask && asked.mask->shape != frames) {
      return absl::InvalidArgumentError(absl::StrCat("the mask is ", asked.mask->shape.ToString(),
                                                     " but frames are ", frames.ToString()));
    }
  }
  if (geometries.size() != asked.geometries.size() ||
      (queue_ != nullptr && layout.bins != queue_->layout().bins)) {
    return absl::DataLossError("the daemon opened the stream with other geometries");
  }
  if (queue_ == nullptr) {
    geometries_ = std::move(geometries);
    if (options_.merge > 1) merger_ = std::make_unique<Merger>(options_, geometries_);
    queue_ =
        std::make_unique<FrameQueue>(std::move(layout), options_.max_bytes_in_flight, max_tries_);
  }
  return queue_.get();
}

absl::Status StreamImpl::CheckNotInHandler() const {
  if (std::this_thread::get_id() != deliverer_id_) return absl::OkStatus();
  return absl::FailedPreconditionError("a result handler cannot send to or finish its own stream");
}

Buffer StreamImpl::Allocate(size_t bytes) const {
  if (const std::shared_ptr<Ring> ring = queue_->ring()) {
    if (std::optional<Buffer> buffer = ring->memory().Allocate(bytes)) return *std::move(buffer);
  }
  return pool_.Allocate(bytes);
}

SharedBytes StreamImpl::Copy(std::span<const uint8_t> chunk) {
  Buffer copy = Allocate(chunk.size());
  copier_.Copy(chunk, copy.bytes.data());
  return {.owner = std::move(copy.owner), .bytes = copy.bytes};
}

absl::Status StreamImpl::DeliverAll() {
  const auto deliver = [this](Results results) {
    return results.rows.empty() ? absl::OkStatus() : handler_(std::move(results));
  };
  while (std::optional<Results> results = queue_->Next()) {
    POWDERD_RETURN_IF_ERROR(deliver(merger_ ? merger_->Add(*results) : *std::move(results)));
  }
  // After a failure, the last group may lack frames that were sent.
  POWDERD_RETURN_IF_ERROR(queue_->status());
  return merger_ ? deliver(merger_->Flush()) : absl::OkStatus();
}

void StreamImpl::Deliver() {
  deliverer_id_ = std::this_thread::get_id();
  absl::Status status;
  try {
    status = DeliverAll();
  } catch (const std::exception& error) {
    status = absl::UnknownError(absl::StrCat("the result handler threw: ", error.what()));
  } catch (...) {
    status = absl::UnknownError("the result handler threw");
  }
  deliverer_id_ = std::thread::id();
  if (status.ok()) return;
  queue_->Abort(status);
  Cancel();
}

absl::Status StreamImpl::Finish() {
  POWDERD_RETURN_IF_ERROR(CheckNotInHandler());
  const Lock lock(finish_mutex_);
  if (outcome_) return *outcome_;
  queue_->Close();
  if (deliverer_.joinable()) deliverer_.join();
  supervisor_->Finish();
  return outcome_.emplace(queue_->status());
}

void StreamImpl::Cancel() {
  queue_->Abort(absl::CancelledError("the stream was cancelled"));
  supervisor_->Cancel();
}

}  // namespace internal

absl::StatusOr<Stream> Client::OpenStream(const StreamOptions& options,
                                          ResultHandler handler) const {
  POWDERD_RETURN_IF_ERROR(internal::CheckOptions(options));
  if (!handler) return absl::InvalidArgumentError("the stream has no result handler");
  StreamOptions complete = options;
  complete.outputs = internal::Outputs(options);
  auto impl = std::make_unique<internal::StreamImpl>(
      std::move(complete), cluster_->options().max_tries, std::move(handler));
  POWDERD_RETURN_IF_ERROR(impl->Open(cluster_, stop_));
  return Stream(std::move(impl));
}

Stream::Stream(std::unique_ptr<internal::StreamImpl> impl) : impl_(std::move(impl)) {}
Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

const std::vector<Geometry>& Stream::geometries() const { return impl_->geometries(); }

bool Stream::uses_ring() const { return impl_->queue().ring() != nullptr; }

Buffer Stream::Allocate(size_t bytes) const { return impl_->Allocate(bytes); }

absl::Status Stream::Send(const Frame& frame, std::span<const uint8_t> chunk) {
  return Send(frame, impl_->Copy(chunk));
}

absl::Status Stream::Send(const Frame& frame, SharedBytes chunk) {
  FrameChunk one{.frame = frame, .chunk = std::move(chunk)};
  POWDERD_RETURN_IF_ERROR(impl_->CheckNotInHandler());
  return impl_->queue().Push({&one, 1});
}

absl::Status Stream::SendMany(std::vector<FrameChunk> frames) {
  POWDERD_RETURN_IF_ERROR(impl_->CheckNotInHandler());
  return impl_->queue().Push(frames);
}

absl::Status Stream::Skip(uint64_t frame_id, FrameStatus status, std::string message) {
  if (status == FrameStatus::kGood) {
    return absl::InvalidArgumentError("a skipped frame cannot have the status kGood");
  }
  POWDERD_RETURN_IF_ERROR(impl_->CheckNotInHandler());
  return impl_->queue().Skip(
      {.frame_id = frame_id, .status = status, .message = std::move(message)});
}

absl::Status Stream::Finish() { return impl_->Finish(); }

void Stream::Cancel() { impl_->Cancel(); }

}  // namespace powderd::client
