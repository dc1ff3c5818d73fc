// The unpacking kernels by themselves. In a slot, the host would make up for a wrong declining.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "kernels/cuda/cuda_device.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/resources.h"
#include "kernels/cuda/unpack_wide.h"
#include "tests/kernels/cuda/host_unpacker.h"
#include "tests/kernels/cuda/packed_samples.h"

namespace powderd::test {
namespace {

using Bytes = std::vector<uint8_t>;

constexpr uint8_t kUntouched = 0xA5;

template <typename T>
DeviceBuffer Upload(const std::vector<T>& items) {
  DeviceBuffer buffer;
  EXPECT_TRUE(buffer.Reserve(items.size() * sizeof(T)).ok());
  EXPECT_EQ(cudaMemcpy(buffer.data(), items.data(), buffer.size(), cudaMemcpyHostToDevice),
            cudaSuccess);
  return buffer;
}

template <typename T>
void Download(const DeviceBuffer& buffer, std::vector<T>& items) {
  EXPECT_EQ(cudaMemcpy(items.data(), buffer.data(), buffer.size(), cudaMemcpyDeviceToHost),
            cudaSuccess);
}

// Each sample is a frame of its own, at any alignment, with bytes after it that must stay.
std::vector<Unpacked> UnpackOnGpu(const std::vector<PackedSample>& samples,
                                  decltype(&UnpackBlocks) unpack = UnpackBlocks) {
  Bytes input;
  Bytes output;
  std::vector<PackedBlock> blocks;
  for (const PackedSample& sample : samples) {
    blocks.push_back({.in_offset = static_cast<uint32_t>(input.size()),
                      .in_size = static_cast<uint32_t>(sample.packed.size()),
                      .out_offset = static_cast<uint32_t>(output.size()),
                      .out_size = static_cast<uint32_t>(sample.content.size()),
                      .frame = static_cast<uint16_t>(blocks.size()),
                      .codec = sample.codec});
    input.insert(input.end(), sample.packed.begin(), sample.packed.end());
    output.resize(output.size() + sample.content.size() + 1, kUntouched);
  }
  input.resize(input.size() + kInputPadding);
  output.resize(output.size() + kInputPadding);
  std::vector<uint32_t> faults(blocks.size());

  const DeviceGuard guard(0);
  const DeviceBuffer gpu_input = Upload(input);
  const DeviceBuffer gpu_output = Upload(output);
  const DeviceBuffer gpu_blocks = Upload(blocks);
  const DeviceBuffer gpu_faults = Upload(faults);
  RoundView round{};
  round.input = gpu_input.data();
  round.unpacked = gpu_output.data();
  round.faults = gpu_faults.data<uint32_t>();
  unpack(round, gpu_blocks.data<PackedBlock>(), blocks.size(), nullptr);
  Download(gpu_output, output);
  Download(gpu_faults, faults);

  std::vector<Unpacked> results;
  for (const PackedBlock& block : blocks) {
    const auto first = output.begin() + block.out_offset;
    EXPECT_EQ(first[block.out_size], kUntouched) << "sample " << block.frame;
    results.push_back(faults[block.frame] == kDeclined
                          ? std::nullopt
                          : Unpacked(Bytes(first, first + block.out_size)));
  }
  return results;
}

class UnpackKernelTest : public testing::Test {
 protected:
  void SetUp() override {
    if (const auto count = CountCudaDevices(); !count.ok()) {
      ASSERT_EQ(std::getenv("POWDERD_REQUIRE_GPU"), nullptr) << count.status();  // NOLINT
      GTEST_SKIP() << "no GPU: " << count.status().message();
    }
  }

  std::mt19937_64 random_{20261229};  // NOLINT: the fixed seed is the point.
};

TEST_F(UnpackKernelTest, TakesAllThatTheLibrariesWrite) {
  std::vector<PackedSample> samples(1500);
  for (size_t i = 0; i < samples.size(); ++i) {
    samples[i] = RandomSample(random_, static_cast<BlockCodec>(i % 3), 19);
  }
  const std::vector<Unpacked> results = UnpackOnGpu(samples);
  for (size_t i = 0; i < samples.size(); ++i) {
    ASSERT_EQ(results[i], samples[i].content) << "sample " << i;
  }
}

TEST_F(UnpackKernelTest, TheWideKernelTakesWhatAWarpDoes) {
  std::vector<PackedSample> samples;
  for (int i = 0; i < 500; ++i) {
    const PackedSample whole = RandomSample(random_, BlockCodec::kLz4, 19);
    samples.push_back(whole);
    for (int trial = 0; trial < 4; ++trial) Damage(random_, samples.emplace_back(whole));
  }
  const std::vector<Unpacked> results = UnpackOnGpu(samples, UnpackWideBlocks);
  for (size_t i = 0; i < samples.size(); ++i) {
    const auto& [codec, packed, content] = samples[i];
    ASSERT_EQ(results[i], i % 5 == 0 ? content : UnpackOnHost(codec, packed, content.size())) << i;
  }
}

// With codes of one length, a lane that starts within a code never falls into step. The noise is
// then repeated, so that long matches have short and long periods.
TEST_F(UnpackKernelTest, TakesEvenNoiseOfAnyPeriod) {
  std::vector<PackedSample> samples;
  for (uint32_t bits = 1; bits < 8; ++bits) {
    for (size_t period = 1; period < 50000; period += 1 + period / 8) {
      Bytes content(period + 3000 + random_() % 16);
      for (size_t i = 0; i < content.size(); ++i) {
        content[i] = i < period ? random_() % (1U << bits) : content[i - period];
      }
      Bytes packed(ZSTD_compressBound(content.size()));
      packed.resize(ZSTD_compress(packed.data(), packed.size(), content.data(), content.size(), 1));
      samples.push_back({BlockCodec::kZstd, packed, content});
    }
  }
  const std::vector<Unpacked> results = UnpackOnGpu(samples);
  for (size_t i = 0; i < samples.size(); ++i) {
    ASSERT_EQ(results[i], samples[i].content) << "sample " << i;
  }
}

TEST_F(UnpackKernelTest, DamagedBlocksFareAsOnTheHost) {
  std::vector<PackedSample> samples;
  for (int i = 0; i < 400; ++i) {
    const auto codec = i % 4 == 0 ? BlockCodec::kLz4 : BlockCodec::kZstd;
    const PackedSample whole = RandomSample(random_, codec, 15);
    for (int trial = 0; trial < 25; ++trial) Damage(random_, samples.emplace_back(whole));
  }
  const std::vector<Unpacked> results = UnpackOnGpu(samples);
  for (size_t i = 0; i < samples.size(); ++i) {
    const auto& [codec, packed, content] = samples[i];
    ASSERT_EQ(results[i], UnpackOnHost(codec, packed, content.size())) << "sample " << i;
  }
  EXPECT_GT(std::ranges::count_if(results, [](const Unpacked& each) { return !each; }), 2000);
}

}  // namespace
}  // namespace powderd::test
