// Chunks that are not standard: a GPU unpacks most of them, and leaves the others to the host.
#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

#include "tests/kernels/device/encoders.h"
#include "tests/kernels/device/harness.h"

namespace powderd::test {
namespace {

// How many of `frames` the device does not leave to the host. Each of two geometries must get the
// sums of `image`.
size_t CountUnpacked(Device& device, Slot& slot, const std::vector<Frame>& frames,
                     const std::vector<double>& image, PixelType type, uint32_t bins) {
  const Geometry geometry = PlainGeometry(image.size(), bins);
  std::vector<double> sums(bins);
  for (size_t pixel = 0; pixel < image.size(); ++pixel) sums[pixel % bins] += image[pixel];
  const std::array integrators = {Prepare(device, geometry, SignalOnly(type)),
                                  Prepare(device, geometry, SignalOnly(type))};
  std::vector<ByteSpan> pieces(frames.size());
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < frames.size(); ++i) {
    pieces[i] = frames[i].bytes;
    chunks.push_back({frames[i].encoding, {&pieces[i], 1}});
  }
  const BatchView batch = slot.Run(integrators, chunks).value();
  for (const size_t which : {0, 1}) {
    for (const Answer& answer : Answers(batch, which)) {
      EXPECT_TRUE(answer.Doubles(0) == sums) << PixelTypeName(type) << " " << answer.error;
    }
  }
  return frames.size() - batch.host_decoded_frames;
}

TEST_P(DeviceTest, EachCodecAndBlockSizeGivesEveryPixel) {
  for (const PixelType type :
       {PixelType::kUint8, PixelType::kInt16, PixelType::kUint32, PixelType::kFloat32}) {
    for (const uint32_t pixels : {70003U, 73728U}) {
      // So dim that even its largest blocks go to a GPU, with any values at the start and the end.
      std::vector<double> image =
          RandomPixels(random_, pixels, type == PixelType::kFloat32 ? PixelType::kInt16 : type);
      std::fill(image.begin() + 100, image.end() - 100, 0);
      for (int i = 0; i < 100; ++i) image[random_() % pixels] = 1 + i;
      const Bytes plain = ToBytes(image, type);
      std::vector<Frame> frames = {AsLz4Block(plain), AsFilter32004(plain, 3001)};
      for (const uint32_t block_pixels : {1024, 1032, 5120, 65536, 1 << 18}) {
        frames.push_back(Compress(image, type, block_pixels));
        frames.push_back(WithZstd(image, type, block_pixels, /*checksum=*/false));
      }
      const size_t expected = frames.size() + (GetParam() == "cuda" ? 0 : 1);
      frames.insert(frames.begin() + 3, WithZstd(image, type, 1024, /*checksum=*/true));
      EXPECT_EQ(CountUnpacked(*device_, *slot_, frames, image, type, pixels), expected)
          << pixels << " of " << PixelTypeName(type);
    }
  }
}

TEST_P(DeviceTest, ALargeBlockOfZstdIsUnpackedOnlyAmongManyLikeIt) {
  constexpr PixelType kType = PixelType::kUint8;
  std::vector<double> image(1 << 18);
  for (double& pixel : image) pixel = random_() % 2 == 0 ? random_() % 16 : 0;
  const Frame large = WithZstd(image, kType, image.size(), /*checksum=*/false);
  std::vector<Frame> frames(80, Compress(image, kType));
  frames[5] = large;
  EXPECT_EQ(CountUnpacked(*device_, *slot_, frames, image, kType, 101),
            GetParam() == "cuda" ? 79U : 80U);
  EXPECT_EQ(CountUnpacked(*device_, *slot_, std::vector(80, large), image, kType, 101), 80U);
}

TEST_P(DeviceTest, ALoneBrightFrameInOneLz4BlockNeedsNoHost) {
  constexpr PixelType kType = PixelType::kUint32;
  std::vector<double> image(1 << 20);
  std::poisson_distribution counts(20);
  for (double& pixel : image) pixel = counts(random_);
  const Bytes plain = ToBytes(image, kType);
  for (const Frame& frame : {AsLz4Block(plain), AsFilter32004(plain, plain.size()),
                             AsFilter32004(plain, plain.size() / 2 + 1)}) {
    ASSERT_GT(frame.bytes.size(), 1U << 20);
    EXPECT_EQ(CountUnpacked(*device_, *slot_, {frame}, image, kType, 10007), 1U);
  }
}

TEST_P(DeviceTest, AMissingHeaderIsNoDecodingButTinyBlocksAre) {
  constexpr PixelType kType = PixelType::kUint16;
  const std::vector<double> image(10003, 3);
  const Bytes standard = Compress(image, kType).bytes;
  const Frame headerless{{standard.begin() + 12, standard.end()},
                         Encoding::kBitshuffleLz4Headerless};
  EXPECT_EQ(CountUnpacked(*device_, *slot_, {headerless}, image, kType, 7), 1U);
  EXPECT_EQ(CountUnpacked(*device_, *slot_, {Compress(image, kType, 64)}, image, kType, 7),
            GetParam() == "cuda" ? 0U : 1U);
}

TEST_P(DeviceTest, APinnedZstdChunkThatChangesMeanwhileHarmsNoOther) {
  constexpr PixelType kType = PixelType::kUint16;
  constexpr uint32_t kPixels = 20005;
  const Geometry geometry = RandomGeometry(random_, kPixels, 30);
  const auto integrator = Prepare(*device_, geometry, AllOutputs(kType));
  const Frame frame = WithZstd(RandomPixels(random_, kPixels, kType), kType, 1024, false);
  const Answer expected = RunOnCpu(geometry, AllOutputs(kType), {frame})[0];
  const auto buffer = device_->NewHostBuffer(frame.bytes.size()).value();
  const std::span changing = buffer->bytes().first(frame.bytes.size());
  std::ranges::copy(frame.bytes, changing.begin());
  const std::jthread client([&](const std::stop_token& stop) {
    for (size_t i = 0; !stop.stop_requested(); ++i) {
      const size_t at = i * 7919 % changing.size();
      std::atomic_ref(changing[at]).store(i % 3 == 0 ? 255 : i);
      std::this_thread::yield();
      std::atomic_ref(changing[at]).store(frame.bytes[at]);
    }
  });
  const std::array<ByteSpan, 2> pieces = {changing, frame.bytes};
  const Chunk victim{frame.encoding, {&pieces[0], 1}, true};
  const std::vector chunks = {victim, victim, Chunk{frame.encoding, {&pieces[1], 1}}, victim};
  for (int i = 0; i < 200; ++i) {
    ASSERT_EQ(Answers(slot_->Run({&integrator, 1}, chunks).value(), 0)[2], expected);
  }
}

TEST_P(DeviceTest, FramesLeftToTheHostKeepTheirPlacesAndCountOnce) {
  constexpr PixelType kType = PixelType::kUint16;
  constexpr uint32_t kPixels = 20005;
  const Geometry geometry = RandomGeometry(random_, kPixels, 30);
  for (const size_t count : {1, 2, 7, 100}) {
    std::vector<Frame> frames;
    std::vector<Frame> raw;
    std::vector<bool> damaged;
    for (size_t i = 0; i < count; ++i) {
      const std::vector<double> image = RandomPixels(random_, kPixels, kType);
      raw.push_back({ToBytes(image, kType), Encoding::kRaw});
      // The first and the last have a checksum.
      const uint64_t kind = i == 0 || i + 1 == count ? 0 : random_() % 4;
      frames.push_back(kind == 3 ? Compress(image, kType) : WithZstd(image, kType, 1024, kind < 2));
      damaged.push_back(kind == 1);
      if (kind == 1) *(frames.back().bytes.end() - 11) ^= 1;  // The checksum, before the tail.
    }
    const auto answers = Integrate(geometry, AllOutputs(kType), frames);
    const auto expected = RunOnCpu(geometry, AllOutputs(kType), raw);
    for (size_t i = 0; i < count; ++i) {
      if (damaged[i]) {
        ASSERT_NE(answers[i].error.find("block 19 has damaged zstd data"), std::string::npos) << i;
      } else {
        ASSERT_EQ(answers[i], expected[i]) << "frame " << i << " of " << count;
      }
    }
  }
}

// More than a GPU unpacks at once.
TEST_P(DeviceTest, ABatchMayUnpackToAnySize) {
  constexpr PixelType kType = PixelType::kUint32;
  constexpr uint32_t kPixels = 7 << 18;
  const Geometry geometry = PlainGeometry(kPixels, 64);
  std::vector<Frame> frames;
  for (uint32_t i = 0; i < 40; ++i) {
    std::vector<double> image(kPixels);
    image[size_t{6400} * i + i] = i + 1;
    frames.push_back(WithZstd(image, kType, 65536, /*checksum=*/i % 16 == 3));
  }
  const auto answers = Integrate(geometry, SignalOnly(kType), frames);
  for (uint32_t i = 0; i < frames.size(); ++i) {
    std::vector<double> expected(64);
    expected[i] = i + 1;
    ASSERT_EQ(answers[i].Doubles(0), expected) << "frame " << i;
  }
}

}  // namespace
}  // namespace powderd::test
