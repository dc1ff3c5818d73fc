// A team is the threads that reduce one bin of one frame: one on the CPU, and a warp or a block on
// a GPU. All of them make each call, with the same arguments.
//
//   Load(make)       Calls make(Entry) for each entry that is to be listed, which gives its Item.
//                    Those that the stream masks are not, nor zeros if they are plain.
//   ForEach(visit)   Calls visit(Item&) for each item.
//   Sum(takes, add)  Calls add(item, BinSums&) where takes(item), and returns the total.
//   Any(own)         Whether it is true in any thread.
//   Merge(own)       Combines a value from each thread by its Merge(), and returns that.
//   Bits(place)      The pixel of an entry.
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

struct Entry {
  uint32_t place;  // In the BinView.
  uint32_t bits;   // Of its pixel.
  float normalization;
  float weight;
};

POWDERD_HOST_DEVICE Entry EntryAt(const BinView& table, uint32_t place, uint32_t bits) {
  return {place, bits, table.normalization[place], WeightAt(table, place)};
}

// What a reduction keeps of an entry: two words of its own choice, but for one bit.
struct alignas(8) Item {
  static constexpr uint32_t kOut = 1U << 31;

  uint32_t first;
  uint32_t second;

  // Whether it is invalid, or has been dropped.
  POWDERD_HOST_DEVICE bool out() const { return second >= kOut; }
  POWDERD_HOST_DEVICE uint32_t payload() const { return second & ~kOut; }
};

struct Bucket {
  uint32_t index;
  uint64_t before;  // The weight of the earlier ones.
  uint64_t weight;
};

}  // namespace powderd
