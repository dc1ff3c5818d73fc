// The numbers: against the scalar reference, and at the limits of the integer arithmetic.
#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/exact/exact_geometry.h"
#include "tests/kernels/device/harness.h"
#include "tests/kernels/device/reference.h"

namespace powderd::test {
namespace {

void ExpectNear(const Answer& answer, const Reference& reference) {
  ASSERT_EQ(answer.error, "");
  EXPECT_EQ(answer.invalid_pixels, reference.invalid_pixels);
  for (size_t quantity = 0; quantity < kMeanQuantities; ++quantity) {
    const std::vector<double> values = answer.Doubles(quantity);
    for (size_t bin = 0; bin < values.size(); ++bin) {
      // Squares are at the cut-off of the static sums where only weights below 1e-7 are valid.
      const bool squared = quantity == static_cast<size_t>(Quantity::kSumVariance);
      const bool sigma = quantity == static_cast<size_t>(Quantity::kSigma);
      if (sigma && reference.values[static_cast<size_t>(Quantity::kSumVariance)][bin] < 1e-14)
        continue;
      if (std::isnan(reference.values[quantity][bin])) {
        ASSERT_TRUE(std::isnan(values[bin])) << "quantity " << quantity << ", bin " << bin;
        continue;
      }
      ASSERT_NEAR(values[bin], reference.values[quantity][bin],
                  1e-12 * reference.magnitudes[quantity][bin] + (squared ? 0x1p-88 : 0))
          << "quantity " << quantity << ", bin " << bin;
    }
  }
}

TEST_P(TargetTest, RandomFramesMatchTheReference) {
  const int trials = GetParam() == "cpu" || GetParam() == "cuda" ? 140 : 35;
  for (int trial = 0; trial < trials; ++trial) {
    SCOPED_TRACE(trial);
    const auto type = static_cast<PixelType>(trial % 7);
    const auto pixels = static_cast<uint32_t>(Between(random_, 1, 30000));
    const Geometry geometry = RandomGeometry(random_, pixels, 1 + (random_() % 2000 >> trial % 10));
    const IntegrationOptions options = RandomOptions(random_, type, pixels);
    std::vector<Frame> frames;
    std::vector<Reference> references;
    for (int64_t n = Between(random_, 1, 9); n > 0; --n) {
      const auto values = RandomPixels(random_, pixels, type);
      frames.push_back(Compress(values, type));
      frames.back().monitor = static_cast<double>(Between(random_, 1, 1000)) / 7;
      references.push_back(test::Integrate(geometry, options, values, frames.back().monitor));
    }
    const auto answers = Integrate(geometry, options, frames);
    for (size_t i = 0; i < frames.size(); ++i) {
      ASSERT_NO_FATAL_FAILURE(ExpectNear(answers[i], references[i])) << "frame " << i;
    }
    if (type != PixelType::kFloat32) {
      ASSERT_EQ(answers, RunOnCpu(geometry, options, frames));
    }
  }
}

// The CPU takes runs of ordinary floats at once, and must notice a single other one among them.
TEST_P(DeviceTest, LoneOddFloatsAmongOrdinaryOnesMatchTheReference) {
  constexpr uint32_t kPixels = 3001;
  constexpr PixelType kType = PixelType::kFloat32;
  for (int trial = 0; trial < 100; ++trial) {
    SCOPED_TRACE(trial);
    const Geometry geometry =
        trial % 2 == 0 ? PlainGeometry(kPixels, 50) : RandomGeometry(random_, kPixels, 50);
    const IntegrationOptions options = RandomOptions(random_, kType, kPixels);
    const double odd[] = {std::nan(""),
                          -0x1p31,
                          0x1p31,
                          0x1p32,
                          -9,
                          -2,
                          -1,
                          0,
                          1,
                          2,
                          3,
                          4,
                          5,
                          6,
                          static_cast<float>(options.max_valid.value_or(100))};
    std::vector<double> values(kPixels);
    for (double& value : values) {
      value = random_() % 50 == 0 ? odd[random_() % std::size(odd)]
                                  : static_cast<double>(Between(random_, 1, 15)) / 8;
    }
    ASSERT_NO_FATAL_FAILURE(ExpectNear(Integrate(geometry, options, {Compress(values, kType)})[0],
                                       test::Integrate(geometry, options, values, 1)));
  }
}

// Weights that total 300,000, times pixels at the limits of their type, pass 2^63 in 31-bit limbs.
TEST_P(TargetTest, SaturatedFramesDoNotOverflowALongRow) {
  constexpr uint32_t kPixels = 300000;
  constexpr float kWeight = 1 - 0x1p-24F;
  Geometry geometry = PlainGeometry(kPixels, 1);
  geometry.matrix.weights.assign(kPixels, kWeight);
  const std::pair<PixelType, double> cases[] = {{PixelType::kUint16, 65535},
                                                {PixelType::kInt16, -32768},
                                                {PixelType::kUint32, 65535},
                                                {PixelType::kUint32, 4294967295},
                                                {PixelType::kInt32, -2147483648}};
  for (const auto& [type, value] : cases) {
    const auto answers =
        Integrate(geometry, SignalOnly(type), {Compress(std::vector(kPixels, value), type)});
    EXPECT_DOUBLE_EQ(answers[0].Doubles(0)[0], value * kPixels * kWeight);
  }
}

TEST_P(DeviceTest, NoBitOfAWeightIsLostBesideALargeOne) {
  for (const float tiny :
       {0.3F, 3e-7F, -3e-13F, 3e-30F, std::numeric_limits<float>::denorm_min()}) {
    Geometry geometry = PlainGeometry(8, 1);
    geometry.matrix.weights[0] = kMaxWeight;
    geometry.matrix.weights[1] = tiny;
    const Frame frame = Compress({0, 3, 0, 0, 0, 0, 0, 0}, PixelType::kUint16);
    EXPECT_EQ(Integrate(geometry, SignalOnly(PixelType::kUint16), {frame})[0].Doubles(0)[0],
              3.0 * tiny);
  }
}

TEST_P(DeviceTest, AWhollyInvalidBinIsExactlyEmpty) {
  Geometry geometry = RandomGeometry(random_, 20000, 50);
  geometry.dummy = Dummy{-2, 1.5};
  geometry.dark.assign(20000, 0.1F);
  IntegrationOptions options = AllOutputs(PixelType::kUint16);
  options.empty = -7;
  const Answer answer =
      Integrate(geometry, options, {Compress(std::vector(20000, 65535.0), PixelType::kUint16)})[0];
  EXPECT_EQ(answer.invalid_pixels, std::ranges::count(geometry.mask, 0));
  for (size_t i = 0; i < kMeanQuantities; ++i) {
    EXPECT_EQ(answer.Doubles(i), std::vector(50, i < 2 ? -7.0 : 0.0)) << i;
  }
}

// The windows are those that pyFAI 2026.9 drops for an Eiger.
TEST_P(DeviceTest, AMatrixsDummyWrapsIntoThePixelType) {
  struct Case {
    PixelType type;
    std::vector<double> pixels;  // Only the first and the last are valid.
  };
  for (const auto& [type, pixels] :
       {Case{PixelType::kUint8, {252, 253, 255, 0}},
        Case{PixelType::kUint16, {65532, 65533, 65535, 0}},
        Case{PixelType::kUint32, {4294967167, 4294967168, 4294967295, 0}},
        Case{PixelType::kInt32, {-4, -3, -1, 0}},
        Case{PixelType::kFloat32, {-3.75, -3.5, -0.5, -0.25}}}) {
    Geometry geometry = PlainGeometry(4, 4);
    geometry.dummy = Dummy{-2, 1.5};
    IntegrationOptions options = SignalOnly(type);
    options.no_dummy = false;
    const Answer answer = Integrate(geometry, options, {Compress(pixels, type)})[0];
    EXPECT_EQ(answer.Doubles(0), (std::vector{pixels[0], 0.0, 0.0, pixels[3]}));
    EXPECT_EQ(answer.invalid_pixels, 2U);
  }
}

TEST_P(DeviceTest, InfinitePixelsPassAndNanPixelsAreDropped) {
  const double infinity = std::numeric_limits<double>::infinity();
  const Frame frame = Compress({infinity, std::nan(""), 1, 2}, PixelType::kFloat32);
  const Answer answer = Integrate(PlainGeometry(4, 2), AllOutputs(PixelType::kFloat32), {frame})[0];
  EXPECT_EQ(answer.Doubles(0), (std::vector{infinity, 2.0}));
  EXPECT_EQ(answer.invalid_pixels, 1U);
}

TEST_P(DeviceTest, Float32ResultsAreTheFloat64OnesRounded) {
  const Geometry geometry = RandomGeometry(random_, 10000, 333);
  const std::vector frames(
      3, Compress(RandomPixels(random_, 10000, PixelType::kInt32), PixelType::kInt32));
  IntegrationOptions options = AllOutputs(PixelType::kInt32);
  const Answer wide = Integrate(geometry, options, frames).back();
  options.float_type = FloatType::kFloat32;
  const Answer narrow = Integrate(geometry, options, frames).back();
  for (size_t i = 0; i < kMeanQuantities; ++i) {
    EXPECT_EQ(narrow.arrays[i], ToBytes(wide.Doubles(i), PixelType::kFloat32));
  }
}

TEST_P(DeviceTest, ContradictoryOptionsAreRefused) {
  const auto resident =
      device_->MakeResident(ExactGeometry::Create(PlainGeometry(8, 1)).value()).value();
  const auto refusal = [&](auto change) {
    IntegrationOptions options;
    change(options);
    const absl::Status status = resident->Prepare(options).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
    return std::string(status.message());
  };
  EXPECT_EQ(refusal([](auto& o) { o.outputs = {Quantity::kSigma}; }),
            "sigma and sum_variance need an error model");
  EXPECT_EQ(refusal([](auto& o) { o.outputs.assign(7, Quantity::kCount); }),
            "an output is asked for twice");
  EXPECT_EQ(refusal([](auto& o) { o.max_valid = std::nan(""); }), "max_valid is not a number");
  EXPECT_EQ(refusal([](auto& o) { o.min_valid = 2, o.max_valid = 1; }),
            "min_valid is 2 and max_valid 1, so no pixel is valid");
  EXPECT_EQ(refusal([](auto& o) { o.invalid_values.resize(5); }),
            "there are 5 invalid_values; the limit is 4");
  EXPECT_EQ(refusal([](auto& o) { o.mask.bits = std::make_shared<const std::string>("ab"); }),
            "the stream's mask has 2 bytes, but frames of 1 x 8 take 1");
  EXPECT_NE(refusal([](auto& o) { o.dummy = Dummy{1, -1}; }).find("delta of -1"),
            std::string::npos);
}

}  // namespace
}  // namespace powderd::test
