// A GPU decodes a tile once for several geometries, and sums dim tiles without filling them.
// Neither may change a bit of what the CPU makes of each geometry alone.
#include <algorithm>
#include <cmath>
#include <utility>

#include "tests/kernels/device/harness.h"

namespace powderd::test {
namespace {

constexpr uint32_t kTileBytes = 8192;

struct Reduction {
  Geometry geometry;
  IntegrationOptions options;
};

StreamMask MaskOf(const std::vector<uint32_t>& masked, uint32_t pixels) {
  std::string bits((pixels + 7) / 8, '\0');
  for (const uint32_t pixel : masked) {
    bits[pixel / 8] = static_cast<char>(bits[pixel / 8] | 1 << pixel % 8);
  }
  return {std::make_shared<const std::string>(std::move(bits))};
}

std::vector<uint32_t> SomePixels(Random& random, uint32_t pixels, size_t count) {
  std::vector<uint32_t> some(count);
  for (uint32_t& pixel : some) pixel = random() % pixels;
  return some;
}

Geometry Masked(Geometry geometry, const std::vector<uint32_t>& pixels) {
  for (const uint32_t pixel : pixels) geometry.mask[pixel] = 1;
  const CscMatrix whole = std::exchange(geometry.matrix, {{0}, {}, {}});
  for (size_t pixel = 0; pixel < geometry.mask.size(); ++pixel) {
    for (uint32_t i = whole.column_starts[pixel];
         geometry.mask[pixel] == 0 && i < whole.column_starts[pixel + 1]; ++i) {
      geometry.matrix.bin_indices.push_back(whole.bin_indices[i]);
      geometry.matrix.weights.push_back(whole.weights[i]);
    }
    geometry.matrix.column_starts.push_back(geometry.matrix.weights.size());
  }
  return geometry;
}

// A few counts in each tile, and now and then a bright pixel. The `stuck` ones have all bits set.
std::vector<double> DimPixels(Random& random, uint32_t pixels, PixelType type,
                              const std::vector<uint32_t>& stuck) {
  const int bits = static_cast<int>(8 * PixelBytes(type));
  std::vector<double> values(pixels);
  for (const uint32_t pixel : SomePixels(random, pixels, pixels / Between(random, 100, 900))) {
    values[pixel] = static_cast<double>(random() % 12 == 0 ? Between(random, 2, 7) : 1);
  }
  if (random() % 2 == 0) {
    values[random() % pixels] = std::ldexp(1, static_cast<int>(Between(random, 3, bits - 2))) + 1;
  }
  for (const uint32_t pixel : stuck) {
    values[pixel] = IsSignedInteger(type) ? -1 : std::ldexp(1, bits) - 1;
  }
  return values;
}

// Runs `frames`, over and over, as one batch of `count` with all reductions at once.
void ExpectEachAsAlone(Device& device, Slot& slot, const std::vector<Reduction>& reductions,
                       const std::vector<Frame>& frames, size_t count) {
  std::vector<std::shared_ptr<const Integrator>> integrators;
  integrators.reserve(reductions.size());
  for (const Reduction& r : reductions) {
    integrators.push_back(Prepare(device, r.geometry, r.options));
  }
  std::vector<ByteSpan> pieces(count);
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < count; ++i) {
    pieces[i] = frames[i % frames.size()].bytes;
    chunks.push_back({frames[i % frames.size()].encoding, {&pieces[i], 1}});
  }
  const BatchView batch = slot.Run(integrators, chunks).value();
  for (size_t r = 0; r < reductions.size(); ++r) {
    const auto expected = RunOnCpu(reductions[r].geometry, reductions[r].options, frames);
    const auto answers = Answers(batch, r);
    for (size_t i = 0; i < count; ++i) {
      ASSERT_TRUE(answers[i] == expected[i % frames.size()]) << "geometry " << r << ", frame " << i;
    }
  }
}

TEST_P(DeviceTest, GeometriesKeepTheirOwnMasksRulesAndErrorModels) {
  for (const PixelType type : {PixelType::kUint8, PixelType::kInt16, PixelType::kUint32}) {
    const uint32_t size = 3 * kTileBytes / PixelBytes(type) + 1003;
    SCOPED_TRACE(static_cast<int>(type));
    const std::vector<uint32_t> stuck = SomePixels(random_, size, 6);
    const StreamMask masks[] = {MaskOf(SomePixels(random_, size, 3000), size), MaskOf(stuck, size)};
    std::vector<Reduction> reductions;
    for (int i = 0; i < 18; ++i) {
      Reduction r{RandomGeometry(random_, size, Between(random_, 1, 300)), AllOutputs(type)};
      if (i % 3 == 0) r.options = SignalOnly(type);
      if (i % 3 == 1) r.options.error_model = ErrorModel::kPoissonCounts;
      if (i % 2 == 0) r.geometry = Masked(r.geometry, stuck);
      // The first ten are alike enough to share tiles, and more than can do so at once.
      r.options.no_dummy = false;
      if (i >= 10) r.options.mask = masks[i % 4 == 0 ? 1 : 0];
      if (i == 13) r.options.max_valid = 5;
      if (i == 14) r.options.min_valid = 1;
      if (i == 15) r.options.invalid_values = {1};
      reductions.push_back(std::move(r));
    }
    std::vector<Frame> frames;
    for (int i = 0; i < 11; ++i) {
      const auto pixels = i < 5 || i == 7 ? DimPixels(random_, size, type, stuck)
                                          : RandomPixels(random_, size, type);
      frames.push_back(i == 9 ? Frame{ToBytes(pixels, type), Encoding::kRaw}
                              : Compress(pixels, type));
    }
    frames[1].bytes.pop_back();
    ExpectEachAsAlone(*device_, *slot_, reductions, frames, frames.size());
  }
}

// Small whole numbers with weights of 1, whose sums do not depend on their order.
TEST_P(DeviceTest, GeometriesKeepTheirOwnMasksWithFloatPixels) {
  constexpr uint32_t kPixels = 5003;
  const std::vector<uint32_t> stuck = SomePixels(random_, kPixels, 6);
  const IntegrationOptions options = AllOutputs(PixelType::kFloat32);
  const std::vector<Reduction> reductions = {{Masked(PlainGeometry(kPixels, 7), stuck), options},
                                             {PlainGeometry(kPixels, 100), options}};
  std::vector<Frame> frames;
  for (int i = 0; i < 5; ++i) {
    auto pixels = DimPixels(random_, kPixels, PixelType::kUint16, stuck);
    pixels[stuck[i]] = std::nan("");
    frames.push_back(Compress(pixels, PixelType::kFloat32));
  }
  ExpectEachAsAlone(*device_, *slot_, reductions, frames, frames.size());
}

// A stuck pixel's bit is repeated in each plane, and the block ends in one long match.
TEST_P(DeviceTest, RepeatedPlanesCountUnlessTheyAreMasked) {
  for (const PixelType type : kIntegerTypes) {
    SCOPED_TRACE(static_cast<int>(type));
    const uint32_t tile = kTileBytes / PixelBytes(type);
    const uint32_t pixels = 6 * tile;
    const std::vector<uint32_t> masked = {100, 101, tile + 7, 2 * tile - 1, 3 * tile + 9, 4 * tile};
    std::vector<uint32_t> stuck = masked;
    stuck.push_back(3 * tile + 10);
    std::vector<Frame> frames;
    for (int i = 0; i < 24; ++i) {
      auto values = DimPixels(random_, pixels, type, stuck);
      // The top bit of one of a tile's last pixels is among the block's last literals.
      const double top = std::ldexp(IsSignedInteger(type) ? -1 : 1, 8 * PixelBytes(type) - 1);
      if (i % 2 == 0) values[tile - 1 - 2 * i] = top;
      frames.push_back(Compress(values, type));
    }
    // A masked bit that moves on to other pixels from plane to plane.
    Bytes moving(size_t{pixels} * PixelBytes(type));
    const uint32_t plane_bytes = tile / 8;
    for (uint32_t at = 0; at < kTileBytes; at += plane_bytes + 1) {
      const uint32_t plane = at / plane_bytes;
      moving[(4 * tile + at % plane_bytes * 8) * PixelBytes(type) + plane / 8] = 1 << plane % 8;
    }
    frames.push_back(Compress(FromBytes(moving, type), type));
    const Geometry geometry = Masked(PlainGeometry(pixels, 97), masked);
    IntegrationOptions limited = AllOutputs(type);
    limited.max_valid = 3;  // Some of the few counts are invalid then.
    for (const IntegrationOptions& options : {AllOutputs(type), SignalOnly(type), limited}) {
      ExpectEachAsAlone(*device_, *slot_, {{geometry, options}}, frames, frames.size());
    }
  }
}

TEST_P(DeviceTest, BrightTilesAreFoundAmongThousandsOfDimOnes) {
  constexpr PixelType kType = PixelType::kUint32;
  constexpr uint32_t kPixels = 40 * kTileBytes / 4 + 11;
  std::vector<Frame> frames;
  for (int i = 0; i < 7; ++i) {
    auto pixels = DimPixels(random_, kPixels, kType, {});
    std::ranges::copy(RandomPixels(random_, 2000, kType), &pixels[random_() % (kPixels - 2000)]);
    frames.push_back(Compress(pixels, kType));
  }
  ExpectEachAsAlone(*device_, *slot_, {{RandomGeometry(random_, kPixels, 20), AllOutputs(kType)}},
                    frames, 1030);
}

// The sums of so many bins have room for only a few frames at a time.
TEST_P(DeviceTest, LargeAndSmallGeometriesShareABatch) {
  constexpr PixelType kType = PixelType::kUint16;
  constexpr uint32_t kPixels = 9001;
  IntegrationOptions options = SignalOnly(kType);
  options.no_dummy = false;
  std::vector<Frame> frames;
  for (int i = 0; i < 7; ++i) {
    const std::vector<uint32_t> stuck = SomePixels(random_, kPixels, i);
    frames.push_back(Compress(DimPixels(random_, kPixels, kType, stuck), kType));
  }
  ExpectEachAsAlone(
      *device_, *slot_,
      {{PlainGeometry(kPixels, 800000), options}, {PlainGeometry(kPixels, 9), options}}, frames,
      10);
}

}  // namespace
}  // namespace powderd::test
