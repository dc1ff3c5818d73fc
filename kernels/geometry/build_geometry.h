// Builds a Geometry from what a client sent. proto/powderd/v1/geometry.proto explains the options.
#pragma once

#include <array>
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

enum class Split : uint8_t { kNo, kBbox, kFull, kAuto };

enum class Spacing : uint8_t { kLinear, kLog };

struct Sensor {
  std::string material;
  std::optional<double> thickness;
  std::optional<double> attenuation;
};

struct Part {
  std::optional<Range> radial_span;
  std::optional<Range> azimuth_span;
};

using PixelCorners = std::array<float, 12>;

struct PoniSource {
  std::string text;
  uint32_t bins = 1000;
  std::string unit = "q_nm^-1";
  Split split = Split::kAuto;
  std::optional<Range> radial_range;
  std::optional<Range> azimuth_range;
  std::optional<uint32_t> azimuth_bins;
  bool solid_angle = true;
  std::optional<double> polarization_factor;
  bool mask_only = false;
  std::optional<uint32_t> orientation;
  std::optional<double> wavelength;
  Spacing spacing = Spacing::kLinear;
  std::vector<double> edges{};
  std::string radial_unit{};
  std::string azimuth_unit{};
  std::vector<Range> sectors{};
  std::optional<double> incident_angle{};
  std::optional<double> tilt_angle{};
  std::optional<uint32_t> sample_orientation{};
  std::optional<double> polarization_offset{};
  std::string spline{};
  Sensor sensor{};
  bool efficiency = false;
  std::optional<Part> part{};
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
  std::optional<Image<PixelCorners>> corners{};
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
// Fails with InvalidArgument for wrong input, Unimplemented for an unknown detector, and
// ResourceExhausted, before allocating, for one that passes `limits`.
absl::StatusOr<BuiltGeometry> BuildGeometry(GeometryRequest request, const GeometryLimits& limits);

// The automatic ranges that BuildGeometry would give the PONI of `request`, in the units of the
// ranges. The azimuthal one is set wherever the bins depend on it. Fails likewise.
absl::StatusOr<Part> MeasureSpans(GeometryRequest request, const GeometryLimits& limits);

}  // namespace powderd
