// The Crystallographic Information File: names that start with "_", each with a value or a column.
#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/formats/image/image_header.h"

namespace powderd::formats {
namespace {

constexpr size_t kLongestName = 256;

struct Token {
  absl::string_view text;
  bool quoted = false;

  bool is_name() const { return !quoted && text[0] == '_'; }
  bool is_loop() const { return !quoted && absl::EqualsIgnoreCase(text, "loop_"); }
  bool is_value() const {
    return quoted || !(is_name() || is_loop() || absl::StartsWithIgnoreCase(text, "data_"));
  }
  bool is_known() const { return quoted || (text != "." && text != "?"); }
};

// A quote ends only before a blank, and never past its line.
size_t EndOfQuote(absl::string_view text, size_t start) {
  size_t at = start + 1;
  while (
      at < text.size() && text[at] != '\n' &&
      (text[at] != text[start] || (at + 1 < text.size() && !absl::ascii_isspace(text[at + 1])))) {
    ++at;
  }
  return at;
}

std::vector<Token> Split(absl::string_view text) {
  std::vector<Token> tokens;
  for (size_t at = 0; at < text.size(); ++at) {
    const char first = text[at];
    if (absl::ascii_isspace(first)) continue;
    size_t end = 0;
    if (first == '#') {
      end = text.find('\n', at);
    } else if (first == ';' && (at == 0 || text[at - 1] == '\n')) {
      end = text.find("\n;", at);
      if (end == absl::string_view::npos) break;
      tokens.push_back({text.substr(at + 1, end++ - at), true});
    } else if (first == '\'' || first == '"') {
      end = EndOfQuote(text, at);
      tokens.push_back({text.substr(at + 1, end - at - 1), true});
    } else {
      end = text.find_first_of(" \t\r\n", at);
      tokens.push_back({text.substr(at, end - at)});
    }
    at = std::min(end, text.size());
  }
  return tokens;
}

void AddItem(absl::string_view name, const Token& value, ImageHeader& header) {
  if (absl::EqualsIgnoreCase(name, "_array_data.header_contents")) {
    header.AddLines(value.text);
  } else if (value.is_known()) {
    header.Set(name, value.text);
  }
}

// Of loops with several rows, only those about the measurement are kept. Each name then ends in the
// axis of its row, or else in its number.
void AddLoop(std::span<const Token> names, std::span<const Token> values, ImageHeader& header) {
  const auto axis = std::ranges::find_if(
      names, [](const Token& name) { return absl::EndsWithIgnoreCase(name.text, ".axis_id"); });
  const size_t rows = values.size() / names.size();
  for (size_t row = 0; row < rows; ++row) {
    const std::span<const Token> cells = values.subspan(row * names.size(), names.size());
    const std::string key =
        axis == names.end() ? absl::StrCat(row + 1) : std::string(cells[axis - names.begin()].text);
    for (size_t i = 0; i < names.size(); ++i) {
      const absl::string_view name = names[i].text;
      if (rows == 1) {
        AddItem(name, cells[i], header);
      } else if (absl::StartsWithIgnoreCase(name, "_diffrn") && !absl::EndsWith(name, "id") &&
                 name.size() + key.size() < kLongestName) {
        AddItem(absl::StrCat(name, ".", key), cells[i], header);
      }
    }
  }
}

}  // namespace

void ImageHeader::AddCif(absl::string_view text) {
  const std::vector<Token> tokens = Split(text);
  for (auto at = tokens.begin(); at != tokens.end();) {
    const Token& token = *at++;
    if (token.is_name() && at != tokens.end() && at->is_value()) {
      AddItem(token.text, *at++, *this);
    } else if (token.is_loop()) {
      const auto values = std::ranges::find_if_not(at, tokens.end(), &Token::is_name);
      const auto end = std::ranges::find_if_not(values, tokens.end(), &Token::is_value);
      if (at != values) AddLoop({at, values}, {values, end}, *this);
      at = end;
    }
  }
}

}  // namespace powderd::formats
