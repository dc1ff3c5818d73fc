// Adds up the sums of several detectors or modules, point by point.
#pragma once

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "client/job/feeder.h"
#include "client/job/part_geometries.h"

namespace powderd::job {

struct Points {
  std::span<const uint64_t> places;  // In the scan's selection, in the order of sending.
  formats::FrameSelection selection;
  bool grouped = false;  // Their sums are handed on as they are, for a Grouper.
  bool pooled = false;   // As for a Merger.
};

// Hands `feeder` the rows of `job`, whose geometries are those of all parts together. The panels
// take turns with a batch of points, so the bits do not depend on their speeds, nor does the
// memory.
absl::Status SendParts(PartGeometries& parts, const Job& job, const Points& points, Feeder& feeder);

}  // namespace powderd::job
