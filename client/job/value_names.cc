#include "client/job/value_names.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/formats/values/table_heading.h"
#include "client/job/report.h"
#include "kernels/base/status_macros.h"

namespace powderd::job {

Definition Definition::Of(const std::string& word) {
  const size_t at = word.find('=');
  if (at == std::string::npos || word[at + 1] == '=') return {.value = word};
  const std::string heading(absl::StripAsciiWhitespace(word.substr(0, at)));
  if (heading.empty()) return {.value = word};
  const formats::TableColumn column = formats::SplitUnits(heading);
  if (column.name.find_first_of("<>!?:{[(/") != std::string::npos) return {.value = word};
  return {column.name, column.units, std::string(absl::StripAsciiWhitespace(word.substr(at + 1)))};
}

std::vector<std::string> AskedWords(const Options& options) {
  std::vector<std::string> words = options.keep;
  words.insert(words.end(), options.group_by.begin(), options.group_by.end());
  words.insert(words.end(), options.map_motors.begin(), options.map_motors.end());
  return words;
}

ValueNames::ValueNames(const Options& options, formats::ValueCatalog& catalog) : catalog_(catalog) {
  for (const std::string& word : AskedWords(options)) {
    const Definition definition = Definition::Of(word);
    if (definition.name.empty() || definition.value.empty()) continue;
    defined_.emplace(definition.name, definition);
  }
}

absl::StatusOr<Definition> ValueNames::Resolve(const std::string& word) {
  const Definition given = Definition::Of(word);
  if (given.value.empty()) return UsageError(word + ": the value is missing");
  const auto named = defined_.find(word);
  Definition resolved = named != defined_.end() ? named->second : given;
  POWDERD_ASSIGN_OR_RETURN(resolved.value, ValueOf(given));
  if (resolved.name.empty() && resolved.value != word) resolved.name = word;
  return resolved;
}

absl::StatusOr<std::vector<std::string>> ValueNames::Expand(
    const std::vector<std::string>& values) {
  std::vector<std::string> expanded;
  for (const std::string& value : values) {
    POWDERD_ASSIGN_OR_RETURN(expanded.emplace_back(), ValueOf({.value = value}));
  }
  return expanded;
}

absl::StatusOr<std::string> ValueNames::ValueOf(const Definition& definition) {
  open_.push_back(definition.name);
  absl::StatusOr<std::string> value = ExpandText(definition.value);
  open_.pop_back();
  return value;
}

absl::StatusOr<std::string> ValueNames::ExpandName(const std::string& name) {
  const auto found = defined_.find(name);
  if (found == defined_.end() || found->second.value == name || name == open_.back()) return "";
  if (catalog_.Lookup(name).ok()) {
    return UsageError(absl::StrCat(name, " may mean the scan's own value, or ", name, "=",
                                   found->second.value, "; give the latter another name"));
  }
  if (std::ranges::count(open_, name) > 0) return UsageError(name + " is defined by itself");
  return ValueOf(found->second);
}

absl::StatusOr<std::string> ValueNames::ExpandTerm(std::string term) {
  POWDERD_ASSIGN_OR_RETURN(const formats::Slice slice, formats::Slice::Take(term));
  POWDERD_ASSIGN_OR_RETURN(std::string value, ExpandName(term));
  if (value.empty()) return value;
  const absl::StatusOr<formats::Formula> formula = formats::Formula::Parse(value);
  if (!absl::IsUnknown(catalog_.Lookup(value))) return absl::StrCat("{", value, slice.text(), "}");
  POWDERD_RETURN_IF_ERROR(Annotate(formula.status(), absl::StrCat(term, "=", value)));
  std::vector<std::string> terms;
  for (const std::string& inner : formula->terms()) {
    terms.push_back(absl::StrCat("{", inner, slice.text(), "}"));
  }
  return formula->is_plain() ? terms[0] : absl::StrCat("(", formula->With(terms), ")");
}

absl::StatusOr<std::string> ValueNames::ExpandText(const std::string& text) {
  POWDERD_ASSIGN_OR_RETURN(std::string whole, ExpandName(text));
  if (!whole.empty()) return whole;
  const absl::StatusOr<formats::Formula> formula = formats::Formula::Parse(text);
  if (defined_.empty() || !formula.ok()) return text;
  // What looks like arithmetic may be one name.
  if (!formula->is_plain() && !absl::IsUnknown(catalog_.Lookup(text))) return text;
  std::vector<std::string> terms;
  bool has_name = false;
  for (const std::string& term : formula->terms()) {
    POWDERD_ASSIGN_OR_RETURN(const std::string value, ExpandTerm(term));
    has_name |= !value.empty();
    terms.push_back(value.empty() ? absl::StrCat("{", term, "}") : value);
  }
  return has_name ? formula->With(terms) : text;
}

}  // namespace powderd::job
