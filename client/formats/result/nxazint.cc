#include "client/formats/result/nxazint.h"

#include <algorithm>
#include <limits>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "client/formats/printable.h"
#include "client/formats/result/job_record.h"
#include "client/formats/result/structure_edit.h"
#include "client/formats/result/text_axis.h"
#include "kernels/base/status_macros.h"
#include "kernels/base/version.h"
#include "kernels/geometry/units.h"

namespace powderd::formats {
namespace {

using client::Quantity;
using Content = Column::Content;
using Texts = std::vector<std::string>;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr std::string_view kTop = "/entry";
constexpr int64_t kFormatVersion = 1;
constexpr size_t kRowsInChunk = 1 << 10;
constexpr size_t kEntriesInChunk = 1 << 15;
constexpr double kKevAngstrom = 12.398419843320026;  // hc.

Texts AxesOf(const MapShape& map) {
  return map.axes.empty() ? Texts{".", "."} : Texts{"row_axis", "column_axis"};
}

std::string OrUnknown(const std::string& name) { return name.empty() ? "unknown" : name; }

bool Measures(const client::Axis& axis, AxisSpace space) {
  const absl::StatusOr<AxisUnit> unit = FindUnit(axis.unit);
  return unit.ok() && unit->space == space;
}

// NXazint knows only q and 2theta, and chi. Null for any other axis.
const char* DefinitionOf(const client::Geometry& geometry) {
  const client::Axis& radial = geometry.radial;
  if (!Measures(radial, AxisSpace::kQ) && !Measures(radial, AxisSpace::kTwoTheta)) return nullptr;
  if (!geometry.azimuthal) return "NXazint1d";
  return Measures(*geometry.azimuthal, AxisSpace::kChi) ? "NXazint2d" : nullptr;
}

class Structure {
 public:
  Structure(NexusBuilder& file, const ResultDescription& description)
      : file_(file), description_(description), entries_(EntriesOf(description)) {}

  void Add() {
    file_.AddAttribute("/", "NX_class", "NXroot");
    file_.AddAttribute("/", "default", "entry");
    file_.AddAttribute("/", "creator", "powderd");
    file_.AddAttribute("/", "creator_version", Version());
    file_.AddAttribute("/", "powderd_format_version", kFormatVersion);
    file_.AddAttribute("/", kJobAttribute, JobRecord(description_));
    if (description_.growing) file_.AddAttribute("/", kUnfinishedAttribute, true);
    file_.AddGroup("/entry", "NXentry", /*ordered=*/description_.map && entries_.size() == 1);
    file_.AddGroup("/entry/frames", "NXcollection");
    if (description_.merges()) file_.AddGroup("/entry/input_frames", "NXcollection");
    if (description_.monitor_applied) file_.AddGroup("/entry/monitor", "NXmonitor");
    for (size_t g = 0; g < entries_.size(); ++g) AddEntry(g);
    const std::vector<Column> columns = ColumnsOf(description_);
    // Users choose the names in these two groups, so neither has one of ours.
    if (!description_.metadata.empty()) {
      file_.AddGroup("/entry/metadata", "NXcollection", /*ordered=*/true);
    }
    if (!description_.regions.empty()) AddRegions();
    for (const ListKind kind : ListsOf(description_)) AddList(kind);

    // The status comes early in the file. There a limit on the file's size still lets it be
    // written, and it is the last table to get longer.
    AddColumn(columns.back());
    std::for_each(columns.begin(), columns.end() - 1, [this](const Column& c) { AddColumn(c); });
    if (entries_.size() > 1) LinkSubentries(columns);
  }

 private:
  void AddEntry(size_t g) {
    const std::string& entry = entries_[g];
    const client::Geometry& geometry = description_.geometries[g];
    if (entry != "/entry") {
      file_.AddGroup(entry, "NXsubentry", /*ordered=*/description_.map.has_value());
      file_.AddGroup(entry + "/frames", "NXcollection");
    }
    file_.AddAttribute(entry, "default", "data");
    if (const char* name = DefinitionOf(geometry)) file_.AddField(entry + "/definition", name);
    file_.AddField(entry + "/solid_angle_applied", geometry.provenance.solid_angle_applied);
    file_.AddField(entry + "/polarization_applied", geometry.provenance.polarization_applied);
    file_.AddField(entry + "/normalization_applied", true);
    file_.AddField(entry + "/monitor_applied", description_.monitor_applied);
    AddInstrument(entry + "/instrument", geometry.provenance);
    AddReduction(entry + "/reduction", geometry);
    if (!description_.averages.empty()) {
      file_.AddField(entry + "/reduction/average", description_.averages[g]);
    }
    // GSAS-II reads the last NXdata and NXparameters that it finds. So the map comes before the
    // data, and what else we add is an NXcollection.
    if (description_.map) file_.AddGroup(entry + "/map", "NXprocess");
    AddPatterns(entry + "/data", geometry, {"."});
    AddAxis(entry + "/data/radial_axis", geometry.radial);
    if (geometry.azimuthal) AddRows(entry + "/data", *geometry.azimuthal);
    std::set<std::string> groups = {"data"};
    for (const Quantity quantity : description_.outputs) {
      const char* group = StorageOf(quantity).group;
      if (groups.insert(group).second) file_.AddGroup(entry + "/" + group, "NXcollection");
    }
    if (description_.map) AddMap(entry, geometry, *description_.map);
    if (!description_.background.empty()) {
      AddBackground(entry + "/background", description_.background[g], ShapeOf(geometry));
    }
  }

  void AddBackground(const std::string& group, const BackgroundPattern& pattern,
                     const Dimensions& shape) {
    file_.AddGroup(group, "NXcollection");
    file_.AddArray(group + "/I", pattern.intensity, shape);
    if (!pattern.sigma.empty()) file_.AddArray(group + "/I_errors", pattern.sigma, shape);
    file_.AddField(group + "/scale", description_.background_scale);
  }

  void AddRegions() {
    const std::string& unit = AxisOfRegions(description_).unit;
    const std::string map = entries_[0] + "/map";
    file_.AddGroup("/entry/regions", "NXcollection", /*ordered=*/true);
    if (description_.map) file_.AddGroup(map + "/regions", "NXcollection", /*ordered=*/true);
    for (const Region& region : description_.regions) {
      const std::string group = "/entry/regions/" + region.name;
      file_.AddGroup(group, "NXcollection");
      file_.AddAttribute(group, "low", region.low);
      file_.AddAttribute(group, "high", region.high);
      file_.AddAttribute(group, "units", InNexusWords(unit).units);
      file_.AddAttribute(group, "pyfai_unit", unit);
      if (!description_.map) continue;
      const std::string images = absl::StrCat(map, "/regions/", region.name);
      const Texts axes = AxesOf(*description_.map);
      AddData(images, "area", "image", axes);
      file_.AddAttribute(images, "auxiliary_signals", Texts{"centroid", "width"});
      for (const std::string& axis : axes) {
        if (axis == ".") continue;
        file_.AddLink(absl::StrCat(images, "/", axis), absl::StrCat(map, "/data/", axis));
      }
    }
  }

  // With the attributes that ImageD11 reads.
  void AddList(ListKind kind) {
    const std::string group = GroupOf(kind);
    const client::Shape frames = description_.geometries[0].shape;
    file_.AddGroup(group, "NXcollection");
    file_.AddAttribute(group, "shape0", int64_t{frames.rows});
    file_.AddAttribute(group, "shape1", int64_t{frames.columns});
    if (kind == ListKind::kPixels) {
      file_.AddAttribute(group, "itype", PlaceType(description_).ToString());
    }
  }

  // The definitions give `data` one axis of frames, so the cube is a second view of its values.
  void AddMap(const std::string& entry, const client::Geometry& geometry, const MapShape& map) {
    file_.AddAttribute(entry + "/map", "default", "data");
    const Texts axes = AxesOf(map);
    AddPatterns(entry + "/map/data", geometry, axes);
    for (size_t i = 0; i < map.axes.size(); ++i) {
      const MapAxis& axis = map.axes[i];
      const std::string path = absl::StrCat(entry, "/map/data/", axes[i]);
      file_.AddArray(path, axis.positions, {i == 0 ? map.rows : map.columns});
      file_.AddAttribute(path, "long_name", Printable(axis.name));
      if (!axis.units.empty()) file_.AddAttribute(path, "units", Printable(axis.units));
    }
    file_.AddLink(entry + "/map/data/radial_axis", entry + "/data/radial_axis");
    if (geometry.azimuthal) {
      file_.AddLink(entry + "/map/data/azimuthal_axis", entry + "/data/azimuthal_axis");
    }
  }

  void AddColumn(const Column& column) {
    const Table& table = column.table;
    const bool status = column.is_status();
    if (column.constant) {
      file_.AddConstantTable(table, description_.rows(), *column.constant);
    } else if (column.by_entry()) {
      file_.AddGrowingTable(table, 0, kEntriesInChunk);
    } else if (description_.growing) {
      const bool real = table.type.kind == NumberType::kFloat;
      const double missing = static_cast<double>(client::FrameStatus::kMissing);
      file_.AddGrowingTable(table, status ? missing : real ? kNan : 0, kRowsInChunk);
    } else {
      std::optional<double> fill;
      if (status || column.list) fill = status ? kPendingStatus : 0;
      file_.AddFixedTable(table, column.by_frame() ? description_.frames : description_.rows(),
                          fill);
    }
    if (column.length_attribute != nullptr) {
      file_.AddAttribute(GroupOf(*column.list), column.length_attribute,
                         static_cast<int64_t>(column.by_entry() ? 0 : description_.rows()));
    }
    const bool plotted = column.output != nullptr && column.output->plotted();
    Texts paths = {table.path};
    if (const auto& map = description_.map; map && (plotted || column.content == Content::kPeak)) {
      const std::string& entry = entries_[plotted ? column.item : 0];
      const size_t start = plotted ? entry.size() : kTop.size();
      paths.push_back(absl::StrCat(entry, "/map", table.path.substr(start)));
      file_.AddGrid(paths.back(), table, map->rows, map->columns);
    }
    for (const std::string& path : paths) {
      if (plotted) file_.AddAttribute(path, "long_name", column.output->long_name);
      if (!column.units.empty()) file_.AddAttribute(path, "units", column.units);
    }
  }

  // Each is laid out as a lone entry is, with links to what they share.
  void LinkSubentries(const std::vector<Column>& columns) {
    const std::string top(kTop);
    file_.AddAttribute(top, "default", entries_[0].substr(top.size() + 1));
    // Such a pattern is in the same place with and without the plain one.
    if (!description_.averages.empty()) file_.AddLink(top + "/data", entries_[0] + "/data");
    Texts shared;
    if (description_.merges()) shared.emplace_back("/input_frames");
    if (description_.monitor_applied) shared.emplace_back("/monitor");
    if (!description_.metadata.empty()) shared.emplace_back("/metadata");
    if (!description_.regions.empty()) shared.emplace_back("/regions");
    for (const Column& column : columns) {
      const std::string& path = column.table.path;
      if (path.starts_with("/entry/frames/")) shared.push_back(path.substr(top.size()));
    }
    for (const std::string& entry : entries_) {
      for (const std::string& path : shared) file_.AddLink(entry + path, top + path);
      if (description_.map && !description_.regions.empty() && entry != entries_[0]) {
        file_.AddLink(entry + "/map/regions", entries_[0] + "/map/regions");
      }
    }
  }

  void AddInstrument(const std::string& group, const client::Provenance& provenance) {
    file_.AddGroup(group, "NXinstrument");
    file_.AddField(group + "/name", OrUnknown(description_.instrument_name));
    file_.AddGroup(group + "/source", "NXsource");
    file_.AddField(group + "/source/name", OrUnknown(description_.source_name));
    file_.AddField(group + "/source/type", OrUnknown(description_.source_type));
    file_.AddField(group + "/source/probe",
                   description_.source_probe.empty() ? "x-ray" : description_.source_probe);
    const std::string monochromator = group + "/monochromator";
    const double angstrom = provenance.wavelength.value_or(kNan) * 1e10;
    file_.AddGroup(monochromator, "NXmonochromator");
    file_.AddField(monochromator + "/wavelength", angstrom);
    file_.AddAttribute(monochromator + "/wavelength", "units", "angstrom");
    file_.AddField(monochromator + "/energy", kKevAngstrom / angstrom);
    file_.AddAttribute(monochromator + "/energy", "units", "keV");
    file_.AddGroup(group + "/detector", "NXdetector");
    file_.AddField(group + "/detector/description", provenance.detector);
  }

  void AddReduction(const std::string& group, const client::Geometry& geometry) {
    file_.AddGroup(group, "NXprocess");
    file_.AddField(group + "/program", "powderd");
    file_.AddField(group + "/version", description_.daemon_version);
    file_.AddField(group + "/date",
                   absl::FormatTime("%Y-%m-%dT%H:%M:%S%Ez", absl::Now(), absl::UTCTimeZone()));
    file_.AddField(group + "/reference", "powderd, following the conventions of pyFAI");
    std::vector<int64_t> unreached;
    for (size_t bin = 0; bin < geometry.unreached.size(); ++bin) {
      if (geometry.unreached[bin]) unreached.push_back(static_cast<int64_t>(bin));
    }
    if (!unreached.empty()) file_.AddField(group + "/unreached_bins", unreached);
    file_.AddGroup(group + "/input", "NXparameters");
    file_.AddField(group + "/input/geometry", geometry.name);
    file_.AddField(group + "/input/masked_pixels", static_cast<int64_t>(geometry.masked_pixels));
    const auto& dummy = description_.dummy ? description_.dummy : geometry.dummy;
    if (dummy && !description_.no_dummy) {
      file_.AddField(group + "/input/dummy", dummy->value);
      file_.AddField(group + "/input/delta_dummy", dummy->delta);
    }
    if (const auto& map = description_.map) {
      file_.AddField(group + "/input/map_rows", static_cast<int64_t>(map->rows));
      file_.AddField(group + "/input/map_columns", static_cast<int64_t>(map->columns));
      file_.AddField(group + "/input/snake", map->snake);
    }
    for (const auto& [name, value] : description_.settings) {
      file_.AddField(absl::StrCat(group, "/input/", name), value, /*as_row=*/PassesForRows(value));
    }
    // GSAS-II looks for these here, also if the geometry was registered beforehand.
    if (!HasSetting("unit")) file_.AddField(group + "/input/unit", geometry.radial.unit);
    if (geometry.azimuthal && !HasSetting("azimuth_bins")) {
      file_.AddField(group + "/input/azimuth_bins", static_cast<int64_t>(geometry.azimuthal->bins));
    }
  }

  bool HasSetting(const std::string& name) const {
    return std::ranges::any_of(description_.settings,
                               [&name](const auto& setting) { return setting.first == name; });
  }

  // GSAS-II takes a 1-D field that is as long as the result for a value of each row, and fails if
  // it holds text.
  bool PassesForRows(const Value& value) const {
    const Texts* texts = std::get_if<Texts>(&value);
    return texts != nullptr && (description_.growing || texts->size() == description_.rows());
  }

  void AddData(const std::string& group, const char* signal, const char* interpretation,
               const Texts& axes) {
    file_.AddGroup(group, "NXdata");
    file_.AddAttribute(group, "signal", signal);
    file_.AddAttribute(group, "interpretation", interpretation);
    file_.AddAttribute(group, "axes", axes);
    for (size_t i = 0; i < axes.size(); ++i) {
      if (axes[i] != ".") file_.AddAttribute(group, axes[i] + "_indices", static_cast<int64_t>(i));
    }
  }

  // `axes` are those of the rows.
  void AddPatterns(const std::string& group, const client::Geometry& geometry, Texts axes) {
    if (geometry.azimuthal) axes.emplace_back("azimuthal_axis");
    axes.emplace_back("radial_axis");
    AddData(group, "I", geometry.azimuthal ? "image" : "spectrum", axes);
  }

  void AddAxis(const std::string& path, const client::Axis& axis, const char* name = nullptr) {
    file_.AddField(path, axis.centers);
    const AxisWords words = InNexusWords(axis.unit);
    file_.AddAttribute(path, "long_name", name != nullptr ? name : words.name);
    file_.AddAttribute(path, "units", words.units);
    file_.AddAttribute(path, "pyfai_unit", axis.unit);
    if (axis.edges.empty()) return;
    file_.AddField(path + "_edges", axis.edges);
    file_.AddAttribute(path + "_edges", "long_name", words.name + " bin edges");
    file_.AddAttribute(path + "_edges", "units", words.units);
  }

  void AddRows(const std::string& group, const client::Axis& axis) {
    AddAxis(group + "/azimuthal_axis", axis,
            Measures(axis, AxisSpace::kChi) ? "azimuthal bin center" : nullptr);
    if (axis.sectors.empty()) return;
    std::vector<double> ends;
    for (const client::Range& sector : axis.sectors)
      ends.insert(ends.end(), {sector.low, sector.high});
    const std::string path = group + "/sector_ranges";
    file_.AddArray(path, ends, {axis.sectors.size(), 2});
    file_.AddAttribute(path, "long_name", "start and end of each sector");
    file_.AddAttribute(path, "units", InNexusWords(UnitOfSectors(axis)).units);
  }

  NexusBuilder& file_;
  const ResultDescription& description_;
  const Texts entries_;
};

}  // namespace

absl::Status CreateNxAzint(const LockedFile& file, const ResultDescription& description) {
  StructureEdit edit(file);
  NexusBuilder nexus(edit.id());
  Structure(nexus, description).Add();
  POWDERD_RETURN_IF_ERROR(edit.Finish().status());
  return nexus.status();
}

}  // namespace powderd::formats
