// The flags of `powder integrate`. docs/command-line.md explains them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/security_flags.h"
#include "client/io/result_description.h"
#include "client/io/scan_reader.h"
#include "powderd/client.h"

namespace powderd::cli {

// The value of --mask that stands for the detector's own mask.
inline constexpr char kDetectorMask[] = "detector";
// And the one for the mask that the scan's file or the stream has.
inline constexpr char kScanMask[] = "scan";

// The words for each enum, on the command line and in result files, in the order of its values.
inline constexpr std::array kSplitNames = {"no", "bbox", "full"};
inline constexpr std::array kErrorModelNames = {"none", "poisson", "poisson-counts"};
inline constexpr std::array kPriorityNames = {"live", "bulk"};
inline constexpr std::array kFloatTypeNames = {"float32", "float64"};

// Whose wavelength counts. Without a choice, the two must agree.
enum class WavelengthOf : uint8_t { kBoth, kPoni, kFile };

// An empty string is a flag that was not given.
struct IntegrateOptions {
  io::ScanRequest scan;
  WavelengthOf wavelength = WavelengthOf::kBoth;
  bool as_stored = false;
  std::string output;
  bool force = false;
  bool resume = false;
  std::optional<io::MapShape> map;
  bool sums = false;
  std::string server;  // Addresses, with commas between them.
  client::ClientOptions connection;
  SecurityFlags security;
  std::string devices = "auto";

  // Unless `stream.geometries` names some, the geometry is built from these.
  std::string poni;
  client::PoniSource source;  // Without what comes from files.
  bool with_pattern = false;
  std::vector<std::string> masks;
  bool mask_only = false;
  std::string dark;
  std::string flat;
  std::string absorption;

  client::StreamOptions stream;  // Without the pixel type and the outputs.
  std::string monitor;

  // For kDetectorMask and kScanMask.
  bool Applies(const char* mask) const { return !mask_only || std::ranges::count(masks, mask) > 0; }
};

}  // namespace powderd::cli
