// A team is the threads that reduce one bin of one frame: one on the CPU, and a warp or a block on
// a GPU. All of them make each call, with the same arguments.
//
//   Load(make)       Calls make(entry, bits) for each entry that is to be listed, which gives its
//                    Item. Those that the stream masks are not, nor zeros if they are plain.
//   ForEach(visit)   Calls visit(Item&) for each item.
//   Sum(add)         Calls add(item, BinSums&) for each item, and returns the total.
//   Merge(own)       Combines a value from each thread by its Merge(), and returns that.
//   Bits(entry)      The pixel of an entry.
//   Histogram(fill)  Calls fill(item, add) for each item, where add(bucket, weight) counts it.
//   Find(position)   The Bucket of that histogram which holds this unit of weight.
//
// These sums are of floats, so every team adds in one order, and gets the same bits. A bin's entry
// number i belongs to strand i % kStrands, which adds its own in rising order. Strands s, s + 32,
// s + 64 and so on are then added in turn, and the 32 results by halves: the upper to the lower.
#pragma once

#include <cstdint>

#include "kernels/base/host_device.h"
#include "kernels/reduce/correct.h"

namespace powderd {

inline constexpr uint32_t kStrands = 256;
inline constexpr uint32_t kBucketBits = 9;
inline constexpr uint32_t kBuckets = 1U << kBucketBits;

struct alignas(8) Item {
  uint32_t word;  // The reduction's own.
  uint32_t entry : 31;
  uint32_t out : 1;  // It is invalid, or has been dropped.
};

struct Bucket {
  uint32_t index;
  uint64_t before;  // The weight of the earlier ones.
  uint64_t weight;
};

struct Tally {
  uint32_t count = 0;

  POWDERD_HOST_DEVICE void Merge(const Tally& other) { count += other.count; }
};

// The sums of the bin's plain zeros, given how many of its entries are listed.
template <typename Team>
POWDERD_HOST_DEVICE BinSums SumZeros(const BinView& table, const BinTotals& totals, uint32_t listed,
                                     Team& team) {
  if (totals.sums.at[BinSums::kCount] == listed) return {};
  BinSums zeros = totals.sums;
  const BinSums others = team.Sum([&](const Item& item, BinSums& sums) {
    AddSample({0, 0, table.normalization[item.entry]}, WeightAt(table, item.entry), 1, sums);
  });
  AddSums(others, -1, zeros);
  return zeros;
}

}  // namespace powderd
