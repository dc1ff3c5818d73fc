// The frames that a benchmark sends over and over.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/bench/simulator.h"
#include "client/formats/scan/scan_reader.h"
#include "powderd/stream.h"

namespace powderd::bench {

struct WorkloadFrame {
  client::Frame frame;  // Its id is its number in the scan.
  client::SharedBytes chunk;
};

struct Workload {
  std::string name;
  client::PixelType pixel_type = client::PixelType::kUint16;
  std::vector<WorkloadFrame> frames;  // At least one.

  // The frame at a place in the endless repetition of `frames`.
  const WorkloadFrame& Cycle(uint64_t place) const { return frames[place % frames.size()]; }
  // The mean size of a chunk, or of a frame's share of one.
  double BytesPerFrame() const;
  // Whole repetitions of the frames, at least one, copied back to back into about `bytes` from
  // `allocate`.
  std::vector<WorkloadFrame> Repeat(size_t bytes,
                                    absl::FunctionRef<client::Buffer(size_t)> allocate) const;
};

Workload SimulateWorkload(const Simulator& simulator, const StandardScan& scan, size_t frames);

// Takes up to `frames` frames, spread evenly over the scan. Those that were never stored or cannot
// be read are left out, with a warning on stderr.
absl::StatusOr<Workload> ReadWorkload(formats::ScanReader& scan, size_t frames);

}  // namespace powderd::bench
