// The two teams that reduce a bin on a GPU, as kernels/reduce/team.h describes them. Each thread
// keeps the items of its own strands.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/cuda/frame_pass.h"
#include "kernels/cuda/warp.cuh"
#include "kernels/reduce/team.h"

namespace powderd {

inline constexpr uint32_t kStrandWarps = kStrands / kLanes;

template <typename T>
__device__ __forceinline__ T WarpMerge(T own) {
#pragma unroll
  for (uint32_t step = 1; step < kLanes; step *= 2) {
    uint32_t words[sizeof(T) / sizeof(uint32_t)];
    memcpy(words, &own, sizeof own);
#pragma unroll
    for (uint32_t& word : words) word = __shfl_xor_sync(kAllLanes, word, step);
    T other;
    memcpy(&other, words, sizeof other);
    own.Merge(other);
  }
  return own;
}

__device__ __forceinline__ double AddHalves(double value) {
#pragma unroll
  for (uint32_t half = kLanes / 2; half != 0; half /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, half);
  }
  return value;
}

// The same for all sums. In the first steps, two lanes each go on with half of them.
__device__ __forceinline__ BinSums AddHalves(BinSums sums) {
  constexpr uint32_t kSharing = kLanes / BinSums::kSize;
#pragma unroll
  for (uint32_t left = BinSums::kSize / 2; left != 0; left /= 2) {
    const bool upper = (Lane() & left * kSharing) != 0;
#pragma unroll
    for (uint32_t i = 0; i < left; ++i) {
      const double given = upper ? sums.at[i] : sums.at[i + left];
      sums.at[i] = (upper ? sums.at[i + left] : sums.at[i]) +
                   __shfl_xor_sync(kAllLanes, given, left * kSharing);
    }
  }
  double own = sums.at[0];
#pragma unroll
  for (uint32_t half = kSharing / 2; half != 0; half /= 2) {
    own += __shfl_xor_sync(kAllLanes, own, half);
  }
#pragma unroll
  for (uint32_t i = 0; i < BinSums::kSize; ++i)
    sums.at[i] = __shfl_sync(kAllLanes, own, i * kSharing);
  return sums;
}

// Shared memory has no quick atomic addition of 64 bits, and most additions do not carry.
struct BucketAdd {
  uint64_t* buckets;

  __device__ __forceinline__ void operator()(uint32_t bucket, uint32_t weight) const {
    auto* halves = reinterpret_cast<uint32_t*>(buckets + bucket);
    if (atomicAdd(halves, weight) > ~weight) atomicAdd(halves + 1, 1);
  }
};

// The first lane at which the running sum of `weight` passes `position`.
__device__ __forceinline__ Bucket FindLane(uint64_t weight, uint64_t position) {
  const uint64_t end = WarpRunningSum(weight);
  const uint32_t lane = __ffs(__ballot_sync(kAllLanes, end > position)) - 1;
  return {lane, __shfl_sync(kAllLanes, end - weight, lane), __shfl_sync(kAllLanes, weight, lane)};
}

__device__ __forceinline__ Bucket FindBucket(const uint64_t* buckets, uint64_t position) {
  constexpr uint32_t kEach = kBuckets / kLanes;
  uint64_t own = 0;
#pragma unroll
  for (uint32_t i = 0; i < kEach; ++i) own += buckets[Lane() * kEach + (Lane() + i) % kEach];
  const Bucket run = FindLane(own, position);
  const Bucket found =
      FindLane(Lane() < kEach ? buckets[run.index * kEach + Lane()] : 0, position - run.before);
  return {run.index * kEach + found.index, run.before + found.before, found.weight};
}

// For a bin of a dim frame. It finds the few lit entries by their marks.
class WarpTeam {
 public:
  static constexpr uint32_t kRows = 19;  // The most items of a lane.
  struct Memory {
    Item items[kRows + 1][kLanes];
    uint8_t strands[kRows][kLanes];
  };

  // `buckets` may be null if no histogram is made.
  __device__ WarpTeam(const FramePass& pass, const DecodedFrame& frame, uint32_t bin,
                      Memory& memory, uint64_t* buckets)
      : table_(pass.reduction.table),
        frame_(frame),
        extent_(table_.extents[bin]),
        memory_(memory),
        buckets_(buckets) {}

  // Comes first. Returns false if the bin has too many entries that are lit.
  __device__ __forceinline__ bool Collect(const uint32_t* marks) {
    marks += extent_.start / 32;
    const uint32_t words = (extent_.size + 31) / 32;
    // A lane takes its strands in turn. The lanes load the words of a turn together, and go through
    // those that are not empty.
#pragma unroll 1
    for (uint32_t turn = 0; turn < kStrandWarps; ++turn) {
#pragma unroll 1
      for (uint32_t first = turn; first < words; first += kStrands) {
        const uint32_t word = first + Lane() * kStrandWarps;
        const uint32_t bits = word < words ? marks[word] : 0;
        const uint32_t place = extent_.start + first * 32 + Lane();
        for (uint32_t lanes = __ballot_sync(kAllLanes, bits != 0); lanes != 0; lanes &= lanes - 1) {
          const uint32_t lane = __ffs(lanes) - 1;
          const uint32_t lit = __shfl_sync(kAllLanes, bits, lane) >> Lane() & 1;
          // The last row takes what is too many.
          memory_.items[min(count_, kRows)][Lane()].second = place + lane * kStrands;
          count_ += lit;
        }
      }
    }
    return __all_sync(kAllLanes, count_ <= kRows);
  }

  __device__ __forceinline__ uint32_t Bits(uint32_t place) const {
    return frame_.Written(table_.pixels[place]);
  }

  template <typename Make>
  __device__ __forceinline__ void Load(Make make) {
#pragma unroll 1
    for (uint32_t row = 0; row < count_; ++row) {
      Item& item = memory_.items[row][Lane()];
      memory_.strands[row][Lane()] = (item.second - extent_.start) % kStrands;
      item = make(EntryAt(table_, item.second, Bits(item.second)));
    }
  }

  template <typename Visit>
  __device__ __forceinline__ void ForEach(Visit visit) {
#pragma unroll 1
    for (uint32_t row = 0; row < count_; ++row) visit(memory_.items[row][Lane()]);
  }

  template <typename Takes, typename Add>
  __device__ __forceinline__ BinSums Sum(Takes takes, Add add) {
    BinSums total;
    BinSums strand;
    uint32_t current = 0;
#pragma unroll 1
    for (uint32_t row = 0; row < count_; ++row) {
      if (const uint32_t next = memory_.strands[row][Lane()]; next != current) {
        AddSums(strand, 1, total);
        strand = {};
        current = next;
      }
      if (const Item item = memory_.items[row][Lane()]; takes(item)) add(item, strand);
    }
    AddSums(strand, 1, total);
    return AddHalves(total);
  }

  static __device__ __forceinline__ bool Any(bool own) { return __any_sync(kAllLanes, own); }

  template <typename T>
  static __device__ __forceinline__ T Merge(const T& own) {
    return WarpMerge(own);
  }

  template <typename Fill>
  __device__ __forceinline__ void Histogram(Fill fill) {
    __syncwarp();
    for (uint32_t i = Lane(); i < kBuckets; i += kLanes) buckets_[i] = 0;
    __syncwarp();
    ForEach([&](const Item& item) { fill(item, BucketAdd{buckets_}); });
    __syncwarp();
  }

  __device__ __forceinline__ Bucket Find(uint64_t position) const {
    return FindBucket(buckets_, position);
  }

 private:
  const BinView& table_;
  const DecodedFrame frame_;
  const BinExtent extent_;
  Memory& memory_;
  uint64_t* const buckets_;
  uint32_t count_ = 0;
};

// For any bin. A thread has one strand. The items that shared memory has no room for are spilt to
// global memory.
class BlockTeam {
 public:
  static constexpr uint32_t kRows = 15;
  static_assert(BinSums::kSize == kStrandWarps, "each warp finishes one sum");
  struct Memory {
    Item items[kRows][kStrands];
    union {
      double strands[BinSums::kSize][kStrands];
      uint64_t buckets[kBuckets];
    };
    double totals[BinSums::kSize];
    uint64_t merged[kStrandWarps][8];
  };

  __device__ BlockTeam(const FramePass& pass, const DecodedFrame& frame, uint32_t bin,
                       Memory& memory)
      : reduction_(pass.reduction),
        frame_(frame),
        extent_(reduction_.table.extents[bin]),
        memory_(memory),
        spill_(pass.spill + size_t{blockIdx.x} * pass.SpillItems() + Strand()) {}

  __device__ __forceinline__ uint32_t Bits(uint32_t place) const {
    return frame_.Bits(reduction_.table.pixels[place]);
  }

  template <typename Make>
  __device__ __forceinline__ void Load(Make make) {
    constexpr uint32_t kTogether = 4;
    const GeometryView& geometry = reduction_.plan.geometry;
    const uint32_t end = extent_.start + extent_.size;
    const uint32_t least = reduction_.plain_zeros ? 1 : 0;
#pragma unroll 1
    for (uint32_t first = extent_.start + Strand(); first < end; first += kTogether * kStrands) {
      uint32_t pixels[kTogether];
      uint32_t bits[kTogether];
      Entry entries[kTogether];
#pragma unroll
      for (uint32_t i = 0; i < kTogether; ++i) {
        const uint32_t place = min(first + i * kStrands, end - 1);
        pixels[i] = __ldg(reduction_.table.pixels + place);
        entries[i] = EntryAt(reduction_.table, place, 0);
      }
      frame_.Read(pixels, bits);
      // Bit i says that entry i is to be listed.
      uint32_t listed = (1U << min((end - first - 1) / kStrands + 1, kTogether)) - 1;
      if (geometry.statics.masked != nullptr) {
#pragma unroll
        for (uint32_t i = 0; i < kTogether; ++i) {
          if (!IsSet(geometry.keep, pixels[i])) listed &= ~(1U << i);
        }
      }
#pragma unroll
      for (uint32_t i = 0; i < kTogether; ++i) {
        entries[i].bits = bits[i];
        if ((listed >> i & 1) == 0 || bits[i] < least) continue;
        const Item item = make(entries[i]);
        if (count_ < kRows) {
          memory_.items[count_][Strand()] = item;
        } else {
          spill_[(count_ - kRows) * kStrands] = item;
        }
        ++count_;
      }
    }
  }

  template <typename Visit>
  __device__ __forceinline__ void ForEach(Visit visit) {
#pragma unroll 2
    for (uint32_t row = 0; row < min(count_, kRows); ++row) visit(memory_.items[row][Strand()]);
#pragma unroll 2
    for (uint32_t row = kRows; row < count_; ++row) visit(spill_[(row - kRows) * kStrands]);
  }

  template <typename Takes, typename Add>
  __device__ __forceinline__ BinSums Sum(Takes takes, Add add) {
    BinSums sums;
    ForEach([&](const Item& item) {
      if (takes(item)) add(item, sums);
    });
    __syncthreads();
#pragma unroll
    for (uint32_t i = 0; i < BinSums::kSize; ++i) memory_.strands[i][Strand()] = sums.at[i];
    __syncthreads();
    double total = 0;
#pragma unroll
    for (uint32_t i = 0; i < kStrands; i += kLanes)
      total += memory_.strands[threadIdx.y][i + Lane()];
    total = AddHalves(total);
    if (Lane() == 0) memory_.totals[threadIdx.y] = total;
    __syncthreads();
#pragma unroll
    for (uint32_t i = 0; i < BinSums::kSize; ++i) sums.at[i] = memory_.totals[i];
    return sums;
  }

  static __device__ __forceinline__ bool Any(bool own) { return __syncthreads_or(own); }

  template <typename T>
  __device__ __forceinline__ T Merge(T own) {
    static_assert(sizeof(T) <= sizeof memory_.merged[0]);
    own = WarpMerge(own);
    __syncthreads();
    if (Lane() == 0) *reinterpret_cast<T*>(memory_.merged[threadIdx.y]) = own;
    __syncthreads();
    T all;
#pragma unroll
    for (const auto& merged : memory_.merged) all.Merge(*reinterpret_cast<const T*>(merged));
    return all;
  }

  template <typename Fill>
  __device__ __forceinline__ void Histogram(Fill fill) {
    __syncthreads();
    for (uint32_t i = Strand(); i < kBuckets; i += kStrands) memory_.buckets[i] = 0;
    __syncthreads();
    ForEach([&](const Item& item) { fill(item, BucketAdd{memory_.buckets}); });
    __syncthreads();
  }

  __device__ __forceinline__ Bucket Find(uint64_t position) const {
    return FindBucket(memory_.buckets, position);
  }

  static __device__ __forceinline__ uint32_t Strand() { return threadIdx.y * kLanes + Lane(); }

 private:
  const ReductionPlan& reduction_;
  const DecodedFrame frame_;
  const BinExtent extent_;
  Memory& memory_;
  Item* const spill_;
  uint32_t count_ = 0;
};

}  // namespace powderd
