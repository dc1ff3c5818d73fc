// What goes into a stream, and what comes out.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/base/frame.h"
#include "kernels/base/reduction.h"
#include "kernels/chunk/chunk.h"
#include "server/engine/credit.h"

namespace powderd::server {

using Clock = std::chrono::steady_clock;

struct Frame {
  uint64_t id = 0;
  Chunk chunk;
  // If set, a literal that says what the daemon does not know about the chunk.
  const char* unsupported = nullptr;
  // If set, a literal that says why the chunk has no bytes.
  const char* misplaced = nullptr;
};

// Frames that arrived together. Moving it leaves the chunks valid; a copy would point into the
// original.
struct Request {
  std::vector<Frame> frames;
  std::vector<ByteSpan> pieces;       // What the chunks' `pieces` point into.
  std::shared_ptr<const void> owner;  // Keeps the bytes alive.
  size_t owned_bytes = 0;             // The memory that `owner` stands for.
  // Pinned memory that `owner` keeps alive too. The results' arrays go there, back to back, while
  // they fit.
  std::span<uint8_t> result_room;
};

enum class FrameFault : uint8_t { kBadChunk, kBadMonitor, kUnsupported };
inline constexpr size_t kFrameFaults = 3;

inline constexpr size_t kMaxFrameErrorBytes = 200;

struct FrameError {
  uint32_t index = 0;  // In `Results::frame_ids`.
  FrameFault fault = FrameFault::kBadChunk;
  std::string message;  // At most kMaxFrameErrorBytes long.
};

// One list for each frame. Both are empty unless it is asked for.
struct Lists {
  std::vector<uint32_t> found;
  std::shared_ptr<std::vector<std::vector<uint8_t>>> entries;  // May outlive the engine.
};

// The results of one geometry.
struct Patterns {
  std::vector<std::span<uint8_t>> arrays;  // For each output: [frames, bins].
  std::vector<uint32_t> invalid_pixels;    // For each frame.
  std::array<Lists, kListKinds> lists{};
};

// Memory for arrays, left as it comes.
inline std::shared_ptr<void> NewStorage(size_t bytes) {
  return {::operator new(bytes), [](void* memory) { ::operator delete(memory); }};
}

// The answers to consecutive frames of one request.
struct Results {
  std::vector<uint64_t> frame_ids;
  std::vector<FrameError> errors;  // By rising index. Their rows are NaN.
  std::vector<Patterns> patterns;  // For each geometry.
  // Holds the arrays, and may outlive the engine. Null if they lie in the request's result room.
  std::shared_ptr<void> storage;

  // The stream's own records.
  Credit credit;
  Clock::time_point received;
  Clock::time_point computed;
};

}  // namespace powderd::server
