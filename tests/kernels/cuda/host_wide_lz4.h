// The decoder of wide_lz4.h on one host thread.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <numeric>
#include <optional>
#include <vector>

#include "kernels/cuda/wide_lz4.h"

namespace powderd::test {

// The last thread goes first, so that it finds the work of the others not yet done.
struct BackwardTeam {
  static void Each(auto work) {
    for (uint32_t thread = wide_lz4::kThreads; thread-- > 0;) work(thread);
  }
  static bool All(auto work) {
    bool result = true;
    Each([&](uint32_t thread) { result = work(thread) && result; });
    return result;
  }
  static void RunningSums(uint32_t* numbers) {
    std::partial_sum(numbers, numbers + wide_lz4::kThreads, numbers);
  }
};

// Empty if the block is declined.
inline std::optional<std::vector<uint8_t>> UnpackWideOnHost(const std::vector<uint8_t>& in,
                                                            uint32_t size) {
  const auto memory = std::make_unique<wide_lz4::Memory>();
  std::memset(static_cast<void*>(memory.get()), 0xEE, sizeof *memory);
  std::vector<uint8_t> out(size, 0xEE);
  wide_lz4::Decoder<BackwardTeam> decoder(*memory, in.data(), in.size(), out.data(), size);
  return decoder.Decode() ? std::optional(out) : std::nullopt;
}

}  // namespace powderd::test
