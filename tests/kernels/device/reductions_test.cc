// The reductions besides the mean. tests/pyfai holds them against pyFAI. Here they meet every pixel
// type and rule, and each route through each back end must give the same bits.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "tests/kernels/device/harness.h"
#include "tests/kernels/device/reference.h"

namespace powderd::test {
namespace {

constexpr uint32_t kColumns = 212;

IntegrationOptions WithEveryOutput(IntegrationOptions options, const Reduction& reduction) {
  options.outputs.resize(kQuantities);
  for (size_t i = 0; i < kQuantities; ++i) options.outputs[i] = static_cast<Quantity>(i);
  options.reductions = {reduction};
  return options;
}

std::vector<double> Output(const Answer& answer, Quantity quantity) {
  return answer.Doubles(static_cast<size_t>(quantity));
}

// Rings about a corner, with a gap, and the corrections of RandomGeometry.
Geometry Rings(Random& random, uint32_t rows, uint32_t bins, bool split) {
  Geometry geometry = RandomGeometry(random, rows * kColumns, bins);
  geometry.shape = {rows, kColumns};
  CscMatrix& matrix = geometry.matrix;
  matrix = {{0}, {}, {}};
  const float width =
      std::hypot(static_cast<float>(rows), float{kColumns}) / static_cast<float>(bins);
  for (uint32_t pixel = 0; pixel < rows * kColumns; ++pixel) {
    const auto radius = static_cast<float>(std::hypot(pixel / kColumns, pixel % kColumns) / width);
    const auto bin = static_cast<uint32_t>(radius);
    const bool masked = geometry.mask[pixel] != 0;
    geometry.radii.push_back(masked ? std::nanf("") : radius - 0.5F);
    const float part = split ? radius - static_cast<float>(bin) : 0;
    for (uint32_t i = 0; !masked && i < (split ? 2 : 1); ++i) {
      matrix.bin_indices.push_back((bin + i) % bins);
      matrix.weights.push_back(i == 0 ? 1 - part : part);
    }
    matrix.column_starts.push_back(matrix.weights.size());
  }
  return geometry;
}

// Counts of any mean, with spots and a few markers.
std::vector<double> SpottyPixels(Random& random, uint32_t pixels, PixelType type) {
  if (random() % 4 == 0) return RandomPixels(random, pixels, type);
  constexpr double kMeans[] = {0.001, 0.005, 0.02, 0.5, 30};
  std::poisson_distribution<int> counts(kMeans[random() % std::size(kMeans)]);
  std::vector<double> values(pixels);
  for (double& value : values) value = counts(random);
  const int64_t brightest = PixelBytes(type) == 1 ? 120 : 1 << Between(random, 6, 14);
  for (int spot = 0; spot < 12; ++spot) {
    const uint64_t first = random() % pixels;
    for (const uint32_t step : {0U, 1U, kColumns, kColumns + 1}) {
      values[(first + step) % pixels] = static_cast<double>(Between(random, 20, brightest));
    }
  }
  const int bits = static_cast<int>(8 * PixelBytes(type)) - (IsSignedInteger(type) ? 1 : 0);
  for (int i = 0; i < 3; ++i) {
    values[random() % pixels] = type == PixelType::kFloat32 ? std::nan("") : std::exp2(bits) - 1;
  }
  return values;
}

struct Trial {
  Trial(Random& random, int number, bool split)
      : type(static_cast<PixelType>(number % 7)),
        geometry(Rings(random, Between(random, 4, 250), 1 + (random() % 200 >> number % 8), split)),
        options(RandomOptions(random, type, geometry.mask.size())) {
    for (int64_t n = Between(random, 1, 6); n > 0; --n) {
      pixels.push_back(SpottyPixels(random, geometry.mask.size(), type));
      const auto monitor = static_cast<double>(Between(random, 1, 3));
      packed.push_back(Compress(pixels.back(), type));
      packed.back().monitor = monitor;
      plain.push_back({ToBytes(pixels.back(), type), Encoding::kRaw, monitor});
    }
  }

  bool Counts(size_t frame, size_t pixel) const {
    return geometry.mask[pixel] == 0 &&
           (options.mask.bits == nullptr || !options.mask.Masks(pixel)) &&
           !IsInvalid(geometry, options, pixels[frame][pixel]);
  }

  // The sums of (w (signal - mean * normalization))^2, and of (w * signal)^2.
  std::vector<std::pair<double, double>> Scatter(size_t frame) const {
    const std::vector<double> means = Integrate(geometry, options, pixels[frame], 1).values[0];
    std::vector<std::pair<double, double>> sums(means.size());
    const CscMatrix& matrix = geometry.matrix;
    for (size_t pixel = 0; pixel < geometry.mask.size(); ++pixel) {
      if (!Counts(frame, pixel)) continue;
      const double raw = pixels[frame][pixel];
      const double dark = geometry.dark.empty() ? 0 : geometry.dark[pixel];
      const double factor = geometry.normalization.empty() ? 1 : geometry.normalization[pixel];
      for (uint32_t i = matrix.column_starts[pixel]; i < matrix.column_starts[pixel + 1]; ++i) {
        const uint32_t bin = matrix.bin_indices[i];
        if (matrix.weights[i] == 0) continue;
        sums[bin].first += std::pow(matrix.weights[i] * (raw - dark - means[bin] * factor), 2);
        sums[bin].second += std::pow(matrix.weights[i] * (std::abs(raw) + std::abs(dark)), 2);
      }
    }
    return sums;
  }

  PixelType type;
  Geometry geometry;
  IntegrationOptions options;
  std::vector<std::vector<double>> pixels;
  std::vector<Frame> packed;
  std::vector<Frame> plain;
};

void ExpectScatter(const Answer& answer, const std::vector<std::pair<double, double>>& expected) {
  const std::vector<double> variances = Output(answer, Quantity::kSumVariance);
  for (size_t bin = 0; bin < variances.size(); ++bin) {
    // Each squared weight is off by a float's rounding, and the sums of squares by a double's.
    const auto [variance, squares] = expected[bin];
    ASSERT_NEAR(variances[bin], variance, 6e-8 * variance + 1e-13 * squares) << "bin " << bin;
  }
}

TEST_P(TargetTest, TheAzimuthalVarianceIsTheScatter) {
  for (int number = 0; number < 42; ++number) {
    SCOPED_TRACE(number);
    Trial trial(random_, number, /*split=*/number % 3 != 0);
    trial.options = WithEveryOutput(trial.options, {});
    trial.options.error_model = ErrorModel::kAzimuthal;
    const std::vector<Answer> answers = Integrate(trial.geometry, trial.options, trial.packed);
    for (size_t frame = 0; frame < answers.size(); ++frame) {
      ExpectScatter(answers[frame], trial.Scatter(frame));
    }
    if (trial.type == PixelType::kFloat32) continue;
    // One by one, the frames are gathered less often.
    for (size_t frame = 0; frame < answers.size(); ++frame) {
      ASSERT_EQ(answers[frame], RunOnCpu(trial.geometry, trial.options, {trial.plain[frame]})[0]);
    }
  }
}

TEST_P(DeviceTest, AReductionThatKeepsEveryPixelIsTheMean) {
  for (int number = 0; number < 42; ++number) {
    SCOPED_TRACE(number);
    const bool clip = number % 2 == 0;
    Trial trial(random_, number, /*split=*/!clip);
    trial.options.reductions = {clip ? Reduction{.sigma_clip = SigmaClip{.rounds = 0}}
                                     : Reduction{.quantiles = Quantiles{0, 1}}};
    const std::vector<Answer> answers = Integrate(trial.geometry, trial.options, trial.packed);
    for (size_t frame = 0; frame < answers.size(); ++frame) {
      const Reference mean = test::Integrate(trial.geometry, trial.options, trial.pixels[frame],
                                             trial.packed[frame].monitor);
      EXPECT_EQ(answers[frame].invalid_pixels, mean.invalid_pixels);
      for (const Quantity sum : {Quantity::kSumSignal, Quantity::kSumNormalization}) {
        const auto index = static_cast<size_t>(sum);
        const std::vector<double> values = Output(answers[frame], sum);
        for (size_t bin = 0; bin < values.size(); ++bin) {
          ASSERT_NEAR(values[bin], mean.values[index][bin],
                      1e-11 * (1 + mean.magnitudes[index][bin]));
        }
      }
    }
  }
}

Reduction RandomReduction(Random& random, bool clip) {
  Reduction reduction;
  if (clip) {
    reduction.sigma_clip = {static_cast<double>(random() % 6), static_cast<uint32_t>(random() % 8)};
    reduction.peaks = {.patch = random() % 2 == 0 ? 3U : 5U,
                       .limit = random() % 3 == 0 ? 4U : 400U};
  } else {
    const double half = static_cast<double>(random() % 3 * (random() % 25)) / 100;
    reduction.quantiles = {0.5 - half, 0.5 + half};
    if (random() % 3 == 0) reduction.quantiles = {0.999, 1};
  }
  if (random() % 2 == 0) reduction.pixels = {.cut = 3, .limit = 64};
  return reduction;
}

TEST_P(TargetTest, ClippingQuantilesAndPeaksHaveTheSameBitsEverywhere) {
  size_t peaks = 0;
  double clipped = 0;
  for (int number = 0; number < (GetParam() == "cuda" ? 280 : 28); ++number) {
    SCOPED_TRACE(number);
    const bool clip = number % 2 == 0;
    Trial trial(random_, number, /*split=*/!clip);
    trial.options = WithEveryOutput(trial.options, RandomReduction(random_, clip));
    if (clip) trial.options.error_model = static_cast<ErrorModel>(Between(random_, 1, 4));
    const std::vector<Answer> answers = Integrate(trial.geometry, trial.options, trial.packed);
    ASSERT_EQ(answers, RunOnCpu(trial.geometry, trial.options, trial.plain));
    ASSERT_EQ(answers, Integrate(trial.geometry, trial.options, trial.plain));
    peaks += answers[0].found[kPeakList];
    clipped += std::ranges::max(Output(answers[0], Quantity::kClipped));
  }
  EXPECT_GT(peaks, 20);
  EXPECT_GT(clipped, 20);
}

TEST_P(TargetTest, ListsThePixelsAboveTheCut) {
  for (int number = 0; number < 42; ++number) {
    SCOPED_TRACE(number);
    Trial trial(random_, number, /*split=*/true);
    constexpr double kCuts[] = {0, 0.5, 1, 2, 30.1, 126, 255, 1000, 70000, 3e9, 1e300};
    const PixelsAbove above{kCuts[random_() % std::size(kCuts)], number % 2 == 0 ? 40U : 100000U};
    trial.options.reductions = {{.pixels = above}};
    const std::vector<Answer> answers = Integrate(trial.geometry, trial.options, trial.packed);
    for (size_t frame = 0; frame < answers.size(); ++frame) {
      std::vector<double> words;
      for (size_t pixel = 0; pixel < trial.geometry.mask.size(); ++pixel) {
        const double value = trial.pixels[frame][pixel];
        if (!trial.Counts(frame, pixel) || value <= above.cut) continue;
        words.push_back(static_cast<double>(pixel));
        words.push_back(trial.type == PixelType::kFloat32
                            ? std::bit_cast<uint32_t>(static_cast<float>(value))
                            : value);
      }
      ASSERT_EQ(answers[frame].found[kPixelList], words.size() / 2);
      words.resize(std::min<size_t>(words.size(), size_t{2} * above.limit));
      ASSERT_EQ(FromBytes(answers[frame].lists[kPixelList], PixelType::kUint32), words);
    }
  }
}

// More frames than a pass holds, a bad chunk among them, and several plans at once.
TEST_P(DeviceTest, ReductionsShareABatch) {
  constexpr PixelType kType = PixelType::kUint16;
  const Geometry geometry = Rings(random_, 150, 9, /*split=*/false);
  std::vector<Frame> distinct(7);
  for (Frame& frame : distinct) {
    frame = Compress(SpottyPixels(random_, geometry.mask.size(), kType), kType);
  }
  distinct[3].bytes.resize(distinct[3].bytes.size() - 9);
  const std::vector<ByteSpan> pieces = [&] {
    std::vector<ByteSpan> spans(distinct.size());
    std::ranges::transform(distinct, spans.begin(), &Frame::bytes);
    return spans;
  }();
  std::vector<Chunk> chunks(GetParam() == "cuda" ? 1100 : 40);
  for (size_t i = 0; i < chunks.size(); ++i) chunks[i].pieces = {&pieces[i % pieces.size()], 1};

  std::vector<IntegrationOptions> options;
  std::vector<std::shared_ptr<const Integrator>> integrators;
  for (const Reduction& reduction :
       {RandomReduction(random_, true), Reduction{}, RandomReduction(random_, false),
        Reduction{.pixels = PixelsAbove{1, 100}}}) {
    options.push_back(WithEveryOutput(AllOutputs(kType), reduction));
    if (options.size() == 2) options.back().error_model = ErrorModel::kAzimuthal;
    integrators.push_back(Prepare(*device_, geometry, options.back()));
  }
  const BatchView batch = slot_->Run(integrators, chunks).value();
  for (size_t plan = 0; plan < options.size(); ++plan) {
    const std::vector<Answer> alone = RunOnCpu(geometry, options[plan], distinct);
    EXPECT_NE(alone[3].error, "");
    EXPECT_EQ(alone[3].found, Answer().found);
    EXPECT_TRUE(std::isnan(alone[3].Doubles(0)[0]));
    const std::vector<Answer> answers = Answers(batch, plan);
    for (size_t i = 0; i < answers.size(); ++i) {
      ASSERT_EQ(answers[i], alone[i % alone.size()]) << "plan " << plan << ", frame " << i;
    }
  }
}

}  // namespace
}  // namespace powderd::test
