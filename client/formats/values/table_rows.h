// Which row of a table each frame of a scan has.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/frame_range.h"
#include "client/formats/values/alignment.h"
#include "client/formats/values/text_table.h"
#include "client/formats/values/value_table.h"

namespace powderd::formats {

struct ScanFiles {
  std::vector<std::string> files{};  // At least one, with their folders.
  uint64_t frames = 0;
  FrameSelection selection{};
  Gap gap{};
  // A frame's place in `files`, and among that file's frames. Empty for one that is in no file.
  std::function<std::optional<std::pair<size_t, uint64_t>>(uint64_t frame)> source{};
};

struct RowMatch {
  std::vector<uint32_t> rows{};  // By place in the selection. Some may be kNoRow, but not all.
  ValueTable::Key key = ValueTable::Key::kOrder;
  std::string how{};  // For the user.
};

// Goes by a column of names, else by one of numbers, else by order. Fails, with the way on,
// wherever another reading is likely too.
absl::StatusOr<RowMatch> MatchRows(const TextTable& table, const ScanFiles& scan);

}  // namespace powderd::formats
