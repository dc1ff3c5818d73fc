// The units of work inside the engine. A request is cut into jobs, each of which becomes one
// response. The dispatcher cuts jobs into pieces, and a worker merges pieces into a batch.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "kernels/base/options.h"
#include "server/engine/messages.h"
#include "server/engine/owner.h"
#include "server/engine/priority.h"
#include "server/engine/registered_geometry.h"

namespace powderd::server {

struct StreamLabel {
  std::string name;  // For viewers. May be empty.
  Priority priority = Priority::kLive;
  Owner owner{};
  bool shared = false;

  bool ShowsTo(const Owner& caller) const { return shared || caller.is_root() || caller.Is(owner); }
};

// What a stream does with each frame. Immutable.
struct StreamPlan {
  std::vector<std::shared_ptr<const void>> leases;  // First, so that they end last.
  StreamLabel label;
  IntegrationOptions options;
  std::vector<std::shared_ptr<const RegisteredGeometry>> geometries;
  std::vector<std::shared_ptr<const Integrators>> prepared;  // [geometry][device]
  std::vector<Integrators> integrators;                      // [device][geometry]
  std::vector<size_t> row_bytes;  // For each geometry: one output of one frame.
  // For each geometry: the pixels that it does not mask, and those of them that the stream does.
  std::vector<uint64_t> unmasked_pixels;
  std::vector<uint32_t> stream_masked_pixels;
  uint64_t pixels = 0;            // In a frame.
  size_t frame_result_bytes = 0;  // All outputs of all geometries.
  size_t frame_list_bytes = 0;    // The most that their lists can take besides.

  uint32_t ListLimit(size_t geometry, size_t kind) const {
    return options.ReductionOf(geometry).ListLimit(kind, pixels);
  }
  size_t most_frame_bytes() const { return frame_result_bytes + frame_list_bytes; }
};

// An amount of work, in the three measures that limit a batch.
struct Load {
  size_t frames = 0;
  size_t input_bytes = 0;  // By BatchWeight.
  size_t result_bytes = 0;

  Load& operator+=(const Load& other);
  Load& operator-=(const Load& other);
  // Whether no measure is above that of `limit`.
  bool FitsIn(const Load& limit) const;
};

struct Job;

// Is told when the pieces of its jobs are done.
class JobOwner {
 public:
  virtual ~JobOwner() = default;
  // Called on a worker's thread, with no lock held. `status` is OK if the rows were written.
  virtual void OnFramesDone(Job& job, size_t frames, std::vector<FrameError> errors,
                            const absl::Status& status) = 0;
};

struct Job {
  std::weak_ptr<JobOwner> owner;
  std::shared_ptr<const StreamPlan> plan;
  // Valid until the last piece is done.
  std::shared_ptr<const void> input;
  std::span<const Frame> frames;
  std::vector<size_t> input_before;  // For each frame and the end: the bytes of those before it.
  // Workers write the rows of their own pieces; all else is the owner's.
  Results results;
  size_t frames_left = 0;
  absl::Status status;
};

// Consecutive frames of a job.
struct Piece {
  // All of `job`, whose `input_before` it fills in.
  static Piece Whole(std::shared_ptr<Job> job);

  std::span<const Frame> frames() const { return job->frames.subspan(first, load.frames); }

  // Cuts off and returns as many frames as can join `used` within `limit`; if `used` is empty, at
  // least one.
  Piece CutFront(const Load& used, const Load& limit);

  std::shared_ptr<Job> job;
  size_t first = 0;
  Load load;
};

}  // namespace powderd::server
