// The plain values of the library and of result files.
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/formats/result/result_description.h"
#include "client/python/native/bindings.h"
#include "kernels/geometry/units.h"
#include "powderd/client.h"

namespace powderd::python {
namespace {

using formats::ResultDescription;

void BindEnums(nb::module_& module) {
  using enum client::PixelType;
  nb::enum_<client::PixelType>(module, "PixelType")
      .value("uint8", kUint8)
      .value("int8", kInt8)
      .value("uint16", kUint16)
      .value("int16", kInt16)
      .value("uint32", kUint32)
      .value("int32", kInt32)
      .value("float32", kFloat32);
  using enum client::Encoding;
  nb::enum_<client::Encoding>(module, "Encoding")
      .value("bitshuffle_lz4", kBitshuffleLz4)
      .value("bitshuffle_zstd", kBitshuffleZstd)
      .value("bitshuffle", kBitshuffle)
      .value("bitshuffle_lz4_headerless", kBitshuffleLz4Headerless)
      .value("lz4", kLz4)
      .value("lz4_block", kLz4Block)
      .value("raw", kRaw);
  nb::enum_<client::Split>(module, "Split")
      .value("no", client::Split::kNo)
      .value("bbox", client::Split::kBbox)
      .value("full", client::Split::kFull)
      .value("auto", client::Split::kAuto);
  module.def("output_names", [] {
    return std::vector<std::string>(client::kOutputNames.begin(), client::kOutputNames.end());
  });
}

using Ends = std::vector<std::pair<double, double>>;

void MakeAxis(client::Axis* axis, std::string unit, std::vector<double> centers,
              std::vector<double> edges, const Ends& sectors) {
  const auto bins = static_cast<uint32_t>(centers.size());
  new (axis) client::Axis{std::move(unit), bins, std::move(centers), std::move(edges)};
  for (const auto& [low, high] : sectors) axis->sectors.push_back({low, high});
}

void BindAxes(nb::module_& module) {
  using client::Axis;
  nb::class_<Axis>(module, "Axis")
      .def("__init__", MakeAxis)
      .def_ro("unit", &Axis::unit)
      .def("centers", [](const Axis& axis) { return ToArray(axis.centers); })
      .def("edges", [](const Axis& axis) { return ToArray(axis.edges); })
      .def("sectors", [](const Axis& axis) {
        Ends sectors;
        for (const auto& [low, high] : axis.sectors) sectors.emplace_back(low, high);
        return sectors;
      });
  nb::class_<AxisUnit>(module, "AxisUnit")
      .def_ro("scale", &AxisUnit::scale)
      .def_prop_ro("partner", [](const AxisUnit& unit) { return std::string(unit.partner); })
      .def_prop_ro("periodic", &AxisUnit::periodic)
      .def_prop_ro("grazing", &AxisUnit::grazing);
  module.def("find_unit", [](const std::string& name) {
    const absl::StatusOr<AxisUnit> unit = FindUnit(name);
    return unit.ok() ? std::optional(*unit) : std::nullopt;
  });
}

void BindGeometry(nb::module_& module) {
  using client::Dummy, client::Geometry, client::Provenance;
  nb::class_<Dummy>(module, "Dummy")
      .def(nb::init<double, double>())
      .def_ro("value", &Dummy::value)
      .def_ro("delta", &Dummy::delta);
  nb::class_<Provenance>(module, "Provenance")
      .def(nb::init<>())
      .def_rw("detector", &Provenance::detector)
      .def_rw("wavelength", &Provenance::wavelength)
      .def_rw("solid_angle_applied", &Provenance::solid_angle_applied)
      .def_rw("polarization_applied", &Provenance::polarization_applied);
  nb::class_<Geometry>(module, "Geometry")
      .def(nb::init<>())
      .def_rw("name", &Geometry::name)
      .def_rw("shape", &Geometry::shape)
      .def_rw("radial", &Geometry::radial)
      .def_rw("azimuthal", &Geometry::azimuthal)
      .def_rw("dummy", &Geometry::dummy)
      .def_rw("provenance", &Geometry::provenance)
      .def_rw("masked_pixels", &Geometry::masked_pixels)
      .def_ro("matrix_entries", &Geometry::matrix_entries)
      .def_ro("resident_bytes", &Geometry::resident_bytes)
      .def_ro("negative_markers", &Geometry::negative_markers)
      .def_rw("unreached", &Geometry::unreached);
}

void BindDescriptionParts(nb::module_& module) {
  using formats::BackgroundPattern, formats::MapAxis, formats::MapShape, formats::MetadataField,
      formats::Region;
  nb::class_<MapAxis>(module, "MapAxis")
      .def(nb::init<std::string, std::string, std::vector<double>>())
      .def_ro("name", &MapAxis::name)
      .def_ro("units", &MapAxis::units)
      .def_ro("positions", &MapAxis::positions);
  nb::class_<MapShape>(module, "MapShape")
      .def(nb::init<uint64_t, uint64_t, bool>())
      .def_ro("rows", &MapShape::rows)
      .def_ro("columns", &MapShape::columns)
      .def_ro("snake", &MapShape::snake)
      .def_rw("axes", &MapShape::axes);
  nb::class_<MetadataField>(module, "Field")
      .def(nb::init<>())
      .def_rw("name", &MetadataField::name)
      .def_rw("units", &MetadataField::units)
      .def_rw("texts", &MetadataField::texts)
      .def_rw("constant", &MetadataField::constant)
      .def_rw("asked", &MetadataField::asked);
  nb::class_<Region>(module, "Region")
      .def(nb::init<std::string, double, double>())
      .def_ro("name", &Region::name)
      .def_ro("low", &Region::low)
      .def_ro("high", &Region::high);
  nb::class_<BackgroundPattern>(module, "Background")
      .def(nb::init<std::vector<double>, std::vector<double>>())
      .def("intensity", [](const BackgroundPattern& pattern) { return ToArray(pattern.intensity); })
      .def("sigma", [](const BackgroundPattern& pattern) { return ToArray(pattern.sigma); });
}

// A Grouping's frames row by row, and each row's place among them.
using Groups = std::pair<std::vector<uint64_t>, std::vector<uint64_t>>;

std::optional<Groups> GroupsOf(const ResultDescription& description) {
  if (description.groups == nullptr) return std::nullopt;
  Groups groups(description.groups->ids(), {});
  for (uint64_t row = 0; row < description.rows(); ++row) {
    groups.second.push_back(description.Start(row));
  }
  return groups;
}

void BindDescription(nb::module_& module) {
  nb::enum_<client::FloatType>(module, "FloatType")
      .value("float32", client::FloatType::kFloat32)
      .value("float64", client::FloatType::kFloat64);
  nb::class_<ResultDescription>(module, "Description")
      .def(nb::init<>())
      .def_rw("geometries", &ResultDescription::geometries)
      .def_prop_ro("outputs",
                   [](const ResultDescription& description) {
                     std::vector<std::string> names;
                     for (const auto each : description.outputs) names.emplace_back(NameOf(each));
                     return names;
                   })
      .def_rw("float_type", &ResultDescription::float_type)
      .def_rw("averages", &ResultDescription::averages)
      .def_rw("pixels", &ResultDescription::pixels)
      .def_rw("peaks", &ResultDescription::peaks)
      .def_rw("frames", &ResultDescription::frames)
      .def_rw("first_frame", &ResultDescription::first_frame)
      .def_rw("frame_step", &ResultDescription::frame_step)
      .def_rw("merge", &ResultDescription::merge)
      .def("rows", &ResultDescription::rows)
      .def("groups", GroupsOf)
      .def("set_groups",
           [](ResultDescription& description, const Groups& groups) {
             description.groups = std::make_shared<formats::Grouping>(groups.first, groups.second);
           })
      .def_rw("map", &ResultDescription::map)
      .def_rw("metadata", &ResultDescription::metadata)
      .def_rw("row_images", &ResultDescription::row_images)
      .def_rw("regions", &ResultDescription::regions)
      .def_rw("background", &ResultDescription::background)
      .def_rw("background_scale", &ResultDescription::background_scale)
      .def_rw("monitor_applied", &ResultDescription::monitor_applied)
      .def_ro("dummy", &ResultDescription::dummy)
      .def_ro("no_dummy", &ResultDescription::no_dummy)
      .def_rw("daemon_version", &ResultDescription::daemon_version)
      .def_rw("instrument_name", &ResultDescription::instrument_name)
      .def_rw("source_name", &ResultDescription::source_name)
      .def_rw("source_type", &ResultDescription::source_type)
      .def_rw("source_probe", &ResultDescription::source_probe)
      .def_rw("settings", &ResultDescription::settings);
}

}  // namespace

void BindTypes(nb::module_& module) {
  BindEnums(module);
  BindAxes(module);
  BindGeometry(module);
  BindDescriptionParts(module);
  BindDescription(module);
}

}  // namespace powderd::python
