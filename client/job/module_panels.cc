#include "client/job/module_panels.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/formats/scan/module_scan.h"
#include "client/job/reductions.h"
#include "client/job/spans.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

template <typename T>
std::optional<client::Image<T>> Cut(const std::optional<client::Image<T>>& whole,
                                    const formats::ScanModule& module) {
  if (!whole) return std::nullopt;
  return formats::Cut(*whole, module);
}

// The PONI of a plain detector that lies where the module does.
std::string ShiftedPoni(const Poni& poni, const Detector& detector, uint32_t orientation,
                        const formats::ScanModule& module) {
  const client::Shape shape = module.scan->shape();
  const uint32_t rows_before =
      orientation <= 2 ? detector.rows.length - module.row - shape.rows : module.row;
  const uint32_t columns_before = orientation == 1 || orientation == 4
                                      ? detector.columns.length - module.column - shape.columns
                                      : module.column;
  return absl::StrFormat(
      "poni_version: 2.1\nDetector: Detector\n"
      "Detector_config: {\"pixel1\": %.17g, \"pixel2\": %.17g, \"orientation\": %d}\n"
      "Distance: %.17g\nPoni1: %.17g\nPoni2: %.17g\nRot1: %.17g\nRot2: %.17g\nRot3: %.17g\n"
      "Wavelength: %.17g\n",
      detector.rows.pixel, detector.columns.pixel, orientation, poni.distance,
      poni.poni1 - rows_before * detector.rows.pixel,
      poni.poni2 - columns_before * detector.columns.pixel, poni.rot1, poni.rot2, poni.rot3,
      poni.wavelength.value_or(0));
}

// The PONI's sensor, where that counts.
void TakeSensor(const Poni& poni, client::PoniSource& source) {
  if (poni.parallax) source.text += "Parallax: True\n";
  if (!poni.parallax && !source.efficiency) return;
  const Sensor& stated = poni.detector.sensor;
  if (source.sensor.material.empty()) source.sensor.material = stated.material;
  if (!source.sensor.thickness) source.sensor.thickness = stated.thickness;
}

}  // namespace

absl::StatusOr<std::vector<Panel>> ModulePanels(const ScanSource& source, const Job& job,
                                                const PixelRule& rule) {
  std::vector<Panel> panels;
  const GeometryInputs& inputs = job.inputs;
  const std::span<const formats::ScanModule> modules = source.scan().modules();
  if (modules.empty() || !ReductionsOf(job.options, 1).empty()) return panels;
  const auto read = ReadDetector(inputs.source.text, inputs.source.shape);
  if (!read || !read->second.is_grid() || !inputs.source.spline.empty() || inputs.maps.corners)
    return panels;
  const auto& [poni, detector] = *read;
  const uint32_t stated = inputs.source.orientation.value_or(poni.detector.orientation);

  std::vector<client::PoniSource> sources = PartSources(job.options, inputs.source);
  for (client::PoniSource& each : sources) {
    client::Part all;
    if (NeedsSpans(each)) POWDERD_RETURN_IF_ERROR(AddSpans(each, inputs.maps, all));
    each.part = all;
  }
  const client::PixelMaps& maps = inputs.maps;
  std::optional<client::Image<uint8_t>> mask = maps.mask;
  if (!inputs.source.mask_only) AddMask({source.scan().shape(), detector.Mask()}, mask);
  const client::StreamOptions stream = source.StreamOptions(job, rule);
  for (const formats::ScanModule& module : modules) {
    Panel panel{.label = absl::StrCat("module ", &module - modules.data() + 1, ": "),
                .sources = sources,
                .maps = {Cut(mask, module), Cut(maps.dark, module), Cut(maps.flat, module),
                         Cut(maps.absorption, module)},
                .stream = stream};
    if (panel.maps.mask && std::ranges::count(panel.maps.mask->pixels, 0) == 0) continue;
    for (client::PoniSource& each : panel.sources) {
      each.text = ShiftedPoni(poni, detector, stated == 0 ? 3 : stated, module);
      TakeSensor(poni, each);
      each.shape = module.scan->shape();
    }
    panel.stream.mask = Cut(stream.mask, module);
    panel.send = [&source, &rule, &module](std::vector<uint64_t> places, client::Stream& to) {
      const Picks picks{.places = std::move(places), .module = module.scan.get()};
      return source.SendFrames(rule, 0, &picks, to);
    };
    panels.push_back(std::move(panel));
  }
  return panels;
}

}  // namespace powderd::job
