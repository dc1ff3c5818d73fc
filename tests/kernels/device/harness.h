// Made-up geometries and frames, and a fixture that runs each test on every back end.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "kernels/cpu/vector_kernels.h"
#include "kernels/device.h"
#include "kernels/geometry/geometry.h"

namespace powderd::test {

using Random = std::mt19937_64;
using Bytes = std::vector<uint8_t>;

// From `low` to `high`, both included.
int64_t Between(Random& random, int64_t low, int64_t high);

inline constexpr PixelType kIntegerTypes[] = {PixelType::kUint8,  PixelType::kInt8,
                                              PixelType::kUint16, PixelType::kInt16,
                                              PixelType::kUint32, PixelType::kInt32};

// One row of pixels, none masked. Pixel p goes to bin p mod `bins`, with weight 1.
Geometry PlainGeometry(uint32_t pixels, uint32_t bins);
// With masked pixels and stretches, split pixels, tiny and negative weights, and corrections.
Geometry RandomGeometry(Random& random, uint32_t pixels, uint32_t bins);

// Stretches that are empty, dim, bright or full of extreme values.
std::vector<double> RandomPixels(Random& random, uint32_t pixels, PixelType type);
Bytes ToBytes(const std::vector<double>& pixels, PixelType type);
std::vector<double> FromBytes(const Bytes& bytes, PixelType type);

struct Frame {
  Bytes bytes;
  Encoding encoding = Encoding::kBitshuffleLz4;
  double monitor = 1;
};
Frame Compress(const std::vector<double>& pixels, PixelType type, uint32_t block_pixels = 0);

// One frame's results from one integrator. Equal means bit for bit.
struct Answer {
  std::string error;
  std::vector<Bytes> arrays;
  uint32_t invalid_pixels = 0;
  std::array<uint32_t, kListKinds> found = {};
  std::array<Bytes, kListKinds> lists{};

  std::vector<double> Doubles(size_t output) const;
  bool operator==(const Answer&) const = default;
};
void PrintTo(const Answer& answer, std::ostream* out);

// The first six quantities in the order of the enum, in float64, with the Poisson error model.
IntegrationOptions AllOutputs(PixelType type);
// sum_signal alone, in float64.
IntegrationOptions SignalOnly(PixelType type);
// AllOutputs, with any pixel rule and perhaps a mask.
IntegrationOptions RandomOptions(Random& random, PixelType type, uint32_t pixels);

std::shared_ptr<const Integrator> Prepare(Device& device, const Geometry& geometry,
                                          const IntegrationOptions& options);
std::vector<Answer> Answers(const BatchView& batch, size_t integrator);
// Each chunk is handed over in pieces of `piece_bytes`.
std::vector<Answer> RunFrames(Slot& slot, const std::shared_ptr<const Integrator>& integrator,
                              const std::vector<Frame>& frames, size_t piece_bytes = SIZE_MAX);
std::vector<Answer> RunOnCpu(const Geometry& geometry, const IntegrationOptions& options,
                             const std::vector<Frame>& frames);

// The parameter is "cpu" or "cuda". Without a GPU the latter skips, or fails if the variable
// POWDERD_REQUIRE_GPU is set.
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  std::vector<Answer> Integrate(const Geometry& geometry, const IntegrationOptions& options,
                                const std::vector<Frame>& frames);

  const cpu::VectorKernels* kernels_ = nullptr;  // Those of a CPU device.
  std::unique_ptr<Device> device_;
  std::unique_ptr<Slot> slot_;
  Random random_{20261225};  // NOLINT: the fixed seed is the point.
};

// Also runs with the CPU back end held to each of its lesser instruction sets.
class TargetTest : public DeviceTest {};

}  // namespace powderd::test
