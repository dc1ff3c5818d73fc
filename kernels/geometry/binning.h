// The options of a PoniSource that shape the matrix, checked.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/geometry/build_geometry.h"
#include "kernels/geometry/coordinate.h"
#include "kernels/geometry/poni.h"

namespace powderd {

struct Binning {
  Coordinate radial;
  Coordinate azimuthal;
  Grazing grazing{};
  Split split = Split::kBbox;  // Not kAuto.
  uint32_t bins = 0;
  std::optional<uint32_t> azimuth_bins{};  // Not with sectors.
  // The pattern runs round the ring, so it is built as a cake with one radial bin.
  bool round_the_ring = false;
  // The rest are as the user gave them, but that only a range of angles may fall. An infinite end
  // is automatic.
  std::optional<Range> radial_range{};
  std::optional<Range> azimuth_range{};
  std::vector<double> edges{};
  std::vector<Range> sectors{};
  std::optional<Part> part{};
};

absl::StatusOr<Binning> ReadBinning(const PoniSource& source, const Poni& poni,
                                    const GeometryLimits& limits);

// "the radial range 1 to 2".
std::string DescribeRange(const char* name, const Range& range);

}  // namespace powderd
