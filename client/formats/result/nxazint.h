// The structure of a NeXus result file, as docs/results.md describes it.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "client/formats/result/nexus.h"
#include "client/formats/result/output_files.h"
#include "client/formats/result/result_description.h"
#include "client/formats/result/row_batch.h"
#include "client/formats/result/stored_outputs.h"

namespace powderd::formats {

// The status of a row that is not written yet. No finished file has it.
inline constexpr uint8_t kPendingStatus = 255;
// Root attributes: the JobRecord(), and the mark of a growing file that is not finished.
inline constexpr char kJobAttribute[] = "powderd_job";
inline constexpr char kUnfinishedAttribute[] = "powderd_unfinished";
// NXazint allows no other.
inline constexpr char kIntensityUnits[] = "arbitrary units";
// The tables of a region.
inline constexpr std::pair<const char*, double Peak::*> kPeakParts[] = {
    {"area", &Peak::area},
    {"area_errors", &Peak::area_error},
    {"centroid", &Peak::centroid},
    {"width", &Peak::width}};

// A table of a result file, and what goes into it.
struct Column {
  enum class Content : uint8_t {
    kIndex,
    kMerged,
    kMonitor,
    kStartTime,
    kStopTime,
    kExposureTime,
    kInvalidPixels,
    kPattern,
    kMetadata,
    kPeak,
    kStatus,
    // These have a row for each frame of a merged stream.
    kInputIndex,
    kInputRow,
    kInputStatus,
  };

  Table table{};
  Content content = Content::kIndex;
  size_t item = 0;                       // Which geometry, metadata field or region.
  const StoredOutput* output = nullptr;  // Of kPattern.
  double Peak::* part = nullptr;         // Of kPeak.
  std::string units{};
  // Of a table of texts: what a row holds for each of the field's texts, and last for none.
  std::vector<std::string> texts{};
  std::optional<Value> constant{};  // What all rows read as. They are then never written.

  const std::string& Text(double place) const {
    return std::isnan(place) ? texts.back() : texts[static_cast<size_t>(place)];
  }
  bool by_frame() const { return content >= Content::kInputIndex; }
  bool is_status() const { return content == Content::kStatus || content == Content::kInputStatus; }
};

// The group of each geometry's result.
std::vector<std::string> EntriesOf(const ResultDescription& description);
// The last is the status of the rows.
std::vector<Column> ColumnsOf(const ResultDescription& description);

// NeXus's words for the quantity and the unit in a name of pyFAI's, such as "q_nm^-1".
struct AxisWords {
  std::string name{};
  std::string units{};
};
AxisWords InNexusWords(const std::string& unit);
// That of one row of its patterns.
Dimensions ShapeOf(const client::Geometry& geometry);
// The axis that the description's regions lie on.
const client::Axis& AxisOfRegions(const ResultDescription& description);

// Makes a whole result of an empty file, but for the values in its columns.
absl::Status CreateNxAzint(const LockedFile& file, const ResultDescription& description);

}  // namespace powderd::formats
