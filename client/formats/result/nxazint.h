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

enum class ListKind : uint8_t { kPixels, kPeaks };

// Those that the result has.
std::vector<ListKind> ListsOf(const ResultDescription& description);
inline std::string GroupOf(ListKind kind) {
  return kind == ListKind::kPixels ? "/entry/pixels" : "/entry/peaks";
}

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
    kListStart,
    kListLength,
    kListFound,
    kStatus,
    // These have a row for each entry of the lists.
    kEntryRow,
    kEntryColumn,
    kEntryValue,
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
  std::optional<ListKind> list{};
  float client::Peak::* peak_part = nullptr;  // Of the entries of peaks.
  // The attribute of the list's group in which ImageD11 looks for this table's length, if any.
  const char* length_attribute = nullptr;
  std::string units{};
  // Of a table of texts: what a row holds for each of the field's texts, and last for none.
  std::vector<std::string> texts{};
  std::optional<Value> constant{};  // What all rows read as. They are then never written.

  const std::string& Text(double place) const {
    return std::isnan(place) ? texts.back() : texts[static_cast<size_t>(place)];
  }
  bool by_entry() const { return content >= Content::kEntryRow && !by_frame(); }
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
NumberType NumberTypeOf(client::PixelType type);
// That of a listed pixel's row and column: ImageD11's uint16, unless frames are too large for it.
NumberType PlaceType(const ResultDescription& description);
// The axis that the description's regions lie on.
const client::Axis& AxisOfRegions(const ResultDescription& description);

// Makes a whole result of an empty file, but for the values in its columns.
absl::Status CreateNxAzint(const LockedFile& file, const ResultDescription& description);

}  // namespace powderd::formats
