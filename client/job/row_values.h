// The metadata of a row, from that of its frames.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "client/formats/frame_values.h"
#include "client/formats/result/result_description.h"

namespace powderd::job {

// That of equal values is that very value, and that of none is NaN. It passes over NaN.
class Mean {
 public:
  void Add(double value) {
    if (!std::isfinite(value)) return;
    if (count_++ == 0) first_ = value;
    offsets_ += value - first_;
  }
  double value() const { return count_ > 1 ? first_ + offsets_ / count_ : first_; }

 private:
  double first_ = NAN;
  double offsets_ = 0;
  double count_ = 0;
};

// The mean over the row's frames that have a value, or the first one's text. Those that `failed`,
// in the order of the frames, count only if there is no other.
double RowValue(const formats::FrameValues& kept, const formats::ResultDescription& description,
                uint64_t row, std::span<const client::FrameError> failed = {});

// RowBatch::metadata.
std::vector<std::vector<double>> RowValues(std::span<const formats::FrameValues> kept,
                                           const formats::ResultDescription& description,
                                           const client::Results& results);

}  // namespace powderd::job
