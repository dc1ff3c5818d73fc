// Serializes results around their arrays, which stay where the workers wrote them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/base/frame.h"
#include "kernels/base/options.h"
#include "server/engine/messages.h"

namespace powderd::server {

// Part of a message: `head`, then `array`, which points into the results.
struct Segment {
  std::string head;
  ByteSpan array{};
  std::shared_ptr<const void> owner{};  // Keeps the array alive.
};

// Put together, the segments are a serialized ResultBatch. With `ring_offset` it has no arrays, but
// says that they lie back to back in the ring from there on.
std::vector<Segment> EncodeResultBatch(const Results& results, const std::vector<Quantity>& outputs,
                                       std::optional<uint64_t> ring_offset = {});

// The same for an IntegrateResponse that holds the batch.
std::vector<Segment> EncodeResponse(const Results& results, const std::vector<Quantity>& outputs,
                                    std::optional<uint64_t> ring_offset = {});

std::string Concatenate(const std::vector<Segment>& segments);

}  // namespace powderd::server
