#include "client/formats/values/text_table.h"

#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "client/formats/values/text_values.h"
#include "kernels/base/status_macros.h"
#include "kernels/base/text.h"

namespace powderd::formats {
namespace {

using Row = TextCells::Row;

absl::Status Refusal(uint32_t line, absl::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat("line ", line, " ", problem));
}

// How the digits at the start of a cell are set apart.
struct Marks {
  char last = 0;            // ',', '.' or ' '.
  size_t count = 0;         // Of marks.
  bool as_groups = false;   // Each but the last is where one between thousands would be.
  bool all_groups = false;  // The last too.
};

Marks MarksOf(absl::string_view cell) {
  const auto take_digits = [&] {
    const size_t digits = std::min(cell.find_first_not_of("0123456789"), cell.size());
    cell.remove_prefix(digits);
    return digits;
  };
  for (const char* sign : {"-", "+", "−"}) absl::ConsumePrefix(&cell, sign);
  const bool from_zero = absl::StartsWith(cell, "0");
  const size_t lead = take_digits();
  Marks marks{.all_groups = lead >= 1 && lead <= 3 && !from_zero};
  while (lead > 0 && !cell.empty()) {
    char mark = cell[0];
    if (mark == ',' || mark == '.' || mark == ' ' || mark == '\'') {
      cell.remove_prefix(1);
    } else if (!absl::ConsumePrefix(&cell, "\u00A0") && !absl::ConsumePrefix(&cell, "\u202F")) {
      break;
    }
    if (mark != ',' && mark != '.') mark = ' ';
    const size_t digits = take_digits();
    if (digits == 0) return marks;
    marks = {.last = mark,
             .count = marks.count + 1,
             .as_groups = marks.all_groups,
             .all_groups = marks.all_groups && digits == 3};
  }
  if (cell.empty()) return marks;
  // An exponent or a name follows.
  return {.last = marks.last, .count = marks.count};
}

std::string WithPoint(absl::string_view cell) { return absl::StrReplaceAll(cell, {{",", "."}}); }

bool IsSummary(const TextCells& cells, const Row& row) {
  size_t first = 0;
  while (cells.Cell(row, first).empty()) ++first;
  const std::string label = absl::AsciiStrToLower(absl::StripSuffix(cells.Cell(row, first), ":"));
  return label == "total" || label == "totals" || label == "sum" || label == "mean" ||
         label == "average";
}

// Each value must be where its name says.
absl::Status CheckRow(const TextCells& cells, const Row& row, const TableHeading& heading) {
  const size_t named = heading.columns.back().place + 1;
  if (row.count < named || row.used > heading.width) {
    return Refusal(row.line, absl::StrCat("has ", row.count, row.count == 1 ? " cell" : " cells",
                                          ", but line ", cells.rows()[heading.row].line, " names ",
                                          named, " columns; mend it, or start it with #"));
  }
  auto column = heading.columns.begin();
  for (size_t place = 0; place < row.used; ++place) {
    if (column != heading.columns.end() && column->place == place) {
      ++column;
    } else if (place > 0 && IsBareNumber(cells.Cell(row, place))) {
      return Refusal(row.line, absl::StrCat("has a number in column ", place + 1,
                                            ", which has no name; name that column"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TextTable> TextTable::Parse(absl::string_view bytes) {
  if (bytes.size() > kMaxTableBytes) {
    return absl::InvalidArgumentError(
        "a table may have 64 MiB; leave out columns that you do not need");
  }
  if (absl::StartsWith(bytes, "PK\3\4") || absl::StartsWith(bytes, "\xD0\xCF\x11\xE0")) {
    return absl::InvalidArgumentError("this is a workbook or an archive; save the table as CSV");
  }
  POWDERD_ASSIGN_OR_RETURN(const std::string text, PlainText(bytes));
  // Of the separators that fit all rows, the one with the earliest heading wins. Spaces come last,
  // and need an earlier heading than any other has, so that they never explain a damaged row away.
  const absl::string_view separators = absl::StrContains(text, ",\t") ? ";,\t \n" : ";\t, \n";
  std::optional<TextTable> best;
  uint32_t best_line = UINT32_MAX;
  absl::Status damage;
  uint32_t damaged_line = UINT32_MAX;  // Of that heading.
  absl::Status failure = absl::NotFoundError("");
  for (const char separator : separators) {
    if ((separator == ' ' && best) || (separator == '\n' && (best || !damage.ok()))) break;
    if (separator != '\n' && !absl::StrContains(text, separator)) continue;
    TextTable table(TextCells(text, separator));
    absl::StatusOr<TableHeading> heading = FindHeading(table.cells_);
    if (!heading.ok()) {
      if (absl::IsNotFound(failure)) failure = heading.status();
      continue;
    }
    const uint32_t line = table.cells_.rows()[heading->row].line;
    if (line >= (separator == ' ' ? damaged_line : best_line)) continue;
    if (const absl::Status status = table.ReadRows(*std::move(heading)); !status.ok()) {
      if (line < damaged_line) damage = status;
      damaged_line = std::min(damaged_line, line);
      continue;
    }
    best = std::move(table);
    best_line = line;
  }
  if (!best) return damage.ok() ? absl::InvalidArgumentError(failure.message()) : damage;
  if (absl::StrContains(text, ',')) best->FindDecimalMarks();
  return *std::move(best);
}

absl::Status TextTable::ReadRows(TableHeading heading) {
  if (cells_.open_quote() > 0) return Refusal(cells_.open_quote(), "opens a quote that never ends");
  if (cells_.spec_headings() > 1) {
    return absl::InvalidArgumentError(
        "this SPEC file has several scans; copy the #L line and the rows of one into a file");
  }
  const Row& names = cells_.rows()[heading.row];
  std::set<absl::string_view> known;
  for (size_t i = 0; i < names.used; ++i) known.insert(cells_.Cell(names, i));
  for (const Row& row : std::span(cells_.rows()).subspan(heading.first_row)) {
    // Files that were joined repeat their heading.
    bool is_heading = row.filled == names.filled && row.filled > 1;
    bool is_same = true;
    for (size_t i = 0; is_heading && i < row.used; ++i) {
      is_heading = known.contains(cells_.Cell(row, i));
      is_same &= cells_.Cell(row, i) == cells_.Cell(names, i);
    }
    if (is_heading && !is_same) return Refusal(row.line, "names the columns in another order");
    if (!is_heading && !row.is_comment) rows_.push_back(row);
  }
  while (!rows_.empty() && IsSummary(cells_, rows_.back())) rows_.pop_back();
  if (rows_.empty()) return absl::InvalidArgumentError("the table has no rows of values");
  for (const Row& row : rows_) POWDERD_RETURN_IF_ERROR(CheckRow(cells_, row, heading));
  columns_ = std::move(heading.columns);
  return absl::OkStatus();
}

void TextTable::FindDecimalMarks() {
  for (uint32_t row = 0; row < rows() && !(has_points_ && has_commas_); ++row) {
    for (const Column& column : columns_) {
      const absl::string_view cell = Cell(row, column);
      if (!has_commas_ && absl::StrContains(cell, ',')) {
        const Marks marks = MarksOf(cell);
        has_commas_ =
            marks.last == ',' && !marks.all_groups &&
            (marks.count > 1 ? marks.as_groups : ReadQuantity(WithPoint(cell)).has_value());
      } else if (!has_points_ && absl::StrContains(cell, '.')) {
        has_points_ = !MarksOf(cell).all_groups && ReadQuantity(cell);
      }
    }
  }
}

absl::StatusOr<std::string> TextTable::Spelling(uint32_t row, const Column& column) const {
  const absl::string_view cell = Cell(row, column);
  const Marks marks = MarksOf(cell);
  const bool only_commas = has_commas_ && !has_points_;
  const auto refusal = [&](absl::string_view problem) {
    return Refusal(Line(row), absl::StrCat("has ", column.name, " = \"", cell.substr(0, 40), "\", ",
                                           problem, "; write numbers such as 1234.5"));
  };
  if (marks.count > 1 ? marks.as_groups : marks.all_groups && marks.last == ' ') {
    return refusal("with marks between thousands");
  }
  if (marks.count == 1 && marks.all_groups && (marks.last == ',') != only_commas) {
    return refusal("whose mark may be a decimal one or set thousands apart");
  }
  if (marks.last != ',') return std::string(cell);
  const std::string pointed = WithPoint(cell);
  return ReadQuantity(pointed) ? pointed : std::string(cell);
}

absl::StatusOr<FrameValues> TextTable::Values(const std::string& name,
                                              std::span<const uint32_t> rows) const {
  if (const auto count = std::ranges::count(columns_, name, &Column::name); count != 1) {
    return absl::InvalidArgumentError(
        count == 0 ? "no column is called " + name
                   : absl::StrCat(count, " columns are called ", name, "; rename all but one"));
  }
  const Column& column = *std::ranges::find(columns_, name, &Column::name);
  TextValues spelt(name, rows.size());
  TextValues typed(name, rows.size());
  bool differ = false;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] == kNoRow) continue;
    const absl::string_view cell = Cell(rows[i], column);
    POWDERD_ASSIGN_OR_RETURN(const std::string spelling, Spelling(rows[i], column));
    spelt.Add(i, spelling);
    typed.Add(i, {cell.data(), cell.size()});
    differ |= spelling != cell;
  }
  POWDERD_ASSIGN_OR_RETURN(FrameValues values, std::move(spelt).Finish());
  // Texts keep their commas.
  if (!values.field.texts.empty()) return differ ? std::move(typed).Finish() : std::move(values);
  if (values.field.units.empty()) values.field.units = column.units;
  if (!column.units.empty() && values.field.units != column.units) {
    return absl::InvalidArgumentError(absl::StrCat("the heading has ", name, " in ", column.units,
                                                   ", but its values are in ", values.field.units));
  }
  return values;
}

}  // namespace powderd::formats
