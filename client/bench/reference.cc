#include "client/bench/reference.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "kernels/base/status_macros.h"
#include "kernels/chunk/transcoder.h"
#include "kernels/exact/pixel_rule.h"

namespace powderd::bench {
namespace {

template <typename Pixel>
absl::StatusOr<std::vector<double>> DecodeAs(const Geometry& geometry, const PixelRule& rule,
                                             const WorkloadFrame& frame) {
  std::vector<Pixel> pixels(geometry.shape.pixels());
  const std::span bytes(reinterpret_cast<uint8_t*>(pixels.data()), pixels.size() * sizeof(Pixel));
  // The two enums list the encodings in the order of the API.
  const Chunk chunk{.encoding = static_cast<Encoding>(frame.frame.EncodingOrDefault()),
                    .pieces = {&frame.chunk.bytes, 1},
                    .block_bytes = frame.frame.block_bytes,
                    .frames_in_chunk = frame.frame.frames_in_chunk,
                    .index_in_chunk = frame.frame.index_in_chunk};
  POWDERD_RETURN_IF_ERROR(Transcoder().Decode(chunk, sizeof(Pixel), bytes));
  std::vector<double> counts(pixels.size(), std::numeric_limits<double>::quiet_NaN());
  for (size_t p = 0; p < pixels.size(); ++p) {
    const std::conditional_t<std::is_integral_v<Pixel>, int64_t, float> value{pixels[p]};
    if (geometry.mask[p] == 0 && !rule.Invalid(value)) counts[p] = static_cast<double>(value);
  }
  return counts;
}

// With NaN for the masked and the invalid pixels.
absl::StatusOr<std::vector<double>> Decode(const Geometry& geometry,
                                           const client::StreamOptions& options,
                                           const WorkloadFrame& frame) {
  IntegrationOptions asked;
  asked.pixel_type = static_cast<PixelType>(*options.pixel_type);
  asked.no_dummy = options.no_dummy;
  POWDERD_ASSIGN_OR_RETURN(const PixelRule rule,
                           MakePixelRule(asked, geometry.dummy, geometry.negative_markers));
  switch (*options.pixel_type) {
    case client::PixelType::kUint8:
      return DecodeAs<uint8_t>(geometry, rule, frame);
    case client::PixelType::kInt8:
      return DecodeAs<int8_t>(geometry, rule, frame);
    case client::PixelType::kUint16:
      return DecodeAs<uint16_t>(geometry, rule, frame);
    case client::PixelType::kInt16:
      return DecodeAs<int16_t>(geometry, rule, frame);
    case client::PixelType::kUint32:
      return DecodeAs<uint32_t>(geometry, rule, frame);
    case client::PixelType::kInt32:
      return DecodeAs<int32_t>(geometry, rule, frame);
    case client::PixelType::kFloat32:
      return DecodeAs<float>(geometry, rule, frame);
  }
  return absl::InvalidArgumentError("unknown pixel type");
}

void ListPixels(std::span<const double> counts, const client::PixelsAbove& above,
                client::PixelType type, Reference& reference) {
  for (uint32_t p = 0; p < counts.size(); ++p) {
    if (!(counts[p] > above.cut) || ++reference.pixels_found > above.limit) continue;
    reference.pixels.push_back({p, type == client::PixelType::kFloat32
                                       ? std::bit_cast<uint32_t>(static_cast<float>(counts[p]))
                                       : static_cast<uint32_t>(counts[p])});
  }
}

}  // namespace

ReferenceMaker::ReferenceMaker(const Geometry& geometry)
    : geometry_(&geometry), bins_(geometry.bins()) {
  const CscMatrix& matrix = geometry.matrix;
  for (uint32_t p = 0; p < geometry.mask.size(); ++p) {
    for (uint32_t entry = matrix.column_starts[p]; entry < matrix.column_starts[p + 1]; ++entry) {
      const float weight = matrix.weights[entry];
      if (weight != 0) bins_[matrix.bin_indices[entry]].push_back({p, weight});
    }
  }
}

std::vector<BinReference> ReferenceMaker::ReduceBins(std::span<const double> counts,
                                                     const client::Reduction& reduction,
                                                     client::ErrorModel model) const {
  const std::vector<float>& normalization = geometry_->normalization;
  std::vector<BinReference> reduced;
  std::vector<BinEntry> entries;
  for (const std::vector<WeightedPixel>& bin : bins_) {
    entries.clear();
    for (const auto& [p, weight] : bin) {
      if (std::isnan(counts[p])) continue;
      entries.push_back({weight, counts[p], normalization.empty() ? 1 : normalization[p]});
    }
    reduced.push_back(ReduceBin(entries, reduction, model));
  }
  return reduced;
}

absl::StatusOr<Reference> ReferenceMaker::Compute(const client::StreamOptions& options,
                                                  const client::Reduction& reduction,
                                                  const WorkloadFrame& frame) const {
  POWDERD_ASSIGN_OR_RETURN(const std::vector<double> counts, Decode(*geometry_, options, frame));
  Reference reference;
  reference.invalid_pixels =
      std::ranges::count_if(counts, [](double count) { return std::isnan(count); }) -
      std::ranges::count(geometry_->mask, 1);
  const std::vector<BinReference> bins = ReduceBins(counts, reduction, options.error_model);
  const bool with_sigma = options.error_model != client::ErrorModel::kNone;
  reference.arrays.assign(with_sigma ? 2 : 1, std::vector<Expected>(bins.size()));
  for (size_t bin = 0; bin < bins.size(); ++bin) {
    if (bins_[bin].empty()) continue;  // It is 0, whereas one that has been emptied is NaN.
    reference.arrays[0][bin] = bins[bin].intensity;
    if (with_sigma) reference.arrays[1][bin] = bins[bin].sigma;
  }
  if (reduction.pixels) ListPixels(counts, *reduction.pixels, *options.pixel_type, reference);
  if (reduction.peaks) reference.peaks = FindPeaks(*geometry_, counts, bins, *reduction.peaks);
  return reference;
}

}  // namespace powderd::bench
