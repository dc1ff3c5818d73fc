#include "client/formats/values/text_cells.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/formats/values/text_values.h"

namespace powderd::formats {
namespace {

// A spreadsheet's "#N/A" in the first column starts none.
bool IsComment(absl::string_view line) {
  return absl::StartsWith(line, "#") && !IsPlaceholder(line.substr(0, line.find_first_of(",;\t ")));
}

bool IsRuler(absl::string_view line) {
  return (absl::StartsWith(line, "----") || absl::StartsWith(line, "====")) &&
         line.find_first_not_of("-=+ \t") == absl::string_view::npos;
}

}  // namespace

TextCells::TextCells(absl::string_view text, char separator) : separator_(separator) {
  for (; !text.empty(); ++line_) {
    Row row{.line = line_, .first = static_cast<uint32_t>(bounds_.size() - 1)};
    SkipBlanks(text);
    const absl::string_view line = text.substr(0, text.find('\n'));
    if (IsRuler(line)) {
      text.remove_prefix(line.size());
    } else if (IsComment(line)) {
      ReadComment(line, row);
      text.remove_prefix(line.size());
    } else {
      ReadRow(text, row);
    }
    absl::ConsumePrefix(&text, "\n");
    if (row.filled > 0) {
      rows_.push_back(row);
    } else {
      bounds_.resize(row.first + 1);
    }
  }
}

absl::string_view TextCells::Cell(const Row& row, size_t column) const {
  if (column >= row.count) return {};
  const size_t at = row.first + column;
  return {bytes_.data() + bounds_[at], bounds_[at + 1] - bounds_[at]};
}

void TextCells::SkipBlanks(absl::string_view& text) const {
  text.remove_prefix(std::ranges::find_if(text, [&](char c) { return !IsBlank(c); }) -
                     text.begin());
}

void TextCells::ReadRow(absl::string_view& text, Row& row) {
  while (true) {
    SkipBlanks(text);
    if (absl::ConsumePrefix(&text, "\"")) ReadQuoted(text, row);
    ReadPlain(text);
    if (separator_ == ' ') {
      SkipBlanks(text);
      if (absl::StartsWith(text, "(") || absl::StartsWith(text, "[")) {  // As in "T (K)".
        bytes_ += ' ';
        ReadPlain(text);
        SkipBlanks(text);
      }
      if (absl::StartsWith(text, "# ")) text.remove_prefix(std::min(text.find('\n'), text.size()));
    }
    EndCell(row);
    if (text.empty() || text[0] == '\n') return;
    if (separator_ != ' ') text.remove_prefix(1);
  }
}

void TextCells::ReadQuoted(absl::string_view& text, const Row& row) {
  const uint32_t opened = line_;
  while (!text.empty()) {
    const char c = text[0];
    text.remove_prefix(1);
    if (c == '"' && !absl::ConsumePrefix(&text, "\"")) return;
    if (c == '\n') ++line_;
    if (bytes_.size() > bounds_.back() || !absl::ascii_isspace(c)) bytes_ += c;
  }
  if (!row.is_comment) open_quote_ = opened;
}

void TextCells::ReadPlain(absl::string_view& text) {
  const auto end = std::ranges::find_if(text, [&](char c) {
    return c == separator_ || c == '\n' || (separator_ == ' ' && c == '\t');
  });
  bytes_.append(text.begin(), end);
  text.remove_prefix(end - text.begin());
}

void TextCells::ReadComment(absl::string_view line, Row& row) {
  row.is_comment = true;
  if (absl::ConsumePrefix(&line, "#L ")) {
    ++spec_headings_;
    if (separator_ == ' ' && absl::StrContains(line, "  ")) {  // Its names may hold single spaces.
      for (absl::string_view name : absl::StrSplit(line, "  ", absl::SkipWhitespace())) {
        SkipBlanks(name);
        bytes_.append(name.begin(), name.end());
        EndCell(row);
      }
      return;
    }
  }
  absl::ConsumePrefix(&line, "#");
  ReadRow(line, row);
}

void TextCells::EndCell(Row& row) {
  while (bytes_.size() > bounds_.back() && absl::ascii_isspace(bytes_.back())) bytes_.pop_back();
  ++row.count;
  if (bytes_.size() > bounds_.back()) {
    ++row.filled;
    row.used = row.count;
  }
  bounds_.push_back(bytes_.size());
}

}  // namespace powderd::formats
