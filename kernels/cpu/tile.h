// The units that the CPU back end works in. docs/architecture.md describes the method.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/chunk/format.h"

namespace powderd::cpu {

// The widest vector. Copies move this much at a time, and so overrun both source and target.
inline constexpr size_t kVectorBytes = 64;

// The bit planes of 8 kB of pixels.
struct Tile {
  alignas(kVectorBytes) std::array<uint8_t, kStandardBlockBytes + 2 * kVectorBytes> planes;
  // Only the lowest planes are written. The others are empty, or if `repeats`, like the last one.
  uint32_t stored = 0;
  bool repeats = false;
};

// A bit for each pixel of a tile. There are most of them when pixels are one byte.
struct alignas(kVectorBytes) PixelSet {
  std::array<uint64_t, kStandardBlockBytes / 64> words;

  uint8_t* bytes() { return reinterpret_cast<uint8_t*>(words.data()); }
  const uint8_t* bytes() const { return reinterpret_cast<const uint8_t*>(words.data()); }
};

// What a tile holds, under one geometry's mask.
struct Survey {
  PixelSet hits;        // The unmasked pixels that are not a valid zero.
  uint32_t planes = 0;  // No plane from this one on has a bit of theirs.
  uint32_t count = 0;   // Their number; but 0 if they are too few for that to matter.
};

struct Hit {
  uint32_t pixel;
  uint32_t bits;
};

// Bright tiles are summed a strip at a time, with a frame in each lane of a vector.
inline constexpr uint32_t kLanes = 8;
inline constexpr uint32_t kStripPixels = kStandardBlockBytes / 4;

// The frames that take turns on a tile, and so share the reading of its part of the matrix.
inline constexpr size_t kPassFrames = 2 * kLanes;

// The same tile of each frame of a pass, with what it takes to decode small blocks together.
struct TileRow {
  static constexpr size_t kSmallBlock = 512;
  static constexpr size_t kFewBlocks = 2;  // So few are decoded faster one by one.

  std::array<Tile, kPassFrames> tiles;
  // The size of each frame's small block, or 0; and where kSmallBlock bytes with it can be read.
  std::array<int32_t, kPassFrames> block_bytes;
  std::array<const uint8_t*, kPassFrames> blocks;
  // The bytes of each block that are decoded so far, and those of its tile that they gave.
  std::array<int32_t, kPassFrames> taken;
  std::array<int32_t, kPassFrames> made;
  // The decoder reads from these, which are within 32 bits of the tiles, and do not change.
  alignas(
      kVectorBytes) std::array<std::array<uint8_t, kSmallBlock + kVectorBytes>, kPassFrames> copies;
  std::array<uint8_t, kVectorBytes> zeros;
};

struct Strip {
  using Pixel = std::array<uint16_t, kLanes>;

  // Where a pixel of the strip is. This is the order in which the transposition leaves them, with
  // vectors of any width.
  static constexpr uint32_t Place(uint32_t pixel) {
    const uint32_t byte = pixel / 8;
    return byte / 64 * 512 + pixel % 8 * 64 + byte % 16 * 4 + byte % 64 / 16;
  }

  alignas(kVectorBytes) std::array<Pixel, kStripPixels> pixels;
};

// One frame's part in a strip.
struct Lane {
  const uint8_t* planes = nullptr;  // The strip's first byte in the lowest plane.
  const uint8_t* wanted = nullptr;  // Likewise, in a set of pixels. The others are taken as 0.
  uint32_t count = 0;               // The planes to take: at most 16, and 0 in an idle lane.
};

// One row's sum in each lane.
struct alignas(kVectorBytes) LaneSums {
  std::array<int64_t, kLanes> at;
};

}  // namespace powderd::cpu
