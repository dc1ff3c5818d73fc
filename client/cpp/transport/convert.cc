#include "client/cpp/transport/convert.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <initializer_list>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/base/status_macros.h"

namespace powderd::client::internal {
namespace {

static_assert(std::endian::native == std::endian::little, "the API's arrays are little-endian");

// Whether `pairs` are all of the API's values up to `last`, each `shift` above the library's.
template <typename Enum, typename Proto>
constexpr bool Agree(int shift, Proto last, std::initializer_list<std::pair<Enum, Proto>> pairs) {
  return std::cmp_equal(pairs.size(), +last) && std::ranges::all_of(pairs, [&](const auto& pair) {
           return static_cast<int>(pair.first) + shift == pair.second;
         });
}
static_assert(Agree<PixelType, v1::PixelType>(1, v1::PixelType_MAX,
                                              {{PixelType::kUint8, v1::PIXEL_TYPE_UINT8},
                                               {PixelType::kInt8, v1::PIXEL_TYPE_INT8},
                                               {PixelType::kUint16, v1::PIXEL_TYPE_UINT16},
                                               {PixelType::kInt16, v1::PIXEL_TYPE_INT16},
                                               {PixelType::kUint32, v1::PIXEL_TYPE_UINT32},
                                               {PixelType::kInt32, v1::PIXEL_TYPE_INT32},
                                               {PixelType::kFloat32, v1::PIXEL_TYPE_FLOAT32}}));
static_assert(Agree<Encoding, v1::Encoding>(
    1, v1::Encoding_MAX,
    {{Encoding::kBitshuffleLz4, v1::ENCODING_BITSHUFFLE_LZ4},
     {Encoding::kRaw, v1::ENCODING_RAW},
     {Encoding::kBitshuffleZstd, v1::ENCODING_BITSHUFFLE_ZSTD},
     {Encoding::kBitshuffle, v1::ENCODING_BITSHUFFLE},
     {Encoding::kBitshuffleLz4Headerless, v1::ENCODING_BITSHUFFLE_LZ4_HEADERLESS},
     {Encoding::kLz4, v1::ENCODING_LZ4},
     {Encoding::kLz4Block, v1::ENCODING_LZ4_BLOCK}}));
static_assert(
    Agree<Quantity, v1::Quantity>(1, v1::Quantity_MAX,
                                  {{Quantity::kIntensity, v1::QUANTITY_INTENSITY},
                                   {Quantity::kSigma, v1::QUANTITY_SIGMA},
                                   {Quantity::kSumSignal, v1::QUANTITY_SUM_SIGNAL},
                                   {Quantity::kSumNormalization, v1::QUANTITY_SUM_NORMALIZATION},
                                   {Quantity::kCount, v1::QUANTITY_COUNT},
                                   {Quantity::kSumVariance, v1::QUANTITY_SUM_VARIANCE},
                                   {Quantity::kStd, v1::QUANTITY_STD},
                                   {Quantity::kSumNormalization2, v1::QUANTITY_SUM_NORMALIZATION2},
                                   {Quantity::kClipped, v1::QUANTITY_CLIPPED},
                                   {Quantity::kSumProduct, v1::QUANTITY_SUM_PRODUCT}}));
static_assert(kOutputNames.size() == v1::Quantity_MAX);
static_assert(Agree<FloatType, v1::FloatType>(1, v1::FloatType_MAX,
                                              {{FloatType::kFloat32, v1::FLOAT_TYPE_FLOAT32},
                                               {FloatType::kFloat64, v1::FLOAT_TYPE_FLOAT64}}));
static_assert(Agree<Priority, v1::Priority>(1, v1::Priority_MAX,
                                            {{Priority::kLive, v1::PRIORITY_LIVE},
                                             {Priority::kBulk, v1::PRIORITY_BULK}}));
static_assert(Agree<Split, v1::Split>(
    1, v1::Split_MAX,
    {{Split::kNo, v1::SPLIT_NO}, {Split::kBbox, v1::SPLIT_BBOX}, {Split::kFull, v1::SPLIT_FULL}}));
// In these two, 0 is a value of the library too.
static_assert(
    Agree<ErrorModel, v1::ErrorModel>(0, v1::ErrorModel_MAX,
                                      {{ErrorModel::kPoisson, v1::ERROR_MODEL_POISSON},
                                       {ErrorModel::kPoissonCounts, v1::ERROR_MODEL_POISSON_COUNTS},
                                       {ErrorModel::kAzimuthal, v1::ERROR_MODEL_AZIMUTHAL},
                                       {ErrorModel::kHybrid, v1::ERROR_MODEL_HYBRID}}));
static_assert(
    Agree<FrameStatus, v1::FrameStatus>(0, v1::FrameStatus_MAX,
                                        {{FrameStatus::kBadChunk, v1::FRAME_STATUS_BAD_CHUNK},
                                         {FrameStatus::kMissing, v1::FRAME_STATUS_MISSING},
                                         {FrameStatus::kBadMonitor, v1::FRAME_STATUS_BAD_MONITOR},
                                         {FrameStatus::kUnsupported, v1::FRAME_STATUS_UNSUPPORTED},
                                         {FrameStatus::kDropped, v1::FRAME_STATUS_DROPPED}}));

void Set(v1::Shape* proto, const Shape& shape) {
  proto->set_rows(shape.rows);
  proto->set_columns(shape.columns);
}

void Set(v1::Range* proto, const Range& range) {
  proto->set_low(range.low);
  proto->set_high(range.high);
}

void Set(v1::Dummy* proto, const Dummy& dummy) {
  proto->set_value(dummy.value);
  proto->set_delta(dummy.delta);
}

void Set(v1::Reduction* proto, const Reduction& reduction) {
  if (const auto& clip = reduction.sigma_clip) {
    proto->mutable_sigma_clip()->set_threshold(clip->threshold);
    proto->mutable_sigma_clip()->set_rounds(clip->rounds);
  }
  if (const auto& quantiles = reduction.quantiles) {
    proto->mutable_quantiles()->set_low(quantiles->low);
    proto->mutable_quantiles()->set_high(quantiles->high);
  }
  if (const auto& pixels = reduction.pixels) {
    proto->mutable_pixels()->set_cut(pixels->cut);
    proto->mutable_pixels()->set_limit(pixels->limit);
  }
  if (const auto& peaks = reduction.peaks) {
    v1::PeakSearch& search = *proto->mutable_peaks();
    search.set_snr(peaks->snr);
    search.set_noise(peaks->noise);
    search.set_patch(peaks->patch);
    search.set_connected(peaks->connected);
    search.set_limit(peaks->limit);
  }
}

// These two set nothing that is at its default, which an earlier daemon would refuse.
void SetAxes(const PoniSource& source, v1::PoniSource& poni) {
  if (source.spacing == Spacing::kLog) poni.set_spacing(v1::SPACING_LOG);
  poni.set_radial_unit(source.radial_unit);
  poni.set_azimuth_unit(source.azimuth_unit);
  for (const Range& sector : source.sectors) Set(poni.add_sectors(), sector);
  if (source.incident_angle) poni.set_incident_angle(*source.incident_angle);
  if (source.tilt_angle) poni.set_tilt_angle(*source.tilt_angle);
  if (source.sample_orientation) poni.set_sample_orientation(*source.sample_orientation);
  if (!source.part) return;
  v1::Part& part = *poni.mutable_part();
  if (source.part->radial_span) Set(part.mutable_radial_span(), *source.part->radial_span);
  if (source.part->azimuth_span) Set(part.mutable_azimuth_span(), *source.part->azimuth_span);
}

void SetDetector(const PoniSource& source, v1::PoniSource& poni) {
  if (source.polarization_offset) poni.set_polarization_offset(*source.polarization_offset);
  poni.set_spline(source.spline);
  const Sensor& sensor = source.sensor;
  if (!sensor.material.empty()) poni.mutable_sensor()->set_material(sensor.material);
  if (sensor.thickness) poni.mutable_sensor()->set_thickness(*sensor.thickness);
  if (sensor.attenuation) poni.mutable_sensor()->set_attenuation(*sensor.attenuation);
  poni.set_efficiency(source.efficiency);
}

std::string PackBits(const std::vector<uint8_t>& values) {
  std::string bits((values.size() + 7) / 8, '\0');
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] != 0) bits[i / 8] = static_cast<char>(bits[i / 8] | 1 << (i % 8));
  }
  return bits;
}

absl::StatusOr<std::vector<double>> AxisValues(const std::string& bytes, size_t count) {
  if (count == 0 || bytes.size() != count * sizeof(double)) {
    return absl::DataLossError(
        absl::StrCat("the daemon sent ", bytes.size(), " bytes for an axis of ", count, " values"));
  }
  std::vector<double> values(count);
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

absl::StatusOr<Axis> AxisFromProto(const v1::Axis& proto, bool with_centers) {
  Axis axis{.unit = proto.unit(), .bins = proto.bins(), .centers = {}};
  if (!with_centers) return axis;
  POWDERD_ASSIGN_OR_RETURN(axis.centers, AxisValues(proto.centers(), axis.bins));
  if (!proto.edges().empty()) {
    POWDERD_ASSIGN_OR_RETURN(axis.edges, AxisValues(proto.edges(), size_t{axis.bins} + 1));
  }
  for (const v1::Range& sector : proto.sectors())
    axis.sectors.push_back({sector.low(), sector.high()});
  if (axis.sectors.empty() || axis.sectors.size() == axis.bins) return axis;
  return absl::DataLossError(
      absl::StrCat("the daemon sent ", axis.sectors.size(), " sectors for ", axis.bins, " rows"));
}

}  // namespace

std::vector<Quantity> Outputs(const StreamOptions& options) {
  if (!options.outputs.empty()) return options.outputs;
  if (options.error_model == ErrorModel::kNone) return {Quantity::kIntensity};
  return {Quantity::kIntensity, Quantity::kSigma};
}

v1::OpenStream ToProto(const StreamOptions& options) {
  v1::OpenStream open;
  for (const std::string& name : options.geometries) open.add_geometries(name);
  if (options.pixel_type) open.set_pixel_type(ToProto<v1::PixelType>(*options.pixel_type));
  for (const Quantity quantity : Outputs(options))
    open.add_outputs(ToProto<v1::Quantity>(quantity));
  open.set_float_type(ToProto<v1::FloatType>(options.float_type));
  open.set_error_model(static_cast<v1::ErrorModel>(options.error_model));
  if (options.dummy) Set(open.mutable_dummy(), *options.dummy);
  if (options.no_dummy) open.set_no_dummy(true);
  if (options.max_valid) open.set_max_valid(*options.max_valid);
  if (options.min_valid) open.set_min_valid(*options.min_valid);
  for (const double value : options.invalid_values) open.add_invalid_values(value);
  if (options.mask) open.set_mask(PackBits(options.mask->pixels));
  if (options.empty) open.set_empty(*options.empty);
  for (const Reduction& reduction : options.reductions) Set(open.add_reductions(), reduction);
  // An older daemon would give other numbers for the same options.
  open.add_required_features("pixel_rule");
  open.set_name(options.name);
  open.set_shared(options.shared);
  if (options.priority == Priority::kBulk) open.set_priority(v1::PRIORITY_BULK);
  return open;
}

v1::GeometrySpec ToProto(const PoniSource& source, bool has_mask) {
  v1::GeometrySpec spec;
  if (source.shape) Set(spec.mutable_shape(), *source.shape);
  v1::PoniSource& poni = *spec.mutable_poni();
  poni.set_text(source.text);
  poni.set_bins(source.bins);
  poni.set_unit(source.unit);
  if (source.split != Split::kAuto) poni.set_split(ToProto<v1::Split>(source.split));
  if (source.radial_range) Set(poni.mutable_radial_range(), *source.radial_range);
  if (source.azimuth_range) Set(poni.mutable_azimuth_range(), *source.azimuth_range);
  if (source.azimuth_bins) poni.set_azimuth_bins(*source.azimuth_bins);
  poni.set_solid_angle(source.solid_angle);
  if (source.polarization_factor) poni.set_polarization_factor(*source.polarization_factor);
  poni.set_mask_only(source.mask_only || (has_mask && !source.add_detector_mask));
  if (source.orientation) poni.set_orientation(*source.orientation);
  if (source.wavelength) poni.set_wavelength(*source.wavelength);
  SetAxes(source, poni);
  SetDetector(source, poni);
  return spec;
}

v1::GeometrySpec ToProto(const MatrixSource& source) {
  v1::GeometrySpec spec;
  Set(spec.mutable_shape(), source.shape);
  v1::MatrixSource& matrix = *spec.mutable_matrix();
  matrix.set_bins(source.bins);
  if (source.azimuth_bins) matrix.set_azimuth_bins(*source.azimuth_bins);
  matrix.set_unit(source.unit);
  if (source.dummy) Set(matrix.mutable_dummy(), *source.dummy);
  matrix.set_negative_markers(source.negative_markers);
  v1::Provenance& provenance = *matrix.mutable_provenance();
  provenance.set_detector(source.provenance.detector);
  if (source.provenance.wavelength) provenance.set_wavelength(*source.provenance.wavelength);
  provenance.set_solid_angle_applied(source.provenance.solid_angle_applied);
  provenance.set_polarization_applied(source.provenance.polarization_applied);
  return spec;
}

std::optional<Quantity> FromProto(v1::Quantity quantity) {
  if (quantity < 1 || std::cmp_greater(+quantity, kOutputNames.size())) return std::nullopt;
  return static_cast<Quantity>(quantity - 1);
}

ServerInfo FromProto(const v1::GetServerInfoResponse& info) {
  ServerInfo result{
      .version = info.version(),
      .devices = {},
      .limits = {.max_message_bytes = info.limits().max_message_bytes(),
                 .max_pixels = info.limits().max_pixels(),
                 .max_bins = info.limits().max_bins(),
                 .max_matrix_entries = info.limits().max_matrix_entries(),
                 .max_streams = info.limits().max_streams(),
                 .max_geometry_bytes = info.limits().max_geometry_bytes(),
                 .max_input_bytes = info.limits().max_input_bytes(),
                 .max_result_bytes = info.limits().max_result_bytes(),
                 .max_ring_bytes = info.limits().max_ring_bytes()},
      .features = {info.features().begin(), info.features().end()},
      .uptime_seconds = info.uptime_seconds(),
      .open_streams = info.open_streams(),
      .frames_per_second = info.frames_per_second(),
  };
  for (const v1::DeviceInfo& device : info.devices()) {
    result.devices.push_back({.name = device.name(),
                              .description = device.description(),
                              .healthy = device.healthy(),
                              .frames = device.frames(),
                              .frames_per_second = device.frames_per_second(),
                              .queued_batches = device.queued_batches(),
                              .geometry_bytes = device.geometry_bytes()});
  }
  for (const v1::StreamInfo& stream : info.streams()) {
    const bool bulk = stream.priority() == v1::PRIORITY_BULK;
    result.streams.push_back({.name = stream.name(),
                              .priority = bulk ? Priority::kBulk : Priority::kLive,
                              .calls = stream.calls(),
                              .frames = stream.frames(),
                              .owner = stream.owner(),
                              .shared = stream.shared()});
  }
  return result;
}

absl::StatusOr<Geometry> FromProto(const v1::Geometry& geometry, bool with_centers) {
  Geometry result;
  result.name = geometry.name();
  result.shape = {.rows = geometry.shape().rows(), .columns = geometry.shape().columns()};
  POWDERD_ASSIGN_OR_RETURN(result.radial, AxisFromProto(geometry.radial(), with_centers));
  if (geometry.has_azimuthal()) {
    POWDERD_ASSIGN_OR_RETURN(result.azimuthal, AxisFromProto(geometry.azimuthal(), with_centers));
  }
  if (geometry.has_dummy()) {
    result.dummy = Dummy{.value = geometry.dummy().value(), .delta = geometry.dummy().delta()};
  }
  const v1::Provenance& provenance = geometry.provenance();
  result.provenance.detector = provenance.detector();
  if (provenance.has_wavelength()) result.provenance.wavelength = provenance.wavelength();
  result.provenance.solid_angle_applied = provenance.solid_angle_applied();
  result.provenance.polarization_applied = provenance.polarization_applied();
  result.masked_pixels = geometry.masked_pixels();
  result.matrix_entries = geometry.matrix_entries();
  result.resident_bytes = geometry.resident_bytes();
  result.negative_markers = geometry.negative_markers();
  result.unoriented_poni = geometry.unoriented_poni();
  if (const std::string& bits = geometry.unreached_bins(); !bits.empty()) {
    if (bits.size() != (result.bins() + 7) / 8) {
      return absl::DataLossError(absl::StrCat("the daemon sent ", bits.size(),
                                              " bytes of marks for ", result.bins(), " bins"));
    }
    for (size_t bin = 0; bin < result.bins(); ++bin) {
      result.unreached.push_back((static_cast<uint8_t>(bits[bin / 8]) >> (bin % 8) & 1) != 0);
    }
  }
  return result;
}

}  // namespace powderd::client::internal
