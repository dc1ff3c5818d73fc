#include "kernels/exact/pixel_rule.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"

namespace powderd {
namespace {

// Beyond every pixel value.
constexpr int64_t kFar = int64_t{1} << 33;

// The first integer for which `passed` holds, given that it then goes on holding.
template <typename Predicate>
int64_t First(Predicate passed) {
  int64_t low = -kFar;
  int64_t high = kFar;
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    if (passed(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

absl::Status SetLimits(const IntegrationOptions& options, PixelRule& rule) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double least = rule.float_min_valid = options.min_valid.value_or(-kInfinity);
  const double most = rule.float_max_valid = options.max_valid.value_or(kInfinity);
  if (std::isnan(least)) return absl::InvalidArgumentError("min_valid is not a number");
  if (std::isnan(most)) return absl::InvalidArgumentError("max_valid is not a number");
  if (least > most) {
    return absl::InvalidArgumentError(
        absl::StrCat("min_valid is ", least, " and max_valid ", most, ", so no pixel is valid"));
  }
  rule.min_valid = First([&](int64_t value) { return static_cast<double>(value) >= least; });
  rule.max_valid = First([&](int64_t value) { return static_cast<double>(value) > most; }) - 1;

  if (options.invalid_values.size() > kMaxInvalidValues) {
    return absl::InvalidArgumentError(absl::StrCat("there are ", options.invalid_values.size(),
                                                   " invalid_values; the limit is ",
                                                   kMaxInvalidValues));
  }
  for (const double value : options.invalid_values) {
    if (std::isnan(value)) return absl::InvalidArgumentError("invalid_values holds a NaN");
    rule.values[rule.value_count++] =
        options.pixel_type == PixelType::kFloat32 ? static_cast<float>(value) : value;
  }
  return absl::OkStatus();
}

// Detectors write these where they have no count.
void AddMarkers(PixelType type, bool negative_markers, PixelRule& rule) {
  rule.integer_markers = true;
  rule.negative_markers = negative_markers;
  const uint32_t bits = 8 * PixelBytes(type) - (IsSignedInteger(type) ? 1 : 0);
  const int64_t largest = (int64_t{1} << bits) - 1;
  rule.max_valid = std::min(rule.max_valid, largest - (bits == 32 ? 2 : 1));
  rule.min_valid = std::max(rule.min_valid, negative_markers ? 0 : -largest);
}

uint32_t OrdinaryBits(PixelType type, const PixelRule& rule) {
  if (type == PixelType::kFloat32) return 0;
  int64_t first_invalid = rule.min_valid > 1 ? 1 : std::max<int64_t>(rule.max_valid + 1, 1);
  if (rule.dummy_high >= std::max<int64_t>(rule.dummy_low, 1)) {
    first_invalid = std::min(first_invalid, std::max<int64_t>(rule.dummy_low, 1));
  }
  for (const double value : std::span(rule.values, rule.value_count)) {
    if (value >= 1 && value < static_cast<double>(first_invalid)) {
      first_invalid = static_cast<int64_t>(value);
    }
  }
  uint32_t bits = std::min(8 * PixelBytes(type) - (IsSignedInteger(type) ? 1 : 0), 16U);
  while ((int64_t{1} << bits) > first_invalid) --bits;
  return bits;
}

}  // namespace

absl::StatusOr<PixelRule> MakePixelRule(const IntegrationOptions& options,
                                        const std::optional<Dummy>& geometry_dummy,
                                        bool negative_markers) {
  const PixelType type = options.pixel_type;
  const uint32_t bits = 8 * PixelBytes(type);
  std::optional<Dummy> dummy = options.dummy;
  if (!dummy && !options.no_dummy && geometry_dummy) {
    dummy = geometry_dummy;
    if (type != PixelType::kFloat32) {
      // As pyFAI casts a detector's dummy: -2 is 65534 in uint16, and 2^32 - 1 is 65535.
      const double period = std::ldexp(1.0, static_cast<int>(bits));
      const double lowest = IsSignedInteger(type) ? -period / 2 : 0;
      dummy->value -= period * std::floor((dummy->value - lowest) / period);
    }
  }

  PixelRule rule;
  if (dummy) {
    rule.dummy = static_cast<float>(dummy->value);
    rule.delta = static_cast<float>(dummy->delta);
    if (!std::isfinite(rule.dummy) || !std::isfinite(rule.delta) || rule.delta < 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("the dummy is ", dummy->value, " with a delta of ", dummy->delta,
                       "; both must be finite, and the delta not negative"));
    }
    // pyFAI compares in float32, which widens the window around large values.
    const auto distance = [&rule](int64_t value) { return static_cast<float>(value) - rule.dummy; };
    rule.dummy_low = First([&](int64_t value) { return distance(value) >= -rule.delta; });
    rule.dummy_high = First([&](int64_t value) { return distance(value) > rule.delta; }) - 1;
  }

  POWDERD_RETURN_IF_ERROR(SetLimits(options, rule));
  if (!options.no_dummy) AddMarkers(type, negative_markers && !options.min_valid, rule);
  rule.ordinary_bits = OrdinaryBits(type, rule);
  return rule;
}

}  // namespace powderd
