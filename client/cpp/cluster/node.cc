#include "client/cpp/cluster/node.h"

#include <algorithm>
#include <new>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cpp/transport/addresses.h"
#include "client/cpp/transport/ring.h"

namespace powderd::client::internal {

Node::Node(std::string address, std::string origin, ClientOptions options, absl::Status fault)
    : address_(std::move(address)),
      origin_(std::move(origin)),
      options_(std::move(options)),
      fault_(std::move(fault)) {}

std::string Node::Label() const {
  return origin_.empty() ? address_ : absl::StrCat(origin_, " (", address_, ")");
}

bool Node::up() const {
  const Lock lock(mutex_);
  return up_;
}

std::shared_ptr<const Channels> Node::channels() {
  const Lock lock(mutex_);
  if (channels_ != nullptr) return channels_;
  ClientOptions options = options_;
  // The certificate is for the name that the user gave, and not for the address that it led to.
  if (options.tls && options.tls->server_name.empty()) options.tls->server_name = host();
  channels_ = std::make_shared<Channels>(address_, std::move(options), Label());
  return channels_;
}

void Node::Lose(const std::shared_ptr<const Channels>& broken) {
  const Lock lock(mutex_);
  if (channels_ != broken) return;
  channels_.reset();
  up_ = false;
}

std::shared_ptr<Ring> Node::BorrowRing(const v1::GetServerInfoResponse& info,
                                       const std::stop_token& stop) {
  std::shared_ptr<Ring> ring;
  {
    Lock lock(mutex_);
    const auto idle = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !borrowing_; };
    if (!borrowed_.wait(lock, stop, idle)) return nullptr;
    if (ring_ != nullptr && ring_->Lent() && !ring_->memory().Worn()) return ring_;
    ring.swap(ring_);
    borrowing_ = true;
  }
  ring.reset();  // The daemon may need its memory for the next.
  const absl::Cleanup publish = [&] {
    const Lock lock(mutex_);
    ring_ = ring;
    borrowing_ = false;
    borrowed_.notify_all();
  };
  const std::string path = UnixPath(address_);
  const size_t bytes = std::min<uint64_t>(options_.ring_bytes, info.limits().max_ring_bytes());
  // A GPU's daemon has populated the pages, and mapping them at once is quicker than one by one.
  const bool populate = std::ranges::any_of(info.devices(), [](const v1::DeviceInfo& device) {
    return device.name().starts_with("cuda");
  });
  if (!path.empty() && bytes > 0) ring = Ring::Borrow(*channels(), path, bytes, populate, stop);
  return std::shared_ptr(ring);  // A copy, which leaves one to publish.
}

bool Node::has_ring() const {
  const Lock lock(mutex_);
  return ring_ != nullptr && ring_->Lent();
}

std::jthread Node::BorrowRingMeanwhile(const std::stop_token& stop) {
  if (options_.ring_bytes == 0 || UnixPath(address_).empty()) return {};
  try {
    return std::jthread([this, stop] {
      try {
        if (const auto info = Query(&Stub::GetServerInfo, stop); info.ok()) BorrowRing(*info, stop);
      } catch (const std::bad_alloc&) {
        return;  // The first stream tries again.
      }
    });
  } catch (const std::system_error&) {
    return {};
  }
}

void Node::DropRing(const std::shared_ptr<Ring>& refused) {
  const Lock lock(mutex_);
  if (ring_ == refused) ring_.reset();
}

absl::Status Node::Call(const std::stop_token& stop,
                        const std::function<absl::Status(const Channels&)>& call) {
  if (!fault_.ok()) return fault_;
  for (bool retry = up();; retry = false) {
    const std::shared_ptr<const Channels> used = channels();
    absl::Status status = call(*used);
    if (!stop.stop_requested()) status = AsOutage(status);
    if (IsUnreachable(status)) {
      Lose(used);
    } else if (!absl::IsCancelled(status)) {
      const Lock lock(mutex_);
      up_ = true;
    }
    if (!retry || !absl::IsUnavailable(status)) return status;
  }
}

absl::Status Node::AsOutage(const absl::Status& status) const {
  if (!IsBroken(status) || IsUnreachable(status)) return status;
  return absl::UnavailableError(
      absl::StrCat("the daemon at ", Label(), " has dropped the call: ", status.message()));
}

absl::Status Node::Blame(const absl::Status& status) const {
  const std::string subject = "the daemon at " + Label();
  if (absl::StartsWith(status.message(), subject)) return status;
  return {status.code(), absl::StrCat(subject, ": ", status.message())};
}

absl::Status Combine(std::vector<NodeFailure> failures) {
  if (failures.empty()) return absl::UnavailableError("no daemon is known");
  const auto refusal = std::ranges::find_if_not(failures, IsUnreachable, &NodeFailure::status);
  absl::Status first = (refusal == failures.end() ? failures.front() : *refusal).status;
  if (!IsUnreachable(first)) {
    // Such as the ::1 of localhost, which has nothing to do with the refusal.
    std::erase_if(failures, [](const NodeFailure& failure) {
      return IsUnreachable(failure.status) && !failure.node->origin().empty();
    });
  }
  if (std::ranges::count(failures, first, &NodeFailure::status) == std::ssize(failures)) {
    return first;
  }
  return {first.code(), absl::StrJoin(failures, "; ", [](std::string* text, const auto& failure) {
            absl::StrAppend(text, failure.node->Blame(failure.status).message());
          })};
}

}  // namespace powderd::client::internal
