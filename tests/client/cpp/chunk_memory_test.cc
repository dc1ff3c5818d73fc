// How chunks get into a ring and into messages.
#include <grpcpp/support/byte_buffer.h>
#include <gtest/gtest.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <random>
#include <thread>

#include "client/cpp/stream/copier.h"
#include "client/cpp/transport/ring.h"
#include "client/cpp/transport/wire.h"
#include "kernels/base/extents.h"
#include "powderd/v1/service.pb.h"

namespace powderd::client::internal {
namespace {

std::vector<uint8_t> RandomBytes(std::mt19937_64& random, size_t size) {
  std::vector<uint8_t> bytes(size);
  for (uint8_t& byte : bytes) byte = random();
  return bytes;
}

TEST(ExtentsTest, PartsNeverOverlapAndNoGapIsLost) {
  constexpr size_t kSize = 300;
  std::mt19937 random(1);
  Extents extents(kSize);
  std::string used(kSize, '.');
  std::vector<std::pair<size_t, size_t>> parts;
  for (int i = 0; i < 20'000; ++i) {
    const size_t size = 1 + random() % 40;
    const std::string gap(size, '.');
    if (!parts.empty() && random() % 5 < 2) {
      std::swap(parts[random() % parts.size()], parts.back());
      const auto [offset, length] = parts.back();
      parts.pop_back();
      extents.Return(offset, length);
      used.replace(offset, length, length, '.');
    } else if (const std::optional<size_t> offset =
                   i % 3 == 0 ? extents.TakeLast(size) : extents.Take(size)) {
      if (i % 3 == 0) {
        ASSERT_EQ(*offset, used.rfind(gap));
      }
      ASSERT_EQ(used.substr(*offset, size), gap);
      used.replace(*offset, size, size, 'x');
      parts.emplace_back(*offset, size);
    } else {
      ASSERT_EQ(used.find(gap), std::string::npos);
    }
  }
}

TEST(ExtentsTest, PartsFollowEachOther) {
  Extents extents(100);
  EXPECT_EQ(extents.Take(10), 0);
  EXPECT_EQ(extents.Take(10), 10);
  extents.Return(0, 10);
  EXPECT_EQ(extents.Take(10), 20);
}

TEST(LoanTest, AForkedProcessDoesNotInheritIt) {
  constexpr size_t kSize = 4096;
  void* start = mmap(nullptr, kSize, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(start, MAP_FAILED);
  const Ring ring(Descriptor(eventfd(0, EFD_CLOEXEC)), {static_cast<uint8_t*>(start), kSize}, "");
  const pid_t child = fork();
  if (child == 0) _exit(ring.Lent() ? 1 : 0);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(ring.Lent());
}

std::span<uint8_t> MapShared(size_t size) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return {static_cast<uint8_t*>(start), size};
}

TEST(LoanTest, WhatIsKeptDuringAForkIsNotUsedAgain) {
  const auto memory = std::make_shared<RingMemory>(MapShared(4096));
  const auto place_of_kept = [&](bool forks) {
    const Buffer buffer = memory->Allocate(512, /*from_end=*/true).value();
    EXPECT_TRUE(RingMemory::Keep(buffer));
    if (forks) {
      const pid_t child = fork();
      if (child == 0) _exit(0);
      waitpid(child, nullptr, 0);
    }
    return buffer.bytes.data() - memory->bytes().data();
  };
  EXPECT_EQ(place_of_kept(false), 3584);
  EXPECT_EQ(place_of_kept(true), 3584);
  EXPECT_EQ(place_of_kept(true), 3072);
  EXPECT_FALSE(RingMemory::Keep(memory->Allocate(1).value()));  // A quarter is gone.
}

TEST(LoanTest, BuffersThatOutliveItHoldOnlyTheirOwnPages) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const std::span<uint8_t> bytes = MapShared(16 * page);
  std::ranges::fill(bytes, 1);
  const auto resident_pages = [&] {
    std::vector<uint8_t> pages(16);
    mincore(bytes.data(), bytes.size(), pages.data());
    return std::ranges::count(pages, 1);
  };
  auto ring = std::make_unique<Ring>(Descriptor(), bytes, "");
  const Buffer small = ring->memory().Allocate(page + 1).value();
  Buffer large = ring->memory().Allocate(4 * page, /*from_end=*/true).value();
  ring.reset();
  EXPECT_EQ(resident_pages(), 6);
  large = {};
  EXPECT_EQ(resident_pages(), 2);
  EXPECT_EQ(std::ranges::count(small.bytes, 1), page + 1);
}

TEST(CopierTest, CopiesForSeveralCallersAtOnce) {
  Copier copier(3);
  std::mt19937_64 seeds(2);
  const std::vector<uint8_t> source = RandomBytes(seeds, 9 * Copier::kPartBytes);
  std::vector<std::jthread> callers(2);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&, random = std::mt19937(seeds())]() mutable {
      for (int i = 0; i < 30; ++i) {
        const auto from = std::span(source).subspan(random() % source.size());
        std::vector<uint8_t> to(from.size());
        copier.Copy(from, to.data());
        ASSERT_EQ(std::memcmp(from.data(), to.data(), to.size()), 0);
      }
    });
  }
}

TEST(WireTest, ProtobufReadsEveryFieldAndNoMessagePassesTheLimit) {
  constexpr size_t kLimit = 3000 + kFramingBytes;
  std::mt19937_64 random(3);
  const SharedBytes memory = SharedBytes::From(RandomBytes(random, 20'000));
  const std::span<const uint8_t> ring = memory.bytes.subspan(5000, 10'000);
  const auto number = [&] { return random() % 2 == 0 ? random() % 3 : UINT64_MAX; };
  std::vector<Frame> frames(3000);
  std::vector<SharedBytes> chunks;
  for (Frame& frame : frames) {
    frame = {.id = number(),
             .encoding = static_cast<Encoding>(random() % 7),
             .block_bytes = static_cast<uint32_t>(number()),
             .frames_in_chunk = static_cast<uint32_t>(number()),
             .index_in_chunk = static_cast<uint32_t>(number())};
    if (random() % 2 == 0) frame.monitor = static_cast<double>(random());
    const auto bytes = memory.bytes.subspan(random() % 17'000, std::min(random() % 4000, 3000UL));
    chunks.push_back(chunks.empty() || random() % 2 == 0 ? SharedBytes{memory.owner, bytes}
                                                         : chunks.back());
  }
  size_t next = 0;
  std::map<v1::Chunk::PayloadCase, int> kinds;
  for (const grpc::ByteBuffer& message : EncodeBatch(frames, chunks, ring, kLimit)) {
    ASSERT_LE(message.Length(), kLimit);
    grpc::Slice slice;
    ASSERT_TRUE(message.DumpToSingleSlice(&slice).ok());
    v1::IntegrateRequest request;
    ASSERT_TRUE(request.ParseFromArray(slice.begin(), static_cast<int>(slice.size())));
    std::vector<uint8_t> bytes;
    for (const v1::Chunk& chunk : request.batch().chunks()) {
      const Frame& frame = frames.at(next);
      ++kinds[chunk.payload_case()];
      if (chunk.has_data()) bytes.assign(chunk.data().begin(), chunk.data().end());
      if (chunk.has_ring()) {
        ASSERT_LE(chunk.ring().offset() + chunk.ring().size(), ring.size());
        const auto part = ring.subspan(chunk.ring().offset(), chunk.ring().size());
        bytes.assign(part.begin(), part.end());
      }
      ASSERT_TRUE(std::ranges::equal(bytes, chunks[next++].bytes));
      ASSERT_EQ(chunk.frame_id(), frame.id);
      ASSERT_EQ(chunk.encoding(), static_cast<int>(frame.EncodingOrDefault()) + 1);
      ASSERT_EQ(chunk.has_monitor() ? std::optional(chunk.monitor()) : std::nullopt, frame.monitor);
      ASSERT_EQ(chunk.block_bytes(), frame.block_bytes);
      ASSERT_EQ(std::max(chunk.frames_in_chunk(), 1U), std::max(frame.frames_in_chunk, 1U));
      ASSERT_EQ(chunk.index_in_chunk(), frame.index_in_chunk);
    }
  }
  EXPECT_EQ(next, frames.size());
  EXPECT_EQ(kinds.size(), 3);
}

}  // namespace
}  // namespace powderd::client::internal
