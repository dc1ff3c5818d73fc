// Rewrites a matrix of floats in integers, without dropping a bit.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/exact/plan.h"
#include "kernels/exact/table.h"

namespace powderd {

// Owns what a MatrixView points to. In each row the magnitudes of the weights total less than 2^46,
// so that no sum of factors up to 65535 can overflow.
struct IntegerMatrix {
  Table<uint32_t> column_starts;
  Table<IntegerEntry> entries;
  std::vector<uint32_t> extra_rows;
  std::vector<double> row_units;

  // `place(table)` returns the address at which the back end will find the table.
  template <typename Place>
  MatrixView View(Place&& place) const {
    return {place(column_starts), place(entries), place(extra_rows), place(row_units),
            static_cast<uint32_t>(row_units.size())};
  }
};

// Fails with ResourceExhausted if the result has more rows or entries than 32 bits can index.
absl::StatusOr<IntegerMatrix> ToIntegers(const GeometryView& geometry, Weights kind);

}  // namespace powderd
