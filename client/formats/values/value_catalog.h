// All that a scan offers, by the names that a user types.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/values/formula.h"
#include "client/formats/values/value_source.h"

namespace powderd::formats {

struct NamedValues {
  FrameValues values{};  // By place in the scan's selection.
  Offer::Role role = Offer::kOther;
  bool is_grid = false;  // As in ValueRequest.
};

// FILE::DATASET, a URL or a file that is there, and the slice after it. Empty for any other word.
std::optional<std::pair<Location, Slice>> ListLocation(std::string word);

// A printable name without a slash, for an HDF5 group.
std::string StoredName(const std::string& name);

bool HasNoValue(const FrameValues& read);

// Whether they say the same of each of `count` frames, in the same units.
bool AreSame(const FrameValues& a, const FrameValues& b, uint64_t count);

// It reads nothing before it must. Not thread-safe.
class ValueCatalog {
 public:
  // Gives what a program has handed over under a name, for the whole scan, or null. It tells
  // whether that had rows and columns.
  using Arrays = std::function<const FrameValues*(const std::string& name, bool& is_grid)>;

  // Adds to `files` those that it reads. They and `scan` must outlive it. The values of
  // modules are those of the first.
  ValueCatalog(const ScanReader& scan, std::vector<std::string>& files,
               std::vector<std::string> tables = {}, Arrays arrays = {});

  const ScanReader& scan() const { return scan_; }

  // Each word is a number, a name, a dataset, or arithmetic on those. Its field is named after it,
  // and is `constant` only if it comes of nothing that was stored for each frame.
  absl::StatusOr<std::vector<NamedValues>> Evaluate(std::span<const std::string> texts);

  // Unknown unless the text is one name, path or list.
  absl::Status Lookup(const std::string& text) { return Resolve(text, /*surely=*/false).status(); }

  // Opens the tables, and lists the offers. `thorough` is as for ValueSource.
  absl::Status Load(bool thorough = false);
  // Once loaded.
  const std::vector<Offer>& offers() const { return offers_; }
  // The shortest that means this offer alone.
  std::string NameOf(const Offer& offer) const;
  ValueAnswers Read(std::span<const ValueRequest> requests, const FrameSelection& frames);
  std::vector<std::string> remarks() const;

 private:
  // Its values come at once, or else of the requests, which must then agree.
  struct Term {
    std::string text{};
    std::optional<FrameValues> values{};
    std::vector<ValueRequest> requests{};
    bool is_grid = false;
  };
  struct Word {
    std::optional<Formula> formula{};  // Empty for a single term.
    std::vector<Term> terms{};
  };

  std::vector<const Offer*> Find(const std::string& name) const;
  // Unknown for what is nothing that the scan has. Unless it is `surely` one name, it may be
  // arithmetic.
  absl::StatusOr<Term> Resolve(const std::string& text, bool surely);
  absl::StatusOr<Word> Parse(const std::string& text);
  absl::Status Unknown(const std::string& name) const;
  absl::StatusOr<FrameValues> FromArray(const std::string& name, const FrameValues& array) const;
  absl::StatusOr<FrameValues> Settle(Term& term,
                                     std::span<absl::StatusOr<FrameValues>> answers) const;

  const ScanReader& scan_;
  std::vector<std::string>& files_;
  const std::vector<std::string> tables_;
  const Arrays arrays_;
  std::vector<std::unique_ptr<ValueSource>> sources_;
  std::optional<bool> thorough_;  // Empty until it is loaded.
  std::vector<Offer> offers_;
  std::multimap<std::string, const Offer*> by_name_;
};

}  // namespace powderd::formats
