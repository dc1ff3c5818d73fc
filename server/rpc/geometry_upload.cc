#include "server/rpc/geometry_upload.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "kernels/base/status_macros.h"
#include "server/rpc/convert.h"

namespace powderd::server {
namespace {

// For the texts that every client gets back when it lists the geometries.
constexpr size_t kMaxLabelBytes = 256;

// "the array mask".
std::string ArrayName(v1::ArrayRole role) {
  return "the array " +
         absl::AsciiStrToLower(absl::StripPrefix(v1::ArrayRole_Name(role), "ARRAY_ROLE_"));
}

Range FromProto(const v1::Range& message) { return {message.low(), message.high()}; }

void ReadAxes(const v1::PoniSource& message, PoniSource& source) {
  if (message.has_bins()) source.bins = message.bins();
  if (!message.unit().empty()) source.unit = message.unit();
  if (message.has_radial_range()) source.radial_range = FromProto(message.radial_range());
  if (message.has_azimuth_range()) source.azimuth_range = FromProto(message.azimuth_range());
  if (message.has_azimuth_bins()) source.azimuth_bins = message.azimuth_bins();
  if (message.spacing() == v1::SPACING_LOG) source.spacing = Spacing::kLog;
  source.radial_unit = message.radial_unit();
  source.azimuth_unit = message.azimuth_unit();
  for (const v1::Range& sector : message.sectors()) source.sectors.push_back(FromProto(sector));
  if (message.has_incident_angle()) source.incident_angle = message.incident_angle();
  if (message.has_tilt_angle()) source.tilt_angle = message.tilt_angle();
  if (message.has_sample_orientation()) source.sample_orientation = message.sample_orientation();
  if (!message.has_part()) return;
  Part& part = source.part.emplace();
  if (message.part().has_radial_span()) part.radial_span = FromProto(message.part().radial_span());
  if (message.part().has_azimuth_span())
    part.azimuth_span = FromProto(message.part().azimuth_span());
}

PoniSource FromProto(const v1::PoniSource& message) {
  PoniSource source;
  source.text = message.text();
  ReadAxes(message, source);
  if (message.split() == v1::SPLIT_NO) source.split = Split::kNo;
  if (message.split() == v1::SPLIT_BBOX) source.split = Split::kBbox;
  if (message.split() == v1::SPLIT_FULL) source.split = Split::kFull;
  if (message.has_solid_angle()) source.solid_angle = message.solid_angle();
  if (message.has_polarization_factor()) source.polarization_factor = message.polarization_factor();
  source.mask_only = message.mask_only() && !message.add_detector_mask();
  if (message.has_orientation()) source.orientation = message.orientation();
  if (message.has_wavelength()) source.wavelength = message.wavelength();
  if (message.has_polarization_offset()) source.polarization_offset = message.polarization_offset();
  source.spline = message.spline();
  const v1::Sensor& sensor = message.sensor();
  source.sensor.material = sensor.material();
  if (sensor.has_thickness()) source.sensor.thickness = sensor.thickness();
  if (sensor.has_attenuation()) source.sensor.attenuation = sensor.attenuation();
  source.efficiency = message.efficiency();
  return source;
}

absl::StatusOr<MatrixSource> FromProto(const v1::MatrixSource& message) {
  const v1::Provenance& provenance = message.provenance();
  if (std::max(message.unit().size(), provenance.detector().size()) > kMaxLabelBytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the names of the unit and the detector may have ", kMaxLabelBytes, " bytes at most"));
  }
  MatrixSource source;
  source.bins = message.bins();
  if (message.has_azimuth_bins()) source.azimuth_bins = message.azimuth_bins();
  source.unit = message.unit();
  if (message.has_dummy()) source.dummy = Dummy{message.dummy().value(), message.dummy().delta()};
  source.negative_markers = message.negative_markers();
  source.provenance.detector = provenance.detector();
  if (provenance.has_wavelength()) source.provenance.wavelength = provenance.wavelength();
  source.provenance.solid_angle_applied = provenance.solid_angle_applied();
  source.provenance.polarization_applied = provenance.polarization_applied();
  return source;
}

}  // namespace

template <typename T>
absl::Status GeometryUpload::Expect(const v1::ArrayHeader& header, int rank, uint64_t limit,
                                    std::vector<T>& target) {
  const std::string name = ArrayName(header.role());
  if (header.dimensions_size() != rank) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " has ", header.dimensions_size(), " dimensions, not ", rank));
  }
  uint64_t count = 1;
  for (const uint64_t length : header.dimensions()) {
    if (length > limit || __builtin_mul_overflow(count, length, &count) || count > limit) {
      return absl::ResourceExhaustedError(absl::StrCat(name, " has ",
                                                       absl::StrJoin(header.dimensions(), " x "),
                                                       " values; the limit is ", limit));
    }
  }
  const auto grow = [&target, count](size_t bytes) {
    const size_t size = (bytes + sizeof(T) - 1) / sizeof(T);
    // Steps of eight keep the copying small, and the last one leaves nothing spare.
    if (size > target.capacity()) target.reserve(std::min<size_t>(8 * size, count));
    target.resize(size);
    return target.data();
  };
  arrays_[header.role()] = {count * sizeof(T), 0, grow};
  return absl::OkStatus();
}

template <typename T>
absl::Status GeometryUpload::ExpectImage(const v1::ArrayHeader& header,
                                         std::optional<Image<T>>& target) {
  Image<T>& image = target.emplace();
  POWDERD_RETURN_IF_ERROR(Expect(header, 2, limits_.max_pixels, image.pixels));
  image.shape = {static_cast<uint32_t>(header.dimensions(0)),
                 static_cast<uint32_t>(header.dimensions(1))};
  return absl::OkStatus();
}

absl::Status GeometryUpload::AnnounceWithPoni(const v1::ArrayHeader& header) {
  const std::string name = ArrayName(header.role());
  auto* source = std::get_if<PoniSource>(&request_.source);
  if (source == nullptr) {
    return absl::InvalidArgumentError(name + " goes with a PONI, not with a matrix");
  }
  if (header.role() == v1::ARRAY_ROLE_BIN_EDGES) {
    POWDERD_RETURN_IF_ERROR(Expect(header, 1, limits_.max_bins + 1, source->edges));
    return header.dimensions(0) > 0 ? absl::OkStatus()
                                    : absl::InvalidArgumentError(name + " is empty");
  }
  if (header.dimensions_size() != 4 || header.dimensions(2) != 4 || header.dimensions(3) != 3) {
    return absl::InvalidArgumentError(absl::StrCat(
        name, " is ", absl::StrJoin(header.dimensions(), " x "), ", not rows x columns x 4 x 3"));
  }
  v1::ArrayHeader pixels = header;
  pixels.mutable_dimensions()->Truncate(2);
  return ExpectImage(pixels, request_.corners);
}

absl::Status GeometryUpload::Announce(const v1::ArrayHeader& header) {
  const v1::ArrayRole role = header.role();
  if (arrays_.contains(role)) {
    return absl::InvalidArgumentError(ArrayName(role) + " is announced twice");
  }
  switch (role) {
    case v1::ARRAY_ROLE_UNSPECIFIED:
      return absl::InvalidArgumentError("an array's role is not set");
    case v1::ARRAY_ROLE_MASK:
      return ExpectImage(header, request_.mask);
    case v1::ARRAY_ROLE_DARK:
      return ExpectImage(header, request_.dark);
    case v1::ARRAY_ROLE_FLAT:
      return ExpectImage(header, request_.flat);
    case v1::ARRAY_ROLE_ABSORPTION:
      return ExpectImage(header, request_.absorption);
    case v1::ARRAY_ROLE_NORMALIZATION:
      return ExpectImage(header, request_.normalization);
    case v1::ARRAY_ROLE_BIN_EDGES:
    case v1::ARRAY_ROLE_PIXEL_CORNERS:
      return AnnounceWithPoni(header);
    default:
      break;
  }
  auto* source = std::get_if<MatrixSource>(&request_.source);
  if (source == nullptr) {
    return absl::InvalidArgumentError(ArrayName(role) + " goes with a matrix, not with a PONI");
  }
  switch (role) {
    case v1::ARRAY_ROLE_COLUMN_STARTS:
      return Expect(header, 1, limits_.max_pixels + 1, source->matrix.column_starts);
    case v1::ARRAY_ROLE_BIN_INDICES:
      return Expect(header, 1, limits_.max_matrix_entries, source->matrix.bin_indices);
    case v1::ARRAY_ROLE_WEIGHTS:
      return Expect(header, 1, limits_.max_matrix_entries, source->matrix.weights);
    case v1::ARRAY_ROLE_RADIAL_AXIS:
    case v1::ARRAY_ROLE_AZIMUTHAL_AXIS:
      POWDERD_RETURN_IF_ERROR(Expect(
          header, 1, limits_.max_bins,
          role == v1::ARRAY_ROLE_RADIAL_AXIS ? source->radial_axis : source->azimuthal_axis));
      // It would pass for an axis that was not given.
      if (header.dimensions(0) == 0)
        return absl::InvalidArgumentError(ArrayName(role) + " is empty");
      return absl::OkStatus();
    default:
      return absl::UnimplementedError("this daemon does not take " + ArrayName(role));
  }
}

absl::Status GeometryUpload::AddSpec(const v1::GeometrySpec& spec) {
  POWDERD_RETURN_IF_ERROR(CheckFeatures(spec.required_features()));
  if (spec.has_poni()) {
    request_.source = FromProto(spec.poni());
  } else if (spec.has_matrix()) {
    POWDERD_ASSIGN_OR_RETURN(request_.source, FromProto(spec.matrix()));
  } else {
    return absl::InvalidArgumentError("the spec has neither a PONI nor a matrix");
  }
  if (spec.has_shape()) request_.shape = FrameShape{spec.shape().rows(), spec.shape().columns()};
  for (const v1::ArrayHeader& header : spec.arrays()) POWDERD_RETURN_IF_ERROR(Announce(header));
  for (const v1::ArrayRole role :
       {v1::ARRAY_ROLE_COLUMN_STARTS, v1::ARRAY_ROLE_BIN_INDICES, v1::ARRAY_ROLE_WEIGHTS}) {
    if (spec.has_matrix() && !arrays_.contains(role)) {
      return absl::InvalidArgumentError("a matrix needs " + ArrayName(role));
    }
  }
  return absl::OkStatus();
}

absl::Status GeometryUpload::AddPart(const v1::ArrayPart& part) {
  const auto found = arrays_.find(part.role());
  if (found == arrays_.end()) {
    return absl::InvalidArgumentError(ArrayName(part.role()) + " was not announced in the spec");
  }
  Array& array = found->second;
  const std::string& data = part.data();
  if (data.size() > array.bytes - array.received) {
    return absl::InvalidArgumentError(absl::StrCat(ArrayName(part.role()), " has more than the ",
                                                   array.bytes, " bytes that were announced"));
  }
  if (data.empty()) return absl::OkStatus();
  registry_.KeepHeadroom();
  char* start = nullptr;
  POWDERD_RETURN_IF_ERROR(registry_.WithHostMemory(
      [&] { start = static_cast<char*>(array.grow(array.received + data.size())); }));
  std::ranges::copy(data, start + array.received);
  array.received += data.size();
  return absl::OkStatus();
}

absl::Status GeometryUpload::Add(const v1::RegisterGeometryRequest& message) {
  POWDERD_RETURN_IF_ERROR(CheckAllKnown(message));
  if (!std::exchange(has_spec_, true)) {
    if (message.has_spec()) return AddSpec(message.spec());
    return absl::InvalidArgumentError("the first message must be the `spec`");
  }
  if (message.has_array_part()) return AddPart(message.array_part());
  return absl::InvalidArgumentError("each message after the `spec` must be an `array_part`");
}

absl::StatusOr<GeometryRequest> GeometryUpload::Finish() {
  if (!has_spec_) return absl::InvalidArgumentError("the upload ended without a readable `spec`");
  for (const auto& [role, array] : arrays_) {
    if (array.received != array.bytes) {
      return absl::InvalidArgumentError(absl::StrCat("the upload ended after ", array.received,
                                                     " of the ", array.bytes, " bytes of ",
                                                     ArrayName(role)));
    }
  }
  return std::move(request_);
}

}  // namespace powderd::server
