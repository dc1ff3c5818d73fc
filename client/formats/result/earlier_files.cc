#include "client/formats/result/earlier_files.h"

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <unordered_set>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/formats/hdf5/small_values.h"
#include "client/formats/location.h"
#include "client/formats/result/kept_values.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr size_t kBytesToJudge = 1024;

// So many numbers, spelled as Digits() does.
bool IsPoint(const std::string& line, size_t columns) {
  const std::vector<std::string> words = absl::StrSplit(line, ' ');
  return words.size() == columns && std::ranges::all_of(words, [](const std::string& word) {
           double number = 0;
           return absl::SimpleAtod(word, &number) && Digits(number) == word;
         });
}

// As TextPattern starts a file of that format.
bool StartsAsAPattern(const std::string& path) {
  const TextFormat& format = *FindTextFormat(path);
  const absl::StatusOr<std::string> start = ReadFile(path, kBytesToJudge);
  if (!start.ok()) return false;
  if (format.format == OutputFormat::kCanSas) {
    const Hdf5Lock lock;
    const absl::StatusOr<Object> root = OpenObject({.file = path});
    return root.ok() && ReadText(*root, "@creator") == "powderd";
  }
  const std::string line = start->substr(0, start->find('\n'));
  const bool is_signed = line.starts_with('#') && absl::StrContains(*start, "# Program: powderd ");
  switch (format.header) {
    case Header::kNone:
      return start->empty() || IsPoint(line, 2) || is_signed;
    case Header::kCommentsIfAsked:
      return start->empty() || IsPoint(line, 3) || is_signed;
    case Header::kComments:
      return is_signed;
    case Header::kFit2d:
      return line.starts_with("2-Theta pattern of frame ");
    case Header::kGsas:
      return line.starts_with("Powder pattern of frame ");
    case Header::kHeadings:
      break;
  }
  const std::pair<std::string, std::string> headings =
      absl::StrSplit(line, absl::MaxSplits(',', 1));
  return (headings.first == "bin" || absl::StrContains(headings.first, '_')) &&
         (headings.second == "I" || headings.second == "I,sigma" ||
          headings.second.starts_with("I("));
}

// With their quotes, as CsvCell() makes them.
std::vector<std::string> CellsOf(absl::string_view line) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (const char next : line) {
    if (next == '"') quoted = !quoted;
    if (next == ',' && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += next;
    }
  }
  return cells;
}

// The names in the output's folder, but for those of folders.
absl::StatusOr<std::vector<std::string>> ListFiles(const TextNames& names) {
  const std::string folder = names.folder() + ".";
  std::vector<std::string> files;
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    std::error_code ignored;
    if (!file->is_directory(ignored)) files.push_back(file->path().filename());
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot list " + folder);
  return files;
}

// The cells that name the images of the rows.
std::unordered_set<std::string> ImageCells(const ResultDescription& description) {
  std::unordered_set<std::string> cells;
  const auto files = std::ranges::find(description.metadata, kFileField, &MetadataField::name);
  if (files == description.metadata.end()) return cells;
  for (const uint64_t image : description.row_images) {
    if (image < files->texts.size()) cells.insert(CsvCell(files->texts[image]));
  }
  return cells;
}

}  // namespace

absl::StatusOr<EarlierFiles> FindEarlierFiles(const TextNames& names, const InputFiles& inputs) {
  POWDERD_ASSIGN_OR_RETURN(const std::vector<std::string> files, ListFiles(names));
  EarlierFiles earlier;
  for (const std::string& name : files) {
    const std::string path = names.folder() + name;
    std::set<std::string>* kind = nullptr;
    if (name == names.table()) {
      // Outputs that differ only in their ending share it.
      const std::string lines = ReadEarlierTable(names).lines;
      if (absl::StrContains(lines, names.ending() + ",")) kind = &earlier.stale;
    } else if (names.after_images()) {
      if (names.IsOfAnImage(name)) kind = &earlier.others;
    } else if (names.IsOfAFrame(name) && StartsAsAPattern(path)) {
      kind = &earlier.stale;
    }
    if (kind != nullptr && inputs.Refuse(path).ok()) kind->insert(path);
  }
  return earlier;
}

EarlierTable ReadEarlierTable(const TextNames& names) {
  const std::string path = names.folder() + names.table();
  if (!ReadFile(path, kBytesToJudge).value_or("").starts_with(KeptValues::kFirstHeadings))
    return {};
  std::pair<std::string, std::string> parts =
      absl::StrSplit(ReadFile(path).value_or(""), absl::MaxSplits('\n', 1));
  return {std::move(parts.first), std::move(parts.second)};
}

absl::StatusOr<std::string> LastingLines(const EarlierTable& table, const TextNames& names,
                                         const ResultDescription& description,
                                         const std::set<std::string>& stale) {
  if (table.lines.empty()) return std::string();
  POWDERD_ASSIGN_OR_RETURN(const std::vector<std::string> files, ListFiles(names));
  std::unordered_set<std::string> left;
  for (const std::string& name : files) {
    if (!stale.contains(names.folder() + name)) left.insert(CsvCell(name));
  }
  for (uint64_t row = 0; row < description.rows(); ++row) left.erase(CsvCell(names.Of(row)));
  const std::unordered_set<std::string> images = ImageCells(description);
  const std::vector<std::string> headings = CellsOf(table.headings);
  const size_t image = std::ranges::find(headings, kFileField) - headings.begin();
  std::string lasting;
  for (const absl::string_view line : absl::StrSplit(table.lines, '\n', absl::SkipEmpty())) {
    const std::vector<std::string> cells = CellsOf(line);
    const bool of_another_image = names.after_images() && image < cells.size() &&
                                  !cells[image].empty() && !images.contains(cells[image]);
    if (cells[0].empty() ? of_another_image : left.contains(cells[0])) {
      absl::StrAppend(&lasting, line, "\n");
    }
  }
  return lasting;
}

}  // namespace powderd::formats
