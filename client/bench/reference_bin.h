// What docs/spots.md makes of the pixels of one bin, in plain loops and double precision.
#pragma once

#include <vector>

#include "powderd/reduction.h"
#include "powderd/stream.h"

namespace powderd::bench {

struct Expected {
  double value = 0;
  double tolerance = 0;  // For a float32 answer.

  bool Admits(float answer) const;
};

// A valid pixel's part in a bin.
struct BinEntry {
  double weight = 0;
  double counts = 0;
  double normalization = 1;
  double share = 1;  // How much of it is kept.

  double value() const { return counts / normalization; }
};

struct BinReference {
  Expected intensity;  // NaN if nothing is kept.
  Expected sigma;
  double spread = 0;      // Of one pixel, as the peak search takes it.
  bool doubtful = false;  // A pixel was so close to a limit that rounding may decide its side.
};

// Reorders `entries`, and sets their shares.
BinReference ReduceBin(std::vector<BinEntry>& entries, const client::Reduction& reduction,
                       client::ErrorModel model);

}  // namespace powderd::bench
