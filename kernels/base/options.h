// What a stream asks of each frame. proto/powderd/v1/integration.proto explains the options.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/base/frame.h"
#include "kernels/base/reduction.h"

namespace powderd {

enum class Quantity : uint8_t {
  kIntensity,
  kSigma,
  kSumSignal,
  kSumNormalization,
  kCount,
  kSumVariance,
  kStd,
  kSumNormalization2,
  kClipped,
  kSumProduct,
};
inline constexpr size_t kQuantities = 10;

enum class FloatType : uint8_t { kFloat32, kFloat64 };

constexpr size_t FloatBytes(FloatType type) { return type == FloatType::kFloat32 ? 4 : 8; }

enum class ErrorModel : uint8_t { kNone, kPoisson, kPoissonCounts, kAzimuthal, kHybrid };

// Pixel values that mean "no measurement": pyFAI's dummy and delta_dummy.
struct Dummy {
  double value = 0;
  double delta = 0;

  bool operator==(const Dummy&) const = default;
};

// A bit for each pixel, the lowest of a byte first. Copies share the bits.
struct StreamMask {
  std::shared_ptr<const std::string> bits;  // Null if there is no mask.

  bool Masks(size_t pixel) const {
    return (static_cast<uint8_t>((*bits)[pixel / 8]) >> (pixel % 8) & 1) != 0;
  }
  bool operator==(const StreamMask& other) const {
    return bits == other.bits || (bits != nullptr && other.bits != nullptr && *bits == *other.bits);
  }
};

inline constexpr size_t kMaxInvalidValues = 4;

struct IntegrationOptions {
  PixelType pixel_type = PixelType::kUint16;
  std::vector<Quantity> outputs = {Quantity::kIntensity};
  FloatType float_type = FloatType::kFloat32;
  ErrorModel error_model = ErrorModel::kNone;
  std::optional<Dummy> dummy;  // Replaces the geometry's.
  bool no_dummy = false;       // Turns off the markers of the pixel type and of the geometry.
  std::optional<double> min_valid;
  std::optional<double> max_valid;
  std::vector<double> invalid_values;
  StreamMask mask;
  std::optional<double> empty;
  // One for each of the stream's geometries, or fewer. ResidentGeometry::Prepare takes the first.
  std::vector<Reduction> reductions;

  Reduction ReductionOf(size_t geometry) const {
    return geometry < reductions.size() ? reductions[geometry] : Reduction{};
  }
  bool operator==(const IntegrationOptions&) const = default;
};

}  // namespace powderd
