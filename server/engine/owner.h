// Whom streams and geometries belong to. docs/security.md states the rules.
#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <utility>

namespace powderd::server {

// A caller. The default is one that could not be identified: it owns nothing, so two of them are
// never taken for each other.
class Owner {
 public:
  Owner() = default;
  // `name` is as in StreamInfo.owner.
  explicit Owner(std::string name) : name_(std::move(name)) {}

  static Owner User(uid_t uid) { return Owner("uid:" + std::to_string(uid)); }
  static Owner Root() { return User(0); }

  const std::string& name() const { return name_; }
  bool is_known() const { return name_ != kUnknown; }
  bool is_root() const { return Is(Root()); }
  bool Is(const Owner& other) const { return is_known() && name_ == other.name_; }

 private:
  static constexpr char kUnknown[] = "unknown";

  std::string name_ = kUnknown;
};

// Those who have registered one geometry. Not thread-safe.
class Registrants {
 public:
  void Add(const Owner& owner) {
    if (owner.is_known()) names_.insert(owner.name());
  }

  bool ListsFor(const Owner& caller) const {
    return caller.is_root() || names_.contains(caller.name());
  }

  // Withdraws the caller's registration; or everyone's, for a root that has none. So a job that
  // runs as root takes nothing from others when it cleans up. False if the caller may do neither.
  bool Withdraw(const Owner& caller) {
    if (!ListsFor(caller)) return false;
    if (names_.erase(caller.name()) == 0) names_.clear();
    return true;
  }

  bool empty() const { return names_.empty(); }

 private:
  std::set<std::string> names_;
};

}  // namespace powderd::server
