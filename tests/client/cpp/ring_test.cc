// The library's use of rings, against servers in this process whose device does as it is told.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "powderd/client.h"
#include "server/rpc/rpc_server.h"
#include "tests/client/cpp/collector.h"
#include "tests/server/fake_device.h"

namespace powderd::client {
namespace {

namespace fs = std::filesystem;
using server::ByteOf;
using server::Eventually;

constexpr size_t kMib = 1 << 20;
constexpr size_t kChunkBytes = 5000;
constexpr uint32_t kManyBins = 1 << 14;  // Even a lone frame's results come by ring.

DeviceTraits NamedTraits(const std::string& name) {
  DeviceTraits traits = server::FakeTraits(1, 16);
  traits.name = name;
  return traits;
}

// Each of its results is the first byte of the chunk.
struct Node {
  explicit Node(const std::string& listen, const server::RpcOptions& options = {},
                const std::string& device_name = "cpu")
      : rig({NamedTraits(device_name)}),
        rpc(server::RpcServer::Start(*rig.engine, {server::ParseAddress(listen).value()}, options)
                .value()),
        address(rpc->addresses()[0].ToString()) {
    device().on_run = [this](std::span<const Chunk> chunks) {
      for (const Chunk& chunk : chunks) ++(chunk.pinned ? by_ring : by_message);
      return absl::OkStatus();
    };
  }

  server::FakeDevice& device() const { return *rig.devices[0]; }
  uint64_t ring_bytes() const { return rig.engine->stats().ring_bytes; }

  std::atomic<size_t> by_ring = 0;
  std::atomic<size_t> by_message = 0;
  server::Rig rig;
  std::unique_ptr<server::RpcServer> rpc;
  std::string address;
};

class RingTest : public ::testing::Test {
 protected:
  RingTest() { EXPECT_NE(mkdtemp(folder_.data()), nullptr); }
  ~RingTest() override { fs::remove_all(folder_); }

  std::string Socket() const { return "unix:" + folder_ + "/socket"; }

  void Connect(const std::string& addresses, size_t ring_bytes = kMib, uint32_t bins = 1) {
    client_ =
        Client::Connect(addresses, {.ping_timeout = kPatience, .ring_bytes = ring_bytes}).value();
    const MatrixSource one_pixel{
        .shape = {1, 1}, .bins = bins, .column_starts = {0, 1}, .bin_indices = {0}, .weights = {1}};
    bins_ = bins;
    geometry_ = client_->RegisterMatrix(one_pixel).value().geometry.name;
  }

  Stream Open(Collector& got) const {
    return client_
        ->OpenStream({.geometries = {geometry_}, .pixel_type = PixelType::kUint8}, got.Handler())
        .value();
  }

  // Frames `first` and on, in one buffer of the stream's.
  static void SendRun(Stream& stream, uint64_t first, size_t frames) {
    const Buffer buffer = stream.Allocate(frames * kChunkBytes);
    std::vector<FrameChunk> run;
    for (size_t i = 0; i < frames; ++i) {
      buffer.bytes[i * kChunkBytes] = ByteOf(first + i);
      run.push_back({{.id = first + i, .encoding = Encoding::kRaw},
                     buffer.Share(i * kChunkBytes, kChunkBytes)});
    }
    ASSERT_TRUE(stream.SendMany(std::move(run)).ok());
  }

  void ExpectAnswers(Stream& stream, Collector& got, size_t frames) const {
    ASSERT_EQ(stream.Finish(), absl::OkStatus());
    ASSERT_EQ(got.rows.size(), frames);
    for (uint64_t id = 0; id < frames; ++id) {
      ASSERT_EQ(got.rows[id].frame_id, id);
      const auto row = std::span(got.Of(Quantity::kIntensity)).subspan(id * bins_, bins_);
      ASSERT_EQ(std::ranges::count(row, ByteOf(id)), bins_);
    }
  }

  // Whether a stream of a few frames, which must be answered, had a ring.
  bool RunUsesRing() const {
    Collector got;
    Stream stream = Open(got);
    SendRun(stream, 0, 10);
    ExpectAnswers(stream, got, 10);
    return stream.uses_ring();
  }

  std::string folder_ = "/tmp/powderd-ring-XXXXXX";
  std::optional<Client> client_;
  std::string geometry_;
  uint32_t bins_ = 0;
  Collector got_;
};

TEST_F(RingTest, EveryWayOfSendingUsesOneRingThatGoesWithTheClient) {
  const Node node(Socket());
  Connect(Socket());
  EXPECT_TRUE(client_->uses_ring());
  EXPECT_EQ(node.ring_bytes(), kMib);  // Since the registration.
  Buffer kept;
  {
    Stream stream = Open(got_);
    kept = stream.Allocate(100);
    SendRun(stream, 0, 20);
    ASSERT_TRUE(stream.Send({.id = 20}, std::vector<uint8_t>(kChunkBytes, 20)).ok());
    for (uint8_t id = 21; id < 40; ++id) {
      ASSERT_TRUE(stream.Send({.id = id}, SharedBytes::From(std::vector<uint8_t>(id, id))).ok());
    }
    EXPECT_TRUE(RunUsesRing());
    ExpectAnswers(stream, got_, 40);
  }
  EXPECT_EQ(node.by_ring, 50);
  EXPECT_EQ(node.by_message, 0);
  std::ranges::fill(kept.bytes, 1);
  client_.reset();
  EXPECT_TRUE(Eventually([&] { return node.ring_bytes() == 0; }));
  EXPECT_EQ(std::ranges::count(kept.bytes, 1), 100);
}

TEST_F(RingTest, ResultsThatAreKeptNeverChangeAndLeaveRoomForChunks) {
  const Node node(Socket());
  Connect(Socket(), kMib, kManyBins);
  std::vector<Results> kept;
  std::atomic<size_t> answered = 0;
  const auto keep = [&](Results results) {
    kept.push_back(std::move(results));
    ++answered;
    return absl::OkStatus();
  };
  {
    Stream stream =
        client_->OpenStream({.geometries = {geometry_}, .pixel_type = PixelType::kUint8}, keep)
            .value();
    for (size_t id = 0; id < 40; ++id) {  // The ring holds the results of 16.
      SendRun(stream, id, 1);
      ASSERT_TRUE(Eventually([&] { return answered > id; }));
    }
    ASSERT_TRUE(stream.Send({.id = 40}, std::vector<uint8_t>(kMib / 2, ByteOf(40))).ok());
    ASSERT_TRUE(stream.Finish().ok());
  }
  EXPECT_EQ(node.by_ring, 41);
  client_.reset();
  EXPECT_TRUE(Eventually([&] { return node.ring_bytes() == 0; }));
  for (size_t id = 0; id <= 40; ++id) {
    EXPECT_EQ(std::ranges::count(kept.at(id).patterns[0].arrays[0].float32(), ByteOf(id)),
              kManyBins);
  }
}

TEST_F(RingTest, OnlyTheRingOfAGpuIsMappedAtOnce) {
  for (const auto& [device, resident_kib] : {std::pair{"cpu", 0}, std::pair{"cuda:0", 1024}}) {
    const Node node(Socket(), {}, device);
    Connect(Socket());
    const Buffer whole = Open(got_).Allocate(kMib);
    const std::string start = absl::StrCat(absl::Hex(whole.bytes.data()), "-");
    std::ifstream maps("/proc/self/smaps");
    std::string word;
    while (maps >> word && !word.starts_with(start)) continue;
    while (maps >> word && word != "Rss:") continue;
    int kib = -1;
    maps >> kib;
    EXPECT_EQ(kib, resident_kib) << device;
  }
}

TEST_F(RingTest, AFullRingHoldsUpNoOneAndIsUsedAgain) {
  const Node node(Socket());
  Connect(Socket());
  Stream stream = Open(got_);
  Buffer hoard = stream.Allocate(kMib);
  SendRun(stream, 0, 10);
  ASSERT_TRUE(got_.AwaitRows(10));
  EXPECT_EQ(node.by_message, 10);
  hoard = {};
  for (size_t first = 10; first < 1010; first += 100) {  // Five times its size.
    SendRun(stream, first, 100);
    ASSERT_TRUE(got_.AwaitRows(first + 100));
  }
  ExpectAnswers(stream, got_, 1010);
  EXPECT_EQ(node.by_ring, 1000);
}

TEST_F(RingTest, ChunksWaitForTheRoomOfEarlierOnesUnlessTheStreamIsCancelled) {
  const Node node(Socket());
  Connect(Socket());
  const auto chunk = SharedBytes::From(std::vector<uint8_t>(kMib / 3 * 2, 1));
  for (const bool cancel : {false, true}) {
    node.device().run_gate.Close();
    Collector got;
    Stream stream = Open(got);
    ASSERT_TRUE(stream.Send({}, chunk).ok());
    ASSERT_TRUE(Eventually([&] { return node.device().run_gate.waiting() == 1; }));
    ASSERT_TRUE(stream.Send({}, chunk).ok());
    std::this_thread::sleep_for(std::chrono::milliseconds(50));  // For it to be sent, if it were.
    if (cancel) {
      stream.Cancel();
      EXPECT_TRUE(absl::IsCancelled(stream.Finish()));
    }
    node.device().run_gate.Open();
    if (cancel) break;
    EXPECT_TRUE(stream.Finish().ok());
    EXPECT_EQ(node.by_ring, 2);
  }
}

TEST_F(RingTest, LargeResultsComeThroughTheRingOrBesideIt) {
  const Node node(Socket());
  Connect(Socket(), kMib, kManyBins);
  Stream stream = Open(got_);
  size_t frames = 0;
  for (const size_t run : {1, 3, 100, 1, 12, 40}) {  // The ring holds the results of 15.
    SendRun(stream, frames, run);
    ASSERT_TRUE(got_.AwaitRows(frames += run));
  }
  SendRun(stream, frames++, 1);
  ASSERT_TRUE(got_.AwaitRows(frames));
  ExpectAnswers(stream, got_, frames);
  const Buffer whole = stream.Allocate(kMib);  // No room is still taken.
  const std::span values(reinterpret_cast<const float*>(whole.bytes.data()), kMib / sizeof(float));
  EXPECT_EQ(std::ranges::count(values, ByteOf(frames - 1)), kManyBins);
}

TEST_F(RingTest, TheRoomOfACancelledBatchIsNotUsedAgainAndAWornRingIsReplaced) {
  const Node node(Socket());
  Connect(Socket(), kMib, kManyBins);
  const auto cancel = [&] {
    node.device().run_gate.Close();
    Stream stream = Open(got_);
    SendRun(stream, 0, 1);
    ASSERT_TRUE(Eventually([&] { return node.device().run_gate.waiting() == 1; }));
    stream.Cancel();
    EXPECT_TRUE(absl::IsCancelled(stream.Finish()));
    node.device().run_gate.Open();
    ASSERT_TRUE(Eventually([&] { return node.rig.engine->Report().held_input_bytes == 0; }));
  };
  cancel();
  {
    Stream stream = Open(got_);
    const size_t before = node.by_ring;
    ASSERT_TRUE(
        stream.Send({.encoding = Encoding::kRaw}, stream.Allocate(kMib - kChunkBytes * 2).Share())
            .ok());
    ASSERT_TRUE(stream.Finish().ok());
    EXPECT_EQ(node.by_ring, before);
  }
  EXPECT_EQ(node.ring_bytes(), kMib);
  std::optional<Stream> on_first_ring = Open(got_);
  for (int i = 0; i < 4; ++i) cancel();
  EXPECT_TRUE(RunUsesRing());
  EXPECT_EQ(node.ring_bytes(), 2 * kMib);
  on_first_ring.reset();
  EXPECT_TRUE(Eventually([&] { return node.ring_bytes() == kMib; }));
}

TEST_F(RingTest, RunsOfSeveralThreadsStayTogether) {
  const Node node(Socket());
  Connect(Socket());
  Stream stream = client_
                      ->OpenStream({.geometries = {geometry_},
                                    .pixel_type = PixelType::kUint8,
                                    .max_bytes_in_flight = 7 * kChunkBytes},
                                   got_.Handler())
                      .value();
  std::atomic<uint64_t> next = 0;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 20; ++i) SendRun(stream, next.fetch_add(10), 10);
    });
  }
  threads.clear();
  ASSERT_TRUE(stream.Finish().ok());
  ASSERT_EQ(got_.rows.size(), 800);
  for (size_t i = 0; i < 800; ++i) {
    ASSERT_EQ(got_.rows[i].frame_id % 10, i % 10);
    ASSERT_EQ(got_.Of(Quantity::kIntensity)[i], ByteOf(got_.rows[i].frame_id));
  }
}

TEST_F(RingTest, FramesOfOneChunkShareItsBytes) {
  for (const std::string& listen : {Socket(), std::string("127.0.0.1:0")}) {
    const Node node(listen);
    std::vector<const uint8_t*> places;
    node.device().on_run = [&](std::span<const Chunk> chunks) {
      for (const Chunk& chunk : chunks) {
        EXPECT_EQ(chunk.size(), 3 * kMib);
        EXPECT_EQ(chunk.encoding, powderd::Encoding::kBitshuffle);
        EXPECT_EQ(chunk.block_bytes, 64);
        EXPECT_EQ(chunk.frames_in_chunk, 50);
        EXPECT_EQ(chunk.index_in_chunk, places.size());
        places.push_back(chunk.pieces[0].data());
      }
      return absl::OkStatus();
    };
    Connect(node.address, 4 * kMib);
    Collector got;
    Stream stream = Open(got);
    const SharedBytes chunk = SharedBytes::From(std::vector<uint8_t>(3 * kMib));
    std::vector<FrameChunk> run;
    for (uint32_t i = 0; i < 40; ++i) {
      run.push_back({{.encoding = Encoding::kBitshuffle,
                      .block_bytes = 64,
                      .frames_in_chunk = 50,
                      .index_in_chunk = i},
                     chunk});
    }
    ASSERT_TRUE(stream.SendMany(std::move(run)).ok());
    ASSERT_TRUE(stream.Finish().ok());
    ASSERT_EQ(places.size(), 40);
    EXPECT_THAT(places, ::testing::Each(places[0]));
  }
}

TEST_F(RingTest, DoesWithLessOrWithout) {
  server::RpcOptions options;
  options.max_ring_bytes = 96 * kMib;
  const Node node(Socket(), options);
  Connect(Socket(), 0);
  EXPECT_FALSE(RunUsesRing() || client_->uses_ring());
  std::vector<Client> holders;
  for (const size_t lent : {64 * kMib, 96 * kMib}) {
    Connect(Socket(), 64 * kMib);
    EXPECT_TRUE(RunUsesRing());
    EXPECT_EQ(node.ring_bytes(), lent);
    holders.push_back(*client_);
  }
  Connect(Socket());
  EXPECT_FALSE(RunUsesRing());
  holders.clear();
  ASSERT_TRUE(Eventually([&] { return node.ring_bytes() == 0; }));
  EXPECT_TRUE(RunUsesRing());

  fs::remove(folder_ + "/socket.ring");  // As in a container that has only the one socket.
  Connect(Socket());
  EXPECT_FALSE(RunUsesRing());
}

TEST_F(RingTest, ChunksInTheRingOfALostNodeGoToTheNext) {
  std::optional<Node> node(Socket());
  node->device().run_gate.Close();
  Connect(Socket());
  Stream stream = Open(got_);
  SendRun(stream, 0, 100);
  const Buffer early = stream.Allocate(kChunkBytes);
  early.bytes[0] = ByteOf(100);
  ASSERT_TRUE(Eventually([&] { return node->device().run_gate.waiting() == 1; }));
  node.emplace(Socket());  // A restart.
  ASSERT_TRUE(stream.Send({.id = 100, .encoding = Encoding::kRaw}, early.Share()).ok());
  ASSERT_TRUE(got_.AwaitRows(101));
  EXPECT_EQ(node->by_ring, 101);

  node->device().run_gate.Close();
  SendRun(stream, 101, 100);
  ASSERT_TRUE(Eventually([&] { return node->device().run_gate.waiting() == 1; }));
  server::RpcOptions frugal;
  frugal.max_ring_bytes = 0;
  node.emplace(Socket(), frugal);
  ExpectAnswers(stream, got_, 201);
  EXPECT_EQ(node->by_message, 100);
  EXPECT_FALSE(stream.uses_ring());
}

TEST_F(RingTest, ARemoteNodeGetsTheBytesOfALocalRing) {
  const Node local(Socket());
  const Node remote("127.0.0.1:0");
  Connect(remote.address + "," + Socket());
  Stream stream = Open(got_);
  size_t frames = 0;
  ASSERT_TRUE(Eventually([&] {
    const bool in_ring = stream.uses_ring();
    const size_t before = remote.by_message;
    SendRun(stream, frames, 5);
    return got_.AwaitRows(frames += 5) && in_ring && local.by_ring > 0 &&
           remote.by_message > before;
  }));
  ExpectAnswers(stream, got_, frames);
}

TEST_F(RingTest, MemoryStaysPinnedAndChargedUntilTheDeviceIsDone) {
  struct Witness final : Pin {
    Witness(std::span<uint8_t> memory, std::atomic<std::thread::id>& unpinner)
        : memory(memory), unpinner(unpinner) {}
    ~Witness() override {
      memory.back() = 1;  // It is still mapped.
      unpinner = std::this_thread::get_id();
    }
    std::span<uint8_t> memory;
    std::atomic<std::thread::id>& unpinner;
  };
  std::atomic<std::thread::id> unpinner;
  std::atomic<std::thread::id> worker;
  const Node node(Socket());
  node.device().on_pin = [](auto) { return absl::ResourceExhaustedError("no pinned memory"); };
  Connect(Socket());
  EXPECT_FALSE(RunUsesRing());
  EXPECT_EQ(node.ring_bytes(), 0);

  node.device().on_pin = [&](std::span<uint8_t> memory) {
    return std::make_unique<Witness>(memory, unpinner);
  };
  node.device().on_run = [&](std::span<const Chunk> chunks) {
    EXPECT_EQ(unpinner.load(), std::thread::id());
    EXPECT_EQ(chunks[0].pieces[0][0], 7);
    worker = std::this_thread::get_id();
    return absl::OkStatus();
  };
  node.device().run_gate.Close();
  {
    Stream stream = Open(got_);
    ASSERT_TRUE(stream.Send({}, std::vector<uint8_t>(kMib, 7)).ok());
    ASSERT_TRUE(Eventually([&] { return node.device().run_gate.waiting() == 1; }));
    EXPECT_GE(node.rig.engine->Report().held_input_bytes, kMib);
  }
  client_.reset();
  ASSERT_TRUE(Eventually([&] { return node.rig.engine->Report().open_streams == 0; }));
  EXPECT_EQ(node.ring_bytes(), kMib);
  node.device().run_gate.Open();
  ASSERT_TRUE(Eventually([&] { return node.ring_bytes() == 0; }));
  EXPECT_NE(unpinner.load(), std::thread::id());
  EXPECT_NE(unpinner.load(), worker.load());
}

}  // namespace
}  // namespace powderd::client
