#include "client/cpp/stream/copier.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "kernels/base/stream_copy.h"

namespace powderd::client::internal {

void Copier::Copy(std::span<const uint8_t> from, uint8_t* to) {
  if (threads_ > 1 && from.size() >= 4 * kPartBytes) {
    Lock lock(mutex_);
    if (!busy_) {
      StartHelpers();
      busy_ = true;
      from_ = from;
      to_ = to;
      work_.notify_all();
      CopyParts(lock);
      while (copying_ > 0) done_.wait(lock);
      busy_ = false;
      return;
    }
  }
  StreamCopy(from, to);
}

void Copier::StartHelpers() {
  try {
    while (helpers_.size() + 1 < threads_) {
      helpers_.emplace_back([this](const std::stop_token& stop) {
        Lock lock(mutex_);
        const auto has_work = [this]()
                                  ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !from_.empty(); };
        while (work_.wait(lock, stop, has_work)) CopyParts(lock);
      });
    }
  } catch (const std::system_error&) {
    return;  // Those that run do it all.
  }
}

void Copier::CopyParts(std::unique_lock<std::mutex>& lock) {
  while (!from_.empty()) {
    const std::span<const uint8_t> part = from_.first(std::min(kPartBytes, from_.size()));
    from_ = from_.subspan(part.size());
    uint8_t* to = std::exchange(to_, to_ + part.size());
    ++copying_;
    lock.unlock();
    StreamCopy(part, to);
    lock.lock();
    --copying_;
  }
  if (copying_ == 0) done_.notify_one();
}

}  // namespace powderd::client::internal
