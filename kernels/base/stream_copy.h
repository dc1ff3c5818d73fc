// A copy for bytes that a device, not this core, reads next.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace powderd {

#if defined(__x86_64__)
namespace stream_copy {

inline constexpr size_t kLine = 64;
// The processor's own prefetching stops at the end of each page.
inline constexpr size_t kAhead = 4096;

// Both copy whole lines. One store for each is a third faster than four.
__attribute__((target("avx512f"))) inline void Wide(std::span<const uint8_t> from, uint8_t* to) {
  for (size_t at = 0; at < from.size(); at += kLine) {
    __builtin_prefetch(&from[std::min(at + kAhead, from.size() - 1)], 0, 2);
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to + at), _mm512_loadu_si512(&from[at]));
  }
}

inline void Narrow(std::span<const uint8_t> from, uint8_t* to) {
  for (size_t line = 0; line < from.size(); line += kLine) {
    __builtin_prefetch(&from[std::min(line + kAhead, from.size() - 1)], 0, 2);
    for (size_t at = line; at < line + kLine; at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[at])));
    }
  }
}

}  // namespace stream_copy
#endif

// As memcpy, but past the caches where the processor can do that, so that `to` is not read first.
// glibc does so only for copies of many megabytes.
inline void StreamCopy(std::span<const uint8_t> from, uint8_t* to) {
  size_t done = 0;
#if defined(__x86_64__)
  using stream_copy::kLine;
  if (from.size() >= stream_copy::kAhead) {
    const size_t head = -reinterpret_cast<uintptr_t>(to) % kLine;
    std::copy_n(from.data(), head, to);
    const std::span<const uint8_t> lines = from.subspan(head, (from.size() - head) / kLine * kLine);
    (__builtin_cpu_supports("avx512f") ? stream_copy::Wide : stream_copy::Narrow)(lines, to + head);
    _mm_sfence();
    done = head + lines.size();
  }
#endif
  std::ranges::copy(from.subspan(done), to + done);
}

}  // namespace powderd
