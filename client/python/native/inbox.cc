#include "client/python/native/inbox.h"

#include <utility>

namespace powderd::python {
namespace {

constexpr size_t kMostBytes = size_t{32} << 20;

}  // namespace

void Inbox::Add(Event event) {
  events_.push_back(std::move(event));
  if (HasNews()) changed_.notify_all();
}

void Inbox::Add(formats::RowBatch batch) {
  if (events_.empty() || !std::holds_alternative<Rows>(events_.back()))
    events_.emplace_back(Rows());
  std::get<Rows>(events_.back()).batches.push_back(std::move(batch));
  if (HasNews()) changed_.notify_all();
}

bool Inbox::HasNews() const { return outcome_ || (!events_.empty() && bytes_ >= awaited_bytes_); }

absl::StatusOr<formats::FrameCounts> Inbox::Open(formats::ResultDescription description) {
  const Lock lock(mutex_);
  Add(std::move(description));
  return formats::FrameCounts();
}

absl::Status Inbox::Append(formats::RowBatch batch) {
  Lock lock(mutex_);
  changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return closed_ || bytes_ < kMostBytes;
  });
  if (closed_) return absl::CancelledError("the stream was cancelled");
  bytes_ += batch.bytes();
  Add(std::move(batch));
  return absl::OkStatus();
}

void Inbox::Say(const std::string& line) {
  const Lock lock(mutex_);
  Add(line);
}

void Inbox::Replace(const std::vector<client::Geometry>& geometries, client::Results results) {
  std::vector<std::string> names;
  for (const client::Geometry& geometry : geometries) names.push_back(geometry.name);
  const Lock lock(mutex_);
  if (std::exchange(viewed_, names) != names) {
    events_.clear();
    Add(formats::ResultDescription{.geometries = geometries});
  }
  std::erase_if(events_, [](const Event& e) { return std::holds_alternative<Rows>(e); });
  Add(formats::RowBatch{.results = std::move(results)});
}

void Inbox::End(const absl::Status& outcome) {
  const Lock lock(mutex_);
  outcome_ = outcome;
  changed_.notify_all();
}

void Inbox::Close() {
  const Lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

bool Inbox::AwaitNews(std::chrono::duration<double> patience, size_t bytes) {
  Lock lock(mutex_);
  awaited_bytes_ = bytes;
  const auto has_news = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return HasNews(); };
  return patience.count() > 0 ? changed_.wait_for(lock, patience, has_news) : has_news();
}

bool Inbox::AwaitEnd(std::chrono::duration<double> patience) {
  Lock lock(mutex_);
  return changed_.wait_for(lock, patience, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return outcome_.has_value();
  });
}

std::vector<Inbox::Event> Inbox::Take() {
  const Lock lock(mutex_);
  if (std::exchange(bytes_, 0) >= kMostBytes) changed_.notify_all();
  return std::exchange(events_, {});
}

std::optional<absl::Status> Inbox::outcome() {
  const Lock lock(mutex_);
  return events_.empty() ? outcome_ : std::nullopt;
}

}  // namespace powderd::python
