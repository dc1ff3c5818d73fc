// A GPU that is small, or has no memory left to unpack or sum frames in. The linker leads
// cudaMalloc and cudaMemGetInfo through here.
#include <cuda_runtime_api.h>

#include <atomic>

#include "kernels/cuda/unpack_list.h"
#include "tests/kernels/device/encoders.h"
#include "tests/kernels/device/harness.h"

namespace {
std::atomic<bool> is_short_of_memory = false;
std::atomic<size_t> card_bytes = 0;  // 0 for the true size.
std::atomic<int> large_allocations = 0;
}  // namespace

// NOLINTBEGIN: the linker dictates these names.
extern "C" cudaError_t __real_cudaMalloc(void** memory, size_t bytes);
// Asks for more than any card has, so that the runtime itself fails.
extern "C" cudaError_t __wrap_cudaMalloc(void** memory, size_t bytes) {
  const bool is_large = bytes >= powderd::UnpackList::kRoundBytes;
  if (is_large) ++large_allocations;
  return __real_cudaMalloc(memory, is_large && is_short_of_memory ? size_t{1} << 44 : bytes);
}
extern "C" cudaError_t __real_cudaMemGetInfo(size_t* free, size_t* total);
extern "C" cudaError_t __wrap_cudaMemGetInfo(size_t* free, size_t* total) {
  const cudaError_t error = __real_cudaMemGetInfo(free, total);
  if (card_bytes != 0) *total = card_bytes;
  return error;
}
// NOLINTEND

namespace powderd::test {
namespace {

class UnpackMemoryTest : public DeviceTest {
 protected:
  void TearDown() override {
    is_short_of_memory = false;
    card_bytes = 0;
  }
};

INSTANTIATE_TEST_SUITE_P(Backends, UnpackMemoryTest, testing::Values("cuda"),
                         [](const auto& backend) { return backend.param; });

TEST_P(UnpackMemoryTest, TheHostDecodesUntilThereIsMemory) {
  constexpr PixelType kType = PixelType::kUint16;
  constexpr uint32_t kPixels = 20005;
  const Geometry geometry = RandomGeometry(random_, kPixels, 30);
  const auto integrator = Prepare(*device_, geometry, AllOutputs(kType));
  const std::vector<double> image = RandomPixels(random_, kPixels, kType);
  std::vector frames = {WithZstd(image, kType, 1024, /*checksum=*/false), Compress(image, kType),
                        AsLz4Block(ToBytes(image, kType)), Compress(image, kType, 1024)};
  frames.push_back(frames.back());
  frames.back().bytes.pop_back();
  const std::vector<Answer> expected = RunOnCpu(geometry, AllOutputs(kType), frames);
  std::vector<ByteSpan> pieces(frames.size());
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < frames.size(); ++i) {
    pieces[i] = frames[i].bytes;
    chunks.push_back({frames[i].encoding, {&pieces[i], 1}});
  }
  for (const bool is_short : {true, true, false}) {
    is_short_of_memory = is_short;
    const BatchView batch = slot_->Run({&integrator, 1}, chunks).value();
    EXPECT_EQ(Answers(batch, 0), expected);
    EXPECT_EQ(batch.host_decoded_frames, is_short ? 3U : 0U);
  }
}

// The sums of all these frames would take 346 MB.
TEST_P(UnpackMemoryTest, CakesAreSummedAFewAtATimeOnASmallOrFullCard) {
  constexpr PixelType kType = PixelType::kUint16;
  constexpr uint32_t kPixels = 5003;
  const Geometry geometry = PlainGeometry(kPixels, 300000);
  std::vector<Frame> frames(16);
  for (Frame& frame : frames) frame = Compress(RandomPixels(random_, kPixels, kType), kType);
  const std::vector<Answer> expected = RunOnCpu(geometry, SignalOnly(kType), frames);
  is_short_of_memory = true;
  for (const size_t gibibytes : {12, 80}) {
    card_bytes = gibibytes << 30;
    slot_ = device_->NewSlot().value();
    large_allocations = 0;
    EXPECT_TRUE(Integrate(geometry, SignalOnly(kType), frames) == expected) << gibibytes;
    EXPECT_EQ(large_allocations.load(), gibibytes == 12 ? 0 : 1) << gibibytes;
  }
}

}  // namespace
}  // namespace powderd::test
