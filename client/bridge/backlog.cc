#include "client/bridge/backlog.h"

#include <utility>
#include <variant>

namespace powderd::bridge {
namespace {

// What an entry takes beside its message.
constexpr uint64_t kEntryBytes = 512;

}  // namespace

Backlog::Backlog(Overload overload, uint64_t frame_bytes, Metrics& metrics)
    : overload_(overload), metrics_(metrics), frames_{.limit = frame_bytes} {
  metrics_.buffer_limit_bytes.Set(static_cast<double>(frame_bytes));
}

void Backlog::Push(Arrival arrival, uint64_t bytes) {
  Account* account = &frames_;
  if (!std::holds_alternative<dectris::Frame>(arrival.message)) {
    const auto* start = std::get_if<dectris::Start>(&arrival.message);
    account = start != nullptr && (!start->masks.empty() || start->flat) ? &masks_ : &notes_;
  }
  if (account == &notes_) {
    arrival.owner.reset();
    bytes = 0;
  }
  bytes += kEntryBytes;
  std::unique_lock lock(mutex_);
  if (overload_ == Overload::kBlock) {
    room_.wait(lock, [&] { return closed_ || account->Fits(bytes); });
  }
  if (closed_) return;
  if (account->Fits(bytes)) {
    Add(std::move(arrival), *account, bytes);
  } else {
    PushDropped(std::move(arrival));
  }
}

void Backlog::PushDropped(Arrival arrival) {
  arrival.owner.reset();
  arrival.dropped = true;
  if (auto* start = std::get_if<dectris::Start>(&arrival.message)) {
    start->masks.clear();
    start->flat.reset();
  }
  if (auto* frame = std::get_if<dectris::Frame>(&arrival.message)) {
    metrics_.dropped.Increment();
    if (frame->pixels.ok()) frame->pixels->bytes = {};
    // In a long outage a run of frames shares one entry, at the price of their times.
    if (notes_.used > notes_.limit / 2 && entries_.back().arrival.dropped) {
      Entry& last = entries_.back();
      const auto* first = std::get_if<dectris::Frame>(&last.arrival.message);
      if (first != nullptr && first->series == frame->series &&
          first->number + last.followers + 1 == frame->number) {
        ++last.followers;
        return;
      }
    }
  }
  if (notes_.Fits(kEntryBytes)) Add(std::move(arrival), notes_, kEntryBytes);
}

void Backlog::Add(Arrival arrival, Account& account, uint64_t bytes) {
  account.used += bytes;
  metrics_.buffered_bytes.Set(static_cast<double>(frames_.used));
  entries_.push_back({.arrival = std::move(arrival), .account = &account, .bytes = bytes});
  work_.notify_one();
}

std::optional<Arrival> Backlog::Pop(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  work_.wait_for(lock, patience, [this] { return closed_ || !entries_.empty(); });
  if (entries_.empty()) return std::nullopt;
  Entry& entry = entries_.front();
  if (entry.followers > 0) {
    std::optional<Arrival> first = entry.arrival;
    auto& next = std::get<dectris::Frame>(entry.arrival.message);
    ++next.number;
    next.times = {};
    --entry.followers;
    return first;
  }
  std::optional<Arrival> arrival = std::move(entry.arrival);
  entry.account->used -= entry.bytes;
  entries_.pop_front();
  metrics_.buffered_bytes.Set(static_cast<double>(frames_.used));
  room_.notify_one();
  return arrival;
}

void Backlog::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  room_.notify_all();
  work_.notify_all();
}

bool Backlog::Drained() const {
  const std::lock_guard lock(mutex_);
  return closed_ && entries_.empty();
}

}  // namespace powderd::bridge
