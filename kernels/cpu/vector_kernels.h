// The inner loops, which Highway compiles once for each instruction set.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/base/frame.h"
#include "kernels/cpu/strip_matrix.h"
#include "kernels/cpu/tile.h"
#include "kernels/reduce/clip.h"

namespace powderd::cpu {

// A table with an element of 2^shift bytes for each pixel of a frame.
struct PixelTable {
  const void* elements;
  uint32_t shift;
};

// Each has room for the entries of the longest bin.
struct BinScratch {
  std::vector<uint32_t> bits;     // The pixel of each entry.
  std::vector<uint32_t> numbers;  // The entry of each item, counted from the bin's first.
  std::vector<Item> items;
};

// All give the same results with every instruction set. `plane_bytes` is 1024, 512 or 256, for
// pixels of 1, 2 or 4 bytes.
struct VectorKernels {
  const char* name;

  // Decodes an LZ4 block of kStandardBlockBytes, or returns false if ParseLz4Block finds a fault in
  // it. Safe on any bytes, even changing ones, but kVectorBytes more must be readable behind them.
  // `block` may be the rest of one whose first sequences have put `made` bytes into the tile.
  bool (*decode)(ByteSpan block, size_t made, uint32_t plane_bytes, Tile& tile);
  // Decodes some of the first sequences of the row's small blocks, and sets its `taken` and `made`.
  // It may leave those at 0. Safe on any bytes, as `decode` is.
  void (*decode_starts)(TileRow& row);
  // Makes the planes of kStandardBlockBytes of plain pixels.
  void (*shuffle)(const uint8_t* pixels, uint32_t plane_bytes, Tile& tile);

  // `keep` is the tile's part of the mask. Stores the tile's repeated planes if they matter.
  void (*survey)(Tile& tile, uint32_t plane_bytes, const uint8_t* keep, bool zero_is_invalid,
                 Survey& survey);
  // Moves to `unusual` the hits that have a bit from plane `ordinary` on, or no bit at all.
  void (*split)(const Tile& tile, uint32_t plane_bytes, uint32_t ordinary, Survey& survey,
                PixelSet& unusual);
  // Puts `pixels` into `out`, in any order, and returns the new end. Reads their values from the
  // lowest `planes` planes, unless they are `all_ones`, and prefetches their elements of `table`.
  Hit* (*list)(const Tile& tile, uint32_t plane_bytes, uint32_t planes, bool all_ones,
               const PixelSet& pixels, uint32_t first_pixel, PixelTable table, Hit* out);
  // Writes all pixels of the tile, from its lowest `planes` planes.
  void (*unshuffle)(const Tile& tile, uint32_t plane_bytes, uint32_t planes, uint32_t* pixels);

  void (*interleave)(std::span<const Lane, kLanes> lanes, uint32_t plane_bytes, Strip& strip);
  // Takes `floor` from each pixel, stopping at 0.
  void (*subtract)(uint16_t floor, Strip& strip);
  // Puts the lower halves of the pixels' squares in their place, and the upper ones in `upper`.
  void (*square)(Strip& strip, Strip& upper);
  // Adds the product of matrix and strip to sums[row].
  void (*gather)(StripView matrix, const Strip& strip, LaneSums* sums);

  // Clips a bin of a decoded frame, or takes its quantiles, which have no background.
  ClippedBin (*reduce_bin)(const ReductionPlan& plan, uint32_t bin, const uint32_t* frame,
                           BinScratch& scratch);
};

// Those for the best instruction set that this processor has.
const VectorKernels& BestVectorKernels();

}  // namespace powderd::cpu
