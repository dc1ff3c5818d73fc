#include "client/job/summed_markers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace powderd::job {
namespace {

// Sums of 32-bit markers lie above this, also where they have wrapped round.
constexpr double kNearTop = 0x1p32 - 0x1p17;
constexpr float kMarker16 = 65535;
constexpr float kMarker32 = 0x1p32F;  // As a float.
constexpr size_t kShortestGap = 16;
// Fewer could be counts that agree by chance.
constexpr size_t kFewestDeadPixels = 3;

bool IsMultiple(float value, float marker) { return value > 0 && std::fmod(value, marker) == 0; }

std::optional<float> GapValue(const Pixels& frame, client::Shape shape) {
  const auto is_gap = [&frame](size_t first, size_t step, size_t length) {
    const float value = frame[first];
    if (length < kShortestGap || !(value > kNearTop || IsMultiple(value, kMarker16))) return false;
    for (size_t i = 0; i < length; ++i) {
      if (frame[first + i * step] != value) return false;
    }
    return true;
  };
  for (size_t first = 0; first < frame.size(); first += shape.columns) {
    if (is_gap(first, 1, shape.columns)) return frame[first];
  }
  for (size_t first = 0; first < shape.columns; ++first) {
    if (is_gap(first, shape.columns, shape.rows)) return frame[first];
  }
  return std::nullopt;
}

// A dead pixel is marked in every frame of the sum, so nothing is larger.
std::optional<float> DeadPixelValue(const Pixels& frame) {
  float largest = 0;
  for (const float value : frame) {
    if (value > kMarker16) [[unlikely]] {
      largest = std::fmax(largest, value);
    }
  }
  const float marker = largest > kMarker32 ? kMarker32 : kMarker16;
  if (largest <= marker || !IsMultiple(largest, marker)) return std::nullopt;
  // Chance hardly gives a multiple of 2^32, where floats are fine enough, but for a round number.
  const bool telling = marker == kMarker32 && largest < 0x1p44F &&
                       !std::has_single_bit(static_cast<uint64_t>(largest));
  const bool repeated =
      std::cmp_greater_equal(std::ranges::count(frame, largest), kFewestDeadPixels);
  return telling || repeated ? std::optional(largest) : std::nullopt;
}

}  // namespace

std::optional<double> LimitBelowSummedMarkers(const Pixels& frame, client::Shape shape) {
  std::optional<float> marker = GapValue(frame, shape);
  if (!marker) marker = DeadPixelValue(frame);
  if (!marker) return std::nullopt;
  const double limit = std::min(*marker - 1.0, kNearTop);
  // Markers are a small part of a frame.
  const auto above = std::ranges::count_if(frame, [limit](float value) { return value > limit; });
  return 2 * above < std::ssize(frame) ? std::optional(limit) : std::nullopt;
}

}  // namespace powderd::job
