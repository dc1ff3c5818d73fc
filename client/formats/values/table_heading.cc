#include "client/formats/values/table_heading.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/formats/printable.h"
#include "client/formats/values/text_values.h"

namespace powderd::formats {
namespace {

using Row = TextCells::Row;

constexpr uint32_t kMaxColumns = 4096;
constexpr size_t kMaxNameBytes = 128;

bool IsBracketed(absl::string_view text) {
  return text.size() > 1 && ((text.front() == '(' && text.back() == ')') ||
                             (text.front() == '[' && text.back() == ']'));
}

std::string UnitsOf(absl::string_view cell) {
  if (IsBracketed(cell)) cell = absl::StripAsciiWhitespace(cell.substr(1, cell.size() - 2));
  return IsPlaceholder(cell) && cell != "nA" ? "" : Printable(cell.substr(0, kMaxNameBytes));
}

class Search {
 public:
  Search(const TextCells& cells, const Row& typical)
      : cells_(cells), rows_(cells.rows()), typical_(typical) {}

  std::optional<TableHeading> Find() const {
    size_t heading = 0;
    while (rows_[heading].line < typical_.line && !MayName(rows_[heading])) ++heading;
    if (rows_[heading].line == typical_.line) return std::nullopt;
    const Row* units = nullptr;
    size_t first = heading + 1;
    // Before the numbers start, a later row may hold units, or be the heading below a title.
    for (size_t i = first; HasNumber(typical_) && !StartsValues(rows_[i]); ++i) {
      if (HoldsUnits(rows_[i], rows_[heading])) {
        units = &rows_[i];
        first = i + 1;
      } else if (MayName(rows_[i]) && (rows_[heading].is_comment || !rows_[i].is_comment)) {
        heading = i;
        units = nullptr;
        first = i + 1;
      }
    }
    const Row& row = rows_[heading];
    return TableHeading{.row = heading,
                        .first_row = first,
                        .width = row.count + Shift(row),
                        .columns = Columns(row, units)};
  }

 private:
  bool HasNumber(const Row& row) const {
    for (size_t i = 0; i < row.used; ++i) {
      if (IsBareNumber(cells_.Cell(row, i))) return true;
    }
    return false;
  }

  // 1 if the "#" that starts the row stands above a column of its own.
  uint32_t Shift(const Row& row) const {
    return cells_.separator() == ' ' && row.is_comment && row.count + 1 == typical_.count ? 1 : 0;
  }

  bool MayName(const Row& row) const {
    const uint32_t shift = Shift(row);
    const uint32_t nameless = cells_.Cell(row, 0).empty() ? 1 : 0;  // As pandas writes its index.
    return row.used + shift <= typical_.count && row.count + shift >= typical_.used &&
           row.filled + shift + nameless >= typical_.filled && row.used <= kMaxColumns &&
           !HasNumber(row) && !absl::StartsWith(cells_.Cell(row, 0), "--");
  }

  // Whether it has a name such as "heat_1" where the typical row has "heat_7".
  bool HasSerialName(const Row& row) const {
    for (size_t i = 0; i < row.used; ++i) {
      const absl::string_view cell = cells_.Cell(row, i);
      const size_t digit = cell.find_first_of("0123456789");
      if (digit == 0 || digit == absl::string_view::npos) continue;
      const absl::string_view other = cells_.Cell(typical_, i);
      if (other.substr(0, other.find_first_of("0123456789")) == cell.substr(0, digit)) return true;
    }
    return false;
  }

  // A first row may have nothing but placeholders where the others have numbers. Dashes alone say
  // that there are no units.
  bool StartsValues(const Row& row) const {
    if (row.is_comment) return false;
    if (HasNumber(row) || HasSerialName(row)) return true;
    bool all_dashes = true;
    for (size_t i = 0; i < row.used; ++i) {
      const absl::string_view cell = cells_.Cell(row, i);
      const bool is_blank = IsPlaceholder(cell) && !IsCommonUnit(cell);
      if (!is_blank && IsBareNumber(cells_.Cell(typical_, i))) return false;
      all_dashes &= cell.find_first_not_of('-') == absl::string_view::npos;
    }
    return row.count >= typical_.used && !all_dashes;
  }

  bool HoldsUnits(const Row& row, const Row& heading) const {
    if (row.count != heading.count + Shift(heading)) return false;
    if (cells_.Cell(row, 0).empty() && row.filled < heading.filled) return true;
    for (size_t i = 0; i < row.used; ++i) {
      const absl::string_view cell = cells_.Cell(row, i);
      if (!IsPlaceholder(cell) && !IsBracketed(cell) && !IsCommonUnit(cell)) return false;
    }
    return true;
  }

  std::vector<TableColumn> Columns(const Row& row, const Row* units) const {
    const size_t shift = Shift(row);
    std::vector<TableColumn> columns;
    std::vector<std::string> headings;
    std::map<std::string, int> uses;
    for (size_t place = 0; place < row.used + shift; ++place) {
      absl::string_view cell = place < shift ? "" : cells_.Cell(row, place - shift);
      if (place == 0 && cell.empty() && row.is_comment) cell = "#";
      if (cell.empty()) continue;
      TableColumn column =
          SplitUnits(headings.emplace_back(Printable(cell.substr(0, kMaxNameBytes))));
      column.place = place;
      ++uses[column.name];
      columns.push_back(std::move(column));
    }
    for (size_t i = 0; i < columns.size(); ++i) {
      TableColumn& column = columns[i];
      if (uses[column.name] > 1) column.name = headings[i];  // As with "T (K)" and "T (C)".
      if (units != nullptr && column.units.empty()) {
        column.units = UnitsOf(cells_.Cell(*units, column.place));
      }
    }
    return columns;
  }

  const TextCells& cells_;
  const std::vector<Row>& rows_;
  const Row& typical_;
};

// A row of values: of the later half, the one that is filled most usually.
const Row* TypicalRow(const TextCells& cells) {
  std::vector<const Row*> rows;
  for (const Row& row : cells.rows()) {
    if (!row.is_comment) rows.push_back(&row);
  }
  if (rows.empty()) return nullptr;
  const auto half = rows.begin() + std::ssize(rows) / 2;
  const auto middle = half + (rows.end() - half) / 2;
  std::ranges::nth_element(half, middle, rows.end(), {},
                           [](const Row* row) { return std::pair(row->filled, row->line); });
  return *middle;
}

}  // namespace

TableColumn SplitUnits(const std::string& heading) {
  const absl::string_view text = heading;
  const size_t cut = text.find_last_of(text.back() == ')' || text.back() == ']' ? "([" : "/");
  if (cut == 0 || cut == absl::string_view::npos) return {.name = heading};
  const std::string name(absl::StripAsciiWhitespace(text.substr(0, cut)));
  if (text[cut] == '/') {
    const std::string units(absl::StripAsciiWhitespace(text.substr(cut + 1)));
    const bool is_time = name == "t" || absl::StrContains(absl::AsciiStrToLower(name), "time");
    const bool is_rate = !is_time && (units == "s" || units == "sec" || units == "min");
    if (IsCommonUnit(units) && !is_rate) return {.name = name, .units = units};
  } else if (IsBracketed(text.substr(cut))) {
    const std::string units = UnitsOf(text.substr(cut));
    if (text[cut - 1] == ' ' || IsCommonUnit(units)) return {.name = name, .units = units};
  }
  return {.name = heading};
}

absl::StatusOr<TableHeading> FindHeading(const TextCells& cells) {
  const Row* const typical = TypicalRow(cells);
  if (typical == nullptr || (typical->count < 2 && cells.separator() != '\n')) {
    return absl::NotFoundError("the table has no rows of values");
  }
  if (typical->used > kMaxColumns) {
    return absl::InvalidArgumentError(
        absl::StrCat("line ", typical->line, " has more than ", kMaxColumns, " columns"));
  }
  const absl::string_view whole = cells.Cell(*typical, 0);
  const bool is_uncut = cells.separator() == '\n' && !IsBareNumber(whole) && !ReadQuantity(whole) &&
                        whole.find_first_of(",;\t ") != absl::string_view::npos;
  if (std::optional<TableHeading> heading = Search(cells, *typical).Find(); heading && !is_uncut) {
    return *std::move(heading);
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "no line above line ", typical->line, " names its ", typical->used,
      " columns; a table needs a line with a name for each column, and rows of values below it"));
}

bool IsBareNumber(absl::string_view cell) {
  std::string text(cell);
  std::ranges::replace(text, ',', '.');
  const std::optional<Quantity> quantity = ReadQuantity(text);
  return quantity && quantity->units.empty();
}

}  // namespace powderd::formats
