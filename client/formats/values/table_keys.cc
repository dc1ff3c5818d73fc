#include "client/formats/values/table_keys.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <initializer_list>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/formats/unpacked_name.h"
#include "client/formats/values/text_values.h"

namespace powderd::formats {
namespace {

constexpr size_t kMaxDepth = 4;  // A name and three folders.
constexpr size_t kMaxNumbersInName = 8;

std::string WithoutEndings(absl::string_view packed) {
  std::string name = Unpacked(std::string(packed));
  for (const absl::string_view ending :
       {".tif", ".tiff", ".cbf", ".edf", ".mccd", ".marccd", ".img", ".raw", "_master.h5", ".h5",
        ".hdf5", ".hdf", ".nxs", ".nx"}) {
    if (absl::EndsWithIgnoreCase(name, ending)) return name.substr(0, name.size() - ending.size());
  }
  return name;
}

// A path with "/" between its parts, each as StemOf has it.
std::string Normal(absl::string_view path) {
  const std::string bare = WithoutEndings(path);
  std::string normal;
  for (const char c : absl::StripSuffix(bare, "_master")) {
    const size_t size = normal.size();
    const bool after_zero =
        size > 0 && normal.back() == '0' && (size == 1 || !absl::ascii_isdigit(normal[size - 2]));
    if (after_zero && absl::ascii_isdigit(c)) normal.pop_back();
    normal += c == '\\' ? '/' : absl::ascii_tolower(c);
  }
  return std::string(absl::StripPrefix(normal, "./"));
}

// The last `depth` parts, or all if there are no more.
std::string Tail(const std::string& path, size_t depth) {
  size_t start = path.size();
  while (start > 0 && (path[start - 1] != '/' || --depth > 0)) --start;
  return path.substr(start);
}

// Chains the rows of each key in `rows.next`, and gives the first of each.
template <typename Key, typename KeyOf>
std::unordered_map<Key, uint32_t> Chain(uint32_t count, const KeyOf& key_of, FileRows& rows) {
  std::unordered_map<Key, uint32_t> firsts;
  rows.next.assign(count, kNoRow);
  for (uint32_t row = count; row-- > 0;) {
    if (std::optional<Key> key = key_of(row)) {
      rows.next[row] =
          std::exchange(firsts.try_emplace(*std::move(key), kNoRow).first->second, row);
    }
  }
  return firsts;
}

}  // namespace

KeyKind KindOf(const TableColumn& column) {
  if (!column.units.empty()) return KeyKind::kNone;
  if (column.name == "#") return KeyKind::kCount;
  std::string letters;
  for (const char c : column.name) {
    if (!absl::StrContains(" _-.#", c)) letters += absl::ascii_tolower(c);
  }
  absl::string_view word = letters;
  if (word == "path") return KeyKind::kFile;
  for (const char* ending : {"name", "path"}) absl::ConsumeSuffix(&word, ending);
  if (word.empty() || word == "id") return KeyKind::kNone;  // A sample's, as a rule.
  for (const char* ending : {"number", "num", "no", "nr", "index", "idx", "id"}) {
    if (absl::ConsumeSuffix(&word, ending)) break;
  }
  if (word == "file" || word == "imagefile") return KeyKind::kFile;
  if (word == "frame") return KeyKind::kFrame;
  if (word == "image" || word == "img") return KeyKind::kImage;
  if (word.empty() || word == "point" || word == "pt" || word == "shot") return KeyKind::kCount;
  return word == "scan" || word == "run" ? KeyKind::kScan : KeyKind::kNone;
}

bool HasFileEnding(absl::string_view name) { return WithoutEndings(name).size() < name.size(); }

std::string StemOf(absl::string_view path) { return Tail(Normal(path), 1); }

Numbers WholeNumbers(const TextTable& table, const TableColumn& column) {
  Numbers numbers(table.rows());
  for (uint32_t row = 0; row < table.rows(); ++row) {
    absl::string_view cell = table.Cell(row, column);
    // "1.000" may be a thousand.
    if (absl::EndsWith(cell, ".000")) continue;
    absl::ConsumeSuffix(&cell, ",0");
    const std::optional<Quantity> number = ReadQuantity(cell);
    if (number && number->value >= 0 && number->value < 0x1p53 &&
        number->value == std::floor(number->value)) {
      numbers[row] = static_cast<uint64_t>(number->value);
    }
  }
  return numbers;
}

std::vector<Numbers> NumbersInNames(std::span<const std::string> files) {
  std::vector<Numbers> places;  // From the end of the names.
  bool last_is_apart = false;   // Unlike those of "300K" and "det1".
  for (size_t file = 0; file < files.size(); ++file) {
    const std::string stem = StemOf(files[file]);
    size_t end = stem.size();
    for (size_t place = 0; place < kMaxNumbersInName; ++place) {
      while (end > 0 && !absl::ascii_isdigit(stem[end - 1])) --end;
      size_t start = end;
      while (start > 0 && absl::ascii_isdigit(stem[start - 1])) --start;
      if (start == end) break;
      if (place == places.size()) places.emplace_back(files.size());
      uint64_t number = 0;
      if (absl::SimpleAtoi(stem.substr(start, end - start), &number)) places[place][file] = number;
      last_is_apart |= end == stem.size() && (start == 0 || !absl::ascii_isalpha(stem[start - 1]));
      end = start;
    }
  }
  if (files.size() == 1) {
    if (last_is_apart) places.resize(1);
    return places;
  }
  const auto varies = [](const Numbers& numbers) {
    std::unordered_set<std::optional<uint64_t>> distinct(numbers.begin(), numbers.end());
    distinct.erase(std::nullopt);
    return distinct.size() > 1;
  };
  if (std::ranges::none_of(places, varies)) return {};
  // A last number that stays is a rival: scan2_0001 and scan3_0001 may both mean row 1.
  places.erase(std::remove_if(places.begin() + (last_is_apart ? 1 : 0), places.end(),
                              [&](const Numbers& numbers) { return !varies(numbers); }),
               places.end());
  return places;
}

size_t FileRows::found() const { return first.size() - std::ranges::count(first, kNoRow); }

FileRows RowsByName(const TextTable& table, const TableColumn& column,
                    std::span<const std::string> files) {
  FileRows rows{.column = &column, .first = std::vector<uint32_t>(files.size(), kNoRow)};
  std::vector<std::string> names(table.rows());
  size_t depth = 0;
  for (uint32_t row = 0; row < table.rows(); ++row) {
    const absl::string_view cell = table.Cell(row, column);
    if (cell.empty() || ReadQuantity(cell)) continue;
    names[row] = Normal(cell);
    depth = std::max<size_t>(depth, 1 + std::ranges::count(names[row], '/'));
  }
  for (depth = std::min(depth, kMaxDepth); depth > 0; --depth) {
    const auto key_of = [&](uint32_t row) {
      return names[row].empty() ? std::nullopt : std::optional(Tail(names[row], depth));
    };
    const auto firsts = Chain<std::string>(table.rows(), key_of, rows);
    bool reaches = false;
    for (size_t file = 0; file < files.size(); ++file) {
      const std::string path = Normal(files[file]);
      rows.first[file] = kNoRow;
      for (size_t parts = depth; parts > 0 && rows.first[file] == kNoRow; --parts) {
        const auto found = firsts.find(Tail(path, parts));
        if (found == firsts.end()) continue;
        rows.first[file] = found->second;
        reaches |= parts == depth;
      }
    }
    if (reaches) break;
  }
  return rows;
}

FileRows RowsByNumber(const TableColumn& column, const Numbers& of_rows, const Numbers& of_files) {
  FileRows rows{.column = &column};
  const auto firsts =
      Chain<uint64_t>(of_rows.size(), [&](uint32_t row) { return of_rows[row]; }, rows);
  for (const std::optional<uint64_t>& number : of_files) {
    const auto found = number ? firsts.find(*number) : firsts.end();
    rows.first.push_back(found == firsts.end() ? kNoRow : found->second);
  }
  return rows;
}

}  // namespace powderd::formats
