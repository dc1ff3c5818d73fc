// A kernel that cannot be launched, as on a GPU that has no memory left for its code. The linker
// leads cudaLaunchKernel through here.
#include <cuda_runtime_api.h>

#include <atomic>

#include "tests/kernels/device/harness.h"

namespace {
std::atomic<int> launches = 0;
std::atomic<int> refused_launch = -1;
}  // namespace

// NOLINTBEGIN: the linker dictates these names.
extern "C" cudaError_t __real_cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block,
                                               void** arguments, size_t shared,
                                               cudaStream_t stream);
// Asks for more threads than a block may have, so that the runtime itself fails.
extern "C" cudaError_t __wrap_cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block,
                                               void** arguments, size_t shared,
                                               cudaStream_t stream) {
  if (launches++ == refused_launch) block = dim3(4096);
  return __real_cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}
// NOLINTEND

namespace powderd::test {
namespace {

constexpr PixelType kType = PixelType::kUint16;
constexpr uint32_t kPixels = 20005;

class FailedLaunchTest : public DeviceTest {
 protected:
  void TearDown() override { refused_launch = -1; }

  // Such a frame meets every kernel.
  Frame DimFrame() {
    std::vector<double> pixels(kPixels);
    for (int i = 0; i < 60; ++i) pixels[random_() % kPixels] = static_cast<double>(random_() % 50);
    return Compress(pixels, kType);
  }
};

INSTANTIATE_TEST_SUITE_P(Backends, FailedLaunchTest, testing::Values("cuda"),
                         [](const auto& backend) { return backend.param; });

TEST_P(FailedLaunchTest, FailsItsBatchAndLeavesNothingToTheNext) {
  const Geometry geometry = RandomGeometry(random_, kPixels, 30);
  const auto integrator = Prepare(*device_, geometry, AllOutputs(kType));
  const std::vector frames = {DimFrame()};
  const std::vector<Answer> expected = RunOnCpu(geometry, AllOutputs(kType), frames);
  launches = 0;
  ASSERT_EQ(RunFrames(*slot_, integrator, frames), expected);
  const int kernels = launches;
  if (kernels == 0) GTEST_SKIP() << "this toolkit does not launch through cudaLaunchKernel";

  const Frame other = DimFrame();
  const ByteSpan piece = other.bytes;
  const Chunk chunk{.pieces = {&piece, 1}};
  constexpr int kSummingKernels = 4;  // The last ones, which are safe without each other.
  for (int kernel = 0; kernel < kernels; ++kernel) {
    launches = 0;
    refused_launch = kernel;
    EXPECT_FALSE(slot_->Run({&integrator, 1}, {&chunk, 1}).ok()) << kernel;
    EXPECT_EQ(launches.load(), kernel < kernels - kSummingKernels ? kernel + 1 : kernels);
    refused_launch = -1;
    ASSERT_EQ(RunFrames(*slot_, integrator, frames), expected) << kernel;
  }
}

TEST_P(FailedLaunchTest, NoKernelOfAReductionRunsAfterIt) {
  Geometry geometry = PlainGeometry(kPixels, 30);
  geometry.radii.assign(kPixels, 7);
  IntegrationOptions options = AllOutputs(kType);
  options.reductions = {
      {.sigma_clip = SigmaClip{}, .pixels = PixelsAbove{1, 8}, .peaks = PeakSearch{}}};
  const auto integrator = Prepare(*device_, geometry, options);
  const std::vector frames = {DimFrame()};
  const std::vector<Answer> expected = RunOnCpu(geometry, options, frames);
  launches = 0;
  ASSERT_EQ(RunFrames(*slot_, integrator, frames), expected);
  const int kernels = launches;
  if (kernels == 0) GTEST_SKIP() << "this toolkit does not launch through cudaLaunchKernel";

  const ByteSpan piece = frames[0].bytes;
  const Chunk chunk{.pieces = {&piece, 1}};
  for (int kernel = 0; kernel < kernels; ++kernel) {
    launches = 0;
    refused_launch = kernel;
    EXPECT_FALSE(slot_->Run({&integrator, 1}, {&chunk, 1}).ok()) << kernel;
    EXPECT_EQ(launches.load(), kernel + 1);
    refused_launch = -1;
    ASSERT_EQ(RunFrames(*slot_, integrator, frames), expected) << kernel;
  }
}

}  // namespace
}  // namespace powderd::test
