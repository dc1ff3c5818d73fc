#include "client/cpp/stream/merger.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

namespace powderd::client::internal {
namespace {

size_t Index(Quantity quantity) { return static_cast<size_t>(quantity); }

// How a quantity that is no sum follows from two that are.
struct Ratio {
  Quantity numerator;
  Quantity denominator;
};

std::optional<Ratio> RatioOf(Quantity quantity) {
  switch (quantity) {
    case Quantity::kIntensity:
      return Ratio{Quantity::kSumSignal, Quantity::kSumNormalization};
    case Quantity::kSigma:
      return Ratio{Quantity::kSumVariance, Quantity::kSumNormalization};
    case Quantity::kStd:
      return Ratio{Quantity::kSumVariance, Quantity::kSumNormalization2};
    default:
      return std::nullopt;
  }
}

// What a change of the mean by `shift` adds to the scatter of some pixels.
double Recentered(double mean, double shift, double product, double squares) {
  return shift * (shift * squares - 2 * (product - mean * squares));
}

// Before the terms are added: moves both variances to the mean that they will have together.
void PoolScatter(const SumTerms& terms, SumArrays& sums, size_t row) {
  const auto own = [&](Quantity quantity) { return &sums[Index(quantity)][row * terms.bins]; };
  const auto other = [&](Quantity quantity) {
    return &terms.patterns.Find(quantity)->float64()[terms.row * terms.bins];
  };
  const auto of = [](const auto& side) {
    return std::array<const double*, 4>{
        side(Quantity::kSumSignal), side(Quantity::kSumNormalization), side(Quantity::kSumProduct),
        side(Quantity::kSumNormalization2)};
  };
  const auto [signal, norm, product, squares] = of(own);
  const auto [more_signal, more_norm, more_product, more_squares] = of(other);
  double* const variance = own(Quantity::kSumVariance);
  const double scale = terms.scale;
  for (size_t bin = 0; bin < terms.bins; ++bin) {
    const double added = more_norm[bin] * scale;
    if (norm[bin] == 0 || added == 0) continue;
    const double mean = (signal[bin] + more_signal[bin]) / (norm[bin] + added);
    const double a = signal[bin] / norm[bin];
    const double b = more_signal[bin] / added;
    variance[bin] +=
        Recentered(a, mean - a, product[bin], squares[bin]) +
        Recentered(b, mean - b, more_product[bin] * scale, more_squares[bin] * scale * scale);
  }
}

}  // namespace

void AddSums(const SumTerms& terms, SumArrays& sums, size_t row) {
  const bool pools = !sums[Index(Quantity::kSumProduct)].empty();
  if (pools) PoolScatter(terms, sums, row);
  for (const ResultArray& array : terms.patterns.arrays) {
    const Quantity quantity = array.quantity();
    if (sums[Index(quantity)].empty()) continue;
    double scale = 1;
    if (quantity == Quantity::kSumNormalization || quantity == Quantity::kSumProduct) {
      scale = terms.scale;
    } else if (quantity == Quantity::kSumNormalization2) {
      scale = terms.scale * terms.scale;
    }
    const std::span<double> sum =
        std::span(sums[Index(quantity)]).subspan(row * terms.bins, terms.bins);
    const double* const values = &array.float64()[terms.row * terms.bins];
    for (size_t bin = 0; bin < sum.size(); ++bin) sum[bin] += values[bin] * scale;
    if (!pools || quantity != Quantity::kSumVariance) continue;
    std::ranges::replace_if(sum, [](double rounded) { return rounded < 0; }, 0.0);
  }
}

StreamOptions Merger::SingleFrames(StreamOptions options, bool pooled) {
  std::vector<Quantity> sums;
  for (const Quantity quantity : options.outputs) {
    if (const std::optional<Ratio> ratio = RatioOf(quantity)) {
      sums.insert(sums.end(), {ratio->numerator, ratio->denominator});
    } else {
      sums.push_back(quantity);
    }
  }
  if (pooled && options.error_model == ErrorModel::kAzimuthal) {
    sums.insert(sums.end(),
                {Quantity::kSumSignal, Quantity::kSumNormalization, Quantity::kSumVariance,
                 Quantity::kSumNormalization2, Quantity::kSumProduct});
  }
  std::ranges::sort(sums);
  sums.erase(std::ranges::unique(sums).begin(), sums.end());
  options.outputs = std::move(sums);
  options.float_type = FloatType::kFloat64;
  options.merge = 1;
  return options;
}

Merger::Merger(const StreamOptions& options, const std::vector<Geometry>& geometries, bool pooled)
    : options_(options) {
  const std::vector<Quantity> summed = SingleFrames(options, pooled).outputs;
  for (const Geometry& geometry : geometries) {
    const size_t count = geometry.bins();
    Accumulator& accumulator = accumulators_.emplace_back(Accumulator{.geometry = &geometry});
    for (const Quantity sum : summed) accumulator.sums[Index(sum)].resize(count);
    accumulator.closed_values.resize(options.outputs.size());
  }
}

Results Merger::Add(const Results& frames) {
  auto error = frames.errors.begin();
  for (size_t row = 0; row < frames.rows.size(); ++row) {
    AddFrame(frames, row, frames.rows[row].status == FrameStatus::kGood ? nullptr : &*error++);
    if (group_frames_ == options_.merge) CloseGroup();
  }
  return TakeClosed();
}

void Merger::AddFrame(const Results& frames, size_t row, const FrameError* error) {
  const Row& frame = frames.rows[row];
  if (group_frames_++ == 0) group_ = {.frame_id = frame.frame_id, .status = frame.status};
  if (error == nullptr) {
    AddGoodFrame(frames, row);
  } else {
    group_errors_.push_back(*error);
  }
}

Results Merger::Flush() {
  if (group_frames_ > 0) CloseGroup();
  return TakeClosed();
}

void Merger::AddGoodFrame(const Results& frames, size_t row) {
  group_.status = FrameStatus::kGood;
  ++group_.good_frames;
  group_.monitor += frames.rows[row].monitor;
  for (size_t g = 0; g < accumulators_.size(); ++g) {
    Accumulator& accumulator = accumulators_[g];
    accumulator.invalid_pixels += frames.patterns[g].invalid_pixels[row];
    AddSums({.patterns = frames.patterns[g], .row = row, .bins = accumulator.geometry->bins()},
            accumulator.sums, 0);
  }
}

double Merger::Value(const Accumulator& accumulator, Quantity quantity, size_t bin) const {
  const auto sum = [&](Quantity which) { return accumulator.sums[Index(which)][bin]; };
  if (group_.good_frames == 0) return std::numeric_limits<double>::quiet_NaN();
  const std::optional<Ratio> ratio = RatioOf(quantity);
  if (!ratio) return sum(quantity);
  const double numerator = sum(ratio->numerator);
  const double denominator = sum(ratio->denominator);
  if (denominator == 0) {
    const std::vector<bool>& unreached = accumulator.geometry->unreached;
    return options_.empty.value_or(
        !unreached.empty() && unreached[bin] ? 0 : std::numeric_limits<double>::quiet_NaN());
  }
  if (quantity == Quantity::kStd) return std::sqrt(numerator / denominator);
  return (quantity == Quantity::kSigma ? std::sqrt(numerator) : numerator) / denominator;
}

void Merger::CloseGroup() {
  for (Accumulator& accumulator : accumulators_) {
    for (size_t output = 0; output < options_.outputs.size(); ++output) {
      for (size_t bin = 0; bin < accumulator.geometry->bins(); ++bin) {
        accumulator.closed_values[output].push_back(
            Value(accumulator, options_.outputs[output], bin));
      }
    }
    for (std::vector<double>& sum : accumulator.sums) std::ranges::fill(sum, 0.0);
    accumulator.closed_invalid_pixels.push_back(std::exchange(accumulator.invalid_pixels, 0));
  }
  for (FrameError& error : std::exchange(group_errors_, {})) {
    error.row = closed_.rows.size();
    closed_.errors.push_back(std::move(error));
  }
  closed_.rows.push_back(group_);
  group_frames_ = 0;
}

Results Merger::TakeClosed() {
  Results results = std::exchange(closed_, {});
  for (Accumulator& accumulator : accumulators_) {
    Patterns& patterns = results.patterns.emplace_back();
    patterns.invalid_pixels = std::exchange(accumulator.closed_invalid_pixels, {});
    for (size_t output = 0; output < options_.outputs.size(); ++output) {
      const Quantity quantity = options_.outputs[output];
      std::vector<double> values = std::exchange(accumulator.closed_values[output], {});
      if (options_.float_type == FloatType::kFloat64) {
        patterns.arrays.emplace_back(quantity, std::move(values));
      } else {
        patterns.arrays.emplace_back(quantity, std::vector<float>(values.begin(), values.end()));
      }
    }
  }
  return results;
}

}  // namespace powderd::client::internal
