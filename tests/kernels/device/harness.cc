#include "tests/kernels/device/harness.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <map>

#include "hwy/targets.h"
#include "kernels/chunk/codec.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/cuda_device.h"
#include "kernels/exact/exact_geometry.h"
#include "tests/kernels/device/reference.h"

namespace powderd::test {
namespace {

// Highway's targets. 0 leaves the choice to it.
const std::map<std::string, int64_t> kCpuTargets = {
    {"cpu", 0}, {"avx2", HWY_AVX2}, {"sse4", HWY_SSE4}, {"baseline", HWY_STATIC_TARGET}};

// Calls `visit` with a value of the C++ type.
template <typename Visit>
auto WithType(PixelType type, Visit visit) {
  if (type == PixelType::kUint8) return visit(uint8_t{});
  if (type == PixelType::kInt8) return visit(int8_t{});
  if (type == PixelType::kUint16) return visit(uint16_t{});
  if (type == PixelType::kInt16) return visit(int16_t{});
  if (type == PixelType::kUint32) return visit(uint32_t{});
  if (type == PixelType::kInt32) return visit(int32_t{});
  return visit(float{});
}

template <typename T>
std::vector<double> ToDoubles(const Bytes& bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  std::ranges::copy(bytes, reinterpret_cast<uint8_t*>(values.data()));
  return {values.begin(), values.end()};
}

float Uniform(Random& random, float low, float high) {
  return std::uniform_real_distribution(low, high)(random);
}

}  // namespace

int64_t Between(Random& random, int64_t low, int64_t high) {
  return std::uniform_int_distribution(low, high)(random);
}

Geometry PlainGeometry(uint32_t pixels, uint32_t bins) {
  Geometry geometry;
  geometry.shape = {1, pixels};
  geometry.radial.centers.resize(bins);
  geometry.mask.resize(pixels);
  geometry.matrix.weights.assign(pixels, 1);
  for (uint32_t pixel = 0; pixel < pixels; ++pixel) {
    geometry.matrix.column_starts.push_back(pixel);
    geometry.matrix.bin_indices.push_back(pixel % bins);
  }
  geometry.matrix.column_starts.push_back(pixels);
  return geometry;
}

Geometry RandomGeometry(Random& random, uint32_t pixels, uint32_t bins) {
  Geometry geometry = PlainGeometry(pixels, bins);
  CscMatrix& matrix = geometry.matrix;
  matrix = {{0}, {}, {}};
  const int64_t gap = Between(random, 0, int64_t{2} * pixels);
  const bool dark = random() % 2 == 0;
  const bool flat = random() % 4 != 0;
  for (uint32_t pixel = 0; pixel < pixels; ++pixel) {
    geometry.mask[pixel] = random() % 20 == 0 || (pixel > gap && pixel < gap + 9000) ? 1 : 0;
    for (int64_t n = geometry.mask[pixel] != 0 ? 0 : Between(random, 0, 3); n > 0; --n) {
      float weight = Uniform(random, 0, 1);
      if (random() % 30 == 0) weight = std::ldexp(weight, -static_cast<int>(random() % 40));
      if (random() % 300 == 0) weight *= -1e-3F;
      if (random() % 10 == 0) weight = static_cast<float>(random() % 2);
      matrix.bin_indices.push_back((pixel / 3 + random() % 3) % bins);
      matrix.weights.push_back(weight);
    }
    matrix.column_starts.push_back(matrix.weights.size());
    if (dark) geometry.dark.push_back(Uniform(random, -1, 5));
    if (flat) geometry.normalization.push_back(Uniform(random, 0.1F, 2));
  }
  if (random() % 3 == 0) geometry.dummy = Dummy{-2, 1.5};
  geometry.negative_markers = random() % 3 == 0;
  return geometry;
}

std::vector<double> RandomPixels(Random& random, uint32_t pixels, PixelType type) {
  const int bits = static_cast<int>(8 * PixelBytes(type));
  const bool negative = IsSignedInteger(type) || type == PixelType::kFloat32;
  const int64_t most = (int64_t{1} << (negative ? bits - 1 : bits)) - 1;
  const int64_t least = negative ? -most - 1 : 0;
  std::vector<double> values;
  while (values.size() < pixels) {
    const int64_t one_in = int64_t{1} << Between(random, 0, 10);
    const int64_t brightest = std::min(most, (int64_t{1} << Between(random, 0, 18)) - 1);
    const int64_t extreme_in = int64_t{1} << Between(random, 2, 20);
    for (int64_t n = Between(random, 1, 12000); n > 0; --n) {
      int64_t value = random() % one_in == 0 ? Between(random, 0, brightest) : 0;
      if (random() % extreme_in == 0) {
        const int64_t extremes[] = {Between(random, least, most), most - Between(random, 0, 4),
                                    std::max(least, -Between(random, 0, 5)), least};
        value = extremes[random() % 4];
      }
      values.push_back(static_cast<double>(value));
    }
  }
  values.resize(pixels);
  if (type == PixelType::kFloat32) {
    for (double& value : values) {
      if (value > 0) value = static_cast<float>(value) * Uniform(random, 0, 1);
      value = random() % 500 == 0 ? std::nanf("") : static_cast<float>(value);
    }
  }
  return values;
}

Bytes ToBytes(const std::vector<double>& pixels, PixelType type) {
  return WithType(type, [&]<typename T>(T) {
    const std::vector<T> values(pixels.begin(), pixels.end());
    const auto* bytes = reinterpret_cast<const uint8_t*>(values.data());
    return Bytes(bytes, bytes + values.size() * sizeof(T));
  });
}

std::vector<double> FromBytes(const Bytes& bytes, PixelType type) {
  return WithType(type, [&]<typename T>(T) { return ToDoubles<T>(bytes); });
}

Frame Compress(const std::vector<double>& pixels, PixelType type, uint32_t block_pixels) {
  return {EncodeBitshuffleLz4(ToBytes(pixels, type), PixelBytes(type), block_pixels)};
}

std::vector<double> Answer::Doubles(size_t output) const {
  return ToDoubles<double>(arrays.at(output));
}

void PrintTo(const Answer& answer, std::ostream* out) {
  *out << "{error '" << answer.error << "', " << answer.invalid_pixels << " invalid, found "
       << testing::PrintToString(answer.found) << ", arrays "
       << testing::PrintToString(answer.arrays) << "}";
}

IntegrationOptions AllOutputs(PixelType type) {
  IntegrationOptions options = SignalOnly(type);
  options.no_dummy = false;
  options.outputs.resize(kMeanQuantities);
  for (size_t i = 0; i < kMeanQuantities; ++i) options.outputs[i] = static_cast<Quantity>(i);
  options.error_model = ErrorModel::kPoisson;
  return options;
}

IntegrationOptions SignalOnly(PixelType type) {
  IntegrationOptions options;
  options.pixel_type = type;
  options.no_dummy = true;
  options.outputs = {Quantity::kSumSignal};
  options.float_type = FloatType::kFloat64;
  return options;
}

IntegrationOptions RandomOptions(Random& random, PixelType type, uint32_t pixels) {
  IntegrationOptions options = AllOutputs(type);
  if (random() % 2 == 0) options.error_model = ErrorModel::kPoissonCounts;
  const auto small = [&] { return static_cast<double>(Between(random, -1, 6)); };
  const auto choice = random() % 8;
  if (choice == 0) options.dummy = Dummy{small(), static_cast<double>(random() % 3) / 2};
  if (choice == 1) options.dummy = Dummy{0, 0};
  if (choice == 2) options.no_dummy = true;
  if (random() % 4 == 0) options.max_valid = std::exp2(Between(random, 0, 40) / 2.0);
  if (random() % 4 == 0) options.min_valid = std::min(small() - 3, options.max_valid.value_or(3));
  if (random() % 4 == 0) options.invalid_values = {small(), 100 * small()};
  if (random() % 3 == 0) {
    // Whole tiles too.
    std::string bits((pixels + 7) / 8, '\xFF');
    for (size_t i = random() % 2 * (bits.size() / 2); i < bits.size(); ++i) {
      bits[i] = static_cast<char>(random() % 4 == 0 ? random() : 0);
    }
    options.mask.bits = std::make_shared<const std::string>(std::move(bits));
  }
  if (random() % 2 == 0) options.empty = small();
  return options;
}

std::shared_ptr<const Integrator> Prepare(Device& device, const Geometry& geometry,
                                          const IntegrationOptions& options) {
  return device.MakeResident(ExactGeometry::Create(geometry).value())
      .value()
      ->Prepare(options)
      .value();
}

std::vector<Answer> Answers(const BatchView& batch, size_t integrator) {
  const PatternsView& patterns = batch.patterns.at(integrator);
  std::vector<Answer> answers(batch.frames.size());
  for (size_t i = 0; i < answers.size(); ++i) {
    answers[i].error = std::string(batch.frames[i].message());
    answers[i].invalid_pixels = patterns.invalid_pixels[i];
    for (const ByteSpan array : patterns.arrays) {
      const size_t size = array.size() / answers.size();
      answers[i].arrays.emplace_back(array.data() + i * size, array.data() + (i + 1) * size);
    }
    for (size_t kind = 0; kind < kListKinds; ++kind) {
      const ListsView& lists = patterns.lists[kind];
      if (lists.found.empty()) continue;
      answers[i].found[kind] = lists.found[i];
      // The tests' limits are multiples of 4, and so leave no padding.
      const size_t bytes = std::min(lists.found[i] * EntryBytes(kind), lists.stride);
      answers[i].lists[kind].assign(lists.entries + i * lists.stride,
                                    lists.entries + i * lists.stride + bytes);
    }
  }
  return answers;
}

std::vector<Answer> RunFrames(Slot& slot, const std::shared_ptr<const Integrator>& integrator,
                              const std::vector<Frame>& frames, size_t piece_bytes) {
  std::vector<std::vector<ByteSpan>> pieces;
  std::vector<Chunk> chunks;
  for (const Frame& frame : frames) {
    auto& own = pieces.emplace_back();
    for (ByteSpan rest = frame.bytes; !rest.empty(); rest = rest.subspan(own.back().size())) {
      own.push_back(rest.first(std::min(piece_bytes, rest.size())));
    }
    chunks.push_back({frame.encoding, own, false, frame.monitor});
  }
  return Answers(slot.Run({&integrator, 1}, chunks).value(), 0);
}

std::vector<Answer> RunOnCpu(const Geometry& geometry, const IntegrationOptions& options,
                             const std::vector<Frame>& frames) {
  const auto cpu = NewCpuDevice(1);
  return RunFrames(*cpu->NewSlot().value(), Prepare(*cpu, geometry, options), frames);
}

void DeviceTest::SetUp() {
  if (GetParam() != "cuda") {
    const int64_t target = kCpuTargets.at(GetParam());
    if ((target & ~(hwy::SupportedTargets() & HWY_TARGETS) & ~HWY_STATIC_TARGET) != 0) {
      GTEST_SKIP() << "this processor or build lacks " << GetParam();
    }
    hwy::SetSupportedTargetsForTest(target);
    kernels_ = &cpu::BestVectorKernels();
    device_ = NewCpuDevice(1);
    hwy::SetSupportedTargetsForTest(0);  // RunOnCpu stays with the best.
    if (target != 0) {
      ASSERT_STREQ(kernels_->name, hwy::TargetName(target));
    }
  } else if (const auto count = CountCudaDevices(); count.ok()) {
    device_ = NewCudaDevice(0).value();
  } else {
    ASSERT_EQ(secure_getenv("POWDERD_REQUIRE_GPU"), nullptr) << count.status();
    GTEST_SKIP() << "no GPU: " << count.status().message();
  }
  slot_ = device_->NewSlot().value();
}

std::vector<Answer> DeviceTest::Integrate(const Geometry& geometry,
                                          const IntegrationOptions& options,
                                          const std::vector<Frame>& frames) {
  return RunFrames(*slot_, Prepare(*device_, geometry, options), frames);
}

INSTANTIATE_TEST_SUITE_P(Backends, DeviceTest, testing::Values("cpu", "cuda"),
                         [](const auto& backend) { return backend.param; });
INSTANTIATE_TEST_SUITE_P(Backends, TargetTest,
                         testing::Values("cpu", "avx2", "sse4", "baseline", "cuda"),
                         [](const auto& backend) { return backend.param; });

}  // namespace powderd::test
