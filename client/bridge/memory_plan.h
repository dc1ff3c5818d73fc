// Shares out the memory that the bridge may use, so that whatever waits never brings it to its
// limit.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace powderd::bridge {

// In bytes.
struct MemoryPlan {
  // Over 4 s of an Eiger2 4M at 4 kHz, in which a geometry can be built.
  static constexpr uint64_t kUsualBuffer = uint64_t{4} << 30;

  uint64_t buffer = 0;                  // Frames that wait, and those in flight.
  uint64_t largest_frame = UINT64_MAX;  // That is kept if frames may be dropped.
  uint64_t in_flight = 0;               // Frames that the daemon has yet to answer.
  uint64_t starts = 0;                  // Start messages that wait, with their masks.
  uint64_t notes = 0;                   // What is kept of messages without their pixels.
  uint64_t rows = 0;                    // Patterns that wait for the disk.
  uint64_t groups = 0;                  // Merged rows that wait for a frame.
  uint64_t ring = 0;
  int queued_messages = 0;  // In ZeroMQ, which cannot count their bytes.

  // `buffer` is what the user asks for. It is cut down if need be.
  static MemoryPlan Within(uint64_t room, std::optional<uint64_t> buffer);
};

// The lowest limit of this process's control groups, version 1 or 2, and of those above them.
// `root` stands for "/".
std::optional<uint64_t> ControlGroupLimit(const std::filesystem::path& root = "/");

// What those, its resource limits and the machine leave to this process.
uint64_t MemoryRoom(bool with_private_daemon);

}  // namespace powderd::bridge
