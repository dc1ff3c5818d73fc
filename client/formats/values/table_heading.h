// Which row of a table names its columns, among titles, comments and units.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/formats/values/text_cells.h"

namespace powderd::formats {

struct TableColumn {
  std::string name{};  // Printable and not empty. Two may have the same.
  std::string units{};
  size_t place = 0;  // In a row.
};

struct TableHeading {
  size_t row = 0;        // Among TextCells::rows().
  size_t first_row = 0;  // The next that is no row of units.
  size_t width = 0;      // A row has no values from this place on.
  std::vector<TableColumn> columns{};
};

// "T (K)", "T [K]" and "T/K" have units. "I(q)", "I/I0" and "counts/s" are names. It is not empty.
TableColumn SplitUnits(const std::string& heading);

// Fails with kNotFound if the text does not seem to have the cells' separator at all.
absl::StatusOr<TableHeading> FindHeading(const TextCells& cells);

// Whether it is a number without units, with either decimal mark.
bool IsBareNumber(absl::string_view cell);

}  // namespace powderd::formats
