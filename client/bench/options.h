// What `powder simulate` and `powder bench` are asked to do. docs/benchmark.md explains it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "client/job/options.h"
#include "powderd/client.h"

namespace powderd::bench {

struct SimulateOptions {
  std::string folder;
  std::vector<std::string> scans;  // Empty for all.
  uint64_t frames = 100;
  uint64_t distinct = 100;  // Later frames repeat these.
  uint64_t seed = 0;
  uint32_t spots = 0;
  bool force = false;

  // With an endpoint the frames go there, and `folder`, if any, gets only the PONI and the mask.
  std::string stream;
  double rate = 100;  // Frames a second.
  int stream_version = 2;
  uint64_t series = 1;
};

inline const std::map<std::string, client::ErrorModel> kErrorModels = {
    {"none", client::ErrorModel::kNone},
    {"poisson", client::ErrorModel::kPoisson},
    {"poisson-counts", client::ErrorModel::kPoissonCounts},
    {"azimuthal", client::ErrorModel::kAzimuthal},
    {"hybrid", client::ErrorModel::kHybrid},
};

enum class Measurement : uint8_t {
  kEngine,     // With the link.
  kRing,       // The client, with chunks that lie in the ring.
  kRingCopy,   // The client, with chunks that it has to copy there.
  kClient,     // The client, without a ring.
  kGrpc,       // A server that only copies.
  kLatency,    // One frame at a time, without a ring.
  kUnderLoad,  // The same, while a bulk stream fills the devices.
};

inline const std::map<std::string, Measurement> kMeasurements = {
    {"engine", Measurement::kEngine},
    {"ring", Measurement::kRing},
    {"ring-copy", Measurement::kRingCopy},
    {"client", Measurement::kClient},
    {"grpc", Measurement::kGrpc},
    {"latency", Measurement::kLatency},
    {"under-load", Measurement::kUnderLoad},
};

// Of the job's options, it takes those for a scan, its PONI and masks, spots, and the daemon.
struct BenchOptions : job::Options {
  // The frames are the scan's if one is named, or else these standard ones, or else all of those.
  std::vector<std::string> scans;
  uint32_t simulated_spots = 0;  // In each frame of those.
  uint32_t distinct = 32;

  std::string unit = "q_nm^-1";
  // Each combination of these five is a variant.
  std::vector<uint32_t> bins = {1000};
  std::vector<uint32_t> geometries = {1};            // How many each frame is integrated with.
  std::vector<uint32_t> azimuth_bins = {0};          // 0 for a pattern.
  std::vector<std::string> error_models = {"none"};  // Keys of kErrorModels.
  std::vector<std::string> invalid_pixels = {"on"};  // "on" or "off".

  std::vector<std::string> only;  // Keys of kMeasurements. Empty for the usual ones.
  double rate = 1000;             // Frames a second, where the latency is measured.
  double seconds = 1;
  int repeats = 1;
  bool json = false;
};

}  // namespace powderd::bench
