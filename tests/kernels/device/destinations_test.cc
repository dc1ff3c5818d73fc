// Patterns that a slot writes straight to where they are wanted.
#include <algorithm>
#include <array>
#include <cstring>

#include "tests/kernels/device/harness.h"

namespace powderd::test {
namespace {

TEST_P(DeviceTest, DestinationsGetTheRowsThatTheSlotWouldShow) {
  constexpr uint32_t kPixels = 40'000;
  constexpr size_t kFrames = 9;
  const PixelType type = PixelType::kUint16;
  const std::array integrators = {
      Prepare(*device_, RandomGeometry(random_, kPixels, 9000), AllOutputs(type)),
      Prepare(*device_, RandomGeometry(random_, kPixels, 7001), SignalOnly(type))};
  std::vector<Frame> frames;
  for (size_t i = 0; i < kFrames; ++i) {
    frames.push_back(Compress(RandomPixels(random_, kPixels, type), type));
  }
  frames[4].bytes.resize(frames[4].bytes.size() - 1);
  std::vector<ByteSpan> pieces(kFrames);
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < kFrames; ++i) {
    pieces[i] = frames[i].bytes;
    chunks.push_back({.pieces = {&pieces[i], 1}});
  }

  // Back to back from an odd address, as a client may ask.
  const BatchView shown = slot_->Run(integrators, chunks).value();
  const auto buffer = device_->NewHostBuffer(size_t{8} << 20).value();
  std::ranges::fill(buffer->bytes(), 0xAB);
  Bytes expected(buffer->bytes().begin(), buffer->bytes().end());
  std::vector<Destination> destinations = {{2, {}}, {1, {}}, {6, {}}};
  for (size_t first = 0, offset = 3; Destination& destination : destinations) {
    for (const PatternsView& patterns : shown.patterns) {
      for (const ByteSpan array : patterns.arrays) {
        const size_t row = array.size() / kFrames;
        destination.arrays.push_back(&buffer->bytes()[offset]);
        std::memcpy(&expected[offset], &array[first * row], destination.frames * row);
        offset += destination.frames * row;
      }
    }
    first += destination.frames;
  }
  const std::vector<uint32_t> invalid(shown.patterns[1].invalid_pixels.begin(),
                                      shown.patterns[1].invalid_pixels.end());

  const BatchView written = slot_->Run(integrators, chunks, destinations).value();
  EXPECT_FALSE(written.frames[4].ok());
  EXPECT_TRUE(std::ranges::equal(written.patterns[1].invalid_pixels, invalid));
  const bool uses_them = GetParam() == "cuda";
  EXPECT_EQ(written.patterns[0].arrays.empty(), uses_them);
  EXPECT_EQ(std::ranges::equal(buffer->bytes(), expected), uses_them);
}

}  // namespace
}  // namespace powderd::test
