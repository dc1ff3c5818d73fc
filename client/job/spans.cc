#include "client/job/spans.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/base/status_macros.h"
#include "kernels/geometry/build_geometry.h"

namespace powderd::job {
namespace {

template <typename T>
std::optional<Image<T>> ToKernels(const std::optional<client::Image<T>>& image) {
  if (!image) return std::nullopt;
  return Image<T>{{image->shape.rows, image->shape.columns}, image->pixels};
}

// As far as it decides the automatic ranges.
PoniSource ToKernels(const client::PoniSource& from, bool has_mask) {
  PoniSource source;
  source.text = from.text;
  source.unit = from.unit;
  source.split = static_cast<Split>(from.split);
  source.azimuth_bins = from.azimuth_bins;
  source.bins = from.bins;
  source.mask_only = from.mask_only || (has_mask && !from.add_detector_mask);
  source.orientation = from.orientation;
  source.wavelength = from.wavelength;
  source.spacing = static_cast<Spacing>(from.spacing);
  if (from.radial_range) source.radial_range = {from.radial_range->low, from.radial_range->high};
  source.radial_unit = from.radial_unit;
  source.azimuth_unit = from.azimuth_unit;
  if (from.azimuth_range)
    source.azimuth_range = {from.azimuth_range->low, from.azimuth_range->high};
  for (const client::Range& sector : from.sectors)
    source.sectors.push_back({sector.low, sector.high});
  source.incident_angle = from.incident_angle;
  source.tilt_angle = from.tilt_angle;
  source.sample_orientation = from.sample_orientation;
  source.spline = from.spline;
  source.sensor = {from.sensor.material, from.sensor.thickness, from.sensor.attenuation};
  return source;
}

void Widen(const std::optional<Range>& by, std::optional<client::Range>& span) {
  if (!by) return;
  const client::Range before = span.value_or(client::Range{by->low, by->high});
  span = {std::min(before.low, by->low), std::max(before.high, by->high)};
}

}  // namespace

absl::Status AddSpans(const client::PoniSource& source, const client::PixelMaps& maps,
                      client::Part& all) {
  GeometryRequest request;
  request.source = ToKernels(source, maps.mask.has_value());
  if (source.shape) request.shape = {source.shape->rows, source.shape->columns};
  request.mask = ToKernels(maps.mask);
  request.corners = ToKernels(maps.corners);
  // The daemon's limits are the ones that count.
  const GeometryLimits limits{.max_pixels = UINT32_MAX, .max_bins = UINT32_MAX};
  POWDERD_ASSIGN_OR_RETURN(const Part own, MeasureSpans(std::move(request), limits));
  Widen(own.radial_span, all.radial_span);
  Widen(own.azimuth_span, all.azimuth_span);
  return absl::OkStatus();
}

}  // namespace powderd::job
