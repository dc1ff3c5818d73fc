// Everything about a result but its rows.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "client/formats/frame_values.h"
#include "client/formats/result/grouping.h"
#include "powderd/geometry.h"
#include "powderd/results.h"

namespace powderd::formats {

using Value = std::variant<bool, int64_t, double, std::string, std::vector<int64_t>,
                           std::vector<double>, std::vector<std::string>>;

// Where a motor stood for each line or each column of a map.
struct MapAxis {
  std::string name{};  // That of a metadata field.
  std::string units{};
  std::vector<double> positions{};
};

// A mesh scan, with one row of results for each point.
struct MapShape {
  uint64_t rows = 0;
  uint64_t columns = 0;
  bool snake = false;           // Every second line of the mesh was scanned backwards.
  std::vector<MapAxis> axes{};  // None, or that of the rows and that of the columns.
};

// A part of the radial axis of the first 1-D geometry, which holds a peak.
struct Region {
  std::string name{};  // Fit to be a name in an HDF5 group.
  double low = 0;
  double high = 0;
};

// What is taken off the patterns of one geometry, before it is scaled.
struct BackgroundPattern {
  std::vector<double> intensity{};
  std::vector<double> sigma{};  // Empty without an error model.
};

struct ResultDescription {
  std::vector<client::Geometry> geometries{};  // As in the stream.
  // The quantities to store. They include the intensity, and the stream returns them all.
  std::vector<client::Quantity> outputs{};
  client::FloatType float_type = client::FloatType::kFloat32;  // Of I and I_errors.
  // What each geometry's intensity is: "mean", "clipped mean", "median" or "trimmed mean". Empty
  // if all are the mean.
  std::vector<std::string> averages{};
  // The lists that are stored, which are those of the first geometry. Rows are then not merged.
  std::optional<client::PixelType> pixels{};  // With the type of their values.
  bool peaks = false;
  // The frames have the ids `first_frame` + k * `frame_step`, for k below `frames`.
  uint64_t frames = 0;
  uint64_t first_frame = 0;
  uint64_t frame_step = 1;
  // The length is not known yet, so `frames` is 0 and the file grows with the rows. It is written
  // more slowly, and is no map.
  bool growing = false;
  bool timed = false;  // Rows come with FrameTimes.
  uint32_t merge = 1;
  std::shared_ptr<const Grouping> groups{};  // Takes the place of `merge`. Not if it is growing.
  std::optional<MapShape> map{};             // Has rows() points.
  bool monitor_applied = false;
  std::vector<MetadataField> metadata{};
  // Of a scan of image files: for each row, the place of its first frame's file among the texts of
  // kFileField.
  std::vector<uint64_t> row_images{};
  std::vector<Region> regions{};
  std::vector<BackgroundPattern> background{};  // None, or one for each geometry.
  double background_scale = 1;
  // As in the stream: another than each geometry's own, or none.
  std::optional<client::Dummy> dummy{};
  bool no_dummy = false;
  std::string daemon_version{};
  // Empty if unknown.
  std::string instrument_name{};
  std::string source_name{};
  std::string source_type{};
  std::string source_probe{};
  std::vector<std::pair<std::string, Value>> settings{};  // For `reduction/input`.
  // What else must be as it was for the job to be resumed, by the name that the user is told.
  std::vector<std::pair<std::string, std::string>> stamps{};

  bool merges() const { return merge > 1 || groups != nullptr; }
  // The frame's place among all, by rising id.
  uint64_t PlaceOf(uint64_t id) const { return (id - first_frame) / frame_step; }

  // Where the stream's row `position` is stored, and also the other way round: a map goes line by
  // line, each from left to right.
  uint64_t StoredRow(uint64_t position) const {
    if (!map || !map->snake || position / map->columns % 2 == 0) return position;
    const uint64_t column = position % map->columns;
    return position - column + (map->columns - 1 - column);
  }

  // The rest count the frames row by row, which without `groups` is by rising id too.
  uint64_t RowsFor(uint64_t count) const {
    return groups ? groups->RowsFor(count) : count / merge + (count % merge != 0 ? 1 : 0);
  }
  uint64_t rows() const { return RowsFor(frames); }
  // The frames before a row.
  uint64_t Start(uint64_t row) const {
    if (groups) return groups->Start(row);
    return growing ? row * merge : std::min(row * merge, frames);
  }
  uint64_t FrameId(uint64_t k) const {
    return groups ? groups->ids()[k] : first_frame + k * frame_step;
  }
  // The row whose first frame this is. Without `groups`, it may lie past the end.
  std::optional<uint64_t> RowOf(uint64_t id) const {
    if (groups) return groups->RowOf(id);
    const uint64_t place = PlaceOf(id);
    if (id < first_frame || FrameId(place) != id || place % merge != 0) return std::nullopt;
    return place / merge;
  }
};

}  // namespace powderd::formats
