// A table in text, as programs, spreadsheets and people write them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/formats/frame_values.h"
#include "client/formats/values/table_heading.h"
#include "client/formats/values/text_cells.h"

namespace powderd::formats {

inline constexpr size_t kMaxTableBytes = size_t{64} << 20;
inline constexpr uint32_t kNoRow = UINT32_MAX;

// Errors name the line, but not the file.
class TextTable {
 public:
  using Column = TableColumn;

  // Finds the separator and the heading. Fails unless there are rows, and all fit the heading.
  static absl::StatusOr<TextTable> Parse(absl::string_view bytes);

  const std::vector<Column>& columns() const { return columns_; }
  uint32_t rows() const { return rows_.size(); }
  uint32_t Line(uint32_t row) const { return rows_[row].line; }
  absl::string_view Cell(uint32_t row, const Column& column) const {
    return cells_.Cell(rows_[row], column.place);
  }
  // A value for each of `rows`, which may hold kNoRow.
  absl::StatusOr<FrameValues> Values(const std::string& name, std::span<const uint32_t> rows) const;

 private:
  explicit TextTable(TextCells cells) : cells_(std::move(cells)) {}

  absl::Status ReadRows(TableHeading heading);
  void FindDecimalMarks();
  // The cell, with a point for a decimal comma.
  absl::StatusOr<std::string> Spelling(uint32_t row, const Column& column) const;

  TextCells cells_;
  std::vector<Column> columns_;
  std::vector<TextCells::Row> rows_;
  // Whether some number can only be read with such a decimal mark.
  bool has_points_ = false;
  bool has_commas_ = false;
};

}  // namespace powderd::formats
