// Rows on their way from a job into NumPy's memory.
#pragma once

#include <vector>

#include "client/formats/result/row_batch.h"

namespace powderd::python {

// One or more batches in turn. Their values may lie in a ring, so Python gets only copies: an array
// that it kept would hold that part of the ring, and a forked child would see it overwritten.
struct Rows {
  std::vector<formats::RowBatch> batches;
};

}  // namespace powderd::python
