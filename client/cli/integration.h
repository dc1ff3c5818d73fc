// The steps from IntegrateOptions to a stream and its result file, for the commands that integrate.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/geometry_inputs.h"
#include "client/cli/integrate_options.h"
#include "client/cli/private_daemon.h"
#include "client/io/result_description.h"
#include "powderd/client.h"

namespace powderd::cli {

struct Connection {
  std::unique_ptr<PrivateDaemon> daemon;  // Null if the options name a server.
  client::Client client;
};

// Connects to the server that the options name, or else starts a private daemon.
absl::StatusOr<Connection> Connect(const IntegrateOptions& options);

// Registers the geometries, printing the daemon's warnings, or else finds those that the options
// name. They fit the shape in `inputs`.
absl::StatusOr<std::vector<client::Geometry>> GeometriesFor(const client::Client& client,
                                                            const IntegrateOptions& options,
                                                            const GeometryInputs& inputs);

// The options' stream, with its geometries, its outputs, and the mask that they lack. The pixel
// rule fills in the rest.
client::StreamOptions StreamOptionsFor(const IntegrateOptions& options,
                                       const std::vector<client::Geometry>& geometries,
                                       const GeometryInputs& inputs);

// All that the options and the stream say about the result. The caller adds the frames, the
// daemon's version, the beamline's names and the settings.
io::ResultDescription DescribeResult(const IntegrateOptions& options,
                                     const std::vector<client::Geometry>& geometries,
                                     const client::StreamOptions& stream);

}  // namespace powderd::cli
