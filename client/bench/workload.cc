#include "client/bench/workload.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/job/terminal.h"

namespace powderd::bench {

double Workload::BytesPerFrame() const {
  uint64_t bytes = 0;
  for (const WorkloadFrame& frame : frames) {
    bytes += frame.chunk.bytes.size() / frame.frame.frames_in_chunk;
  }
  return static_cast<double>(bytes) / static_cast<double>(frames.size());
}

std::vector<WorkloadFrame> Workload::Repeat(
    size_t bytes, absl::FunctionRef<client::Buffer(size_t)> allocate) const {
  constexpr size_t kMostFrames = 1 << 14;
  size_t once = 1;
  for (const WorkloadFrame& frame : frames) once += frame.chunk.bytes.size();
  const size_t copies = std::max<size_t>(std::min(bytes / once, kMostFrames / frames.size()), 1);
  const client::Buffer buffer = allocate(copies * once);
  std::vector<WorkloadFrame> placed;
  for (size_t offset = 0; placed.size() < copies * frames.size();) {
    const auto& [frame, chunk] = Cycle(placed.size());
    std::ranges::copy(chunk.bytes, buffer.bytes.subspan(offset).begin());
    placed.push_back({frame, buffer.Share(offset, chunk.bytes.size())});
    offset += chunk.bytes.size();
  }
  return placed;
}

Workload SimulateWorkload(const Simulator& simulator, const StandardScan& scan, size_t frames) {
  Workload workload{.name = scan.name, .pixel_type = scan.pixel_type, .frames = {}};
  for (client::SharedBytes& chunk : simulator.Frames(scan, /*seed=*/0, /*first=*/0, frames)) {
    workload.frames.push_back({{.id = workload.frames.size()}, std::move(chunk)});
  }
  return workload;
}

absl::StatusOr<Workload> ReadWorkload(formats::ScanReader& scan, size_t frames) {
  Workload workload{.name = std::filesystem::path(scan.location().file).filename().string(),
                    .pixel_type = scan.pixel_type(),
                    .frames = {}};
  const uint64_t count = std::min<uint64_t>(frames, scan.frames());
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t number = i * (scan.frames() / count) + i * (scan.frames() % count) / count;
    formats::StoredFrame frame = scan.Read(number);
    if (frame.status != client::FrameStatus::kGood) {
      Warn("left out of the benchmark: ", frame.problem);
      continue;
    }
    workload.frames.push_back({{.id = number,
                                .encoding = frame.encoding,
                                .block_bytes = frame.block_bytes,
                                .frames_in_chunk = frame.frames_in_chunk,
                                .index_in_chunk = frame.index_in_chunk},
                               std::move(frame.chunk)});
  }
  if (workload.frames.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(scan.location().ToString(), ": found no frame that can be read"));
  }
  if (workload.frames.front().frame.encoding == client::Encoding::kRaw) {
    Note(workload.name, " goes as plain pixels. The time to read and decode it is not measured");
  }
  return workload;
}

}  // namespace powderd::bench
