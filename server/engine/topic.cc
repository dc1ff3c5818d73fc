#include "server/engine/topic.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "server/engine/out_of_memory.h"

namespace powderd::server {
namespace {

std::optional<size_t> LastGoodFrame(const Results& results) {
  size_t end = results.frame_ids.size();
  for (size_t i = results.errors.size(); i > 0 && results.errors[i - 1].index + 1 == end; --i) {
    --end;
  }
  return end == 0 ? std::nullopt : std::optional(end - 1);
}

std::shared_ptr<const Glimpse> MakeGlimpse(const StreamPlan& plan, const Results& results,
                                           size_t row) {
  auto glimpse = std::make_shared<Glimpse>();
  glimpse->options = plan.options;
  glimpse->geometries.assign(plan.geometries.begin(), plan.geometries.end());
  Results& frame = glimpse->results;
  frame.frame_ids = {results.frame_ids[row]};
  frame.storage = NewStorage(plan.frame_result_bytes);
  auto* next = static_cast<uint8_t*>(frame.storage.get());
  frame.received = results.received;
  for (size_t g = 0; g < results.patterns.size(); ++g) {
    Patterns& patterns = frame.patterns.emplace_back();
    patterns.invalid_pixels = {results.patterns[g].invalid_pixels[row]};
    for (const std::span<uint8_t> array : results.patterns[g].arrays) {
      const size_t bytes = plan.row_bytes[g];
      patterns.arrays.emplace_back(next, bytes);
      next = std::ranges::copy(array.subspan(row * bytes, bytes), next).out;
    }
  }
  return glimpse;
}

}  // namespace

void Topic::Join(const std::shared_ptr<const StreamPlan>& plan) {
  const Lock lock(mutex_);
  std::erase_if(streams_, [](const auto& stream) { return stream.second.expired(); });
  streams_.emplace_back(plan->label.owner.name(), plan);
  for (Viewer* viewer : viewers_) {
    viewer->AssumeLocked();
    viewer->PreferOwnStream();
  }
}

bool Topic::HasStreamOf(const std::string& owner) const {
  return std::ranges::any_of(streams_, [&](const auto& stream) {
    return stream.first == owner && !stream.second.expired();
  });
}

void Topic::Publish(const StreamPlan& plan, const Results& results) {
  const std::optional<size_t> row = LastGoodFrame(results);
  if (!row) return;
  CatchOutOfMemory([&] {
    const std::shared_ptr<const Glimpse> glimpse = MakeGlimpse(plan, results, *row);
    std::vector<std::shared_ptr<const Glimpse>> skipped;  // Freed after the lock is released.
    const Lock lock(mutex_);
    for (Viewer* viewer : viewers_) {
      viewer->AssumeLocked();
      // The calls that carry one scan overtake each other.
      if (!viewer->Follows(plan.label) || viewer->shown_time_ > results.received) continue;
      skipped.push_back(std::exchange(viewer->unseen_, glimpse));
      viewer->shown_owner_ = plan.label.owner.name();
      viewer->shown_time_ = results.received;
      viewer->published_.notify_one();
    }
    return absl::OkStatus();
  }).IgnoreError();
}

Viewer::Viewer(std::shared_ptr<Topic> topic, Owner caller, std::string owner)
    : topic_(std::move(topic)), caller_(std::move(caller)), wanted_owner_(std::move(owner)) {
  const Lock lock(topic_->mutex_);
  PreferOwnStream();
  topic_->viewers_.push_back(this);
  ++topic_->viewer_count_;
}

Viewer::~Viewer() {
  const Lock lock(topic_->mutex_);
  topic_->viewers_.remove(this);
  --topic_->viewer_count_;
}

void Viewer::PreferOwnStream() {
  if (wanted_owner_.empty() && caller_.is_known() && topic_->HasStreamOf(caller_.name())) {
    wanted_owner_ = caller_.name();
  }
}

bool Viewer::Follows(const StreamLabel& label) const {
  if (!label.ShowsTo(caller_)) return false;
  if (!wanted_owner_.empty()) return label.owner.name() == wanted_owner_;
  return label.owner.name() == shown_owner_ || !topic_->HasStreamOf(shown_owner_);
}

std::shared_ptr<const Glimpse> Viewer::Next(Clock::duration timeout) {
  Lock lock(topic_->mutex_);
  published_.wait_for(lock, timeout, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(topic_->mutex_) {
    return unseen_ != nullptr;
  });
  return std::exchange(unseen_, nullptr);
}

std::shared_ptr<Topic> Topics::Get(const std::string& name) {
  const Lock lock(mutex_);
  std::erase_if(topics_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Topic>& known = topics_[name];
  std::shared_ptr<Topic> topic = known.lock();
  if (topic == nullptr) known = topic = std::make_shared<Topic>();
  return topic;
}

size_t Topics::Viewers() const {
  const Lock lock(mutex_);
  size_t viewers = 0;
  for (const auto& [name, known] : topics_) {
    if (const std::shared_ptr<Topic> topic = known.lock()) viewers += topic->viewers();
  }
  return viewers;
}

}  // namespace powderd::server
