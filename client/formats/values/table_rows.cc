#include "client/formats/values/table_rows.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/formats/location.h"
#include "client/formats/values/table_keys.h"
#include "client/formats/values/text_values.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

using Key = ValueTable::Key;

constexpr char kListNames[] = "list the files' names in a column called file";

template <typename... Parts>
absl::Status Refusal(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

std::optional<uint64_t> Least(const Numbers& numbers) {
  std::optional<uint64_t> least;
  for (const std::optional<uint64_t>& number : numbers) {
    if (number && (!least || *number < *least)) least = number;
  }
  return least;
}

// Sorts `rows` by their numbers, and says whether those count up by one.
bool SortConsecutive(std::vector<uint32_t>& rows, const Numbers& numbers) {
  std::ranges::sort(rows, {}, [&](uint32_t row) { return numbers[row]; });
  const std::optional<uint64_t> first = numbers[rows[0]];
  for (size_t i = 0; first && i < rows.size(); ++i) {
    if (numbers[rows[i]] != *first + i) return false;
  }
  return first.has_value();
}

struct Counter {
  const TableColumn* column = nullptr;
  KeyKind kind = KeyKind::kNone;
  Numbers numbers{};
};

class Matcher {
 public:
  Matcher(const TextTable& table, const ScanFiles& scan) : table_(table), scan_(scan) {
    for (const TableColumn& column : table.columns()) {
      const KeyKind kind = KindOf(column);
      if (kind == KeyKind::kNone) continue;
      Numbers numbers = WholeNumbers(table, column);
      const bool stays = numbers.size() > 1 && numbers[0] == numbers[1] && numbers[0] &&
                         std::cmp_equal(std::ranges::count(numbers, numbers[0]), numbers.size());
      if (!Least(numbers) || (stays && kind >= KeyKind::kCount)) continue;
      counters_.push_back({.column = &column, .kind = kind, .numbers = std::move(numbers)});
    }
    std::ranges::stable_sort(counters_, {}, &Counter::kind);
  }

  absl::StatusOr<RowMatch> Match() const {
    POWDERD_ASSIGN_OR_RETURN(const std::optional<FileRows> named, FindNames());
    if (named) return Spread(*named, Key::kName);
    if (counters_.empty()) return ByOrder();
    const Counter& key = counters_[0];
    POWDERD_RETURN_IF_ERROR(CheckRivals(key));
    if (key.kind == KeyKind::kFrame && !HasStacks() && Least(key.numbers) == 0U) {
      return ByEitherNumber(key);
    }
    if (key.kind == KeyKind::kFile || !HasStacks()) return ByFileNumber(key);
    const auto scan = std::ranges::find(counters_, KeyKind::kScan, &Counter::kind);
    if (scan != counters_.end() && (key.kind == KeyKind::kScan || HasRepeats(key))) {
      return ByFileNumber(*scan);
    }
    if (key.kind == KeyKind::kFrame || table_.rows() == scan_.frames) return ByFrameNumber(key);
    if (table_.rows() == scan_.files.size()) return ByFileNumber(key);
    return Refusal(Counts(), ", so the column ", key.column->name,
                   " may number frames or files; call it frame or file");
  }

 private:
  bool HasStacks() const { return scan_.frames != scan_.files.size(); }
  std::string Name(size_t file) const { return LastName(scan_.files[file]); }
  std::string Counts() const {
    const size_t files = scan_.files.size();
    return absl::StrCat("the table has ", table_.rows(), " rows and the scan ", scan_.frames,
                        " frames in ", files, files == 1 ? " file" : " files");
  }
  std::vector<uint32_t> AllRows() const {
    std::vector<uint32_t> rows(table_.rows());
    std::iota(rows.begin(), rows.end(), 0);
    return rows;
  }
  static bool HasRepeats(const Counter& key) {
    const FileRows rows = RowsByNumber(*key.column, key.numbers, {});
    return std::ranges::any_of(rows.next, [](uint32_t next) { return next != kNoRow; });
  }

  absl::Status CheckRivals(const Counter& key) const {
    for (const Counter& other : counters_) {
      // Beside the numbers of scans, a plain count may only be that of the lines.
      const bool is_rival =
          other.kind == key.kind || (key.kind == KeyKind::kCount && !HasRepeats(other));
      if (!is_rival || other.numbers == key.numbers) continue;
      return Refusal("the columns ", key.column->name, " and ", other.column->name,
                     " both number the rows; call only the one that is meant file or frame");
    }
    return absl::OkStatus();
  }

  absl::string_view FirstFilled(const TableColumn& column) const {
    uint32_t row = 0;
    while (row + 1 < table_.rows() && IsPlaceholder(table_.Cell(row, column))) ++row;
    return table_.Cell(row, column);
  }

  // Whether it names files by the look of it, whichever they are.
  bool ListsFiles(const TableColumn& column) const {
    const absl::string_view first = FirstFilled(column);
    if (KindOf(column) <= KeyKind::kImage && !IsPlaceholder(first) && !IsBareNumber(first))
      return true;
    return HasFileEnding(first) &&
           (table_.rows() == 1 || first != table_.Cell(table_.rows() - 1, column));
  }

  absl::StatusOr<std::optional<FileRows>> FindNames() const {
    // Beside a column called file, one called dark or background has no say.
    const auto& columns = table_.columns();
    const auto is_called_so = [&](const TableColumn& column) {
      return KindOf(column) <= KeyKind::kImage && ListsFiles(column);
    };
    const bool one_is_called_so = std::ranges::any_of(columns, is_called_so);
    std::optional<FileRows> best;
    for (const TableColumn& column : columns) {
      if (one_is_called_so && !is_called_so(column)) continue;
      FileRows rows = RowsByName(table_, column, scan_.files);
      if (rows.found() == 0) continue;
      if (best && best->first != rows.first) {
        return Refusal("the columns ", best->column->name, " and ", column.name,
                       " both name files of the scan; call only the one that is meant file");
      }
      if (!best) best = std::move(rows);
    }
    if (!best) {
      const auto list = std::ranges::find_if(columns, [&](auto& each) { return ListsFiles(each); });
      if (list == columns.end()) return best;
      return Refusal("the column ", list->name, " names files such as ",
                     FirstFilled(*list).substr(0, 200), ", but not the scan's, such as ", Name(0),
                     "; give this scan's table, or leave that column out");
    }
    // A sample's name in some rows of a table by frame may be the file's by chance.
    if (HasStacks() && table_.rows() == scan_.frames && !ListsFiles(*best->column) &&
        table_.Cell(0, *best->column) != table_.Cell(table_.rows() - 1, *best->column)) {
      return Refusal(Counts(), ", but the column ", best->column->name,
                     " also has a file's name; call it file, or leave it out");
    }
    return best;
  }

  absl::StatusOr<RowMatch> ByFileNumber(const Counter& key) const {
    const std::vector<Numbers> places = NumbersInNames(scan_.files);
    if (places.empty() && !HasStacks() && table_.rows() == scan_.frames) return ByFrameNumber(key);
    // A place in the names that gives each file a row beats one that does not, and one that leaves
    // no row over beats that.
    std::optional<FileRows> best;
    int best_rank = 0;
    bool is_tied = false;
    for (const Numbers& of_files : places) {
      FileRows rows = RowsByNumber(*key.column, key.numbers, of_files);
      if (rows.found() == 0) continue;
      const bool is_whole = rows.found() == scan_.files.size();
      if (!is_whole) POWDERD_RETURN_IF_ERROR(CheckStart(key, of_files));
      const int rank = !is_whole ? 1 : IsPermutation(key.numbers, of_files) ? 3 : 2;
      if (best && rank == best_rank) is_tied |= best->first != rows.first;
      if (rank <= best_rank) continue;
      best = std::move(rows);
      best_rank = rank;
      is_tied = false;
    }
    if (is_tied) {
      return Refusal("several numbers in names such as ", Name(0), " are in the column ",
                     key.column->name, "; ", kListNames);
    }
    if (best) return Spread(*best, Key::kNumber);
    return Refusal("the column ", key.column->name, " has no number of a file such as ", Name(0),
                   "; ", kListNames,
                   ", or leave that column out if the rows are in the scan's order");
  }

  // For frames that count from 0, in files that may count otherwise.
  absl::StatusOr<RowMatch> ByEitherNumber(const Counter& key) const {
    absl::StatusOr<RowMatch> by_file = ByFileNumber(key);
    absl::StatusOr<RowMatch> by_frame = ByFrameNumber(key);
    if (!by_file.ok() && std::ranges::max(key.numbers) < scan_.frames) return by_frame;
    if (!by_file.ok() || !by_frame.ok() || by_file->rows == by_frame->rows) return by_file;
    return Refusal("the column ", key.column->name,
                   " may count the frames from 0, or have the numbers in names such as ", Name(0),
                   "; for the former give it just the rows 0 to ", scan_.frames - 1,
                   ", and for the latter call it file");
  }

  static bool IsPermutation(Numbers a, Numbers b) {
    std::ranges::sort(a);
    std::ranges::sort(b);
    return a == b;
  }

  // Where a file has no row, the column may well count in its own way.
  absl::Status CheckStart(const Counter& key, const Numbers& of_files) const {
    const uint64_t start = Least(key.numbers).value_or(0);
    const uint64_t first_file = Least(of_files).value_or(0);
    std::vector<uint32_t> rows = AllRows();
    const bool counts_rows = rows.size() == of_files.size() && SortConsecutive(rows, key.numbers);
    if (start > 1 || !(counts_rows || first_file < start)) return absl::OkStatus();
    return Refusal("the column ", key.column->name, " counts from ", start,
                   ", but the files' numbers are others, from ", first_file,
                   "; give the rows those numbers, or leave that column out if they are in the "
                   "scan's order");
  }

  absl::StatusOr<RowMatch> ByFrameNumber(const Counter& key) const {
    uint64_t start = Least(key.numbers).value_or(0);
    std::vector<uint32_t> rows = AllRows();
    if (start > 0 && (rows.size() != scan_.frames || !SortConsecutive(rows, key.numbers))) {
      return Refusal(
          Counts(), ", and the column ", key.column->name, " starts at ", start,
          "; number the frames from 0, with a row for frame 0, or give each frame one row");
    }
    Numbers wanted(scan_.selection.count);
    for (uint64_t i = 0; i < wanted.size(); ++i) wanted[i] = start + scan_.selection[i];
    FileRows found = RowsByNumber(*key.column, key.numbers, wanted);
    for (const uint32_t row : found.first) {
      if (row == kNoRow || found.next[row] == kNoRow) continue;
      return Refusal("lines ", table_.Line(row), " and ", table_.Line(found.next[row]),
                     " have the same ", key.column->name, "; remove one, or ", kListNames);
    }
    return RowMatch{.rows = std::move(found.first),
                    .how = absl::StrCat("by the frame's number, from ", start, ", in the column ",
                                        key.column->name)};
  }

  // Rows that only seem to be in the scan's order.
  absl::Status CheckOrder() const {
    std::vector<Numbers> places = NumbersInNames(scan_.files);
    const std::string stem = StemOf(scan_.files[0]);
    const std::string start = stem.substr(0, stem.find_first_of("0123456789"));
    for (const TableColumn& column : table_.columns()) {
      const Numbers numbers = WholeNumbers(table_, column);
      bool is_mixed = std::ranges::any_of(places, [&](const Numbers& of_files) {
        return numbers != of_files && numbers.size() == of_files.size() &&
               IsPermutation(numbers, of_files);
      });
      if (std::vector<uint32_t> rows = AllRows(); column.place == 0 && rows.size() > 2) {
        is_mixed |= Least(numbers) <= 1U && SortConsecutive(rows, numbers) && rows != AllRows();
      }
      for (uint32_t row = 1; !start.empty() && row < table_.rows(); ++row) {
        const std::string name = StemOf(table_.Cell(row, column));
        if (!absl::StartsWith(name, start)) break;
        is_mixed |= NaturallyBefore(name, StemOf(table_.Cell(row - 1, column)));
      }
      if (is_mixed) {
        return Refusal("by the column ", column.name,
                       ", the rows are not in the scan's order; call ",
                       "it number if the rows go by it, or ", kListNames);
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<RowMatch> ByOrder() const {
    const FrameSelection& selection = scan_.selection;
    const bool by_file = HasStacks() && table_.rows() == scan_.files.size();
    const bool covers =
        selection.start == 0 && selection.step == 1 && selection.count == table_.rows();
    if (!by_file && table_.rows() != scan_.frames) {
      if (table_.rows() > scan_.gap.frame) return Refusal(Counts(), "; ", scan_.gap.advice);
      if (!covers) {
        return Refusal(
            Counts(),
            "; give it a row for each, or a column called file with the files' names or numbers",
            HasStacks() ? ", or one called frame with the frames' numbers from 0" : "");
      }
    }
    POWDERD_RETURN_IF_ERROR(CheckOrder());
    RowMatch match{.how = by_file ? "in order, one for each file" : "in order, one for each frame"};
    for (uint64_t i = 0; i < selection.count; ++i) {
      const auto source = by_file ? scan_.source(selection[i]) : std::nullopt;
      match.rows.push_back(source ? source->first : by_file ? kNoRow : selection[i]);
    }
    return match;
  }

  // The rows of a file that starts at frame `start`: one for all frames, or one for each.
  absl::StatusOr<std::vector<uint32_t>> RowsOf(const FileRows& keyed, size_t file,
                                               uint64_t start) const {
    std::vector<uint32_t> rows;
    for (uint32_t row = keyed.first[file]; row != kNoRow; row = keyed.next[row])
      rows.push_back(row);
    const auto inner = std::ranges::find_if(counters_, [&](const Counter& counter) {
      return counter.column != keyed.column && counter.kind != KeyKind::kFile &&
             counter.kind != KeyKind::kScan;
    });
    const bool has_inner = inner != counters_.end();
    if (rows.size() == 1 && !(has_inner && inner->kind == KeyKind::kFrame)) return rows;
    const uint64_t end = start + rows.size();
    const auto after = end < scan_.frames ? scan_.source(end) : std::nullopt;
    if (end > scan_.frames || (after && after->first == file) ||
        scan_.source(end - 1) != std::pair<size_t, uint64_t>(file, rows.size() - 1)) {
      return Refusal(Name(file), " has ", rows.size(), rows.size() == 1 ? " row" : " rows",
                     ", on line ", table_.Line(rows[0]),
                     rows.size() > 1 ? absl::StrCat(" and line ", table_.Line(rows[1])) : "",
                     rows.size() > 2 ? " and more" : "", "; give it one for each of its frames");
    }
    if (rows.size() > 1 && has_inner && !SortConsecutive(rows, inner->numbers)) {
      return Refusal("the column ", inner->column->name, " does not count the frames of ",
                     Name(file), " one by one; mend it, or leave it out");
    }
    return rows;
  }

  // From files to their frames.
  absl::StatusOr<RowMatch> Spread(const FileRows& keyed, Key key) const {
    std::vector<size_t> owners(table_.rows(), SIZE_MAX);
    for (size_t file = 0; file < keyed.first.size(); ++file) {
      const uint32_t row = keyed.first[file];
      if (row == kNoRow) continue;
      if (const size_t other = std::exchange(owners[row], file); other != SIZE_MAX) {
        return Refusal("line ", table_.Line(row), " fits both ", scan_.files[other], " and ",
                       scan_.files[file], "; ", kListNames, ", with folders if they are alike");
      }
    }
    RowMatch match{.rows = std::vector<uint32_t>(scan_.selection.count, kNoRow),
                   .key = key,
                   .how = absl::StrCat(key == Key::kName ? "by" : "by the number in",
                                       " the file's name, in the column ", keyed.column->name)};
    size_t file = SIZE_MAX;
    std::vector<uint32_t> rows;
    for (uint64_t i = 0; i < match.rows.size(); ++i) {
      const auto source = scan_.source(scan_.selection[i]);
      if (!source || keyed.first[source->first] == kNoRow) continue;
      if (std::exchange(file, source->first) != source->first) {
        const uint64_t start = scan_.selection[i] - std::min(scan_.selection[i], source->second);
        POWDERD_ASSIGN_OR_RETURN(rows, RowsOf(keyed, file, start));
      }
      const uint64_t place = rows.size() == 1 ? 0 : source->second;
      if (place < rows.size()) match.rows[i] = rows[place];
    }
    return match;
  }

  const TextTable& table_;
  const ScanFiles& scan_;
  std::vector<Counter> counters_;  // The most definite first.
};

}  // namespace

absl::StatusOr<RowMatch> MatchRows(const TextTable& table, const ScanFiles& scan) {
  POWDERD_ASSIGN_OR_RETURN(RowMatch match, Matcher(table, scan).Match());
  if (std::ranges::all_of(match.rows, [](uint32_t row) { return row == kNoRow; })) {
    return Refusal("none of the selected frames has a row, going ", match.how);
  }
  return match;
}

}  // namespace powderd::formats
