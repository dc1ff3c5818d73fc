#include "client/job/job.h"

#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/stream/merger.h"
#include "client/job/option_table.h"
#include "client/job/scan_values.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {
namespace {

using client::Quantity;

absl::StatusOr<std::vector<client::Geometry>> FindGeometries(const client::Client& client,
                                                             const Options& options,
                                                             client::Shape shape) {
  std::vector<client::Geometry> geometries;
  for (const std::string& name : options.stream.geometries) {
    POWDERD_ASSIGN_OR_RETURN(geometries.emplace_back(), client.GetGeometry(name));
    // The daemon sees only the number of pixels in a chunk, which a transposed frame shares.
    if (const client::Shape wanted = geometries.back().shape; wanted != shape) {
      return absl::InvalidArgumentError(absl::StrCat("geometry ", name, " is for frames of ",
                                                     wanted.ToString(), " but frames are ",
                                                     shape.ToString()));
    }
  }
  return geometries;
}

absl::StatusOr<std::vector<client::Geometry>> BuildGeometries(const client::Client& client,
                                                              const Options& options,
                                                              const GeometryInputs& inputs,
                                                              const Say& say) {
  std::vector<client::PoniSource> sources(options.with_pattern ? 2 : 1, inputs.source);
  if (options.with_pattern) sources.front().azimuth_bins.reset();
  std::vector<client::Geometry> geometries;
  std::set<std::string> shown;
  for (const client::PoniSource& source : sources) {
    POWDERD_ASSIGN_OR_RETURN(client::Registration registration,
                             client.Register(source, inputs.maps));
    for (const std::string& warning : registration.warnings) {
      if (shown.insert(warning).second) say("warning: " + warning);
    }
    geometries.push_back(std::move(registration.geometry));
  }
  return geometries;
}

std::vector<Quantity> StoredOutputs(const Options& options) {
  if (!options.stream.outputs.empty()) return options.stream.outputs;
  std::vector outputs = {Quantity::kIntensity};
  if (options.sums) {
    outputs.insert(outputs.end(),
                   {Quantity::kSumSignal, Quantity::kSumNormalization, Quantity::kCount});
  }
  if (options.stream.error_model != client::ErrorModel::kNone) {
    outputs.insert(outputs.end(), {Quantity::kSigma, Quantity::kSumVariance});
  }
  return outputs;
}

}  // namespace

absl::StatusOr<std::vector<client::Geometry>> GeometriesFor(const client::Client& client,
                                                            const Options& options,
                                                            const GeometryInputs& inputs,
                                                            const Say& say) {
  return options.poni.empty() ? FindGeometries(client, options, *inputs.source.shape)
                              : BuildGeometries(client, options, inputs, say);
}

client::StreamOptions Job::RowOptions() const {
  client::StreamOptions stream = options.stream;
  stream.outputs = StoredOutputs(options);
  if (!options.stream.outputs.empty()) return stream;
  // It tells the bins that are empty, whatever stands in them.
  if ((!options.background.locations.empty() || !options.regions.empty()) && !options.sums) {
    stream.outputs.push_back(Quantity::kSumNormalization);
  }
  // Sums are stored in float64, whatever the intensity is stored in.
  if (stream.outputs.size() > 1) stream.float_type = client::FloatType::kFloat64;
  return stream;
}

client::StreamOptions Job::StreamOptions() const {
  client::StreamOptions stream = RowOptions();
  stream.geometries.clear();
  for (const client::Geometry& geometry : geometries) stream.geometries.push_back(geometry.name);
  if (options.poni.empty()) stream.mask = inputs.maps.mask;
  return options.group_by.empty() ? stream
                                  : client::internal::Merger::SingleFrames(std::move(stream));
}

formats::ResultDescription Job::Describe(const PixelRule& rule) const {
  formats::ResultDescription description{.geometries = geometries,
                                         .outputs = StoredOutputs(options),
                                         .float_type = options.stream.float_type,
                                         .merge = options.stream.merge,
                                         .map = options.map,
                                         .monitor_applied = !options.monitors.empty(),
                                         .regions = options.regions,
                                         .dummy = options.stream.dummy,
                                         .no_dummy = options.stream.no_dummy};
  Options applied = options;
  if (!inputs.maps.flat) applied.flat.clear();
  auto& settings = description.settings = Record(std::move(applied));
  if (!options.poni.empty()) {
    settings.emplace_back("poni_file", options.AbsoluteName(options.poni));
    settings.emplace_back("poni", inputs.source.text);
  }
  if (auto masks = inputs.MaskNames(); !masks.empty())
    settings.emplace_back("mask", std::move(masks));
  RecordValues(options, settings);
  rule.Record(settings);
  return description;
}

}  // namespace powderd::job
