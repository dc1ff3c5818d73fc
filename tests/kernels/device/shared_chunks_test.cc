// Chunks of several frames, whose blocks a GPU decodes for just the frames that are wanted.
#include <algorithm>
#include <atomic>
#include <memory>
#include <numeric>
#include <thread>

#include "kernels/cpu/cpu_device.h"
#include "tests/kernels/device/encoders.h"
#include "tests/kernels/device/harness.h"

namespace powderd::test {
namespace {

// All frames of a chunk in each encoding.
std::vector<Frame> EachEncoding(const std::vector<double>& pixels, PixelType type,
                                uint32_t block_pixels) {
  const Bytes plain = ToBytes(pixels, type);
  const Frame lz4 = Compress(pixels, type, block_pixels);
  return {lz4,
          {{lz4.bytes.begin() + 12, lz4.bytes.end()}, Encoding::kBitshuffleLz4Headerless},
          WithZstd(pixels, type, block_pixels, /*checksum=*/false),
          AsPlanes(plain, type, size_t{block_pixels} * PixelBytes(type)),
          AsFilter32004(plain, size_t{block_pixels} * PixelBytes(type) + 1),
          AsLz4Block(plain),
          {plain, Encoding::kRaw}};
}

// A chunk as a slot gets it: pinned at any alignment, in one piece, or in many.
class Delivery {
 public:
  Delivery(Device& device, Random& random, const Frame& stored, uint32_t frames, size_t block_bytes)
      : chunk_{.encoding = stored.encoding,
               .pieces = {},
               .pinned = random() % 2 == 0,
               .block_bytes = static_cast<uint32_t>(block_bytes),
               .frames_in_chunk = frames} {
    ByteSpan rest = stored.bytes;
    if (chunk_.pinned) {
      buffer_ = device.NewHostBuffer(rest.size() + 16).value();
      const std::span place = buffer_->bytes().subspan(random() % 16, rest.size());
      std::ranges::copy(rest, place.begin());
      rest = place;
    }
    const size_t most = chunk_.pinned || random() % 2 == 0 ? SIZE_MAX : 1 + random() % 9000;
    for (; !rest.empty(); rest = rest.subspan(pieces_.back().size())) {
      pieces_.push_back(rest.first(std::min(most, rest.size())));
    }
  }

  Chunk Pick(uint32_t index) const {
    Chunk chunk = chunk_;
    chunk.pieces = pieces_;
    chunk.index_in_chunk = index;
    return chunk;
  }

 private:
  Chunk chunk_;
  std::unique_ptr<HostBuffer> buffer_;
  std::vector<ByteSpan> pieces_;
};

// All frames in order, and then some at random.
std::vector<uint32_t> WantedFrames(Random& random, uint32_t frames) {
  std::vector<uint32_t> wanted(frames);
  std::iota(wanted.begin(), wanted.end(), 0);
  for (int i = 0; i < 4; ++i) wanted.push_back(random() % frames);
  return wanted;
}

TEST_P(DeviceTest, EachFrameOfAChunkGetsItsOwnPixelsWithNoHost) {
  for (const PixelType type :
       {PixelType::kUint8, PixelType::kInt16, PixelType::kUint32, PixelType::kFloat32}) {
    // With frames that lie in the chunk's tail, start inside a byte, or start at a block's edge.
    for (const auto [pixels, frames] :
         {std::pair{3U, 1029U}, {10003U, 5U}, {9000U, 3U}, {16384U, 2U}}) {
      // Whole numbers, so that float sums are exact too. A bin for each pixel.
      std::vector<double> all = RandomPixels(
          random_, pixels * frames, type == PixelType::kFloat32 ? PixelType::kInt16 : type);
      // Dim enough for a GPU to take the largest blocks of zstd.
      for (size_t i = 0; i < all.size(); ++i) all[i] = i % pixels > 40 && i % 61 != 0 ? 0 : all[i];
      for (size_t i = 1; i <= all.size() / pixels; ++i) all[i * pixels - 1] = 1 + i % 100;
      const auto integrator = Prepare(*device_, PlainGeometry(pixels, pixels), SignalOnly(type));
      for (const uint32_t block_pixels : {1032U, 8192 / PixelBytes(type), 32768U}) {
        const std::vector<Frame> stored = EachEncoding(all, type, block_pixels);
        std::vector<Delivery> deliveries;
        deliveries.reserve(stored.size());
        std::vector<Chunk> chunks;
        for (const Frame& each : stored) {
          deliveries.emplace_back(*device_, random_, each, frames,
                                  size_t{block_pixels} * PixelBytes(type));
          for (const uint32_t index : WantedFrames(random_, frames)) {
            if (index < 9 || index + 9 > frames) chunks.push_back(deliveries.back().Pick(index));
          }
        }
        const BatchView batch = slot_->Run({&integrator, 1}, chunks).value();
        EXPECT_EQ(batch.host_decoded_frames, 0U) << pixels << " in " << block_pixels;
        const std::vector<Answer> answers = Answers(batch, 0);
        for (size_t i = 0; i < chunks.size(); ++i) {
          const double* first = &all[size_t{chunks[i].index_in_chunk} * pixels];
          ASSERT_TRUE(answers[i].Doubles(0) == std::vector(first, first + pixels))
              << "frame " << chunks[i].index_in_chunk << " of " << pixels << " pixels of "
              << PixelTypeName(type) << " in blocks of " << block_pixels << ", encoding "
              << static_cast<int>(chunks[i].encoding) << " " << answers[i].error;
        }
      }
    }
  }
}

TEST_P(DeviceTest, DamageInAChunkFailsTheSameFramesAsOnTheCpu) {
  constexpr PixelType kType = PixelType::kUint16;
  constexpr uint32_t kPixels = 5003;
  constexpr uint32_t kFrames = 7;
  const Geometry geometry = RandomGeometry(random_, kPixels, 30);
  const auto cpu = NewCpuDevice(1);
  const auto cpu_slot = cpu->NewSlot().value();
  const auto on_cpu = Prepare(*cpu, geometry, AllOutputs(kType));
  const auto integrator = Prepare(*device_, geometry, AllOutputs(kType));
  int partly_failed = 0;
  for (const uint32_t block_pixels : {1024, 4096, 12000}) {
    const std::vector<double> all = RandomPixels(random_, kPixels * kFrames, kType);
    for (const Frame& whole : EachEncoding(all, kType, block_pixels)) {
      for (int trial = 0; trial < 12; ++trial) {
        Frame stored = whole;
        const size_t place = random_() % stored.bytes.size();
        std::fill_n(&stored.bytes[place], std::min<size_t>(9, stored.bytes.size() - place),
                    trial % 2 == 0 ? 0 : 255);
        const Delivery delivery(*device_, random_, stored, kFrames, size_t{2} * block_pixels);
        std::vector<Chunk> chunks;
        for (const uint32_t index : WantedFrames(random_, kFrames)) {
          chunks.push_back(delivery.Pick(index));
        }
        chunks.insert(chunks.begin() + trial % kFrames, delivery.Pick(kFrames));
        std::vector<Answer> expected;
        for (const Chunk& chunk : chunks) {
          expected.push_back(Answers(cpu_slot->Run({&on_cpu, 1}, {&chunk, 1}).value(), 0)[0]);
        }
        ASSERT_EQ(Answers(slot_->Run({&integrator, 1}, chunks).value(), 0), expected)
            << "encoding " << static_cast<int>(stored.encoding) << ", byte " << place;
        const auto good = std::ranges::count(expected, "", &Answer::error);
        partly_failed += good > 0 && good + 1 < std::ssize(expected) ? 1 : 0;
      }
    }
  }
  EXPECT_GT(partly_failed, 30);
}

// Sixteen frames are the most that a GPU fetches in one go. In this order each is a copy of its
// own.
TEST_P(DeviceTest, APinnedChunkOfSeveralFramesMayChangeMeanwhile) {
  constexpr PixelType kType = PixelType::kUint16;
  constexpr uint32_t kPixels = 5003;
  constexpr uint32_t kFrames = 15;
  const Geometry geometry = RandomGeometry(random_, kPixels, 30);
  const auto integrator = Prepare(*device_, geometry, AllOutputs(kType));
  const Frame steady = Compress(RandomPixels(random_, kPixels, kType), kType);
  const Answer expected = RunOnCpu(geometry, AllOutputs(kType), {steady})[0];
  const ByteSpan steady_piece = steady.bytes;
  for (const Frame& stored :
       EachEncoding(RandomPixels(random_, kPixels * kFrames, kType), kType, 1024)) {
    const auto buffer = device_->NewHostBuffer(stored.bytes.size()).value();
    const std::span changing = buffer->bytes().first(stored.bytes.size());
    std::ranges::copy(stored.bytes, changing.begin());
    const ByteSpan piece = changing;
    std::vector<Chunk> chunks;
    for (uint32_t index = kFrames; index-- > 0;) {
      chunks.push_back({.encoding = stored.encoding,
                        .pieces = {&piece, 1},
                        .pinned = true,
                        .block_bytes = 2048,
                        .frames_in_chunk = kFrames,
                        .index_in_chunk = index});
    }
    chunks.push_back({.pieces = {&steady_piece, 1}});
    const std::jthread client([&](const std::stop_token& stop) {
      for (size_t i = 0; !stop.stop_requested(); ++i) {
        // Every other change is to the block size or the first length.
        const size_t at = i % 2 == 0 ? 8 + i / 2 % 8 : i * 7919 % changing.size();
        std::atomic_ref(changing[at]).store(i % 3 == 0 ? 255 : i);
        std::this_thread::yield();
        std::atomic_ref(changing[at]).store(stored.bytes[at]);
      }
    });
    for (int i = 0; i < 30; ++i) {
      ASSERT_EQ(Answers(slot_->Run({&integrator, 1}, chunks).value(), 0).back(), expected)
          << "encoding " << static_cast<int>(stored.encoding);
    }
  }
}

// More than a GPU unpacks in a round: in many blocks, and in one.
TEST_P(DeviceTest, AChunkMayUnpackToMoreThanARound) {
  constexpr PixelType kType = PixelType::kUint32;
  constexpr uint32_t kPixels = (1 << 20) + 1;
  constexpr uint32_t kFrames = 34;
  Bytes plain(size_t{4} * kPixels * kFrames);
  for (size_t i = 0; i < kFrames; ++i) plain[4 * (i * kPixels + 6400 * i + i)] = i + 1;
  const auto integrator = Prepare(*device_, PlainGeometry(kPixels, 64), SignalOnly(kType));
  for (const Frame& stored : {AsFilter32004(plain, 3000001), AsLz4Block(plain)}) {
    const Delivery delivery(*device_, random_, stored, kFrames, 0);
    std::vector<Chunk> chunks(kFrames);
    for (uint32_t i = 0; i < kFrames; ++i) chunks[i] = delivery.Pick(i);
    const BatchView batch = slot_->Run({&integrator, 1}, chunks).value();
    EXPECT_EQ(batch.host_decoded_frames, 0U);
    const std::vector<Answer> answers = Answers(batch, 0);
    for (uint32_t i = 0; i < kFrames; ++i) {
      std::vector<double> expected(64);
      expected[i] = i + 1;
      ASSERT_EQ(answers[i].Doubles(0), expected) << "frame " << i;
    }
  }
}

}  // namespace
}  // namespace powderd::test
