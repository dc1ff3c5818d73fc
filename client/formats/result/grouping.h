// Which frames make each row, where the rows are not runs of equal length.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

namespace powderd::formats {

class Grouping {
 public:
  // `ids` has the frames row by row, rising within each. `starts` has each row's place in it.
  Grouping(std::vector<uint64_t> ids, std::vector<uint64_t> starts)
      : ids_(std::move(ids)), starts_(std::move(starts)) {
    for (uint64_t row = 0; row < starts_.size(); ++row) rows_[ids_[starts_[row]]] = row;
  }

  const std::vector<uint64_t>& ids() const { return ids_; }
  uint64_t rows() const { return starts_.size(); }
  // For the row after the last, it is the end.
  uint64_t Start(uint64_t row) const { return row < rows() ? starts_[row] : ids_.size(); }
  // The rows that hold the first `count` of ids().
  uint64_t RowsFor(uint64_t count) const {
    return std::ranges::lower_bound(starts_, count) - starts_.begin();
  }
  // The row whose first frame this is.
  std::optional<uint64_t> RowOf(uint64_t id) const {
    const auto found = rows_.find(id);
    return found == rows_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  std::vector<uint64_t> ids_;
  std::vector<uint64_t> starts_;
  std::unordered_map<uint64_t, uint64_t> rows_;
};

}  // namespace powderd::formats
