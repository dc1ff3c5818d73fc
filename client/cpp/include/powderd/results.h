// What comes back from a stream.
//
//   const ResultArray& intensity = *results.patterns[0].Find("intensity");
//   for (size_t row = 0; row < results.rows.size(); ++row) {
//     if (results.rows[row].status != FrameStatus::kGood) continue;
//     Plot(results.rows[row].frame_id, intensity.float32().subspan(row * bins, bins));
//   }
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "powderd/types.h"

namespace powderd::client {

// A result with one value a bin. Sums run over the frame's valid pixels, or those of them that the
// Reduction keeps; w is the matrix weight.
enum class Quantity : uint8_t {
  kIntensity,          // kSumSignal / kSumNormalization.
  kSigma,              // sqrt(kSumVariance) / kSumNormalization. Needs an error model.
  kSumSignal,          // The sum of w * (pixel - dark).
  kSumNormalization,   // The sum of w * normalization, times the frame's monitor.
  kCount,              // The sum of w. With Quantiles, the number of pixels.
  kSumVariance,        // The sum of w^2 * the pixel's variance. Needs an error model.
  kStd,                // sqrt(kSumVariance / kSumNormalization2): one pixel's spread. Likewise.
  kSumNormalization2,  // The sum of (w * normalization * monitor)^2.
  kClipped,            // How many pixels SigmaClip has dropped.
  kSumProduct,         // Pools the azimuthal variance of several geometries: see integration.proto.
};

// In the order of Quantity. Results are keyed by these in every layer above the library.
inline constexpr std::array<std::string_view, 10> kOutputNames = {
    "intensity",    "sigma", "sum_signal",         "sum_normalization", "count",
    "sum_variance", "std",   "sum_normalization2", "clipped",           "sum_product"};

constexpr std::string_view NameOf(Quantity quantity) {
  return kOutputNames[static_cast<size_t>(quantity)];
}

// float32 is the float64 result, rounded.
enum class FloatType : uint8_t { kFloat32, kFloat64 };

// One quantity for some rows: [rows, bins] or [rows, azimuthal bins, radial bins], in C order. It
// never changes, and its copies share the values, which may lie where the GPU wrote them.
class ResultArray {
 public:
  template <typename T>
  ResultArray(Quantity quantity, std::vector<T> values)
      : ResultArray(quantity, std::make_shared<const std::vector<T>>(std::move(values))) {}
  // `owner` keeps the values alive.
  ResultArray(Quantity quantity, std::span<const float> values, std::shared_ptr<const void> owner)
      : quantity_(quantity), float32_(values), owner_(std::move(owner)) {}
  ResultArray(Quantity quantity, std::span<const double> values, std::shared_ptr<const void> owner)
      : quantity_(quantity),
        float_type_(FloatType::kFloat64),
        float64_(values),
        owner_(std::move(owner)) {}

  Quantity quantity() const { return quantity_; }
  std::string_view name() const { return NameOf(quantity_); }
  FloatType float_type() const { return float_type_; }
  // The values. The span of the other float type is empty.
  std::span<const float> float32() const { return float32_; }
  std::span<const double> float64() const { return float64_; }
  // The values, whatever their type.
  size_t size() const { return float32_.size() + float64_.size(); }
  double operator[](size_t index) const {
    return float_type_ == FloatType::kFloat32 ? float32_[index] : float64_[index];
  }

 private:
  template <typename T>
  ResultArray(Quantity quantity, const std::shared_ptr<const std::vector<T>>& values)
      : ResultArray(quantity, std::span<const T>(*values), values) {}

  Quantity quantity_;
  FloatType float_type_ = FloatType::kFloat32;
  std::span<const float> float32_;
  std::span<const double> float64_;
  std::shared_ptr<const void> owner_;
};

// A pixel above the cut.
struct ListedPixel {
  uint32_t index = 0;  // Row by row through the frame.
  uint32_t bits = 0;   // Of a uint32, an int32 or a float32, whichever holds the pixel type.

  double value(PixelType type) const {
    // No listed pixel is negative.
    if (type == PixelType::kFloat32) return std::bit_cast<float>(bits);
    return bits;
  }
};

struct Peak {
  uint32_t index = 0;  // Of its highest pixel, row by row through the frame.
  float row = 0;       // Its centre of mass, with the first pixel's centre at 0.
  float column = 0;
  float intensity = 0;  // Over the background, corrected, and divided by the monitor.
  float sigma = 0;
};

// A list for each row, in the order of the pixels. That of a failed row is empty.
template <typename Entry>
struct Lists {
  std::vector<Entry> entries{};      // Row after row.
  std::vector<size_t> starts = {0};  // Of each row in `entries`, and then the end.
  std::vector<uint32_t> found{};     // For each row, how many there were.

  std::span<const Entry> operator[](size_t row) const {
    return std::span(entries).subspan(starts[row], starts[row + 1] - starts[row]);
  }
  // Whether the row had more than the limit, and so lists only the first ones.
  bool overflowed(size_t row) const { return found[row] > (*this)[row].size(); }
};

// The results of one geometry.
struct Patterns {
  std::vector<ResultArray> arrays;  // In the order of StreamOptions::outputs.
  // For each row, how many unmasked pixels were invalid, summed over its good frames.
  std::vector<uint64_t> invalid_pixels;
  // Set if the geometry's Reduction asks for them.
  std::optional<Lists<ListedPixel>> pixels{};
  std::optional<Lists<Peak>> peaks{};
  PixelType pixel_type = PixelType::kUint32;  // The stream's, for ListedPixel::value().

  // Null if the stream did not ask for it.
  const ResultArray* Find(std::string_view name) const {
    for (const ResultArray& array : arrays) {
      if (array.name() == name) return &array;
    }
    return nullptr;
  }
  const ResultArray* Find(Quantity quantity) const { return Find(NameOf(quantity)); }
};

// One frame, or one group of merged frames.
struct Row {
  uint64_t frame_id = 0;  // In a group, that of the first frame.
  // Unless it is kGood, the row is NaN in every array. A group is good if any of its frames is,
  // and otherwise has the status of its first.
  FrameStatus status = FrameStatus::kGood;
  uint32_t good_frames = 0;  // The frames that went into the row.
  double monitor = 0;        // The sum of their monitors, with 1 for a frame that had none.
};

// Why one frame has no part in the results.
struct FrameError {
  size_t row = 0;  // Its place in Results::rows.
  uint64_t frame_id = 0;
  FrameStatus status = FrameStatus::kBadChunk;
  std::string message;  // Such as "frame 412: block 17 ends 9 bytes past the chunk".
};

// The next rows of a stream; at least one.
struct Results {
  std::vector<Row> rows;
  std::vector<FrameError> errors;  // Every failed frame of these rows, in the order of sending.
  std::vector<Patterns> patterns;  // In the order of StreamOptions::geometries.
};

}  // namespace powderd::client
