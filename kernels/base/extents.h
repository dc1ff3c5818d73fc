// Which parts of a piece of memory are free.
#pragma once

#include <cstddef>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace powderd {

// Parts may come back in any order, so one that is held for long keeps only its own bytes. Each
// follows the last one where it can, since neighbouring chunks go to a GPU in one copy. Otherwise
// the smallest gap that fits is used, which leaves untouched pages untouched. Not thread-safe.
class Extents {
 public:
  using Gaps = std::map<size_t, size_t>;

  explicit Extents(size_t size) { Insert(0, size); }

  // The offset of `size` bytes, which is above 0.
  std::optional<size_t> Take(size_t size);
  // The same, as near to the end as may be.
  std::optional<size_t> TakeLast(size_t size);
  void Return(size_t offset, size_t size);

  const Gaps& gaps() const { return by_offset_; }

 private:
  void Insert(size_t offset, size_t size);
  void Erase(Gaps::iterator gap);

  Gaps by_offset_;                               // The size of each gap.
  std::set<std::pair<size_t, size_t>> by_size_;  // Size and offset.
  size_t next_ = 0;                              // The end of the part that was taken last.
};

inline std::optional<size_t> Extents::Take(size_t size) {
  auto gap = by_offset_.find(next_);
  if (gap == by_offset_.end() || gap->second < size) {
    const auto best = by_size_.lower_bound({size, 0});
    if (best == by_size_.end()) return std::nullopt;
    gap = by_offset_.find(best->second);
  }
  const auto [offset, room] = *gap;
  Erase(gap);
  next_ = offset + size;
  if (room > size) Insert(offset + size, room - size);
  return offset;
}

inline std::optional<size_t> Extents::TakeLast(size_t size) {
  for (auto gap = by_offset_.end(); gap != by_offset_.begin();) {
    const auto [offset, room] = *--gap;
    if (room < size) continue;
    Erase(gap);
    if (room > size) Insert(offset, room - size);
    return offset + room - size;
  }
  return std::nullopt;
}

inline void Extents::Return(size_t offset, size_t size) {
  if (const auto next = by_offset_.find(offset + size); next != by_offset_.end()) {
    size += next->second;
    Erase(next);
  }
  if (const auto next = by_offset_.lower_bound(offset); next != by_offset_.begin()) {
    if (const auto previous = std::prev(next); previous->first + previous->second == offset) {
      offset = previous->first;
      size += previous->second;
      Erase(previous);
    }
  }
  Insert(offset, size);
}

inline void Extents::Insert(size_t offset, size_t size) {
  by_offset_.emplace(offset, size);
  by_size_.emplace(size, offset);
}

inline void Extents::Erase(Gaps::iterator gap) {
  by_size_.erase({gap->second, gap->first});
  by_offset_.erase(gap);
}

}  // namespace powderd
