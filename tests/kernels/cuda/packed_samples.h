// Blocks that libzstd and liblz4 have compressed in many ways, whole or damaged.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "kernels/cuda/unpack_block.h"

namespace powderd::test {

struct PackedSample {
  BlockCodec codec;
  std::vector<uint8_t> packed;
  std::vector<uint8_t> content;  // Before any damage.
};

// Of up to 2^size_bits bytes.
PackedSample RandomSample(std::mt19937_64& random, BlockCodec codec, int size_bits);
void Damage(std::mt19937_64& random, PackedSample& sample);

}  // namespace powderd::test
