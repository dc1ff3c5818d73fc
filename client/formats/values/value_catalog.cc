#include "client/formats/values/value_catalog.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <iterator>
#include <set>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/formats/printable.h"
#include "client/formats/values/entry_survey.h"
#include "client/formats/values/text_values.h"
#include "client/formats/values/value_list.h"
#include "kernels/base/edit_distance.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr size_t kMostSuggested = 6;
constexpr size_t kLongestToCompare = 100;
constexpr size_t kBytesOfText = 4096;

bool HasOperator(const std::string& text) {
  return text.find_first_of("*+(^") != std::string::npos;
}

// What to do instead, if a list was sought in a file of text.
absl::Status PointToTable(const Location& list, absl::Status error) {
  const absl::StatusOr<std::string> start = ReadFile(list.file, kBytesOfText);
  if (!start.ok() || start->empty() || absl::StrContains(*start, '\0')) return error;
  return absl::InvalidArgumentError(
      absl::StrCat(list.file, " is text, and no HDF5 file; give --table ", list.file,
                   ", and then name ", list.dataset.empty() ? "a column" : LastName(list.dataset)));
}

}  // namespace

std::optional<std::pair<Location, Slice>> ListLocation(std::string word) {
  std::error_code ignored;
  absl::StatusOr<Slice> slice =
      std::filesystem::exists(word, ignored) ? Slice() : Slice::Take(word);
  Location location = Location::Parse(word);
  if (slice.ok() && slice->text().empty()) slice = Slice::Take(location.dataset);
  // Slices and conditions have colons and question marks too.
  const bool is_spelled_out =
      !location.dataset.empty() && location.file.find_first_of("[{") == std::string::npos &&
      std::ranges::any_of(std::array{"::", "://", "?/", "?path="},
                          [&word](const char* mark) { return absl::StrContains(word, mark); });
  if (!slice.ok() || !(is_spelled_out || std::filesystem::exists(location.file, ignored)))
    return std::nullopt;
  return std::pair(std::move(location), *std::move(slice));
}

std::string StoredName(const std::string& name) {
  const std::string plain = absl::StrReplaceAll(Printable(name), {{"/", "_"}});
  return plain.find_first_not_of('.') == std::string::npos ? "_" + plain : plain;
}

bool HasNoValue(const FrameValues& read) {
  return std::isnan(read.field.constant.value_or(NAN)) &&
         std::ranges::all_of(read.values, [](double value) { return std::isnan(value); });
}

bool AreSame(const FrameValues& a, const FrameValues& b, uint64_t count) {
  const std::vector<std::string>& texts = a.field.texts;
  if (texts.empty() != b.field.texts.empty()) return false;
  if (a.field.units != b.field.units && !a.field.units.empty() && !b.field.units.empty())
    return false;
  if (a.field.constant && b.field.constant) count = 1;
  for (uint64_t k = 0; k < count; ++k) {
    if (std::isnan(a[k]) && std::isnan(b[k])) continue;
    const bool are_texts = !texts.empty() && !std::isnan(a[k] + b[k]);
    if (are_texts ? texts[static_cast<size_t>(a[k])] != b.field.texts[static_cast<size_t>(b[k])]
                  : a[k] != b[k]) {
      return false;
    }
  }
  return true;
}

ValueCatalog::ValueCatalog(const ScanReader& scan, std::vector<std::string>& files,
                           std::vector<std::string> tables, Arrays arrays)
    : scan_(scan.modules().empty() ? scan : *scan.modules()[0].scan),
      files_(files),
      tables_(std::move(tables)),
      arrays_(std::move(arrays)) {}

absl::Status ValueCatalog::Load(bool thorough) {
  if (thorough_ && (*thorough_ || !thorough)) return absl::OkStatus();
  if (!thorough_) {
    sources_.clear();
    if (scan_.images() != nullptr) {
      sources_.push_back(ImageSource(scan_, files_));
    } else if (!scan_.files().empty()) {
      sources_.push_back(DatasetSource(scan_, files_));
    }
    for (size_t i = 0; i < tables_.size(); ++i) {
      files_.push_back(tables_[i]);
      POWDERD_ASSIGN_OR_RETURN(
          sources_.emplace_back(),
          TableSource(scan_, tables_[i], i == 0 ? "table" : absl::StrCat("table", i + 1)));
    }
  }
  thorough_ = thorough;
  offers_.clear();
  by_name_.clear();
  for (const std::unique_ptr<ValueSource>& source : sources_) {
    for (Offer& offer : source->Offers(thorough)) {
      offers_.emplace_back(std::move(offer)).owner = source.get();
    }
  }
  for (const Offer& offer : offers_) {
    for (const std::string& name : std::set(offer.names.begin(), offer.names.end())) {
      by_name_.emplace(name, &offer);
    }
  }
  return absl::OkStatus();
}

std::vector<const Offer*> ValueCatalog::Find(const std::string& name) const {
  std::vector<const Offer*> best;
  for (auto [next, end] = by_name_.equal_range(name); next != end; ++next) {
    if (!best.empty() && next->second->rank > best[0]->rank) best.clear();
    if (best.empty() || next->second->rank == best[0]->rank) best.push_back(next->second);
  }
  return best;
}

std::string ValueCatalog::NameOf(const Offer& offer) const {
  for (const std::string& name : offer.names) {
    const std::vector<const Offer*> found = Find(name);
    if (found.size() == 1 && found[0]->names == offer.names) return name;
  }
  return offer.origin.starts_with('/') ? offer.origin : offer.names.back();
}

ValueAnswers ValueCatalog::Read(std::span<const ValueRequest> requests,
                                const FrameSelection& frames) {
  ValueAnswers answers(requests.size());
  for (const std::unique_ptr<ValueSource>& source : sources_) {
    std::vector<ValueRequest> own;
    std::vector<size_t> places;
    for (size_t i = 0; i < requests.size(); ++i) {
      if (requests[i].offer.owner != source.get()) continue;
      own.push_back(requests[i]);
      places.push_back(i);
    }
    if (own.empty()) continue;
    ValueAnswers read = source->Read(own, frames);
    for (size_t k = 0; k < places.size(); ++k) answers[places[k]] = std::move(read[k]);
  }
  return answers;
}

std::vector<std::string> ValueCatalog::remarks() const {
  std::vector<std::string> all;
  for (const std::unique_ptr<ValueSource>& source : sources_) {
    std::ranges::move(source->remarks(), std::back_inserter(all));
  }
  return all;
}

absl::StatusOr<FrameValues> ValueCatalog::FromArray(const std::string& name,
                                                    const FrameValues& array) const {
  FrameValues read{array.field};
  if (array.field.constant) return read;
  POWDERD_ASSIGN_OR_RETURN(const Slice::View view, Slice().Of({array.values.size()}));
  POWDERD_ASSIGN_OR_RETURN(const std::vector<uint64_t> places,
                           Scope::Whole(scan_).Places(name, view, scan_.selection(), false));
  for (const uint64_t place : places) {
    read.values.push_back(place == Scope::kNoValue ? NAN : array.values[place]);
  }
  return read;
}

absl::Status ValueCatalog::Unknown(const std::string& name) const {
  for (const std::unique_ptr<ValueSource>& source : sources_) {
    if (const absl::Status failure = source->failure(); !failure.ok()) {
      return absl::UnknownError(
          absl::StrCat("no value ", name, " is found, and ", failure.message()));
    }
  }
  const std::string lower = absl::AsciiStrToLower(name).substr(0, kLongestToCompare);
  std::set<std::pair<size_t, std::string>> ranked;
  for (const Offer& offer : offers_) {
    const std::string other = absl::AsciiStrToLower(offer.names[0]).substr(0, kLongestToCompare);
    const size_t distance = EditDistance(lower, other);
    if (distance <= std::max<size_t>(1, (lower.size() + 1) / 3) ||
        (lower.size() > 2 && absl::StrContains(other, lower))) {
      ranked.emplace(distance, offer.names[0]);
    }
  }
  std::vector<std::string> near;
  for (const auto& [distance, other] : ranked) {
    if (near.size() < kMostSuggested) near.push_back(other);
  }
  const std::string caveats = absl::StrJoin(remarks(), "; ");
  return absl::UnknownError(absl::StrCat(
      "the scan has no value ", name, " (No such file either); ",
      near.empty() ? "" : absl::StrCat("did you mean ", absl::StrJoin(near, " or "), "? "),
      "`powder inspect` lists what it has", caveats.empty() ? "" : " (" + caveats + ")"));
}

absl::StatusOr<ValueCatalog::Term> ValueCatalog::Resolve(const std::string& text, bool surely) {
  Term term{.text = text};
  if (const FrameValues* array = arrays_ ? arrays_(text, term.is_grid) : nullptr) {
    term.is_grid = term.is_grid && scan_.structure().mesh.empty();
    POWDERD_ASSIGN_OR_RETURN(term.values, FromArray(text, *array));
    return term;
  }
  const auto list = ListLocation(text);
  if (!list || list->first.dataset.empty()) {
    POWDERD_RETURN_IF_ERROR(Load());
    std::string name = text;
    POWDERD_ASSIGN_OR_RETURN(const Slice slice, Find(text).empty() ? Slice::Take(name) : Slice());
    for (const Offer* offer : Find(name)) term.requests.push_back({*offer, slice});
    // Only a later file may have it.
    const bool is_path = !list && !HasOperator(name) &&
                         (name.starts_with('/') || (surely && absl::StrContains(name, '/')));
    for (const std::unique_ptr<ValueSource>& source : sources_) {
      std::optional<Offer> offer =
          term.requests.empty() ? source->AtPath(name, is_path) : std::nullopt;
      if (!offer) continue;
      offer->owner = source.get();
      term.requests.push_back({*std::move(offer), slice});
    }
    if (!term.requests.empty()) return term;
    if (!list) return Unknown(name);
  }
  absl::StatusOr<FrameValues> read =
      ReadListAt(list->first, {.slice = list->second, .is_grid = &term.is_grid}, scan_, files_);
  if (absl::IsNotFound(read.status()) && HasOperator(list->first.dataset)) {
    return Annotate(read.status(), "in arithmetic, FILE::DATASET goes in braces");
  }
  if (!read.ok()) return PointToTable(list->first, read.status());
  term.values = *std::move(read);
  term.values->field.name = ShortName(term.values->field.name);
  return term;
}

absl::StatusOr<ValueCatalog::Word> ValueCatalog::Parse(const std::string& text) {
  Word word;
  if (double number = 0; absl::SimpleAtod(text, &number)) {
    word.terms.push_back({.text = text, .values = FrameValues{{.name = text, .constant = number}}});
    return word;
  }
  absl::StatusOr<Term> whole = Resolve(text, /*surely=*/false);
  if (!absl::IsUnknown(whole.status())) {
    POWDERD_ASSIGN_OR_RETURN(word.terms.emplace_back(), std::move(whole));
    return word;
  }
  absl::StatusOr<Formula> formula = Formula::Parse(text);
  if (!formula.ok()) {
    return absl::UnknownError(
        absl::StrCat(whole.status().message(),
                     ". Nor is it arithmetic, in which a path or an odd name goes in "
                     "braces: ",
                     formula.status().message()));
  }
  for (const std::string& name : formula->terms()) {
    absl::StatusOr<Term> term = Resolve(name, /*surely=*/true);
    const bool is_part = absl::IsUnknown(term.status()) && !formula->is_plain();
    POWDERD_RETURN_IF_ERROR(is_part ? Annotate(term.status(), text) : term.status());
    word.terms.push_back(*std::move(term));
  }
  if (!formula->is_plain()) word.formula = *std::move(formula);
  return word;
}

absl::StatusOr<FrameValues> ValueCatalog::Settle(
    Term& term, std::span<absl::StatusOr<FrameValues>> answers) const {
  if (term.values) return *std::move(term.values);
  const auto agrees = [&](const absl::StatusOr<FrameValues>& other) {
    return answers[0].ok() && other.ok() && AreSame(*answers[0], *other, scan_.frames());
  };
  if (!std::ranges::all_of(answers.subspan(1), agrees)) {
    std::vector<std::string> lines;
    for (const ValueRequest& request : term.requests) lines.push_back("  " + NameOf(request.offer));
    return WithLines(absl::InvalidArgumentError(
                         term.text + " is the name of several values; give one of these:"),
                     lines);
  }
  POWDERD_RETURN_IF_ERROR(answers[0].status());
  if (HasNoValue(*answers[0]) && !term.requests[0].offer.origin.starts_with('/')) {
    return absl::InvalidArgumentError("no selected frame has a value for " + term.text);
  }
  const std::vector<std::string>& names = term.requests[0].offer.names;
  const bool is_alias = std::find(names.begin(), names.end() - 1, term.text) != names.end() - 1 &&
                        !absl::StrContains(term.text, '/');
  answers[0]->field.name = is_alias ? term.text : names[0];
  return std::move(answers[0]);
}

absl::StatusOr<std::vector<NamedValues>> ValueCatalog::Evaluate(
    std::span<const std::string> texts) {
  std::vector<Word> words;
  std::vector<ValueRequest> requests;
  for (const std::string& text : texts) {
    absl::StatusOr<Word> word = Parse(text);
    if (absl::IsUnknown(word.status()) && thorough_ == false && scan_.images() != nullptr) {
      POWDERD_RETURN_IF_ERROR(Load(/*thorough=*/true));
      word = Parse(text);
    }
    if (absl::IsUnknown(word.status())) return absl::InvalidArgumentError(word.status().message());
    POWDERD_ASSIGN_OR_RETURN(words.emplace_back(), std::move(word));
  }
  for (Word& word : words) {
    for (Term& term : word.terms) {
      for (ValueRequest& request : term.requests) request.is_grid = &term.is_grid;
      requests.insert(requests.end(), term.requests.begin(), term.requests.end());
    }
  }
  ValueAnswers answers = Read(requests, scan_.selection());
  std::span<absl::StatusOr<FrameValues>> rest = answers;
  std::vector<NamedValues> all;
  for (Word& word : words) {
    const std::string& text = texts[all.size()];
    std::vector<FrameValues> terms;
    for (Term& term : word.terms) {
      POWDERD_ASSIGN_OR_RETURN(terms.emplace_back(),
                               Settle(term, rest.first(term.requests.size())));
      rest = rest.subspan(term.requests.size());
      if (word.formula && !terms.back().field.texts.empty()) {
        return absl::InvalidArgumentError(absl::StrCat(text, ": ", term.text, " is text, such as '",
                                                       SomeWord(terms.back().field), "'"));
      }
    }
    NamedValues& named = all.emplace_back();
    named.values =
        word.formula ? word.formula->Evaluate(terms, scan_.frames()) : std::move(terms[0]);
    if (!word.formula && !word.terms[0].requests.empty())
      named.role = word.terms[0].requests[0].offer.role;
    named.is_grid = std::ranges::any_of(word.terms, &Term::is_grid);
    std::string& name = named.values.field.name;
    name = StoredName(name.empty() ? text : name);
  }
  return all;
}

}  // namespace powderd::formats
