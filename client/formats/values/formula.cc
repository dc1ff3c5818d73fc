#include "client/formats/values/formula.h"

#include <muParser.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/charconv.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr size_t kMostLength = 2000;
constexpr int kMostDepth = 32;

// As NumPy has them. muparser's own round otherwise, and one of them is random.
constexpr std::pair<const char*, double (*)(double)> kOfOne[] = {
    {"abs", std::fabs},  {"sqrt", std::sqrt},      {"exp", std::exp},    {"log", std::log},
    {"log2", std::log2}, {"log10", std::log10},    {"sin", std::sin},    {"cos", std::cos},
    {"tan", std::tan},   {"asin", std::asin},      {"acos", std::acos},  {"atan", std::atan},
    {"ceil", std::ceil}, {"rint", std::nearbyint}, {"floor", std::floor}};
constexpr std::pair<const char*, double (*)(double, double)> kOfTwo[] = {
    {"atan2", std::atan2},
    {"hypot", std::hypot},
    {"min", [](double a, double b) { return a < b || std::isnan(a) ? a : b; }},
    {"max", [](double a, double b) { return a > b || std::isnan(a) ? a : b; }},
    {"mod", [](double a, double b) {
       const double rest = std::fmod(a, b);
       return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
     }}};

absl::Status CheckFunction(std::string_view name) {
  std::vector<std::string> names;
  for (const auto& function : kOfOne) names.emplace_back(function.first);
  for (const auto& function : kOfTwo) names.emplace_back(function.first);
  if (std::ranges::count(names, name) > 0) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("there is no function ", std::string(name),
                                                 ", only ", absl::StrJoin(names, ", ")));
}

// Throws mu::ParserError for what is no arithmetic.
void Compile(const std::string& expression, std::span<double> variables, mu::Parser& parser) {
  parser.ClearFun();
  parser.ClearConst();
  // It would reorder the arithmetic, and so round otherwise.
  parser.EnableOptimizer(false);
  for (const auto& [name, function] : kOfOne) parser.DefineFun(name, function);
  for (const auto& [name, function] : kOfTwo) parser.DefineFun(name, function);
  parser.DefineConst("_pi", std::numbers::pi);
  for (size_t i = 0; i < variables.size(); ++i)
    parser.DefineVar(absl::StrCat("v", i), &variables[i]);
  parser.SetExpr(expression);
  parser.Eval();
}

bool IsOfName(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '.' || !absl::ascii_isascii(c);
}

// The end of the brackets that start at `at`, if any do.
size_t AfterSlice(const std::string& text, size_t at) {
  const size_t close = text.find(']', at);
  return text[at] == '[' && close != std::string::npos ? close + 1 : at;
}

}  // namespace

void Formula::AddTerm(const std::string& term) {
  const size_t place = std::ranges::find(terms_, term) - terms_.begin();
  if (place == terms_.size()) terms_.push_back(term);
  absl::StrAppend(&expression_, " v", place, " ");
}

absl::Status Formula::Translate(const std::string& text) {
  int depth = 0;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    const std::string pair = text.substr(at, 2);
    end = at + 1;
    if (text[at] == '{') {
      const size_t close = text.find('}', at);
      if (close == std::string::npos) return absl::InvalidArgumentError("a } is missing");
      end = AfterSlice(text, close + 1);
      AddTerm(text.substr(at + 1, close - at - 1) + text.substr(close + 1, end - close - 1));
    } else if (absl::ascii_isdigit(text[at]) || text[at] == '.') {
      double number = 0;
      const char* const after = absl::from_chars(&text[at], &text[text.size()], number).ptr;
      end = std::max<size_t>(end, after - text.data());
      expression_ += text.substr(at, end - at);
    } else if (IsOfName(text[at])) {
      while (IsOfName(text[end])) ++end;
      const std::string name = text.substr(at, end - at);
      const bool is_called = text[std::min(text.find_first_not_of(' ', end), text.size())] == '(';
      if (is_called) POWDERD_RETURN_IF_ERROR(CheckFunction(name));
      if (is_called || name == "_pi") {
        expression_ += " " + name;
        if (is_called) end = text.find('(', end);
      } else {
        end = AfterSlice(text, end);
        AddTerm(text.substr(at, end - at));
      }
    } else if (pair == "**" || pair == "==" || pair == "!=" || pair == "<=" || pair == ">=") {
      expression_ += pair == "**" ? "^" : pair;
      ++end;
    } else if (std::string_view("+-*/^()<>&|?:, ").find(text[at]) != std::string_view::npos) {
      depth += text[at] == '(' ? 1 : text[at] == ')' ? -1 : 0;
      if (depth > kMostDepth) return absl::InvalidArgumentError("it is nested too deeply");
      expression_ += text[at];
    } else {
      return absl::InvalidArgumentError(
          text[at] == '=' ? "nothing can be assigned; == compares"
                          : absl::StrCat(text.substr(at, 1), " has no meaning there"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Formula> Formula::Parse(const std::string& text) {
  if (text.size() > kMostLength) {
    return absl::InvalidArgumentError(absl::StrCat("it has over ", kMostLength, " characters"));
  }
  Formula formula;
  POWDERD_RETURN_IF_ERROR(formula.Translate(std::string(absl::StripAsciiWhitespace(text))));
  if (formula.is_plain()) return formula;
  try {
    std::vector<double> variables(formula.terms_.size());
    mu::Parser parser;
    Compile(formula.expression_, variables, parser);
    if (parser.GetNumResults() != 1) return absl::InvalidArgumentError("it is a list");
  } catch (const mu::ParserError& error) {
    // Its names and positions are those of the translation.
    std::string message = error.GetMsg();
    for (const char* tail : {" found at", " at position", " at expression"}) {
      message = message.substr(0, message.find(tail));
    }
    std::vector<std::pair<std::string, std::string>> names;
    for (const std::string& term : formula.terms_) {
      names.emplace_back(absl::StrCat("\"v", names.size(), "\""), term);
    }
    return absl::InvalidArgumentError(absl::StrReplaceAll(message, names));
  }
  return formula;
}

std::string Formula::With(std::span<const std::string> terms) const {
  std::vector<std::pair<std::string, std::string>> names;
  for (const std::string& term : terms) {
    names.emplace_back(absl::StrCat(" v", names.size(), " "), term);
  }
  return absl::StrReplaceAll(expression_, names);
}

FrameValues Formula::Evaluate(std::span<const FrameValues> terms, uint64_t count) const {
  std::vector<double> variables(terms.size());
  mu::Parser parser;
  Compile(expression_, variables, parser);
  const auto value = [&](uint64_t place) -> double {
    for (size_t i = 0; i < terms.size(); ++i) {
      variables[i] = terms[i][place];
      if (std::isnan(variables[i])) return NAN;
    }
    return parser.Eval() + 0.0;  // Never -0.
  };
  FrameValues result;
  if (std::ranges::all_of(
          terms, [](const FrameValues& term) { return term.field.constant.has_value(); })) {
    result.field.constant = value(0);
    return result;
  }
  result.values.resize(count);
  for (uint64_t place = 0; place < count; ++place) result.values[place] = value(place);
  return result;
}

}  // namespace powderd::formats
