// However frames reach a device, each one's bits are the same.
#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <thread>

#include "kernels/cuda/cuda_device.h"
#include "kernels/exact/exact_geometry.h"
#include "tests/kernels/device/harness.h"

namespace powderd::test {
namespace {

constexpr PixelType kType = PixelType::kUint16;
constexpr uint32_t kPixels = 21003;

// Frames in every form, and what the CPU makes of them.
struct Scan {
  explicit Scan(Random& random, uint32_t bins = 200)
      : geometry(RandomGeometry(random, kPixels, bins)) {
    for (int i = 0; i < 13; ++i) {
      const auto pixels = RandomPixels(random, kPixels, kType);
      frames.push_back(i % 5 == 3 ? Frame{ToBytes(pixels, kType), Encoding::kRaw}
                                  : Compress(pixels, kType, i % 5 == 4 ? 1024 : 0));
    }
    frames[6].bytes.pop_back();
    expected = RunOnCpu(geometry, options, frames);
  }

  Geometry geometry;
  IntegrationOptions options = AllOutputs(kType);
  std::vector<Frame> frames;
  std::vector<Answer> expected;
};

TEST_P(DeviceTest, BatchSizeAndPiecesChangeNoBit) {
  const Scan scan(random_);
  const auto integrator = Prepare(*device_, scan.geometry, scan.options);
  for (const size_t size : {1, 2, 3, 5, 13}) {
    for (size_t first = 0; first + size <= scan.frames.size(); first += size) {
      const auto part = [&](const auto& all) {
        return std::vector(&all[first], &all[first] + size);
      };
      ASSERT_EQ(RunFrames(*slot_, integrator, part(scan.frames), 7 * size), part(scan.expected));
    }
  }
}

TEST_P(TargetTest, TheSamePixelsInAnyTypeOrEncodingGiveTheSameBits) {
  Geometry geometry = RandomGeometry(random_, kPixels, 200);
  geometry.dummy.reset();
  auto pixels = RandomPixels(random_, kPixels, kType);
  std::ranges::replace(pixels, 65535, 65534);  // A marker in only one of the types.
  const Answer expected = RunOnCpu(geometry, AllOutputs(kType), {Compress(pixels, kType)})[0];
  for (const PixelType type : {kType, PixelType::kUint32, PixelType::kInt32}) {
    const std::vector frames = {Compress(pixels, type), Compress(pixels, type, 64),
                                Frame{ToBytes(pixels, type), Encoding::kRaw}};
    EXPECT_EQ(Integrate(geometry, AllOutputs(type), frames), std::vector(3, expected));
  }
}

TEST_P(DeviceTest, PinnedChunksAreReadWhereTheyAre) {
  const Scan scan(random_);
  const auto integrator = Prepare(*device_, scan.geometry, scan.options);
  const auto buffer = device_->NewHostBuffer(size_t{1} << 20).value();
  for (const size_t gap : {0, 1, 6, 15, 5000}) {
    std::vector<ByteSpan> pieces(scan.frames.size());
    std::vector<Chunk> chunks;
    uint8_t* next = buffer->bytes().data();
    for (size_t i = 0; i < pieces.size(); ++i) {
      pieces[i] = {next, scan.frames[i].bytes.size()};
      next = std::ranges::copy(scan.frames[i].bytes, next).out + gap;
      chunks.push_back({scan.frames[i].encoding, {&pieces[i], 1}, i != 10});
    }
    ASSERT_EQ(Answers(slot_->Run({&integrator, 1}, chunks).value(), 0), scan.expected) << gap;
  }
}

TEST_P(DeviceTest, APinnedChunkThatChangesMeanwhileHarmsNoOther) {
  const Scan scan(random_);
  const auto integrator = Prepare(*device_, scan.geometry, scan.options);
  const Bytes& original = scan.frames[0].bytes;
  const auto buffer = device_->NewHostBuffer(original.size()).value();
  const std::span changing = buffer->bytes().first(original.size());
  std::ranges::copy(original, changing.begin());
  const std::jthread client([&](const std::stop_token& stop) {
    for (size_t i = 0; !stop.stop_requested(); ++i) {
      const size_t at = i * 7919 % changing.size();
      std::atomic_ref(changing[at]).store(i % 3 == 0 ? 255 : i);
      std::atomic_ref(changing[at]).store(original[at]);
    }
  });
  const std::array<ByteSpan, 2> pieces = {changing, scan.frames[1].bytes};
  const Chunk victim{.pieces = {&pieces[0], 1}, .pinned = true};
  const std::vector chunks = {victim, victim, Chunk{.pieces = {&pieces[1], 1}}, victim};
  for (int i = 0; i < 200; ++i) {
    ASSERT_EQ(Answers(slot_->Run({&integrator, 1}, chunks).value(), 0)[2], scan.expected[1]);
  }
}

TEST_P(DeviceTest, ManyPinnedChunksGetTheVerdictsOfOthers) {
  const Scan scan(random_);
  std::vector<Frame> frames;
  for (int i = 0; i < 240; ++i) {
    Frame& frame = frames.emplace_back(scan.frames[i % scan.frames.size()]);
    if (i % 8 == 1) frame.bytes.resize(Between(random_, 0, std::ssize(frame.bytes) - 1));
    if (i % 8 == 3) frame.bytes.push_back(0);
    if (i % 8 == 5) frame.bytes.at(Between(random_, 12, 15)) ^= 1 << i / 8 % 8;
    if (i % 8 == 7) std::fill_n(&frame.bytes.at(12), 4, i % 16 == 7 ? 0 : 255);
  }
  Bytes memory(size_t{16} << 20);
  const auto pin = device_->PinMemory(memory).value();
  EXPECT_EQ(pin != nullptr, GetParam() == "cuda");
  std::vector<ByteSpan> pieces(frames.size());
  std::vector<Chunk> chunks;
  uint8_t* next = memory.data();
  for (size_t i = 0; i < frames.size(); ++i) {
    ASSERT_LE(next + frames[i].bytes.size(), memory.data() + memory.size());
    pieces[i] = {next, frames[i].bytes.size()};
    next = std::ranges::copy(frames[i].bytes, next).out + i % 5 * 21;
    chunks.push_back({frames[i].encoding, {&pieces[i], 1}, i % 50 != 0});
  }
  const auto integrator = Prepare(*device_, scan.geometry, scan.options);
  EXPECT_EQ(Answers(slot_->Run({&integrator, 1}, chunks).value(), 0),
            RunOnCpu(scan.geometry, scan.options, frames));
}

TEST_P(TargetTest, SeveralGeometriesShareOneBatch) {
  const Scan scan(random_);
  const Geometry other = RandomGeometry(random_, kPixels, 33);
  IntegrationOptions narrow = SignalOnly(kType);
  narrow.float_type = FloatType::kFloat32;
  const std::vector integrators = {Prepare(*device_, other, narrow),
                                   Prepare(*device_, scan.geometry, scan.options)};
  std::vector<ByteSpan> pieces(scan.frames.size());
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < pieces.size(); ++i) {
    pieces[i] = scan.frames[i].bytes;
    chunks.push_back({scan.frames[i].encoding, {&pieces[i], 1}});
  }
  const BatchView batch = slot_->Run(integrators, chunks).value();
  EXPECT_EQ(Answers(batch, 0), RunOnCpu(other, narrow, scan.frames));
  EXPECT_EQ(Answers(batch, 1), scan.expected);
}

TEST_P(DeviceTest, AMillionBinsGoThroughASlot) {
  Scan scan(random_);
  scan.geometry.radial.centers.resize(1000000);
  for (uint32_t& bin : scan.geometry.matrix.bin_indices) bin = random_() % 1000000;
  scan.frames.resize(7);
  scan.options.outputs = {Quantity::kSigma};
  const auto answers = Integrate(scan.geometry, scan.options, scan.frames);
  for (size_t i = 0; i < answers.size(); i += 3) {
    ASSERT_TRUE(answers[i] == RunOnCpu(scan.geometry, scan.options, {scan.frames[i]})[0]) << i;
  }
}

TEST_P(DeviceTest, AFrameLargerThanABatchGoesThroughASlot) {
  constexpr uint32_t kMany = 9000001;
  Geometry geometry = PlainGeometry(kMany, 1);
  std::vector<double> pixels(kMany);
  pixels.front() = 5;
  pixels.back() = 70000;
  const Frame plain{ToBytes(pixels, PixelType::kUint32), Encoding::kRaw};
  ASSERT_GT(plain.bytes.size(), device_->traits().batch_input_bytes);
  const Frame packed = Compress(pixels, PixelType::kUint32);
  for (const Answer& answer :
       Integrate(geometry, SignalOnly(PixelType::kUint32), {packed, plain, packed})) {
    EXPECT_EQ(answer.Doubles(0), std::vector{70005.0});
  }
}

TEST_P(DeviceTest, SlotsRunWhileOthersPrepare) {
  const Scan scan(random_);
  const auto resident = device_->MakeResident(ExactGeometry::Create(scan.geometry).value()).value();
  const uint64_t bytes_before = resident->bytes();
  std::vector<std::future<void>> threads(4);
  for (auto& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      const auto slot = device_->NewSlot().value();
      for (int i = 0; i < 5; ++i) {
        EXPECT_EQ(RunFrames(*slot, resident->Prepare(scan.options).value(), scan.frames),
                  scan.expected);
      }
    });
  }
  for (auto& thread : threads) thread.get();
  EXPECT_GT(bytes_before, scan.geometry.matrix.weights.size() * 8);
  EXPECT_GT(resident->bytes(), bytes_before);
}

// One thread goes back and forth between two cards, and another frees what it made.
TEST(TwoCards, EachKeepsToItsOwnMemory) {
  if (CountCudaDevices().value_or(0) < 2) GTEST_SKIP() << "needs two GPUs";
  Random random(2);  // NOLINT: the fixed seed is the point.
  const Scan scan(random);
  std::vector<std::unique_ptr<Slot>> slots;
  std::vector<std::shared_ptr<const Integrator>> integrators;
  for (const int ordinal : {1, 0}) {
    const auto device = NewCudaDevice(ordinal).value();
    slots.push_back(device->NewSlot().value());
    integrators.push_back(Prepare(*device, scan.geometry, scan.options));
  }
  for (const size_t i : {0, 1, 0, 1}) {
    EXPECT_EQ(RunFrames(*slots[i], integrators[i], scan.frames), scan.expected);
  }
  std::async(std::launch::async, [&] {
    slots[0].reset();
    integrators[0].reset();
  }).get();
  EXPECT_EQ(RunFrames(*slots[1], integrators[1], scan.frames), scan.expected);
}

}  // namespace
}  // namespace powderd::test
