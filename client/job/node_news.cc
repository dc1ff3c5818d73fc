#include "client/job/node_news.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace powderd::job {

void NodeNews::Add(const std::string& address, const absl::Status& status) {
  const Lock lock(mutex_);
  const bool known = in_use_.contains(address);
  const bool was_in_use = std::exchange(in_use_[address], status.ok());
  const size_t count = std::ranges::count_if(in_use_, [](const auto& node) { return node.second; });
  most_in_use_ = std::max(most_in_use_, count);
  // A job may have many streams, and each tells of its nodes.
  if (known && was_in_use == status.ok()) return;
  if (!status.ok()) {
    held_.push_back(absl::StrCat(
        "warning: ", was_in_use ? "lost a node: " : "not using a node: ", status.message()));
  } else if (known) {
    held_.push_back(absl::StrCat("note: the node at ", address, " is back"));
  }
  if (released_) Flush();
}

void NodeNews::Release() {
  const Lock lock(mutex_);
  released_ = true;
  Flush();
}

void NodeNews::Flush() {
  for (const std::string& message : std::exchange(held_, {})) say_(message);
}

size_t NodeNews::most_in_use() const {
  const Lock lock(mutex_);
  return most_in_use_;
}

}  // namespace powderd::job
