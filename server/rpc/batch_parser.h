// Reads the chunks of an IntegrateRequest where they lie. Protobuf would copy every byte of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/base/frame.h"
#include "server/engine/messages.h"

namespace powderd::server {

// Part of a ring.
struct RingRange {
  uint64_t offset = 0;
  uint64_t size = 0;
};

struct ParsedBatch {
  Request request;
  RingRange result_room;  // Within the ring.
};

// Parses a serialized IntegrateRequest that holds a batch. `message` is its bytes, cut anywhere.
// The chunks point into those bytes or into the stream's `ring`, which is not read here. The caller
// sets the request's owner. Safe on any input.
//
// A chunk with a field or an encoding that is unknown here becomes an unsupported frame. Anything
// unknown outside a chunk might hold frames, so it fails with Unimplemented. A damaged message, one
// that is no batch, and a result room outside the ring fail with InvalidArgument.
absl::StatusOr<ParsedBatch> ParseBatch(std::span<const ByteSpan> message, ByteSpan ring = {},
                                       size_t max_chunk_bytes = SIZE_MAX);

}  // namespace powderd::server
