// How much of a repeated answer a benchmark compares with the first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace powderd {

// The start and the length, of a row of `bytes`. That is all of a pattern. Of a large cake it is an
// eighth, and another in each `pass`: to read it all takes longer than the link takes to bring it.
constexpr std::pair<size_t, size_t> ComparedPart(size_t bytes, uint64_t pass) {
  const size_t parts = bytes > (size_t{256} << 10) ? 8 : 1;
  const size_t start = pass % parts * bytes / parts;
  return {start, (pass % parts + 1) * bytes / parts - start};
}

}  // namespace powderd
