#include "client/job/job.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/stream/merger.h"
#include "client/formats/result/job_record.h"
#include "client/formats/result/stored_outputs.h"
#include "client/job/axes.h"
#include "client/job/option_table.h"
#include "client/job/reductions.h"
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
  POWDERD_RETURN_IF_ERROR(CheckReductions(options, geometries));
  return geometries;
}

absl::StatusOr<std::vector<client::Geometry>> BuildGeometries(const client::Client& client,
                                                              const Options& options,
                                                              const GeometryInputs& inputs,
                                                              const Say& say) {
  std::vector<client::Geometry> geometries;
  std::set<std::string> shown;
  for (const client::PoniSource& source : SourcesFor(options, inputs.source)) {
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
  const client::ErrorModel model = options.stream.error_model;
  if (model != client::ErrorModel::kNone) {
    outputs.insert(outputs.end(), {Quantity::kSigma, Quantity::kSumVariance});
  }
  if (options.with_std || model == client::ErrorModel::kAzimuthal ||
      model == client::ErrorModel::kHybrid) {
    outputs.push_back(Quantity::kStd);
    if (options.sums) outputs.push_back(Quantity::kSumNormalization2);
  }
  if (options.spots.clips()) outputs.push_back(Quantity::kClipped);
  return outputs;
}

const char* AverageOf(const client::Reduction& reduction) {
  if (reduction.sigma_clip) return "clipped mean";
  if (!reduction.quantiles) return "mean";
  const bool median = reduction.quantiles->low == 0.5 && reduction.quantiles->high == 0.5;
  return median ? "median" : "trimmed mean";
}

}  // namespace

absl::StatusOr<std::vector<client::Geometry>> GeometriesFor(const client::Client& client,
                                                            const Options& options,
                                                            const GeometryInputs& inputs,
                                                            const Say& say) {
  POWDERD_ASSIGN_OR_RETURN(std::vector<client::Geometry> geometries,
                           options.poni.empty()
                               ? FindGeometries(client, options, *inputs.source.shape)
                               : BuildGeometries(client, options, inputs, say));
  if (options.with_pattern && AverageFlag(options) != nullptr) {
    const std::vector<client::Geometry> plain = geometries;
    geometries.insert(geometries.end(), plain.begin(), plain.end());
  }
  return geometries;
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
  const auto is_sum = [](Quantity quantity) { return !formats::StorageOf(quantity).plotted(); };
  if (std::ranges::any_of(stream.outputs, is_sum)) stream.float_type = client::FloatType::kFloat64;
  return stream;
}

client::StreamOptions Job::StreamOptions() const {
  client::StreamOptions stream = RowOptions();
  stream.geometries.clear();
  for (const client::Geometry& geometry : geometries) stream.geometries.push_back(geometry.name);
  stream.reductions = ReductionsOf(options, geometries.size());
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
  if (AverageFlag(options) != nullptr) {
    std::vector<client::Reduction> reductions = ReductionsOf(options, geometries.size());
    reductions.resize(geometries.size());
    for (const client::Reduction& each : reductions)
      description.averages.emplace_back(AverageOf(each));
  }
  if (options.spots.pixels_above) description.pixels = rule.type();
  description.peaks = options.spots.peaks;
  Options applied = options;
  if (!inputs.maps.flat) applied.flat.clear();
  auto& settings = description.settings = Record(std::move(applied));
  if (!options.poni.empty()) {
    settings.emplace_back("poni_file", options.AbsoluteName(options.poni));
    settings.emplace_back("poni", inputs.source.text);
  }
  if (auto masks = inputs.MaskNames(); !masks.empty())
    settings.emplace_back("mask", std::move(masks));
  if (const std::vector<double>& edges = options.source.edges; !edges.empty()) {
    description.stamps.emplace_back("the checksum of the edges", formats::Checksum(edges));
  }
  RecordValues(options, settings);
  rule.Record(settings);
  return description;
}

}  // namespace powderd::job
