#include "tests/kernels/device/encoders.h"

#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

#include "kernels/chunk/bitshuffle.h"

namespace powderd::test {
namespace {

void AppendBigEndian(uint32_t value, Bytes& out) {
  for (const int shift : {24, 16, 8, 0}) out.push_back(value >> shift);
}

}  // namespace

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

Frame AsPlanes(const Bytes& pixels, PixelType type, size_t block_bytes) {
  Frame frame{pixels, Encoding::kBitshuffle};
  const size_t end = pixels.size() - pixels.size() % (size_t{8} * PixelBytes(type));
  for (size_t at = 0; at < end; at += block_bytes) {
    Shuffle({&pixels[at], std::min(block_bytes, end - at)}, PixelBytes(type), &frame.bytes[at]);
  }
  return frame;
}

}  // namespace powderd::test
