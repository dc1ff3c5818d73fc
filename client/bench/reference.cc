#include "client/bench/reference.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <type_traits>

#include "kernels/base/status_macros.h"
#include "kernels/chunk/transcoder.h"
#include "kernels/exact/pixel_rule.h"

namespace powderd::bench {
namespace {

// Rounding to float32 moves a value by up to 6e-8 of itself.
constexpr double kTolerance = 1e-7;

struct BinSums {
  bool reached = false;
  double signal = 0;
  double magnitude = 0;  // Of the terms of `signal`, which may cancel.
  double normalization = 0;
  double variance = 0;
};

template <typename Pixel>
absl::StatusOr<std::vector<Pixel>> Decode(const WorkloadFrame& frame, size_t count) {
  std::vector<Pixel> pixels(count);
  const std::span bytes(reinterpret_cast<uint8_t*>(pixels.data()), count * sizeof(Pixel));
  // The two enums list the encodings in the order of the API.
  const Chunk chunk{.encoding = static_cast<Encoding>(frame.frame.EncodingOrDefault()),
                    .pieces = {&frame.chunk.bytes, 1},
                    .block_bytes = frame.frame.block_bytes,
                    .frames_in_chunk = frame.frame.frames_in_chunk,
                    .index_in_chunk = frame.frame.index_in_chunk};
  POWDERD_RETURN_IF_ERROR(Transcoder().Decode(chunk, sizeof(Pixel), bytes));
  return pixels;
}

Reference Normalize(const std::vector<BinSums>& sums, bool with_sigma, uint64_t invalid_pixels) {
  Reference reference{.arrays = {}, .invalid_pixels = invalid_pixels};
  reference.arrays.assign(with_sigma ? 2 : 1, std::vector<Expected>(sums.size()));
  for (size_t bin = 0; bin < sums.size(); ++bin) {
    const BinSums& sum = sums[bin];
    if (!sum.reached) continue;  // One that invalid pixels have emptied becomes 0 / 0.
    const auto expect = [&sum](double numerator, double magnitude) {
      return Expected{numerator / sum.normalization,
                      kTolerance * magnitude / std::abs(sum.normalization)};
    };
    reference.arrays[0][bin] = expect(sum.signal, sum.magnitude);
    const double deviation = std::sqrt(sum.variance);
    if (with_sigma) reference.arrays[1][bin] = expect(deviation, deviation);
  }
  return reference;
}

template <typename Pixel>
absl::StatusOr<Reference> Compute(const Geometry& geometry, const client::StreamOptions& options,
                                  const WorkloadFrame& frame) {
  POWDERD_ASSIGN_OR_RETURN(const std::vector<Pixel> pixels,
                           Decode<Pixel>(frame, geometry.shape.pixels()));
  IntegrationOptions asked;
  asked.pixel_type = static_cast<PixelType>(*options.pixel_type);
  asked.no_dummy = options.no_dummy;
  POWDERD_ASSIGN_OR_RETURN(const PixelRule rule,
                           MakePixelRule(asked, geometry.dummy, geometry.negative_markers));
  const double variance_floor = options.error_model == client::ErrorModel::kPoisson ? 1 : 0;
  const CscMatrix& matrix = geometry.matrix;

  std::vector<BinSums> sums(geometry.bins());
  uint64_t invalid_pixels = 0;
  for (size_t p = 0; p < pixels.size(); ++p) {
    if (geometry.mask[p] != 0) continue;
    const bool invalid =
        rule.Invalid(std::conditional_t<std::is_integral_v<Pixel>, int64_t, float>{pixels[p]});
    invalid_pixels += invalid ? 1 : 0;
    const auto value = static_cast<double>(pixels[p]);
    const double normalization = geometry.normalization.empty() ? 1 : geometry.normalization[p];
    for (uint32_t entry = matrix.column_starts[p]; entry < matrix.column_starts[p + 1]; ++entry) {
      const double weight = matrix.weights[entry];
      BinSums& sum = sums[matrix.bin_indices[entry]];
      sum.reached = sum.reached || weight != 0;
      if (invalid) continue;
      sum.signal += weight * value;
      sum.magnitude += std::abs(weight * value);
      sum.normalization += weight * normalization;
      sum.variance += weight * weight * std::max(value, variance_floor);
    }
  }
  return Normalize(sums, options.error_model != client::ErrorModel::kNone, invalid_pixels);
}

}  // namespace

absl::StatusOr<Reference> ComputeReference(const Geometry& geometry,
                                           const client::StreamOptions& options,
                                           const WorkloadFrame& frame) {
  switch (*options.pixel_type) {
    case client::PixelType::kUint8:
      return Compute<uint8_t>(geometry, options, frame);
    case client::PixelType::kInt8:
      return Compute<int8_t>(geometry, options, frame);
    case client::PixelType::kUint16:
      return Compute<uint16_t>(geometry, options, frame);
    case client::PixelType::kInt16:
      return Compute<int16_t>(geometry, options, frame);
    case client::PixelType::kUint32:
      return Compute<uint32_t>(geometry, options, frame);
    case client::PixelType::kInt32:
      return Compute<int32_t>(geometry, options, frame);
    case client::PixelType::kFloat32:
      return Compute<float>(geometry, options, frame);
  }
  return absl::InvalidArgumentError("unknown pixel type");
}

}  // namespace powderd::bench
