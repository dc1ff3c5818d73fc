// Chunks that are not standard: a GPU unpacks most of them, and leaves the others to the host.
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <thread>

#include "tests/kernels/device/harness.h"

namespace powderd::test {
namespace {

void AppendBigEndian(uint32_t value, Bytes& out) {
  for (const int shift : {24, 16, 8, 0}) out.push_back(value >> shift);
}

// The chunk of Compress, with zstd for LZ4. A GPU declines the blocks that have a checksum.
Frame WithZstd(const std::vector<double>& pixels, PixelType type, uint32_t block_pixels,
               bool checksum) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  const Bytes lz4 = Compress(pixels, type, block_pixels).bytes;
  const auto tail = lz4.end() - static_cast<ptrdiff_t>(pixels.size() % 8 * PixelBytes(type));
  Frame frame{{lz4.begin(), lz4.begin() + 12}, Encoding::kBitshuffleZstd};
  std::vector<char> planes(size_t{block_pixels} * PixelBytes(type));
  Bytes packed(ZSTD_compressBound(planes.size()) + 4);
  for (auto at = lz4.begin() + 12; at != tail;) {
    const int size = at[1] << 16 | at[2] << 8 | at[3];
    const int decoded = LZ4_decompress_safe(reinterpret_cast<const char*>(&at[4]), planes.data(),
                                            size, static_cast<int>(planes.size()));
    at += 4 + size;
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, checksum && at == tail ? 1 : 0);
    const size_t bytes =
        ZSTD_compress2(context.get(), packed.data(), packed.size(), planes.data(), decoded);
    AppendBigEndian(bytes, frame.bytes);
    std::copy_n(packed.begin(), bytes, std::back_inserter(frame.bytes));
  }
  frame.bytes.insert(frame.bytes.end(), tail, lz4.end());
  return frame;
}

Frame AsLz4Block(const Bytes& pixels) {
  const int size = static_cast<int>(pixels.size());
  Frame frame{Bytes(LZ4_compressBound(size)), Encoding::kLz4Block};
  frame.bytes.resize(LZ4_compress_default(reinterpret_cast<const char*>(pixels.data()),
                                          reinterpret_cast<char*>(frame.bytes.data()), size,
                                          LZ4_compressBound(size)));
  return frame;
}

// Every other block is stored as it is.
Frame AsFilter32004(const Bytes& pixels, size_t block_bytes) {
  Frame frame{Bytes(4), Encoding::kLz4};
  AppendBigEndian(pixels.size(), frame.bytes);
  AppendBigEndian(block_bytes, frame.bytes);
  for (size_t at = 0; at < pixels.size(); at += block_bytes) {
    Bytes block(&pixels[at], &pixels[at] + std::min(block_bytes, pixels.size() - at));
    if (at / block_bytes % 2 == 0) block = AsLz4Block(block).bytes;
    AppendBigEndian(block.size(), frame.bytes);
    frame.bytes.insert(frame.bytes.end(), block.begin(), block.end());
  }
  return frame;
}

// How many of `frames` the device unpacks itself. Each of two geometries must get the sums
// of `image`.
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
      const size_t expected = GetParam() == "cuda" ? frames.size() : 0;
      frames.insert(frames.begin() + 3, WithZstd(image, type, 1024, /*checksum=*/true));
      EXPECT_EQ(CountUnpacked(*device_, *slot_, frames, image, type, pixels), expected)
          << pixels << " of " << PixelTypeName(type);
    }
  }
}

TEST_P(DeviceTest, ALargeBlockIsUnpackedOnlyAmongManyLikeIt) {
  constexpr PixelType kType = PixelType::kUint8;
  std::vector<double> image(1 << 16);
  for (double& pixel : image) pixel = random_() % 8 == 0 ? 1 : 0;
  const Frame large = AsLz4Block(ToBytes(image, kType));
  std::vector<Frame> frames(80, Compress(image, kType));
  frames[5] = large;
  EXPECT_EQ(CountUnpacked(*device_, *slot_, frames, image, kType, 101), 0U);
  EXPECT_EQ(CountUnpacked(*device_, *slot_, std::vector(80, large), image, kType, 101),
            GetParam() == "cuda" ? 80U : 0U);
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
  constexpr uint32_t kPixels = 1 << 20;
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
