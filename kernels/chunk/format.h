// The framing of a bitshuffle-LZ4 chunk:
//
//   8 bytes   the decoded size, big-endian
//   4 bytes   the block size in bytes, big-endian; 0 means 8192
//   for each block: its compressed length in 4 big-endian bytes, then one LZ4 block
//   the tail: the last (pixels mod 8) pixels, as they are
//
// The last block may be short. It holds a multiple of 8 pixels, like the others.
#pragma once

#include <endian.h>

#include <cstdint>
#include <cstring>

namespace powderd {

inline constexpr uint32_t kChunkHeaderBytes = 12;
inline constexpr uint32_t kBlockPrefixBytes = 4;
// What detectors and the HDF5 filter write by default, and what the fused decoders take.
inline constexpr uint32_t kStandardBlockBytes = 8192;

inline uint32_t BigEndian32(const uint8_t* bytes) {
  uint32_t value = 0;
  std::memcpy(&value, bytes, sizeof value);
  // A client may change pinned bytes, so the compiler must not load them again after a check.
  asm("" : "+r"(value));
  return be32toh(value);
}

}  // namespace powderd
