#include "kernels/geometry/digest.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <span>
#include <type_traits>

#include "absl/strings/escaping.h"
#include "kernels/base/parallel.h"

namespace powderd {
namespace {

static_assert(std::endian::native == std::endian::little, "Names hash arrays as they are stored");

using Sha256 = std::array<char, 32>;

Sha256 Hash(std::span<const std::byte> bytes) {
  Sha256 hash;
  // With a built-in algorithm, only an allocation can fail.
  if (EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(hash.data()), nullptr,
                 EVP_sha256(), nullptr) != 1) {
    throw std::bad_alloc();
  }
  return hash;
}

// Hashes a sequence of values. Each is framed, so that no two sequences of the same types read
// alike. Arrays are hashed in pieces on all cores, and must live until Finish.
class Digester {
 public:
  template <typename... Values>
  void Add(const Values&... values) {
    (Put(values), ...);
  }

  Sha256 Finish() {
    std::vector<Sha256> hashes(pieces_.size());
    ParallelFor(pieces_.size(), [&](size_t i) { hashes[i] = Hash(pieces_[i]); });
    for (const Sha256& hash : hashes) summary_.append(hash.data(), hash.size());
    return Hash(std::as_bytes(std::span(summary_)));
  }

 private:
  static constexpr size_t kPieceBytes = size_t{1} << 20;

  template <typename T>
    requires std::is_arithmetic_v<T> || std::is_enum_v<T>
  void Put(T value) {
    summary_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  template <typename T>
  void Put(const std::vector<T>& array) {
    Put(uint64_t{array.size()});
    const auto bytes = std::as_bytes(std::span(array));
    for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
      pieces_.push_back(bytes.subspan(at, std::min(kPieceBytes, bytes.size() - at)));
    }
  }

  template <typename T>
  void Put(const std::optional<T>& value) {
    Put(value.has_value());
    if (value) Put(*value);
  }

  void Put(const std::string& text) {
    Put(uint64_t{text.size()});
    summary_ += text;
  }

  // Structured bindings stop compiling when a struct gains a field, so none can be forgotten.
  template <typename T>
  void PutPair(const T& value) {
    const auto& [first, second] = value;
    Add(first, second);
  }
  void Put(const FrameShape& shape) { PutPair(shape); }
  void Put(const Range& range) { PutPair(range); }
  void Put(const Dummy& dummy) { PutPair(dummy); }
  void Put(const Part& part) { PutPair(part); }
  template <typename T>
  void Put(const Image<T>& image) {
    PutPair(image);
  }

  // Results record names, so equal bins keep theirs from one release to the next.
  void Put(const Axis& axis) {
    const auto& [unit, centers, edges, sectors] = axis;
    Add(unit, centers);
    if (!edges.empty() || !sectors.empty()) Add(edges, sectors);
  }

  void Put(const Sensor& sensor) {
    const auto& [material, thickness, attenuation] = sensor;
    Add(material, thickness, attenuation);
  }

  void Put(const CscMatrix& matrix) {
    const auto& [column_starts, bin_indices, weights] = matrix;
    Add(column_starts, bin_indices, weights);
  }

  void Put(const Provenance& provenance) {
    const auto& [detector, wavelength, solid_angle, polarization] = provenance;
    Add(detector, wavelength, solid_angle, polarization);
  }

  // What was built, and not how: so without `radii` and `unoriented_poni`.
  void Put(const Geometry& geometry) {
    const auto& [shape, radial, azimuthal, matrix, mask, normalization, dark, radii, dummy,
                 negative_markers, provenance, unoriented_poni] = geometry;
    Add(shape, radial, azimuthal, matrix, mask, normalization, dark, dummy, negative_markers,
        provenance);
  }

  void Put(const PoniSource& source) {
    const auto& [text, bins, unit, split, radial_range, azimuth_range, azimuth_bins, solid_angle,
                 polarization_factor, mask_only, orientation, wavelength, spacing, edges,
                 radial_unit, azimuth_unit, sectors, incident_angle, tilt_angle, sample_orientation,
                 polarization_offset, spline, sensor, efficiency, part] = source;
    Add(text, bins, unit, split, radial_range, azimuth_range, azimuth_bins, solid_angle,
        polarization_factor, mask_only, orientation, wavelength, spacing, edges, radial_unit,
        azimuth_unit, sectors, incident_angle, tilt_angle, sample_orientation, polarization_offset,
        spline, sensor, efficiency, part);
  }

  void Put(const MatrixSource& source) {
    const auto& [matrix, bins, azimuth_bins, unit, radial, azimuthal, dummy, negative_markers,
                 provenance] = source;
    Add(matrix, bins, azimuth_bins, unit, radial, azimuthal, dummy, negative_markers, provenance);
  }

  void Put(const GeometryRequest& request) {
    const auto& [source, shape, mask, dark, flat, absorption, normalization, corners] = request;
    Put(uint64_t{source.index()});
    std::visit([this](const auto& chosen) { this->Put(chosen); }, source);
    Add(shape, mask, dark, flat, absorption, normalization, corners);
  }

  std::string summary_;
  std::vector<std::span<const std::byte>> pieces_;
};

template <typename T>
std::string HexDigest(const T& value, size_t digits) {
  Digester digester;
  digester.Add(value);
  const Sha256 hash = digester.Finish();
  return absl::BytesToHexString({hash.data(), digits / 2});
}

}  // namespace

std::string GeometryName(const Geometry& geometry) { return HexDigest(geometry, 32); }

std::string RequestKey(const GeometryRequest& request) { return HexDigest(request, 64); }

}  // namespace powderd
