#include "kernels/chunk/codec.h"

#include <gtest/gtest.h>

#include <random>

#include "kernels/chunk/bitshuffle.h"
#include "kernels/chunk/route.h"

namespace powderd {
namespace {

using Bytes = std::vector<uint8_t>;

TEST(Codec, AgreesWithTheHdf5FilterOnAKnownChunk) {
  // The uint16 pixels 1, 2, 3, 0, 0, 0, 0, 256, 0xABCD, and what hdf5plugin makes of them.
  const Bytes pixels = {1, 0, 2, 0, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0xCD, 0xAB};
  const Bytes chunk = {0, 0, 0, 0, 0, 0,    0,    18, 0, 0, 0x20, 0, 0, 0, 0,    15,  0x31,
                       5, 6, 0, 1, 0, 0x80, 0x80, 0,  0, 0, 0,    0, 0, 0, 0xCD, 0xAB};
  EXPECT_EQ(EncodeBitshuffleLz4(pixels, 2), chunk);
  Bytes decoded(pixels.size());
  ASSERT_TRUE(DecodeBitshuffleLz4(chunk, 2, decoded).ok());
  EXPECT_EQ(decoded, pixels);
}

TEST(BatchWeight, CountsTheWorkOfDecodingOnTheHost) {
  const Bytes pixels(size_t{1} << 20);
  const auto weight = [](const Bytes& bytes, Encoding encoding, PixelType type) {
    const ByteSpan piece = bytes;
    return BatchWeight({encoding, {&piece, 1}}, (size_t{1} << 20) / PixelBytes(type), type);
  };
  const Bytes standard = EncodeBitshuffleLz4(pixels, 4);
  EXPECT_EQ(weight(standard, Encoding::kBitshuffleLz4, PixelType::kUint32), standard.size());
  EXPECT_EQ(weight(pixels, Encoding::kRaw, PixelType::kUint32), pixels.size());
  const size_t heavy = pixels.size() / 4;
  EXPECT_EQ(weight(standard, Encoding::kBitshuffleLz4, PixelType::kFloat32), heavy);
  EXPECT_EQ(weight(standard, Encoding::kBitshuffleZstd, PixelType::kUint32), heavy / 2);
  EXPECT_EQ(
      weight(EncodeBitshuffleLz4(pixels, 4, 65536), Encoding::kBitshuffleLz4, PixelType::kUint32),
      heavy);
}

TEST(Bitshuffle, PutsEachBitInItsPlane) {
  std::mt19937 random(1);  // NOLINT: the fixed seed is the point.
  for (const size_t pixel_bytes : {1, 2, 3, 4, 8}) {
    constexpr size_t kPixels = 72;
    Bytes pixels(kPixels * pixel_bytes);
    for (uint8_t& byte : pixels) byte = random();
    Bytes planes(pixels.size());
    Shuffle(pixels, pixel_bytes, planes.data());
    for (size_t pixel = 0; pixel < kPixels; ++pixel) {
      for (size_t bit = 0; bit < 8 * pixel_bytes; ++bit) {
        ASSERT_EQ(planes[(bit * kPixels + pixel) / 8] >> pixel % 8 & 1,
                  pixels[pixel * pixel_bytes + bit / 8] >> bit % 8 & 1);
      }
    }
    Bytes back(pixels.size());
    Unshuffle(planes, pixel_bytes, back.data());
    EXPECT_EQ(back, pixels);
  }
}

}  // namespace
}  // namespace powderd
