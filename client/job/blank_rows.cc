#include "client/job/blank_rows.h"

#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/job/axes.h"

namespace powderd::job {

BlankRows::BlankRows(const Options& options, Say say)
    : say_(std::move(say)), ranges_(DescribeRanges(options)), empty_(options.stream.empty) {}

void BlankRows::Open(const formats::ResultDescription& description) {
  geometries_ = description.geometries;
}

bool BlankRows::IsBlank(const client::Results& results, size_t row) const {
  const client::Geometry& geometry = geometries_[0];
  const client::Patterns& patterns = results.patterns[0];
  const client::ResultArray* const intensity = patterns.Find(client::Quantity::kIntensity);
  const client::ResultArray* const sums = patterns.Find(client::Quantity::kSumNormalization);
  if (intensity == nullptr) return false;
  for (size_t bin = 0; bin < geometry.bins(); ++bin) {
    if (!geometry.unreached.empty() && geometry.unreached[bin]) continue;
    const size_t at = row * geometry.bins() + bin;
    const auto value = static_cast<float>((*intensity)[at]);
    // Without the sums, a 0 may be a measured one.
    const bool filled = value != 0 && empty_ && value == static_cast<float>(*empty_);
    if (sums != nullptr ? (*sums)[at] != 0 : !std::isnan(value) && !filled) return false;
  }
  return true;
}

void BlankRows::Check(const client::Results& results) {
  for (size_t row = 0; row < results.rows.size() && rows_left_ > 0; ++row) {
    if (results.rows[row].status != client::FrameStatus::kGood) continue;
    --rows_left_;
    if (!IsBlank(results, row)) continue;
    rows_left_ = 0;
    say_(absl::StrCat("warning: frame ", results.rows[row].frame_id,
                      " has no valid pixel in any bin, so its pattern is empty; check ",
                      ranges_.empty() ? "" : ranges_ + ", and ",
                      "which values count as invalid pixels"));
  }
}

}  // namespace powderd::job
