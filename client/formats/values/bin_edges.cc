#include "client/formats/values/bin_edges.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/formats/digits.h"
#include "client/formats/image/image_formats.h"
#include "client/formats/location.h"
#include "client/formats/printable.h"
#include "client/formats/values/edge_heading.h"
#include "client/formats/values/table_heading.h"
#include "client/formats/values/text_table.h"
#include "client/formats/values/text_values.h"
#include "kernels/base/status_macros.h"
#include "kernels/base/text.h"

namespace powderd::formats {
namespace {

constexpr size_t kMostEdges = (size_t{1} << 22) + 1;  // For as many bins as a daemon takes.
constexpr size_t kLongestShown = 40;
constexpr size_t kMostHeadings = 100;
constexpr char kBlanks[] = " \t;\"[]";
constexpr char kBlanksAndComma[] = " \t;\"[],";

struct Word {
  absl::string_view text;
  uint32_t line = 0;
};

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::Status TooMany() { return Invalid("there may be at most ", kMostEdges, " edges"); }

absl::Status Refuse(const Word& word, absl::string_view why) {
  return Invalid("line ", word.line, " has \"", Printable(word.text.substr(0, kLongestShown)),
                 "\", ", why);
}

// `lines` are empty, or those of the edges.
absl::StatusOr<std::vector<double>> Rising(std::vector<double> edges, std::span<const Word> lines) {
  if (edges.size() < 2)
    return Invalid("a bin takes two edges, but there ", edges.empty() ? "are none" : "is one");
  if (edges.size() > kMostEdges) return TooMany();
  const auto refuse = [&](size_t i, const std::string& why) {
    return lines.empty() ? Invalid("edge ", i, " is ", Digits(edges[i]), ", ", why)
                         : Refuse(lines[i], why);
  };
  for (size_t i = 0; i < edges.size(); ++i) {
    if (!std::isfinite(edges[i])) return refuse(i, "which is not finite");
  }
  const bool falling = edges.back() < edges.front();
  for (size_t i = 1; i < edges.size(); ++i) {
    if (falling ? edges[i] < edges[i - 1] : edges[i] > edges[i - 1]) continue;
    return refuse(i, absl::StrCat("after ", Digits(edges[i - 1]),
                                  "; the edges must all rise or all fall, and none come twice"));
  }
  if (falling) std::ranges::reverse(edges);
  return edges;
}

// A first edge that is misspelt must not pass for one.
bool IsHeading(absl::string_view line) {
  const std::vector<absl::string_view> words =
      absl::StrSplit(line.substr(0, kLongestShown + line.find_first_not_of(kBlanksAndComma)),
                     absl::ByAnyChar(kBlanksAndComma), absl::SkipEmpty());
  if (IsPlaceholder(words[0]) || IsBareNumber(words[0])) return false;
  if (words.size() == 2 && absl::StrContains(words[1], '.') && IsBareNumber(words[1])) return false;
  if (absl::StartsWith(words[0], "\xEF\xBC")) return false;  // Digits of full width.
  const auto digits = std::ranges::count_if(words[0], absl::ascii_isdigit);
  return digits == 0 || std::ranges::count_if(line, absl::ascii_isalpha) > digits ||
         absl::StartsWith(words[0], "2θ");
}

// Without comments, and the headings before the first number.
absl::StatusOr<std::vector<Word>> LinesOfNumbers(absl::string_view text) {
  std::vector<Word> lines;
  uint32_t number = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (!IsPlaceholder(line)) line = line.substr(0, line.find('#'));
    if (line.find_first_not_of(kBlanksAndComma) == absl::string_view::npos) continue;
    if (lines.empty() && IsHeading(line)) continue;
    if (lines.size() == kMostEdges) return TooMany();
    lines.push_back({line, number});
  }
  return lines;
}

absl::StatusOr<std::vector<Word>> Cut(std::span<const Word> lines, const char* separators) {
  std::vector<Word> words;
  for (const Word& line : lines) {
    for (const auto text :
         absl::StrSplit(line.text, absl::ByAnyChar(separators), absl::SkipEmpty())) {
      if (words.size() == kMostEdges) return TooMany();
      words.push_back({text, line.line});
    }
  }
  return words;
}

// The words are cut at blanks only.
absl::StatusOr<bool> HasDecimalCommas(std::span<const Word> words) {
  const auto fits = [](const Word& word) {
    return !absl::StrContains(word.text, '.') && !absl::EndsWith(word.text, ",") &&
           std::ranges::count(word.text, ',') < 2;
  };
  if (words.size() < 2 || !std::ranges::all_of(words, fits)) return false;
  // Two columns of whole numbers, of which the first rises, look the same.
  const auto whole = [](const Word& word) { return word.text.substr(0, word.text.find(',')); };
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i].line == words[i - 1].line || whole(words[i]) == whole(words[i - 1])) return true;
  }
  if (std::ranges::any_of(words, [&](const Word& word) { return whole(word) == word.text; })) {
    return true;
  }
  return Refuse(words[0], "which may be one number or two; write one, such as 1.5");
}

// Of the lines above the numbers, the nearest that states anything decides.
absl::Status CheckHeadings(absl::string_view text, const Word& first, absl::string_view unit) {
  text = text.substr(0, first.text.data() - text.data());
  for (uint32_t line = first.line - 1; line > 0 && first.line - line <= kMostHeadings; --line) {
    text.remove_suffix(1);
    const absl::string_view heading = text.substr(text.rfind('\n') + 1);
    text.remove_suffix(heading.size());
    const std::optional<absl::Status> verdict = CheckEdgeHeading(heading, unit);
    if (verdict) return verdict->ok() ? *verdict : Invalid("line ", line, " ", verdict->message());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<double>> ParseText(absl::string_view bytes, absl::string_view unit) {
  POWDERD_ASSIGN_OR_RETURN(const std::string text, PlainText(bytes));
  POWDERD_ASSIGN_OR_RETURN(const std::vector<Word> lines, LinesOfNumbers(text));
  if (!lines.empty()) POWDERD_RETURN_IF_ERROR(CheckHeadings(text, lines[0], unit));
  POWDERD_ASSIGN_OR_RETURN(std::vector<Word> words, Cut(lines, kBlanks));
  POWDERD_ASSIGN_OR_RETURN(const bool commas, HasDecimalCommas(words));
  if (!commas) {
    POWDERD_ASSIGN_OR_RETURN(words, Cut(lines, kBlanksAndComma));
  }
  // A list in brackets is a row, however it is wrapped.
  const bool is_row = lines.size() < 2 || absl::StrContains(lines[0].text, '[');
  std::vector<double> edges;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string pointed = absl::StrReplaceAll(words[i].text, {{",", "."}});
    const std::optional<Quantity> number = ReadQuantity(pointed);
    if (!number || !number->units.empty()) return Refuse(words[i], "which is not a number");
    if (!is_row && i > 0 && words[i].line == words[i - 1].line) {
      return Refuse(words[i], "in a second column; give the edges alone, in one column or one row");
    }
    edges.push_back(number->value);
  }
  return Rising(std::move(edges), words);
}

absl::StatusOr<std::vector<double>> ParseNpy(absl::string_view bytes) {
  const ImageLimit limit{
      .pixels = kMostEdges, .objection = ", which is no list of edges", .takes_lists = true};
  POWDERD_ASSIGN_OR_RETURN(client::Image<double> array,
                           ParseImage({bytes.data(), bytes.size()}, limit));
  if (array.shape.rows > 1 && array.shape.columns > 1) {
    return Invalid("the array is ", array.shape.ToString(), "; save the edges as one list");
  }
  return Rising(std::move(array.pixels), {});
}

}  // namespace

absl::StatusOr<std::vector<double>> RisingEdges(std::vector<double> edges) {
  return Rising(std::move(edges), {});
}

absl::StatusOr<std::vector<double>> ParseBinEdges(absl::string_view bytes, absl::string_view unit) {
  if (bytes.size() > kMaxTableBytes) return Invalid("a list of edges may have 64 MiB");
  if (absl::StartsWith(bytes, "PK\3\4") || absl::StartsWith(bytes, "\x89HDF")) {
    return Invalid("this is a workbook, an archive or HDF5; save the edges as text or .npy");
  }
  return absl::StartsWith(bytes, "\x93NUMPY") ? ParseNpy(bytes) : ParseText(bytes, unit);
}

absl::StatusOr<std::vector<double>> ReadBinEdges(const std::string& path, absl::string_view unit) {
  POWDERD_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxTableBytes + 1));
  absl::StatusOr<std::vector<double>> edges = ParseBinEdges(bytes, unit);
  POWDERD_RETURN_IF_ERROR(Annotate(edges.status(), path));
  return edges;
}

}  // namespace powderd::formats
