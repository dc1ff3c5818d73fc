#include "client/cli/settings.h"

#include <optional>

namespace powderd::cli {
namespace {

// Values are built in place: g++ 13 warns, wrongly, that moving one reads uninitialized memory.
void AddNumber(SettingList& list, const char* name, const std::optional<double>& value) {
  if (value) list.emplace_back(name, *value);
}

void AddRange(SettingList& list, const char* name, const std::optional<client::Range>& range) {
  if (range) list.emplace_back(name, std::vector{range->low, range->high});
}

void AddFile(SettingList& list, const char* name, const std::string& file) {
  if (!file.empty()) list.emplace_back(name, AbsoluteName(file));
}

void AddLocations(SettingList& list, const char* name, const std::vector<io::Location>& locations) {
  std::vector<std::string> names;
  names.reserve(locations.size());
  for (const io::Location& location : locations) names.push_back(AbsoluteName(location.ToString()));
  if (!names.empty()) list.emplace_back(name, std::move(names));
}

void AddGeometry(SettingList& list, const IntegrateOptions& options, const GeometryInputs& inputs) {
  const client::PoniSource& source = inputs.source;
  AddFile(list, "poni_file", options.poni);
  list.emplace_back("poni", source.text);
  if (source.orientation) list.emplace_back("orientation", int64_t{*source.orientation});
  list.emplace_back("bins", int64_t{source.bins});
  list.emplace_back("unit", source.unit);
  list.emplace_back("split", kSplitNames[static_cast<size_t>(source.split)]);
  AddRange(list, "radial_range", source.radial_range);
  AddRange(list, "azimuth_range", source.azimuth_range);
  if (source.azimuth_bins) list.emplace_back("azimuth_bins", int64_t{*source.azimuth_bins});
  list.emplace_back("solid_angle", source.solid_angle);
  AddNumber(list, "polarization", source.polarization_factor);
  AddFile(list, "dark", options.dark);
  if (inputs.maps.flat) AddFile(list, "flat", options.flat);
  AddFile(list, "absorption", options.absorption);
}

}  // namespace

SettingList Settings(const IntegrateOptions& options, const GeometryInputs& inputs,
                     const job::PixelRule& rule) {
  SettingList list;
  if (!options.poni.empty()) AddGeometry(list, options, inputs);
  if (auto masks = inputs.MaskNames(); !masks.empty()) list.emplace_back("mask", std::move(masks));
  if (options.mask_only) list.emplace_back("mask_only", true);
  rule.Record(list);
  const client::StreamOptions& stream = options.stream;
  AddNumber(list, "empty", stream.empty);
  list.emplace_back("error_model", kErrorModelNames[static_cast<size_t>(stream.error_model)]);
  list.emplace_back("merge", int64_t{stream.merge});
  return list;
}

SettingList Settings(const IntegrateOptions& options, const IntegrateInputs& inputs) {
  SettingList list = Settings(options, inputs.geometry, inputs.rule);
  AddLocations(list, "scans", inputs.scan->locations());
  list.emplace_back("frames", inputs.scan->selection().ToString());
  if (const uint64_t tail = inputs.scan->tail_frames(); tail > 0) {
    list.emplace_back("frames_expected", static_cast<int64_t>(inputs.scan->frames() + tail));
  }
  if (!options.scan.channel.empty()) list.emplace_back("channel", options.scan.channel);
  if (options.wavelength != WavelengthOf::kBoth) {
    list.emplace_back("wavelength", options.wavelength == WavelengthOf::kPoni ? "poni" : "file");
  }
  if (options.as_stored) list.emplace_back("as_stored", true);
  AddLocations(list, "scaling", inputs.pixels->scalings());
  AddFile(list, "monitor", options.monitor);
  return list;
}

}  // namespace powderd::cli
