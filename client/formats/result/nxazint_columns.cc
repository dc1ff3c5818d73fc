// The tables of a NeXus result file.
#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/formats/printable.h"
#include "client/formats/result/nxazint.h"

namespace powderd::formats {
namespace {

using Content = Column::Content;

constexpr NumberType kStatusType{NumberType::kUnsigned, 1};
constexpr NumberType kIndexType{NumberType::kSigned, 8};
// A fill value must fit a message of 64 KiB in the dataset's header.
constexpr size_t kWidestConstant = 32 << 10;

Column& Add(std::vector<Column>& columns, std::string path, NumberType type, Content content,
            size_t item = 0) {
  return columns.emplace_back(
      Column{.table = {.path = std::move(path), .type = type}, .content = content, .item = item});
}

void AddMetadata(const ResultDescription& description, size_t item, std::vector<Column>& columns) {
  const MetadataField& field = description.metadata[item];
  Column& column =
      Add(columns, "/entry/metadata/" + field.name, kFloat64, Content::kMetadata, item);
  column.units = Printable(field.units);
  // In a growing file, a row that never came has no value.
  const bool constant = field.constant && !description.growing;
  const double value = field.constant.value_or(0);
  if (field.texts.empty()) {
    if (constant) column.constant = value;
    return;
  }
  size_t width = 1;
  column.texts.reserve(field.texts.size() + 1);
  // A file's name need not be UTF-8.
  for (const std::string& text : field.texts) {
    width = std::max(width, column.texts.emplace_back(Printable(text)).size());
  }
  column.texts.emplace_back();
  column.table.text_bytes = width;
  if (constant && column.Text(value).size() <= kWidestConstant) {
    column.constant = column.Text(value);
    column.table.text_bytes = std::max<size_t>(column.Text(value).size(), 1);
  }
}

void AddRegion(const ResultDescription& description, size_t item, std::vector<Column>& columns) {
  for (const auto& [name, part] : kPeakParts) {
    Column& column =
        Add(columns, absl::StrCat("/entry/regions/", description.regions[item].name, "/", name),
            kFloat64, Content::kPeak, item);
    column.part = part;
    if (part == &Peak::centroid || part == &Peak::width) {
      column.units = InNexusWords(AxisOfRegions(description).unit).units;
    }
  }
}

void AddPatterns(const ResultDescription& description, const std::string& entry, size_t item,
                 std::vector<Column>& columns) {
  const client::Geometry& geometry = description.geometries[item];
  Add(columns, entry + "/frames/invalid_pixels", {NumberType::kUnsigned, 8},
      Content::kInvalidPixels, item);
  for (const client::Quantity quantity : description.outputs) {
    const StoredOutput& output = StorageOf(quantity);
    const bool single = output.plotted() && description.float_type == client::FloatType::kFloat32;
    Column& column = Add(columns, absl::StrCat(entry, "/", output.group, "/", output.field),
                         single ? kFloat32 : kFloat64, Content::kPattern, item);
    column.output = &output;
    column.table.row_shape = ShapeOf(geometry);
    if (output.plotted() && !output.counts_pixels) column.units = kIntensityUnits;
  }
}

void AddList(const ResultDescription& description, ListKind kind, std::vector<Column>& columns) {
  const auto add = [&](const char* name, NumberType type, Content content) -> Column& {
    Column& column = Add(columns, absl::StrCat(GroupOf(kind), "/", name), type, content);
    column.list = kind;
    return column;
  };
  add("start", kIndexType, Content::kListStart);
  add("nnz", {NumberType::kUnsigned, 4}, Content::kListLength).length_attribute = "nframes";
  add("found", {NumberType::kUnsigned, 4}, Content::kListFound);
  if (kind == ListKind::kPeaks) {
    add("row", kFloat32, Content::kEntryRow).peak_part = &client::Peak::row;
    add("col", kFloat32, Content::kEntryColumn).peak_part = &client::Peak::column;
    add("intensity", kFloat32, Content::kEntryValue).peak_part = &client::Peak::intensity;
    add("sigma", kFloat32, Content::kEntryValue).peak_part = &client::Peak::sigma;
    return;
  }
  add("row", PlaceType(description), Content::kEntryRow).length_attribute = "npx";
  add("col", PlaceType(description), Content::kEntryColumn);
  add("intensity", NumberTypeOf(*description.pixels), Content::kEntryValue);
}

std::string Translated(const std::string& part) {
  static constexpr std::pair<const char*, const char*> kWords[] = {
      {"2th", "2theta"},          {"deg", "degrees"},     {"A", "angstrom"},
      {"nm^-1", "1/nm"},          {"A^-1", "1/angstrom"}, {"nm^-2", "1/nm^2"},
      {"A^-2", "1/angstrom^2"},   {"None", ""},           {"qip", "q in plane"},
      {"qoop", "q out of plane"}, {"qtot", "q"},          {"chigi", "chi from the surface normal"}};
  for (const auto& [pyfai, nexus] : kWords) {
    if (part == pyfai) return nexus;
  }
  return part;
}

}  // namespace

AxisWords InNexusWords(const std::string& unit) {
  const size_t separator = unit.rfind('_');
  return {Translated(unit.substr(0, separator)),
          separator == std::string::npos ? "" : Translated(unit.substr(separator + 1))};
}

Dimensions ShapeOf(const client::Geometry& geometry) {
  if (geometry.azimuthal) return {geometry.azimuthal->bins, geometry.radial.bins};
  return {geometry.radial.bins};
}

const client::Axis& AxisOfRegions(const ResultDescription& description) {
  for (const client::Geometry& geometry : description.geometries) {
    if (!geometry.azimuthal) return geometry.radial;
  }
  return description.geometries.front().radial;
}

NumberType NumberTypeOf(client::PixelType type) {
  using enum client::PixelType;
  if (type == kFloat32) return formats::kFloat32;
  const bool is_signed = type == kInt8 || type == kInt16 || type == kInt32;
  return {is_signed ? NumberType::kSigned : NumberType::kUnsigned, PixelBytes(type)};
}

NumberType PlaceType(const ResultDescription& description) {
  const client::Shape frames = description.geometries[0].shape;
  return {NumberType::kUnsigned, std::max(frames.rows, frames.columns) > UINT16_MAX ? 4U : 2U};
}

std::vector<ListKind> ListsOf(const ResultDescription& description) {
  std::vector<ListKind> kinds;
  if (description.pixels) kinds.push_back(ListKind::kPixels);
  if (description.peaks) kinds.push_back(ListKind::kPeaks);
  return kinds;
}

std::vector<std::string> EntriesOf(const ResultDescription& description) {
  if (description.geometries.size() == 1) return {"/entry"};
  std::vector<std::string> entries;
  std::map<std::string, int> uses;
  for (const client::Geometry& geometry : description.geometries) {
    std::string name = geometry.azimuthal ? "/entry/azint2d" : "/entry/azint1d";
    if (const int use = ++uses[name]; use > 1) absl::StrAppend(&name, "_", use);
    entries.push_back(name);
  }
  return entries;
}

std::vector<Column> ColumnsOf(const ResultDescription& description) {
  std::vector<Column> columns;
  Add(columns, "/entry/frames/index", kIndexType, Content::kIndex);
  if (description.merges()) {
    Add(columns, "/entry/frames/merged", {NumberType::kUnsigned, 4}, Content::kMerged);
    Add(columns, "/entry/input_frames/index", kIndexType, Content::kInputIndex);
    Add(columns, "/entry/input_frames/row", kIndexType, Content::kInputRow);
    Add(columns, "/entry/input_frames/status", kStatusType, Content::kInputStatus);
  }
  if (description.monitor_applied) Add(columns, "/entry/monitor/data", kFloat64, Content::kMonitor);
  if (description.timed) {
    Add(columns, "/entry/frames/start_time", kFloat64, Content::kStartTime).units = "s";
    Add(columns, "/entry/frames/stop_time", kFloat64, Content::kStopTime).units = "s";
    Add(columns, "/entry/frames/exposure_time", kFloat64, Content::kExposureTime).units = "s";
  }
  for (size_t i = 0; i < description.metadata.size(); ++i) AddMetadata(description, i, columns);
  for (size_t i = 0; i < description.regions.size(); ++i) AddRegion(description, i, columns);
  const std::vector<std::string> entries = EntriesOf(description);
  for (size_t i = 0; i < entries.size(); ++i) AddPatterns(description, entries[i], i, columns);
  for (const ListKind kind : ListsOf(description)) AddList(description, kind, columns);
  Add(columns, "/entry/frames/status", kStatusType, Content::kStatus);
  return columns;
}

}  // namespace powderd::formats
