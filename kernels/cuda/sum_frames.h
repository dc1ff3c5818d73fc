// The kernels that sum the frames of a round and finish their patterns. Each function enqueues its
// work on `stream`; cudaGetLastError tells if that failed.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/cuda/gather_view.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/tile.h"
#include "kernels/exact/finish.h"
#include "kernels/exact/plan.h"

namespace powderd {

struct GpuPlan {
  Plan plan;
  GatherView signal;                    // Unused with float pixels.
  GatherView variance;                  // Likewise, and without an error model.
  const GatherView* moments = nullptr;  // On the device: one for each of the moments' matrices.
  const void* stream_mask = nullptr;    // Tells masks apart, and is never read. Null for none.
};

// Plans for which a tile is decoded only once. They agree on the stream's mask, on which values are
// ordinary, and on whether 0 is valid. So an ordinary pixel that one of them keeps is right for
// all: a geometry that masks it has no entry for it.
struct PlanGroup {
  static constexpr uint32_t kMostMembers = 8;

  // Its arrays start at the round's first frame.
  struct Member {
    GpuPlan gpu;
    int64_t* sums = nullptr;  // [frames, plan.frame_words]
    uint32_t* invalid_pixels = nullptr;
    PatternRows rows = {};

    POWDERD_HOST_DEVICE int64_t* Sums(uint32_t frame) const {
      return sums + size_t{frame} * gpu.plan.frame_words;
    }
  };

  uint32_t count = 0;
  Member members[kMostMembers];

  bool HasMoments() const {
    return std::any_of(members, members + count,
                       [](const Member& member) { return member.gpu.plan.moments != nullptr; });
  }
};

// A stack is one tile of kFramesTogether consecutive frames.
struct Stacks {
  uint32_t tiles = 0;
  uint32_t per_tile = 0;
  // [tiles, per_tile]: a bit for each frame that SumDimTiles has left to the fused kernel.
  uint8_t* frames_left = nullptr;

  POWDERD_HOST_DEVICE uint32_t count() const { return tiles * per_tile; }
};

static_assert(sizeof(RoundView) + sizeof(PlanGroup) + sizeof(Stacks) <= 4096,
              "a kernel's parameters must suit every driver");

// Adds the frames that have no fault to the members' `sums` and `invalid_pixels`.
void SumFrames(const RoundView& round, const PlanGroup& group, const Stacks& stacks,
               cudaStream_t stream);

// Its first step with integer pixels: sums the tiles that need not be filled, and marks the others.
void SumDimTiles(const RoundView& round, const PlanGroup& group, const Stacks& stacks,
                 cudaStream_t stream);

// Writes all frames' patterns to the members' `rows`, and leaves their `sums` zero.
void FinishFrames(const RoundView& round, const PlanGroup& group, cudaStream_t stream);

}  // namespace powderd
