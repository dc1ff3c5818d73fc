// What ties a row of a table to a file: its name, or the number in that.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/formats/values/text_table.h"

namespace powderd::formats {

// What a column's name says that it holds, from the most definite on.
enum class KeyKind { kFile, kFrame, kImage, kCount, kScan, kNone };
KeyKind KindOf(const TableColumn& column);

// Whether it ends like an image or an HDF5 file.
bool HasFileEnding(absl::string_view name);
// The name without folder and endings, in lower case, and without the zeros that lead numbers.
std::string StemOf(absl::string_view path);

// For each row or file. Empty where it has none.
using Numbers = std::vector<std::optional<uint64_t>>;
Numbers WholeNumbers(const TextTable& table, const TableColumn& column);
// One list for each place in the names that could be the files' number.
std::vector<Numbers> NumbersInNames(std::span<const std::string> files);

struct FileRows {
  const TableColumn* column = nullptr;
  std::vector<uint32_t> first{};  // For each file, or kNoRow.
  std::vector<uint32_t> next{};   // For each row, the next with the same key, or kNoRow.

  size_t found() const;  // The files that have a row.
};

// Folders count as far as the table and the files have them in common.
FileRows RowsByName(const TextTable& table, const TableColumn& column,
                    std::span<const std::string> files);
FileRows RowsByNumber(const TableColumn& column, const Numbers& of_rows, const Numbers& of_files);

}  // namespace powderd::formats
