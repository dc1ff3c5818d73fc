// Text cut into rows and cells, before it is known what they mean.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace powderd::formats {

// Cells are trimmed and unquoted, and take four bytes beside their text.
class TextCells {
 public:
  struct Row {
    uint32_t line = 0;   // From 1.
    uint32_t first = 0;  // Among all cells.
    uint32_t count = 0;
    uint32_t filled = 0;      // So many are not empty.
    uint32_t used = 0;        // Up to the last of those.
    bool is_comment = false;  // It started with a "#", which is in no cell.
  };

  // `text` is shorter than 4 GiB. A `separator` of ' ' stands for any run of spaces and tabs, and
  // '\n' leaves each line one cell.
  TextCells(absl::string_view text, char separator);

  // Without empty ones and rulers.
  const std::vector<Row>& rows() const { return rows_; }
  // Empty beyond the row's end.
  absl::string_view Cell(const Row& row, size_t column) const;
  char separator() const { return separator_; }
  // The line of a quote that is never closed, or 0.
  uint32_t open_quote() const { return open_quote_; }
  // The lines with which SPEC names the columns of a scan.
  uint32_t spec_headings() const { return spec_headings_; }

 private:
  bool IsBlank(char c) const { return c == ' ' || (c == '\t' && separator_ != '\t'); }
  void SkipBlanks(absl::string_view& text) const;
  // These take what they read from the front of `text`.
  void ReadRow(absl::string_view& text, Row& row);
  void ReadQuoted(absl::string_view& text, const Row& row);
  void ReadPlain(absl::string_view& text);
  void ReadComment(absl::string_view line, Row& row);
  void EndCell(Row& row);

  char separator_;
  std::string bytes_;
  std::vector<uint32_t> bounds_ = {0};
  std::vector<Row> rows_;
  uint32_t line_ = 1;
  uint32_t open_quote_ = 0;
  uint32_t spec_headings_ = 0;
};

}  // namespace powderd::formats
