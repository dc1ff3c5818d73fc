// Gives the tiles of one frame, from a standard chunk or from plain pixels.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "kernels/base/frame.h"
#include "kernels/chunk/framing.h"
#include "kernels/cpu/tile.h"
#include "kernels/cpu/vector_kernels.h"

namespace powderd::cpu {

// Safe on any bytes, even if they change meanwhile. They must stay mapped until the last Read. Not
// thread-safe.
class TileReader {
 public:
  // The kernels must outlive this.
  explicit TileReader(const VectorKernels& kernels) : kernels_(&kernels) {}

  // For a chunk whose header has been checked. FindBlocks must be given the result, and succeed,
  // before the first Read.
  BlockWalk OpenChunk(ByteSpan chunk, uint32_t pixels, uint32_t pixel_bytes, absl::Status* status);
  void OpenPixels(ByteSpan pixels, uint32_t pixel_bytes);

  // Enters the tile's block in the row if it is a small one, and returns whether it was.
  bool Offer(uint32_t index, size_t lane, TileRow& row) const;
  // Makes the tile, from where the row has got to. Past the frame's last pixel it holds zeros.
  Lz4Fault Read(uint32_t index, size_t lane, TileRow& row) const;

 private:
  Lz4Fault ReadLastTile(uint32_t index, Tile& tile) const;

  const VectorKernels* kernels_;
  ByteSpan bytes_;
  bool compressed_ = false;
  uint32_t pixel_bytes_ = 0;
  uint32_t plane_bytes_ = 0;
  uint32_t whole_tiles_ = 0;
  ChunkLayout layout_;
  std::vector<uint32_t> starts_;
};

}  // namespace powderd::cpu
