// The GPU's decoders of unpack_block.h on one host thread, and the libraries that they must follow.
#pragma once

#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/cuda/unpack_block.h"

namespace powderd::test {

struct LoneTeam {
  static constexpr uint32_t kSize = 1;
  struct Scratch {};

  static uint32_t Member() { return 0; }
  static void Sync() {}
  static uint32_t From(uint32_t /*member*/, uint32_t value) { return value; }
  static uint32_t RunningSum(uint32_t value) { return value; }
  static bool Any(bool condition) { return condition; }
  static uint32_t Count(uint16_t* counters, uint32_t index) { return counters[index]++; }
  static void Copy(uint8_t* to, const uint8_t* from, uint32_t bytes) {
    // Forwards, as a warp does: memmove would hide a source that is overwritten too early.
    for (uint32_t i = 0; i < bytes; ++i) to[i] = from[i];
  }
  static void Fill(uint8_t* to, uint8_t byte, uint32_t bytes) { std::memset(to, byte, bytes); }
  static void Sequence(uint8_t* to, const uint8_t* from, uint32_t literals, uint32_t offset,
                       uint32_t match) {
    Copy(to, from, literals);
    Copy(to + literals, to + literals - offset, match);
  }
  static uint32_t Alone(auto work) { return work(); }
  static void Sequences(uint8_t* out, const PlacedSequence& own, Scratch& /*scratch*/) {
    Sequence(out + own.to, out + own.from, own.literals, own.offset, own.match);
  }
};

using Unpacked = std::optional<std::vector<uint8_t>>;

// Empty if the block is declined.
inline Unpacked UnpackOnHost(BlockCodec codec, const std::vector<uint8_t>& in, uint32_t size) {
  const auto tables = std::make_unique<zstd::Tables<LoneTeam>>();
  std::memset(static_cast<void*>(tables.get()), 0xEE, sizeof *tables);
  std::vector<uint8_t> out(size, 0xEE);
  std::vector<uint8_t> words((in.size() + 3) / 4 * 4, 0xEE);  // The decoders load whole ones.
  std::ranges::copy(in, words.begin());
  LoneTeam team;
  const PackedBlock block{0, static_cast<uint32_t>(in.size()), 0, size, 0, codec};
  return UnpackBlock(team, *tables, block, words.data(), out.data()) ? Unpacked(out) : std::nullopt;
}

// Empty unless the library decodes the block to exactly `size` bytes.
inline Unpacked UnpackWithLibrary(BlockCodec codec, const std::vector<uint8_t>& in, uint32_t size) {
  std::vector<uint8_t> out(size);
  const bool filled =
      codec == BlockCodec::kZstd
          ? ZSTD_findFrameCompressedSize(in.data(), in.size()) == in.size() &&
                ZSTD_decompress(out.data(), size, in.data(), in.size()) == size
          : LZ4_decompress_safe(reinterpret_cast<const char*>(in.data()),
                                reinterpret_cast<char*>(out.data()), static_cast<int>(in.size()),
                                static_cast<int>(size)) == static_cast<int>(size);
  return filled ? Unpacked(out) : std::nullopt;
}

}  // namespace powderd::test
