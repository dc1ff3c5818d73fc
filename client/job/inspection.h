// What a scan offers, and which of its pixels would be left out. It needs no daemon.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/job/options.h"

namespace powderd::job {

struct OfferedValue {
  std::string name{};    // As one types it.
  std::string source{};  // A dataset's path, "header", "sidecar" or a table.
  std::string units{};
  double low = NAN;  // Of numbers.
  double high = NAN;
  std::vector<std::string> texts{};  // The first few of `text_count` that differ.
  uint64_t text_count = 0;
  uint64_t unknown = 0;   // Frames without a value.
  std::string kept_as{};  // Its name in a result, if it is kept unasked.
  std::string problem{};  // Why it gives no value for each frame. Empty if it does.
};

struct Inspection {
  std::vector<std::string> scans{};  // FILE::DATASET, or the images' folder or pattern.
  uint64_t files = 0;
  uint64_t total_frames = 0;
  uint64_t frames = 0;  // That are selected.
  client::Shape shape{};
  std::string type{};  // "uint16".
  std::vector<uint64_t> mesh{};
  std::vector<OfferedValue> values{};
  uint64_t value_step = 1;  // The values are those of every so many of the selected frames.
  std::vector<std::string> masks{};
  std::string pixel_rule{};            // One line. Empty if the frames would be refused.
  std::vector<std::string> remarks{};  // As for Say. They name the missing frames.
};

// The options need be neither complete nor have a PONI.
absl::StatusOr<Inspection> Inspect(const Options& given);

// Printable lines.
std::string Format(const Inspection& found);

}  // namespace powderd::job
