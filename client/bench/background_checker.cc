#include "client/bench/background_checker.h"

#include <algorithm>
#include <utility>

#include "kernels/base/parallel.h"

namespace powderd::bench {
namespace {

constexpr size_t kMaxQueued = 8;

}  // namespace

BackgroundChecker::BackgroundChecker(AnswerChecker& checker) : checker_(checker) {
  const int threads = std::clamp(UsableCores() / 4, 1, 4);
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
}

absl::Status BackgroundChecker::Add(client::Results results) {
  Lock lock(mutex_);
  if (!verdict_.ok()) return verdict_;
  if (queue_.size() >= kMaxQueued) {
    lock.unlock();
    return checker_.Check(results);
  }
  queue_.push_back(std::move(results));
  lock.unlock();
  work_or_end_.notify_one();
  return absl::OkStatus();
}

absl::Status BackgroundChecker::Finish() {
  {
    const Lock lock(mutex_);
    finishing_ = true;
  }
  work_or_end_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
  const Lock lock(mutex_);
  return verdict_;
}

void BackgroundChecker::Work() {
  Lock lock(mutex_);
  while (true) {
    work_or_end_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return finishing_ || !queue_.empty();
    });
    if (queue_.empty()) return;
    const client::Results results = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    const absl::Status status = checker_.Check(results);
    lock.lock();
    verdict_.Update(status);
  }
}

}  // namespace powderd::bench
