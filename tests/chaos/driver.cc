// Streams frames through the C++ client as it is told, and prints all that comes back. driver.py
// describes the arguments, input and output, and workload.py the frames.
#include <powderd/client.h>
#include <zlib.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <mutex>
#include <optional>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "server/main/memory.h"

namespace powderd::client {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kChunks = 97;
constexpr uint64_t kMonitors = 89;
constexpr uint32_t kBins = 24;
constexpr uint32_t kBallastBins = 2048;
constexpr uint64_t kHeldBack = 20;

struct Job {
  uint64_t first = 0;
  uint64_t count = 0;
  uint64_t variant = 0;
  std::string fault;
  uint64_t after = 0;
  bool reconnect = false;
  std::string gate;
};

std::string ReadFile(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

std::string Outcome(const char* word, const absl::Status& status) {
  std::string text = std::string(word) + " " + status.ToString();
  std::ranges::replace(text, '\n', ' ');
  return text;
}

void PrintAnswers(const Results& results) {
  std::ostringstream lines;
  for (size_t i = 0; i < results.rows.size(); ++i) {
    const auto row = results.patterns[0].arrays[0].float64().subspan(i * kBins, kBins);
    lines << "answer " << results.rows[i].frame_id << ' '
          << static_cast<int>(results.rows[i].status) << ' ';
    if (std::ranges::all_of(row, [](double value) { return std::isnan(value); })) {
      lines << "nan\n";
    } else {
      lines << crc32(0, reinterpret_cast<const Bytef*>(row.data()), row.size_bytes()) << '\n';
    }
  }
  std::cout << lines.str() << std::flush;
}

class Driver {
 public:
  Driver(std::string address, std::filesystem::path folder, ClientOptions options)
      : address_(std::move(address)), folder_(std::move(folder)), options_(std::move(options)) {
    for (uint64_t i = 0; i < kChunks; ++i) {
      const std::string chunk = ReadFile(folder_ / (std::to_string(i) + ".chunk"));
      chunks_.push_back(SharedBytes::From({chunk.begin(), chunk.end()}));
    }
  }

  std::string Run(const Job& job) {
    if (job.reconnect) client_.reset();
    if (!client_) {
      auto connected = Client::Connect(address_, options_);
      if (!connected.ok()) return Outcome("refused", connected.status());
      client_ = *std::move(connected);
    }
    const std::string poni = ReadFile(folder_ / "calib.poni") +
                             "Wavelength: " + std::to_string(1'000'000'000 + job.variant) +
                             "e-19\n";
    const auto registered = client_->Register({.text = poni, .bins = kBins, .unit = "2th_deg"});
    if (!registered.ok()) return Outcome("refused", registered.status());
    std::vector<std::string> geometries = {registered->geometry.name};
    if (job.variant % 2 == 1) {
      const auto ballast =
          client_->Register({.text = poni, .bins = kBallastBins, .unit = "2th_deg"});
      if (!ballast.ok()) return Outcome("refused", ballast.status());
      geometries.push_back(ballast->geometry.name);
    }

    std::optional<Stream> stream;
    const auto take = [&](const Results& results) {
      PrintAnswers(results);
      const uint64_t moment = job.first + job.after;
      if (results.rows.front().frame_id <= moment && moment <= results.rows.back().frame_id) {
        if (job.fault == "cancel") stream->Cancel();
        if (job.fault == "slow") std::this_thread::sleep_for(200ms);
      }
      return absl::OkStatus();
    };
    auto opened = client_->OpenStream({.geometries = geometries,
                                       .pixel_type = PixelType::kUint16,
                                       .float_type = FloatType::kFloat64,
                                       .max_bytes_in_flight = size_t{1} << (18 + job.after % 8)},
                                      take);
    if (!opened.ok()) return Outcome("refused", opened.status());
    stream.emplace(*std::move(opened));

    // The library has no deadlines: a caller cancels from another thread.
    const std::jthread deadline([&](const std::stop_token& stop) {
      if (job.fault != "deadline") return;
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait_for(lock, stop, job.after * 100us, [] { return false; });
      stream->Cancel();
    });
    for (uint64_t id = job.first; id < job.first + job.count; ++id) {
      while (id == job.first + job.count - kHeldBack && !exists(folder_ / job.gate)) {
        std::this_thread::sleep_for(5ms);
      }
      if (!Send(*stream, id).ok()) break;
    }
    const absl::Status status = stream->Finish();
    if (absl::IsCancelled(status)) return job.fault == "deadline" ? "deadline" : "cancelled";
    return status.ok() ? "done" : Outcome("failed", status);
  }

 private:
  // In each of the ways that there are.
  absl::Status Send(Stream& stream, uint64_t id) const {
    const Frame frame{.id = id, .monitor = static_cast<double>(1 + id % kMonitors)};
    const SharedBytes& chunk = chunks_[id % kChunks];
    if (id % 3 == 0) return stream.Send(frame, chunk);
    if (id % 3 == 1) return stream.Send(frame, chunk.bytes);
    const Buffer buffer = stream.Allocate(chunk.bytes.size());
    std::ranges::copy(chunk.bytes, buffer.bytes.begin());
    return stream.SendMany({{frame, buffer.Share()}});
  }

  const std::string address_;
  const std::filesystem::path folder_;
  const ClientOptions options_;
  std::vector<SharedBytes> chunks_;
  std::optional<Client> client_;
};

}  // namespace
}  // namespace powderd::client

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) {
    std::cerr << "usage: chaos_driver ADDRESS FOLDER [OUTAGE_SECONDS] < JOBS\n";
    return 2;
  }
  powderd::client::ClientOptions options;
  options.ring_bytes = size_t{4} << 20;  // Small enough to be gone round, and to run full.
  if (argc == 4) options.outage_timeout = std::chrono::seconds(std::stoi(argv[3]));
  powderd::client::Driver driver(argv[1], argv[2], options);
  for (std::string line; std::getline(std::cin, line);) {
    if (line == "heap") {
      std::cout << powderd::server::HeapBytesInUse() << '\n' << std::flush;
      continue;
    }
    powderd::client::Job job;
    std::istringstream(line) >> job.first >> job.count >> job.variant >> job.fault >> job.after >>
        job.reconnect >> job.gate;
    const std::string outcome = driver.Run(job);
    std::cout << "end " << outcome << '\n' << std::flush;
  }
  return 0;
}
