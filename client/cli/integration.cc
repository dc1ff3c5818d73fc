#include "client/cli/integration.h"

#include <chrono>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/command.h"
#include "kernels/base/status_macros.h"

namespace powderd::cli {
namespace {

using client::Quantity;

absl::StatusOr<std::vector<client::Geometry>> FindGeometries(const client::Client& client,
                                                             const IntegrateOptions& options,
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
                                                              const IntegrateOptions& options,
                                                              const GeometryInputs& inputs) {
  std::vector<client::PoniSource> sources(options.with_pattern ? 2 : 1, inputs.source);
  if (options.with_pattern) sources.front().azimuth_bins.reset();
  std::vector<client::Geometry> geometries;
  std::set<std::string> shown;
  for (const client::PoniSource& source : sources) {
    POWDERD_ASSIGN_OR_RETURN(client::Registration registration,
                             client.Register(source, inputs.maps));
    for (const std::string& warning : registration.warnings) {
      if (shown.insert(warning).second) Say("warning: " + warning);
    }
    geometries.push_back(std::move(registration.geometry));
  }
  return geometries;
}

}  // namespace

absl::StatusOr<Connection> Connect(const IntegrateOptions& options) {
  std::unique_ptr<PrivateDaemon> daemon;
  POWDERD_ASSIGN_OR_RETURN(client::ClientOptions connection,
                           WithSecurity(options.security, options.server, options.connection));
  if (options.server.empty()) {
    POWDERD_ASSIGN_OR_RETURN(daemon, PrivateDaemon::Start({.devices = options.devices}));
    // It never comes back, and no other could take over from it.
    connection.outage_timeout = {};
    connection.ping_timeout = connection.answer_timeout = std::chrono::milliseconds::max();
  }
  POWDERD_ASSIGN_OR_RETURN(
      client::Client client,
      client::Client::Connect(daemon ? daemon->address() : options.server, connection));
  return Connection{.daemon = std::move(daemon), .client = std::move(client)};
}

absl::StatusOr<std::vector<client::Geometry>> GeometriesFor(const client::Client& client,
                                                            const IntegrateOptions& options,
                                                            const GeometryInputs& inputs) {
  return options.poni.empty() ? FindGeometries(client, options, *inputs.source.shape)
                              : BuildGeometries(client, options, inputs);
}

client::StreamOptions StreamOptionsFor(const IntegrateOptions& options,
                                       const std::vector<client::Geometry>& geometries,
                                       const GeometryInputs& inputs) {
  client::StreamOptions stream = options.stream;
  stream.geometries.clear();
  for (const client::Geometry& geometry : geometries) stream.geometries.push_back(geometry.name);
  if (options.poni.empty()) stream.mask = inputs.maps.mask;
  stream.outputs = {Quantity::kIntensity};
  if (options.sums) {
    stream.outputs.insert(stream.outputs.end(),
                          {Quantity::kSumSignal, Quantity::kSumNormalization, Quantity::kCount});
  }
  if (stream.error_model != client::ErrorModel::kNone) {
    stream.outputs.insert(stream.outputs.end(), {Quantity::kSigma, Quantity::kSumVariance});
  }
  // Sums are stored in float64, whatever the intensity is stored in.
  if (stream.outputs.size() > 1) stream.float_type = client::FloatType::kFloat64;
  return stream;
}

io::ResultDescription DescribeResult(const IntegrateOptions& options,
                                     const std::vector<client::Geometry>& geometries,
                                     const client::StreamOptions& stream) {
  return {.geometries = geometries,
          .outputs = stream.outputs,
          .float_type = options.stream.float_type,
          .merge = stream.merge,
          .map = options.map,
          .monitor_applied = !options.monitor.empty(),
          .dummy = options.stream.dummy,
          .no_dummy = stream.no_dummy};
}

}  // namespace powderd::cli
