#include "client/formats/values/arm_formula.h"

#include <muParser.h>

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/charconv.h"
#include "absl/strings/str_cat.h"
#include "client/formats/printable.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr size_t kMostLength = 2000;
constexpr int kMostDepth = 32;

constexpr std::pair<const char*, double (*)(double)> kOfOne[] = {
    {"abs", std::fabs},      {"absolute", std::fabs}, {"sqrt", std::sqrt},
    {"exp", std::exp},       {"expm1", std::expm1},   {"log", std::log},
    {"log2", std::log2},     {"log10", std::log10},   {"log1p", std::log1p},
    {"sin", std::sin},       {"cos", std::cos},       {"tan", std::tan},
    {"arcsin", std::asin},   {"arccos", std::acos},   {"arctan", std::atan},
    {"sinh", std::sinh},     {"cosh", std::cosh},     {"tanh", std::tanh},
    {"arcsinh", std::asinh}, {"arccosh", std::acosh}, {"arctanh", std::atanh},
    {"ceil", std::ceil},     {"floor", std::floor},   {"round", std::nearbyint},
    {"trunc", std::trunc}};
constexpr std::pair<const char*, double (*)(double, double)> kOfTwo[] = {
    {"arctan2", std::atan2},
    {"hypot", std::hypot},
    {"fmod", std::fmod},
    {"copysign", std::copysign},
    {"minimum", [](double a, double b) { return a < b || std::isnan(a) ? a : b; }},
    {"maximum", [](double a, double b) { return a > b || std::isnan(a) ? a : b; }}};
// Python's operators as muparser writes them, the longer ones first.
constexpr std::pair<std::string_view, const char*> kOperators[] = {
    {"**", "^"}, {"//", "#"}, {"==", "=="}, {"!=", "!="}, {"<=", "<="}, {">=", ">="},
    {"&", "&&"}, {"|", "||"}, {"*", "*"},   {"/", "/"},   {"%", "%"},   {"<", "<"},
    {">", ">"},  {"(", "("},  {")", ")"},   {",", ","}};

bool IsFunction(const std::string& name) {
  const auto is_it = [&name](const auto& function) { return name == function.first; };
  return name == "where" || std::ranges::any_of(kOfOne, is_it) ||
         std::ranges::any_of(kOfTwo, is_it);
}

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(Printable(absl::StrCat(parts...)));
}

// Writes the formula for muparser, with v0, v1 and so on for the names.
class Translator {
 public:
  Translator(const std::string& text, const std::vector<std::string>& names)
      : text_(text), names_(names) {}

  absl::StatusOr<std::string> Run() && {
    while ((at_ = text_.find_first_not_of(" \t\n", at_)) != std::string::npos) {
      const char next = text_[at_];
      if (absl::ascii_isdigit(next) || next == '.') {
        TakeNumber();
      } else if (next == '+' || next == '-') {
        TakeSigns();
      } else {
        POWDERD_RETURN_IF_ERROR(IsOfName(next) ? TakeName() : TakeOperator());
      }
    }
    return std::move(expression_);
  }

 private:
  static bool IsOfName(char c) {
    return absl::ascii_isalnum(c) || c == '_' || !absl::ascii_isascii(c);
  }

  void TakeNumber() {
    double number = 0;
    const char* const after = absl::from_chars(&text_[at_], &text_[text_.size()], number).ptr;
    const size_t end = std::max<size_t>(at_ + 1, after - text_.data());
    absl::StrAppend(&expression_, " ", text_.substr(at_, end - at_), " ");
    at_ = end;
  }

  // muparser takes only one in a row.
  void TakeSigns() {
    const size_t end = std::min(text_.find_first_not_of("+- \t\n", at_), text_.size());
    expression_ += std::count(&text_[at_], &text_[end], '-') % 2 == 1 ? '-' : '+';
    at_ = end;
  }

  absl::Status TakeName() {
    const size_t start = at_;
    while (IsOfName(text_[at_])) ++at_;
    const std::string name = text_.substr(start, at_ - start);
    if (text_[std::min(text_.find_first_not_of(' ', at_), text_.size())] == '(') {
      if (!IsFunction(name)) return Invalid("there is no function ", name);
      absl::StrAppend(&expression_, " ", name);
      return absl::OkStatus();
    }
    const auto found = std::ranges::find(names_, name);
    if (found == names_.end()) return Invalid(name, " is no parameter, motor or constant");
    absl::StrAppend(&expression_, " v", found - names_.begin(), " ");
    return absl::OkStatus();
  }

  absl::Status TakeOperator() {
    for (const auto& [python, own] : kOperators) {
      if (text_.compare(at_, python.size(), python) != 0) continue;
      if (python == "(" && ++depth_ > kMostDepth) return Invalid("it is nested too deeply");
      if (python == ")") --depth_;
      expression_ += own;
      at_ += python.size();
      return absl::OkStatus();
    }
    return Invalid(text_.substr(at_, 1), " has no meaning there",
                   text_[at_] == '^' ? "; a power is written **" : "");
  }

  const std::string& text_;
  const std::vector<std::string>& names_;
  std::string expression_;
  size_t at_ = 0;
  int depth_ = 0;
};

void Define(mu::Parser& parser, std::span<double> variables) {
  parser.ClearFun();
  parser.ClearConst();
  // It would reorder the arithmetic, and so round otherwise.
  parser.EnableOptimizer(false);
  for (const auto& [name, function] : kOfOne) parser.DefineFun(name, function);
  for (const auto& [name, function] : kOfTwo) parser.DefineFun(name, function);
  parser.DefineFun(
      "where", +[](double test, double yes, double no) { return test != 0 ? yes : no; });
  parser.DefineOprtChars("%#");
  parser.DefineOprt(
      "%", +[](double a, double b) { return a - std::floor(a / b) * b; }, mu::prMUL_DIV);
  parser.DefineOprt("#", +[](double a, double b) { return std::floor(a / b); }, mu::prMUL_DIV);
  for (size_t i = 0; i < variables.size(); ++i) {
    parser.DefineVar(absl::StrCat("v", i), &variables[i]);
  }
}

}  // namespace

struct ArmFormula::Compiled {
  std::vector<double> variables;
  mu::Parser parser;
};

absl::StatusOr<ArmFormula> ArmFormula::Parse(const std::string& text,
                                             const std::vector<std::string>& names) {
  if (text.size() > kMostLength) return Invalid("it has over ", kMostLength, " characters");
  POWDERD_ASSIGN_OR_RETURN(const std::string expression, Translator(text, names).Run());
  ArmFormula formula;
  Compiled& compiled = *(formula.compiled_ = std::make_shared<Compiled>());
  compiled.variables.resize(names.size());
  try {
    Define(compiled.parser, compiled.variables);
    compiled.parser.SetExpr(expression);
    compiled.parser.Eval();
  } catch (const mu::ParserError& error) {
    // Its names and positions are those of the translation.
    const std::string& message = error.GetMsg();
    const size_t end = std::min(message.find(" \""), message.find(" at "));
    return Invalid("it is no arithmetic: ", absl::AsciiStrToLower(message.substr(0, end)));
  }
  if (compiled.parser.GetNumResults() != 1) return Invalid("it is a list");
  return formula;
}

double ArmFormula::Evaluate(std::span<const double> values) const {
  std::ranges::copy(values, compiled_->variables.begin());
  return compiled_->parser.Eval();
}

}  // namespace powderd::formats
