// The files that `powder integrate` reads, checked against each other.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/geometry_inputs.h"
#include "client/cli/integrate_options.h"
#include "client/io/scan_reader.h"
#include "client/job/pixel_rule.h"
#include "client/job/scan_pixels.h"

namespace powderd::cli {

struct IntegrateInputs {
  std::unique_ptr<io::ScanReader> scan;
  std::unique_ptr<job::ScanPixels> pixels;
  GeometryInputs geometry;  // With the scan's own masks.
  job::PixelRule rule;
  std::vector<double> monitor{};       // For each frame of the whole scan. Empty without one.
  std::vector<std::string> files{};    // All that are read.
  std::vector<std::string> remarks{};  // For stderr, each after "powder: ".
};

// Opens the scan, reads everything else, and refuses what does not fit it. `registered` has the
// geometries that the options name, if they have no PONI.
absl::StatusOr<IntegrateInputs> ReadInputs(const IntegrateOptions& options,
                                           std::span<const client::Geometry> registered = {});

}  // namespace powderd::cli
