#include "tests/kernels/cuda/packed_samples.h"

#include <gtest/gtest.h>
#include <lz4.h>
#include <lz4hc.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <memory>

namespace powderd::test {
namespace {

using Random = std::mt19937_64;
using Bytes = std::vector<uint8_t>;

// From 1 to 2^bits, with each magnitude as likely as the next.
size_t AnyLength(Random& random, int bits) {
  const size_t most = size_t{1} << random() % (bits + 1);
  return most - random() % ((most + 1) / 2);
}

// Stretches of noise over a few or many values, of one value, and of what came earlier.
Bytes RandomContent(Random& random, size_t size) {
  const int new_bits = static_cast<int>(random() % 16);
  const int repeat_bits = static_cast<int>(2 + random() % 16);
  const size_t values = AnyLength(random, 8);
  const size_t set_in = AnyLength(random, 5);
  std::array<size_t, 4> offsets = {1, 2, 3, 64};
  Bytes content;
  while (content.size() < size) {
    for (size_t n = AnyLength(random, new_bits); n > 0; --n) {
      content.push_back(random() % set_in == 0 ? random() % values : 0);
    }
    size_t& offset = offsets.at(random() % offsets.size());
    if (random() % 4 == 0) offset = AnyLength(random, 18);
    if (offset > content.size()) continue;
    for (size_t n = AnyLength(random, repeat_bits); n > 0; --n) {
      content.push_back(content[content.size() - offset]);
    }
  }
  content.resize(size);
  return content;
}

// In pieces that each end a block, so that later blocks use the tables of earlier ones.
Bytes WithZstd(Random& random, const Bytes& content) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  const int level = std::array{-5, 1, 3, 3, 5, 9, 13, 17}.at(random() % 8);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_contentSizeFlag, random() % 4 == 0 ? 0 : 1);
  if (random() % 4 == 0) {
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_windowLog, static_cast<int>(10 + random() % 8));
  }
  ZSTD_CCtx_setPledgedSrcSize(context.get(), content.size());
  Bytes packed(2 * content.size() + 1000);
  ZSTD_outBuffer out{packed.data(), packed.size(), 0};
  ZSTD_inBuffer in{content.data(), 0, 0};
  const size_t piece = content.size() / AnyLength(random, 3) + 1;
  while (in.size < content.size()) {
    in.size = std::min(in.size + piece, content.size());
    EXPECT_EQ(ZSTD_compressStream2(context.get(), &out, &in,
                                   in.size == content.size() ? ZSTD_e_end : ZSTD_e_flush),
              0U);
  }
  packed.resize(out.pos);
  return packed;
}

Bytes WithLz4(Random& random, const Bytes& content) {
  const int size = static_cast<int>(content.size());
  const int room = LZ4_compressBound(size);
  Bytes packed(room);
  const auto* in = reinterpret_cast<const char*>(content.data());
  auto* out = reinterpret_cast<char*>(packed.data());
  packed.resize(random() % 2 == 0 ? LZ4_compress_default(in, out, size, room)
                                  : LZ4_compress_HC(in, out, size, room, LZ4HC_CLEVEL_MIN));
  return packed;
}

}  // namespace

PackedSample RandomSample(Random& random, BlockCodec codec, int size_bits) {
  const Bytes content = RandomContent(random, AnyLength(random, size_bits));
  if (codec == BlockCodec::kStored) return {codec, content, content};
  return {codec, (codec == BlockCodec::kZstd ? WithZstd : WithLz4)(random, content), content};
}

void Damage(Random& random, PackedSample& sample) {
  Bytes& bytes = sample.packed;
  // Tables and headers lie near the start, and bit streams begin at the end.
  const size_t distance = (AnyLength(random, 16) - 1) % bytes.size();
  const size_t place = random() % 4 == 0 ? bytes.size() - 1 - distance : distance;
  switch (random() % 8) {
    case 0:
      bytes.resize(place);
      break;
    case 1:
      bytes.push_back(random() % 2);
      break;
    case 2:
      bytes[place] = random();
      break;
    default:
      bytes[place] ^= 1 << random() % 8;
  }
}

}  // namespace powderd::test
