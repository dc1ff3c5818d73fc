// What a back end needs to integrate a frame, as plain data. Its pointers are host pointers on the
// CPU and device pointers on a GPU. docs/architecture.md explains the arithmetic.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/base/options.h"

namespace powderd {

// One limb of a weight: it adds `weight` times the pixel to the 64-bit sum of `row`.
struct alignas(8) IntegerEntry {
  uint32_t row;
  int32_t weight;
};

// A matrix of floats, rewritten without loss in integers. Row b is the first limb of bin b. The few
// further limbs of bin b are the rows from extra_rows[b] up to extra_rows[b + 1].
struct MatrixView {
  const uint32_t* column_starts = nullptr;
  const IntegerEntry* entries = nullptr;
  const uint32_t* extra_rows = nullptr;
  const double* row_units = nullptr;  // What 1 in a row's sum is worth: a power of two.
  uint32_t rows = 0;
};

// A geometry has up to four such matrices. With w for its weights and g for w^2 as a float, they
// hold w, g, g * normalization and g * dark. Only the azimuthal variance needs the last two.
enum Weights : uint8_t { kPlainWeights, kSquaredWeights, kNormalizedWeights, kDarkWeights };
inline constexpr size_t kWeightKinds = 4;

// The sums that do not depend on pixel values, only on which pixels are valid. Every plan has the
// first set. The second is the sums of g times normalization^2, normalization * dark and dark^2.
enum StaticSum : uint8_t { kWeightSum, kNormalizationSum, kDarkSum, kSquaredWeightSum };
enum StaticMoment : uint8_t { kSquaredNormalizationSum, kNormalizedDarkSum, kSquaredDarkSum };
enum class StaticSet : uint8_t { kSums, kMoments };
inline constexpr int kStaticSums = 4;  // In a set.
inline constexpr int kStaticLimbs = 2 * kStaticSums;

template <typename T, int kCount>
struct alignas(16) Packed {
  T at[kCount];
};
using StaticValues = Packed<double, kStaticSums>;
using StaticLimbs = Packed<int64_t, kStaticLimbs>;

// One set of static sums, for a frame with no invalid pixel.
struct StaticView {
  // One a bin: the sums, the same in fixed point, and the powers of two that scale a term to it.
  const StaticValues* values = nullptr;
  const StaticLimbs* limbs = nullptr;
  const StaticValues* scales = nullptr;
  double radix = 0;  // The ratio of a sum's two limbs.
  // Only in a plan, and one a bin: what the stream's mask takes away. Null if there is none. Unlike
  // those that the geometry masks, such pixels have entries in the matrices.
  const StaticLimbs* masked = nullptr;
};

// A geometry's own matrix and corrections.
struct GeometryView {
  uint32_t pixels = 0;
  uint32_t bins = 0;
  // The mask as a bit plane, set where a pixel is not masked, padded with zeros to whole blocks. In
  // a Plan, it includes the stream's mask.
  const uint32_t* keep = nullptr;
  const uint32_t* column_starts = nullptr;
  const uint32_t* bin_indices = nullptr;
  const float* weights = nullptr;
  const float* normalization = nullptr;  // Null for all ones.
  const float* dark = nullptr;           // Null for all zeros.
  StaticView statics;
};

// Which pixel values are invalid.
struct PixelRule {
  // Integer pixels: those from dummy_low to dummy_high, and those beyond the limits.
  int64_t dummy_low = 1;
  int64_t dummy_high = 0;
  int64_t min_valid = INT64_MIN;
  int64_t max_valid = INT64_MAX;
  // Every value from 1 to below 2^ordinary_bits is valid, so most pixels need no test. At most 16,
  // and 0 for float pixels.
  uint32_t ordinary_bits = 0;

  // Float pixels: NaN, those within delta of dummy, and those beyond the limits.
  float dummy = 0;
  float delta = -1;
  double float_min_valid = 0;
  double float_max_valid = 0;
  bool integer_markers = false;   // So are those of the 32-bit and 64-bit types, once rounded.
  bool negative_markers = false;  // So are negative whole numbers.

  // Pixels of either kind that have one of these values.
  uint32_t value_count = 0;
  double values[kMaxInvalidValues] = {};

  POWDERD_HOST_DEVICE bool Invalid(int64_t value) const {
    if (value > 0 && value >> ordinary_bits == 0) return false;
    return (value >= dummy_low && value <= dummy_high) || value < min_valid || value > max_valid ||
           (value_count != 0 && Listed(static_cast<double>(value)));
  }
  POWDERD_HOST_DEVICE bool Invalid(float value) const {
    const float distance = value - dummy;
    const float size = fabsf(value);
    return !(value >= float_min_valid && value <= float_max_valid) ||
           (distance <= delta && -distance <= delta) ||
           (size >= 0x1p31F && integer_markers &&
            (size == 0x1p31F || value == 0x1p32F || size == 0x1p63F || value == 0x1p64F)) ||
           (negative_markers && value < 0 && value == floorf(value)) ||
           (value_count != 0 && Listed(value));
  }
  POWDERD_HOST_DEVICE bool Listed(double value) const {
    bool listed = false;
    for (uint32_t i = 0; i < kMaxInvalidValues; ++i)
      listed |= i < value_count && value == values[i];
    return listed;
  }
};

// What a plan needs for `std` and for the azimuthal variance. It lies apart, since a kernel's
// parameters have no room for it.
struct Moments {
  StaticView statics;
  // For the azimuthal variance: kNormalizedWeights, and kDarkWeights if there is a dark.
  uint32_t matrix_count = 0;
  MatrixView matrices[2] = {};
  uint32_t matrix_words[2] = {};
  uint32_t top_word = 0;      // Like `variance_word`, for the bits of a square from 2^32 on.
  uint32_t removed_word = 0;  // Like the plan's, for `statics`.
};

// A frame is summed into `frame_words` 64-bit words, which start at zero:
//
//   from 0              the rows of `signal`
//   from variance_word  the rows of `variance`, and then those that `moments` names
//   from high_word      all of that again, for the upper halves of 32-bit integers
//   from removed_word   a StaticLimbs for each bin and set: what the invalid pixels take away
//
// With float pixels the rows are a double for each bin.
struct Plan {
  GeometryView geometry;
  MatrixView signal;
  MatrixView variance;               // No rows without an error model.
  const Moments* moments = nullptr;  // Null unless an output needs them.
  PixelRule rule;
  PixelType pixel_type = PixelType::kUint16;
  // If set, `variance` sums the squares of the pixels. Otherwise a pixel's variance is max(value,
  // variance_floor), and the floor's share is a static sum.
  bool azimuthal = false;
  int32_t variance_floor = 0;
  uint32_t variance_word = 0;
  uint32_t high_word = 0;  // 0 if nothing that is summed has an upper half.
  uint32_t removed_word = 0;
  uint32_t frame_words = 0;

  uint32_t list_limits[kListKinds] = {};  // By Reduction::ListLimit.
  uint32_t output_count = 0;
  Quantity outputs[kQuantities] = {};
  FloatType float_type = FloatType::kFloat32;
  double unreached = 0;  // The intensity of a bin that no pixel reaches,
  double emptied = 0;    // and of one whose pixels are all invalid.
};

}  // namespace powderd
