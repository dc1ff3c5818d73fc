#include "client/job/row_values.h"

#include <algorithm>
#include <cmath>

namespace powderd::job {

double RowValue(const formats::FrameValues& kept, const formats::ResultDescription& description,
                uint64_t row, std::span<const client::FrameError> failed) {
  const uint64_t start = description.Start(row);
  const uint64_t end = description.Start(row + 1);
  if (failed.size() == end - start) failed = {};
  Mean mean;
  for (uint64_t k = start; k < end; ++k) {
    const uint64_t id = description.FrameId(k);
    if (!failed.empty() && failed.front().frame_id == id) {
      failed = failed.subspan(1);
      continue;
    }
    const double value = kept[description.PlaceOf(id)];
    if (!kept.field.texts.empty() && std::isfinite(value)) return value;
    mean.Add(value);
  }
  return mean.value();
}

std::vector<std::vector<double>> RowValues(std::span<const formats::FrameValues> kept,
                                           const formats::ResultDescription& description,
                                           const client::Results& results) {
  std::vector<std::vector<double>> values(kept.size());
  for (size_t i = 0; !kept.empty() && i < results.rows.size(); ++i) {
    const uint64_t row = description.RowOf(results.rows[i].frame_id).value_or(0);
    const auto failed = std::ranges::equal_range(results.errors, i, {}, &client::FrameError::row);
    for (size_t field = 0; field < kept.size(); ++field) {
      if (kept[field].field.constant) continue;
      values[field].push_back(RowValue(kept[field], description, row, failed));
    }
  }
  return values;
}

}  // namespace powderd::job
