// What the options and a geometry make of any frames: their stream, and their result's description.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/result/result_description.h"
#include "client/job/geometry_inputs.h"
#include "client/job/options.h"
#include "powderd/client.h"

namespace powderd::job {

// Registers the geometries, saying the daemon's warnings, or else finds those that the options
// name. They fit the shape in `inputs`, and are as ReductionsOf() takes them.
absl::StatusOr<std::vector<client::Geometry>> GeometriesFor(const client::Client& client,
                                                            const Options& options,
                                                            const GeometryInputs& inputs,
                                                            const Say& say);

// A view of its fields, which must outlive it.
struct Job {
  const Options& options;
  const GeometryInputs& inputs;
  const std::vector<client::Geometry>& geometries;

  // What the rows must have: all that is stored, and what a background or a region needs.
  client::StreamOptions RowOptions() const;
  // What gives those rows, with the mask that the geometries lack. The pixel rule fills in the
  // rest.
  client::StreamOptions StreamOptions() const;
  // But for the frames and the daemon's version.
  formats::ResultDescription Describe(const PixelRule& rule) const;
};

}  // namespace powderd::job
