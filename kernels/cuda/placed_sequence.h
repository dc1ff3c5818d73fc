#pragma once

#include <cstdint>

namespace powderd {

// Some literals and then a match, in an output of less than 2 GiB.
struct PlacedSequence {
  uint32_t to;
  uint32_t from;  // The literals wait in the output too, not before `to`.
  uint32_t literals;
  uint32_t offset;
  uint32_t match;
};

}  // namespace powderd
