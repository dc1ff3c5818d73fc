#include "server/rpc/convert.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <bit>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernels/base/status_macros.h"
#include "server/log/log.h"

namespace powderd::server {
namespace {

static_assert(std::endian::native == std::endian::little, "arrays are sent as they lie in memory");

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// The proto's values from 1 on; 0 is unspecified.
constexpr std::array kPixelTypes = {PixelType::kUint8,  PixelType::kInt8,   PixelType::kUint16,
                                    PixelType::kInt16,  PixelType::kUint32, PixelType::kInt32,
                                    PixelType::kFloat32};
constexpr std::array kOutputs = {Quantity::kIntensity, Quantity::kSigma,
                                 Quantity::kSumSignal, Quantity::kSumNormalization,
                                 Quantity::kCount,     Quantity::kSumVariance,
                                 Quantity::kStd,       Quantity::kSumNormalization2,
                                 Quantity::kClipped,   Quantity::kSumProduct};
// From 0 on.
constexpr std::array kErrorModels = {ErrorModel::kNone, ErrorModel::kPoisson,
                                     ErrorModel::kPoissonCounts, ErrorModel::kAzimuthal,
                                     ErrorModel::kHybrid};
static_assert(kPixelTypes.size() == v1::PixelType_MAX && kOutputs.size() == v1::Quantity_MAX &&
              kErrorModels.size() == v1::ErrorModel_ARRAYSIZE);

// `index` is that of a repeated field's value.
absl::Status CheckValueKnown(const Message& message, const FieldDescriptor& field, int index) {
  const auto& reflection = *message.GetReflection();
  if (field.message_type() != nullptr) {
    return CheckAllKnown(field.is_repeated() ? reflection.GetRepeatedMessage(message, &field, index)
                                             : reflection.GetMessage(message, &field));
  }
  const int value = field.is_repeated() ? reflection.GetRepeatedEnumValue(message, &field, index)
                                        : reflection.GetEnumValue(message, &field);
  if (field.enum_type()->FindValueByNumber(value) != nullptr) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat("this daemon does not know value ", value, " of ",
                                               message.GetDescriptor()->name(), ".", field.name()));
}

void SetAxis(const Axis& axis, AxisValues values, v1::Axis& message) {
  message.set_unit(axis.unit);
  message.set_bins(axis.centers.size());
  if (values == AxisValues::kInclude) {
    message.set_centers(axis.centers.data(), axis.centers.size() * sizeof(double));
    message.set_edges(axis.edges.data(), axis.edges.size() * sizeof(double));
    for (const Range& sector : axis.sectors) {
      v1::Range& range = *message.add_sectors();
      range.set_low(sector.low);
      range.set_high(sector.high);
    }
  }
}

Reduction ReductionOf(const v1::Reduction& message) {
  Reduction reduction;
  if (const v1::SigmaClip& given = message.sigma_clip(); message.has_sigma_clip()) {
    SigmaClip& clip = reduction.sigma_clip.emplace();
    if (given.has_threshold()) clip.threshold = given.threshold();
    if (given.has_rounds()) clip.rounds = given.rounds();
  }
  if (const v1::Quantiles& given = message.quantiles(); message.has_quantiles()) {
    Quantiles& quantiles = reduction.quantiles.emplace();
    if (given.has_low()) quantiles.low = given.low();
    if (given.has_high()) quantiles.high = given.high();
  }
  if (const v1::PixelsAbove& given = message.pixels(); message.has_pixels()) {
    PixelsAbove& pixels = reduction.pixels.emplace();
    pixels.cut = given.cut();
    if (given.has_limit()) pixels.limit = given.limit();
  }
  if (const v1::PeakSearch& given = message.peaks(); message.has_peaks()) {
    PeakSearch& peaks = reduction.peaks.emplace();
    if (given.has_snr()) peaks.snr = given.snr();
    if (given.has_noise()) peaks.noise = given.noise();
    if (given.has_patch()) peaks.patch = given.patch();
    if (given.has_connected()) peaks.connected = given.connected();
    if (given.has_limit()) peaks.limit = given.limit();
  }
  return reduction;
}

}  // namespace

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), Printable(std::string(status.message()))};
}

absl::Status CheckAllKnown(const Message& message) {
  const auto& reflection = *message.GetReflection();
  if (const auto& unknown = reflection.GetUnknownFields(message); !unknown.empty()) {
    return absl::UnimplementedError(absl::StrCat("this daemon does not know field ",
                                                 unknown.field(0).number(), " of ",
                                                 message.GetDescriptor()->name()));
  }
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr && field->enum_type() == nullptr) continue;
    const int values = field->is_repeated() ? reflection.FieldSize(message, field) : 1;
    for (int i = 0; i < values; ++i) POWDERD_RETURN_IF_ERROR(CheckValueKnown(message, *field, i));
  }
  return absl::OkStatus();
}

absl::Status CheckFeatures(const google::protobuf::RepeatedPtrField<std::string>& required) {
  for (const std::string& feature : required) {
    if (std::find(kFeatures.begin(), kFeatures.end(), feature) == kFeatures.end()) {
      return absl::UnimplementedError(absl::StrCat("this daemon lacks the feature \"", feature,
                                                   "\"; it has ", absl::StrJoin(kFeatures, ", ")));
    }
  }
  return absl::OkStatus();
}

std::string StreamName(const std::string& given) {
  size_t end = std::min<size_t>(given.size(), 200);
  while (end > 0 && (static_cast<uint8_t>(given[end]) & 0xC0) == 0x80) --end;
  return given.substr(0, end);
}

absl::StatusOr<StreamSettings> FromProto(const v1::OpenStream& open) {
  POWDERD_RETURN_IF_ERROR(CheckAllKnown(open));
  POWDERD_RETURN_IF_ERROR(CheckFeatures(open.required_features()));
  if (open.pixel_type() == v1::PIXEL_TYPE_UNSPECIFIED) {
    return absl::InvalidArgumentError("the stream's pixel_type is not set");
  }
  StreamSettings settings;
  settings.geometries.assign(open.geometries().begin(), open.geometries().end());
  settings.label.name = StreamName(open.name());
  settings.label.shared = open.shared();
  if (open.priority() == v1::PRIORITY_BULK) settings.label.priority = Priority::kBulk;
  IntegrationOptions& options = settings.options;
  options.pixel_type = kPixelTypes[open.pixel_type() - 1];
  options.error_model = kErrorModels[open.error_model()];
  options.float_type =
      open.float_type() == v1::FLOAT_TYPE_FLOAT64 ? FloatType::kFloat64 : FloatType::kFloat32;
  options.outputs.clear();
  for (const int output : open.outputs()) {
    if (output == v1::QUANTITY_UNSPECIFIED) {
      return absl::InvalidArgumentError("the stream's outputs hold QUANTITY_UNSPECIFIED");
    }
    if (std::ranges::count(options.outputs, kOutputs[output - 1]) > 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("the stream's outputs hold ", v1::Quantity_Name(output), " twice"));
    }
    options.outputs.push_back(kOutputs[output - 1]);
  }
  if (options.outputs.empty()) {
    options.outputs.push_back(Quantity::kIntensity);
    if (options.error_model != ErrorModel::kNone) options.outputs.push_back(Quantity::kSigma);
  }
  if (open.has_dummy()) options.dummy = Dummy{open.dummy().value(), open.dummy().delta()};
  options.no_dummy = open.no_dummy();
  if (open.has_max_valid()) options.max_valid = open.max_valid();
  if (open.has_min_valid()) options.min_valid = open.min_valid();
  options.invalid_values.assign(open.invalid_values().begin(), open.invalid_values().end());
  if (!open.mask().empty()) options.mask.bits = std::make_shared<const std::string>(open.mask());
  if (open.has_empty()) options.empty = open.empty();
  for (const v1::Reduction& reduction : open.reductions()) {
    options.reductions.push_back(ReductionOf(reduction));
  }
  return settings;
}

v1::Quantity ToProto(Quantity quantity) {
  return static_cast<v1::Quantity>(std::ranges::find(kOutputs, quantity) - kOutputs.begin() + 1);
}

v1::FrameStatus ToProto(FrameFault fault) {
  constexpr std::array<v1::FrameStatus, kFrameFaults> kStatuses = {
      v1::FRAME_STATUS_BAD_CHUNK, v1::FRAME_STATUS_BAD_MONITOR, v1::FRAME_STATUS_UNSUPPORTED};
  return kStatuses[static_cast<size_t>(fault)];
}

v1::Geometry ToProto(const RegisteredGeometry& registered, AxisValues axis_values) {
  const Geometry& geometry = registered.geometry();
  v1::Geometry message;
  message.set_name(registered.name());
  message.mutable_shape()->set_rows(geometry.shape.rows);
  message.mutable_shape()->set_columns(geometry.shape.columns);
  SetAxis(geometry.radial, axis_values, *message.mutable_radial());
  if (geometry.azimuthal) SetAxis(*geometry.azimuthal, axis_values, *message.mutable_azimuthal());
  if (geometry.dummy) {
    message.mutable_dummy()->set_value(geometry.dummy->value);
    message.mutable_dummy()->set_delta(geometry.dummy->delta);
  }
  message.set_negative_markers(geometry.negative_markers);
  message.set_unoriented_poni(geometry.unoriented_poni);
  if (axis_values == AxisValues::kInclude) message.set_unreached_bins(registered.unreached_bins());
  v1::Provenance& provenance = *message.mutable_provenance();
  provenance.set_detector(geometry.provenance.detector);
  if (geometry.provenance.wavelength) provenance.set_wavelength(*geometry.provenance.wavelength);
  provenance.set_solid_angle_applied(geometry.provenance.solid_angle_applied);
  provenance.set_polarization_applied(geometry.provenance.polarization_applied);
  message.set_masked_pixels(registered.masked_pixels());
  message.set_matrix_entries(geometry.matrix.weights.size());
  message.set_resident_bytes(registered.ResidentBytes());
  return message;
}

}  // namespace powderd::server
