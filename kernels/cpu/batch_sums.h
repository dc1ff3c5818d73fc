// Sums some frames for one integrator, a tile at a time.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/base/frame.h"
#include "kernels/cpu/short_columns.h"
#include "kernels/cpu/strip_matrix.h"
#include "kernels/cpu/tile.h"
#include "kernels/cpu/vector_kernels.h"
#include "kernels/exact/finish.h"
#include "kernels/exact/plan.h"

namespace powderd::cpu {

// A plan, and the tables that only this back end has. Float pixels need none of those.
struct CpuPlan : Plan {
  const ShortColumn* short_columns = nullptr;                // Of the signal. May be null.
  std::array<const StripMatrix*, kWeightKinds> strips = {};  // Null where the plan has no matrix.
};

// Memory that a BatchSums uses only during a call, so that several can share it.
struct Workspace {
  PixelSet unusual;
  Strip strip;
  Strip upper;
};

// Use: Start, add the frames' pixels, Finish each frame; and again. Not thread-safe.
class BatchSums {
 public:
  // Both must outlive this.
  BatchSums(const VectorKernels& kernels, Workspace& workspace)
      : kernels_(&kernels), workspace_(&workspace) {}

  // The plan must stay alive until the last Finish.
  void Start(const CpuPlan& plan, size_t frames);

  // Adds tile number `index` of a frame. A bright one waits for EndGroup, and must stay until then.
  void AddTile(uint32_t index, size_t frame, Tile& tile);
  // Follows the AddTile calls for that tile of the frames from kLanes * group on.
  void EndGroup(uint32_t index, size_t group);
  // Adds a whole frame of float pixels.
  void AddFloats(size_t frame, ByteSpan pixels);

  // Writes the patterns as FinishBin does, and returns the number of invalid pixels.
  uint32_t Finish(size_t frame, double monitor, PatternRows rows);

 private:
  struct Frame {
    std::vector<int64_t> sums;  // All zero once finished.
    Table<Hit> hits;            // Those whose columns are on their way into the cache.
    size_t hit_count = 0;
    std::vector<Hit> slow_hits;  // Those that need more than a short column.
    uint32_t invalid_pixels = 0;
  };
  struct Group {
    std::vector<LaneSums> sums;  // Like the first words of a frame's, and all zero unless `used`.
    bool used = false;
  };

  void List(uint32_t index, const Tile& tile, uint32_t planes, const PixelSet& pixels,
            Frame& frame);
  void Scatter(Frame& frame) const;
  void ScatterSlowHits(Frame& frame) const;
  bool GatherPays(uint32_t index, uint64_t hits) const;
  void Gather(uint32_t index, std::array<Lane, kLanes> lanes, Group& group);
  void GatherMoments(size_t strip, bool wide, Group& group);
  void Ungroup(size_t index);

  std::array<Survey, kLanes> surveys_;
  std::array<const Tile*, kLanes> bright_tiles_ = {};
  const VectorKernels* kernels_;
  Workspace* workspace_;
  const CpuPlan* plan_ = nullptr;
  uint32_t plane_bytes_ = 0;
  bool zero_is_invalid_ = false;
  std::vector<Frame> frames_;
  std::vector<Group> groups_;
  size_t frame_count_ = 0;
  size_t unfinished_ = 0;
};

}  // namespace powderd::cpu
