// Where the frames of an integration come from.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/job/feeder.h"
#include "client/job/job.h"

namespace powderd::job {

// The user's files and what the source knows, checked against each other.
struct Inputs {
  GeometryInputs geometry;  // With the source's own masks.
  PixelRule rule;
  std::vector<std::string> files{};    // All that are read. No output replaces one.
  std::vector<std::string> remarks{};  // For Say.
};

// For one thread. Open() comes first, and once.
class FrameSource {
 public:
  virtual ~FrameSource() = default;

  // Refuses what does not fit the frames. It needs no daemon: `registered` has the geometries that
  // the options name, if they have no PONI.
  virtual absl::StatusOr<Inputs> Open(const Options& options,
                                      std::span<const client::Geometry> registered) = 0;
  // Those of the rows, for the `inputs` of Open().
  virtual absl::StatusOr<std::vector<client::Geometry>> MakeGeometries(const client::Client& client,
                                                                       const Options& options,
                                                                       const GeometryInputs& inputs,
                                                                       const Say& say) {
    return GeometriesFor(client, options, inputs, say);
  }
  // For PlanRegions(), if no daemon has those.
  virtual const client::Patterns* ones() const { return nullptr; }
  // Whether the frames of a row are parts of one image, and not repeats of it.
  virtual bool pools_frames() const { return false; }
  // Adds the frames' ids, or that they are not known yet, and where they are from.
  virtual void Describe(const Options& options, formats::ResultDescription& description) const = 0;
  // Those of the description's metadata, by place among the frames.
  virtual std::span<const formats::FrameValues> kept() const { return {}; }
  // Frames that were announced, and get no row.
  virtual uint64_t lost_frames() const { return 0; }
  // Sends all frames but the `first` of the rows, which an earlier run has done. `rule` is that of
  // Open().
  virtual absl::Status Send(const Job& job, const PixelRule& rule, uint64_t first,
                            Feeder& feeder) = 0;
};

// With the code InvalidArgument, so that a file which is not found does not pass for a geometry.
absl::Status AsInputError(const absl::Status& status);

// Gives a frame as PixelRule::Decode() does, or no pixels if it is missing.
using FrameReader = absl::FunctionRef<absl::StatusOr<Pixels>(uint64_t number)>;

// For Open(): settles `inputs.rule` by a few of the source's `frames`, and fails if they fit the
// PONI only upside down.
absl::Status JudgeFrames(uint64_t frames, FrameReader read,
                         std::span<const client::Geometry> registered, Inputs& inputs);

}  // namespace powderd::job
