// Lists of bin edges, as text or .npy.
#include <algorithm>
#include <cmath>
#include <functional>

#include "client/formats/values/bin_edges.h"
#include "tests/fuzz/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto edges =
      powderd::formats::ParseBinEdges({reinterpret_cast<const char*>(data), size}, "q_nm^-1");
  if (!edges.ok()) {
    FUZZ_CHECK(!edges.status().message().empty());
    return 0;
  }
  FUZZ_CHECK(edges->size() >= 2 && std::isfinite(edges->front()) && std::isfinite(edges->back()));
  FUZZ_CHECK(std::ranges::adjacent_find(*edges, std::not_fn(std::less())) == edges->end());
  return 0;
}
