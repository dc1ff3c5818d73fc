// The table of options, and what the options' files come to.
#include "client/job/options.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/strip.h"
#include "client/formats/image/image_formats.h"
#include "client/job/axes.h"
#include "client/job/option_table.h"
#include "client/job/reductions.h"
#include "client/job/several_options.h"
#include "client/python/native/array_scan.h"
#include "client/python/native/bindings.h"
#include "client/python/native/options.h"

namespace powderd::python {
namespace {

using job::Options;
using Pair = std::optional<std::pair<double, double>>;

void BindTable(nb::module_& module) {
  using job::Option;
  // In the order of job::Group.
  static constexpr std::array kGroups = {"scan",   "values",  "several", "geometry",
                                         "pixels", "results", "spots",   "analysis",
                                         "output", "daemon",  "access"};
  nb::class_<Option>(module, "Option")
      .def_ro("name", &Option::name)
      .def_prop_ro("flag", &Option::Flag)
      .def_prop_ro("group", [](const Option& o) { return kGroups[static_cast<size_t>(o.group)]; })
      .def_prop_ro("heading", [](const Option& o) { return job::HeadingOf(o.group); })
      .def_prop_ro("type", [](const Option& o) { return o.field.type; })
      .def_prop_ro("placeholder", [](const Option& o) { return o.field.placeholder; })
      .def_prop_ro("words", [](const Option& o) { return o.field.words; })
      .def_prop_ro("repeats", [](const Option& o) { return o.field.repeats; })
      .def_prop_ro("default", [](const Option& o) { return o.field.get(); })
      .def_prop_ro("of_detector", [](const Option& o) { return job::IsOfDetector(o.name); })
      .def_ro("help", &Option::help);
  module.def("option_table", [] {
    static Options& defaults = *new Options;
    return job::OptionTable(defaults);
  });
}

// With `connected`, the caller has a client, and that stands for the option `server`.
Options Parse(const std::map<std::string, std::vector<std::string>>& words, bool connected,
              std::vector<job::DetectorWords> detectors) {
  Options options;
  options.detectors = std::move(detectors);
  if (!options.detectors.empty()) options.given.insert("--detector");
  for (const job::Option& option : job::OptionTable(options)) {
    if (const auto given = words.find(option.name); given != words.end()) {
      Check(option.Set(given->second, options));
    }
  }
  if (connected) options.given.insert("--server");
  Check(job::CheckCombination(options));
  return options;
}

void AddContent(Options& options, const std::string& name, job::Content content) {
  options.contents[name] = std::make_shared<const job::Content>(std::move(content));
}

// Returns what is to be said, too.
std::pair<Options, std::vector<std::string>> Completed(const Options& given) {
  using Outcome = std::pair<Options, std::vector<std::string>>;
  return Read([given]() -> absl::StatusOr<Outcome> {
    Outcome outcome(given, {});
    const auto say = [&outcome](const std::string& line) { outcome.second.push_back(line); };
    POWDERD_RETURN_IF_ERROR(job::Complete(outcome.first, say));
    return outcome;
  });
}

Pair ToPair(const std::optional<client::Range>& range) {
  return range ? Pair({range->low, range->high}) : std::nullopt;
}

void BindGeometryInputs(nb::module_& module) {
  using In = job::GeometryInputs;
  nb::class_<In>(module, "GeometryInputs")
      .def_prop_ro("shape", [](const In& in) { return in.source.shape; })
      .def_prop_ro("bins", [](const In& in) { return in.source.bins; })
      .def_prop_ro("unit", [](const In& in) { return in.source.unit; })
      .def_prop_ro("split", [](const In& in) { return in.source.split; })
      .def_prop_ro("radial_range", [](const In& in) { return ToPair(in.source.radial_range); })
      .def_prop_ro("azimuth_range", [](const In& in) { return ToPair(in.source.azimuth_range); })
      .def_prop_ro("azimuth_bins", [](const In& in) { return in.source.azimuth_bins; })
      .def_prop_ro("solid_angle", [](const In& in) { return in.source.solid_angle; })
      .def_prop_ro("polarization", [](const In& in) { return in.source.polarization_factor; })
      .def_prop_ro("mask_only", [](const In& in) { return in.source.mask_only; })
      .def_prop_ro("orientation", [](const In& in) { return in.source.orientation; })
      .def_prop_ro("wavelength", [](const In& in) { return in.source.wavelength; })
      .def_prop_ro("radial_unit", [](const In& in) { return in.source.radial_unit; })
      .def_prop_ro("azimuth_unit", [](const In& in) { return in.source.azimuth_unit; })
      .def_prop_ro("incident_angle", [](const In& in) { return in.source.incident_angle; })
      .def_prop_ro("tilt_angle", [](const In& in) { return in.source.tilt_angle; })
      .def_prop_ro("sample_orientation", [](const In& in) { return in.source.sample_orientation; })
      .def_prop_ro("polarization_offset",
                   [](const In& in) { return in.source.polarization_offset; })
      .def_prop_ro("has_edges",
                   [](const In& in) {
                     return !in.source.edges.empty() || in.source.spacing == client::Spacing::kLog;
                   })
      .def_prop_ro("has_sectors", [](const In& in) { return !in.source.sectors.empty(); })
      .def_prop_ro("has_sensor",
                   [](const In& in) {
                     const client::Sensor& sensor = in.source.sensor;
                     return in.source.efficiency || !sensor.material.empty() || sensor.thickness ||
                            sensor.attenuation;
                   })
      .def("warnings", WarningsOf)
      .def("mask", [](const In& in) { return ToArray(in.maps.mask); })
      .def("dark", [](const In& in) { return ToArray(in.maps.dark); })
      .def("flat", [](const In& in) { return ToArray(in.maps.flat); })
      .def("absorption", [](const In& in) { return ToArray(in.maps.absorption); });
  module.def(
      "read_geometry",
      [](const Options& options, std::optional<client::Shape> shape) {
        return Read([options, shape] { return ReadGeometry(options, shape); });
      },
      nb::arg("options"), nb::arg("shape").none());
}

}  // namespace

absl::StatusOr<job::GeometryInputs> ReadGeometry(const Options& given,
                                                 std::optional<client::Shape> shape) {
  Options options = given;
  POWDERD_RETURN_IF_ERROR(job::SettleAxes(options));
  absl::StatusOr<job::GeometryFiles> files = job::ReadGeometryFiles(options, shape);
  POWDERD_RETURN_IF_ERROR(job::AsInputError(files.status()));
  client::Shape images;
  if (files->absorption) images = files->absorption->shape;
  if (files->flat) images = files->flat->image.shape;
  if (files->dark) images = files->dark->shape;
  if (!files->masks.empty()) images = files->masks.front().second.shape;
  POWDERD_ASSIGN_OR_RETURN(
      job::GeometryInputs inputs,
      job::FitGeometry(options, *std::move(files), shape.value_or(images), std::nullopt));
  inputs.source.shape = shape;
  return inputs;
}

std::vector<std::string> WarningsOf(const job::GeometryInputs& inputs) {
  std::vector<std::string> warnings;
  for (absl::string_view remark : inputs.remarks) {
    if (absl::ConsumePrefix(&remark, "warning: ")) warnings.emplace_back(remark);
  }
  return warnings;
}

client::Quantity QuantityOf(const std::string& name) {
  const auto* const found = std::ranges::find(client::kOutputNames, name);
  if (found == client::kOutputNames.end()) {
    Check(absl::InvalidArgumentError("there is no output " + name));
  }
  return static_cast<client::Quantity>(found - client::kOutputNames.begin());
}

void BindOptions(nb::module_& module) {
  module.def("looks_like_image", [](const nb::bytes& head) {
    return formats::LooksLikeImage({head.c_str(), head.size()});
  });
  module.def("parse_location", [](const std::string& text) {
    const formats::Location location = formats::Location::Parse(text);
    return std::pair(location.file, location.dataset);
  });
  module.def("naturally_before", &formats::NaturallyBefore);
  BindTable(module);
  BindGeometryInputs(module);
  nb::class_<Options>(module, "Options")
      .def_static("parse", Parse, nb::arg("words"), nb::arg("connected"),
                  nb::arg("detectors") = std::vector<job::DetectorWords>())
      .def("add_text",
           [](Options& options, const std::string& name, const nb::bytes& text) {
             AddContent(options, name, {.text = {text.c_str(), text.size()}});
           })
      .def("add_image",
           [](Options& options, const std::string& name, const ImageIn<float>& image) {
             AddContent(options, name, {.image = ToImage(image)});
           })
      .def("add_field",
           [](Options& options, const std::string& name, const formats::MetadataField& field,
              const ArrayIn<double>& values, bool is_grid) {
             AddContent(options, name, {.values = {field, ToVector(values)}, .is_grid = is_grid});
           })
      .def("add_frames",
           [](Options& options, const std::string& name,
              const nb::typed<nb::list, nb::any>& arrays) {
             AddContent(options, name, {.scan = ScanOfArrays(arrays)});
           })
      .def("drop_contents",
           [](Options& options) {
             options.contents.clear();
             ReleaseHeld();
           })
      .def("set_outputs",
           [](Options& options, const std::vector<std::string>& names) {
             for (const std::string& name : names) {
               options.stream.outputs.push_back(QuantityOf(name));
             }
           })
      .def("check_reductions", [](const Options& options) { Check(job::CheckReductions(options)); })
      .def("completed", Completed);
}

}  // namespace powderd::python
