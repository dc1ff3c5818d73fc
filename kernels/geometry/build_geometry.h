// Builds a Geometry from what a client sent. proto/powderd/v1/geometry.proto explains the options.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/base/frame.h"
#include "kernels/geometry/geometry.h"

namespace powderd {

template <typename T>
struct Image {
  FrameShape shape;
  std::vector<T> pixels;
};

struct Range {
  double low = 0;
  double high = 0;
};

enum class Split : uint8_t { kNo, kBbox, kFull };

struct PoniSource {
  std::string text;
  uint32_t bins = 1000;
  std::string unit = "q_nm^-1";
  Split split = Split::kBbox;
  std::optional<Range> radial_range;
  std::optional<Range> azimuth_range;
  std::optional<uint32_t> azimuth_bins;
  bool solid_angle = true;
  std::optional<double> polarization_factor;
  bool mask_only = false;
  std::optional<uint32_t> orientation;
  std::optional<double> wavelength;
};

struct MatrixSource {
  CscMatrix matrix;  // Not yet checked.
  uint32_t bins = 0;
  std::optional<uint32_t> azimuth_bins;
  std::string unit;
  std::vector<double> radial_axis;     // Empty for 0, 1, 2 and so on.
  std::vector<double> azimuthal_axis;  // Likewise.
  std::optional<Dummy> dummy;
  bool negative_markers = false;
  Provenance provenance;
};

struct GeometryRequest {
  std::variant<PoniSource, MatrixSource> source;
  std::optional<FrameShape> shape;
  std::optional<Image<uint8_t>> mask;
  std::optional<Image<float>> dark;
  std::optional<Image<float>> flat;
  std::optional<Image<float>> absorption;
  std::optional<Image<float>> normalization;
};

struct GeometryLimits {
  uint64_t max_pixels = uint64_t{1} << 26;
  uint64_t max_bins = uint64_t{1} << 22;
  uint64_t max_matrix_entries = uint64_t{1} << 28;
};

struct BuiltGeometry {
  Geometry geometry;
  std::vector<std::string> warnings;  // For the user.
};

// Checks all of `request` and builds it on all cores. The result does not depend on their number.
// Fails with InvalidArgument for wrong input, Unimplemented for a PONI that needs pyFAI, and
// ResourceExhausted, before allocating, for one that passes `limits`.
absl::StatusOr<BuiltGeometry> BuildGeometry(GeometryRequest request, const GeometryLimits& limits);

}  // namespace powderd
