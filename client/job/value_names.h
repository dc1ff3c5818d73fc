// The names that the user gives to values, as NAME=VALUE.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/values/value_catalog.h"
#include "client/job/options.h"

namespace powderd::job {

struct Definition {
  std::string name{};  // Empty for a value without one.
  std::string units{};
  std::string value{};

  // Takes VALUE, NAME=VALUE or `NAME (UNITS)=VALUE`.
  static Definition Of(const std::string& word);
};

// What --keep, --group-by and --map say, in that order.
std::vector<std::string> AskedWords(const Options& options);

class ValueNames {
 public:
  ValueNames(const Options& options, formats::ValueCatalog& catalog);

  // The definition that a word is or names, with a value in the scan's own names. Refuses a name
  // that is the scan's as well as the user's, except within its own definition.
  absl::StatusOr<Definition> Resolve(const std::string& word);
  // The same for values, which define nothing.
  absl::StatusOr<std::vector<std::string>> Expand(const std::vector<std::string>& values);

 private:
  absl::StatusOr<std::string> ValueOf(const Definition& definition);
  absl::StatusOr<std::string> ExpandText(const std::string& text);
  // Empty for a name that is not the user's.
  absl::StatusOr<std::string> ExpandName(const std::string& name);
  absl::StatusOr<std::string> ExpandTerm(std::string term);

  formats::ValueCatalog& catalog_;
  std::map<std::string, Definition> defined_;
  std::vector<std::string> open_;  // The names whose definitions are being expanded.
};

}  // namespace powderd::job
