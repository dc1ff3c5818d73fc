// A GPU looks for the blocks of a chunk in one window of about 32 kB after another.
#include <algorithm>
#include <numeric>

#include "tests/kernels/device/harness.h"

namespace powderd::test {
namespace {

// Four blocks of noise are a little longer than a window. With less and less noise, and at each
// alignment, the fifth block's prefix moves across the window's end.
TEST_P(DeviceTest, APrefixIsFoundWhereverItLies) {
  constexpr PixelType kType = PixelType::kUint8;
  constexpr uint32_t kBlockPixels = 8192;
  constexpr uint32_t kPixels = 4 * kBlockPixels + 803;
  std::vector<double> pixels(kPixels);
  for (double& pixel : pixels) pixel = static_cast<double>(Between(random_, 0, 255));

  const auto buffer = device_->NewHostBuffer(size_t{16} * (kPixels + 1000)).value();
  const auto integrator = Prepare(*device_, PlainGeometry(kPixels, 1), SignalOnly(kType));
  for (uint32_t quiet = 0; quiet < 400; quiet += 8) {
    std::fill_n(&pixels[4 * kBlockPixels - quiet], quiet, 0);
    const Bytes bytes = Compress(pixels, kType).bytes;
    std::vector<ByteSpan> pieces(16);
    uint8_t* next = buffer->bytes().data();
    for (ByteSpan& piece : pieces) {
      piece = {next, bytes.size()};
      std::ranges::copy(bytes, next);
      next += bytes.size() | 1;
    }
    std::vector<Chunk> chunks(2 * pieces.size());
    for (size_t i = 0; i < chunks.size(); ++i) {
      chunks[i] = {.pieces = {&pieces[i % pieces.size()], 1}, .pinned = true};
    }
    const std::vector expected = {std::accumulate(pixels.begin(), pixels.end(), 0.0)};
    for (const Answer& answer : Answers(slot_->Run({&integrator, 1}, chunks).value(), 0)) {
      ASSERT_EQ(answer.Doubles(0), expected) << quiet << ": " << answer.error;
    }
  }
}

}  // namespace
}  // namespace powderd::test
