// A formula of a goniometer file, in the language of numexpr. It is parsed, and never executed.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace powderd::formats {

// Not thread-safe.
class ArmFormula {
 public:
  // Fails, naming the cause, unless `text` is arithmetic on `names`.
  static absl::StatusOr<ArmFormula> Parse(const std::string& text,
                                          const std::vector<std::string>& names);

  // `values` are in the order of the names.
  double Evaluate(std::span<const double> values) const;

 private:
  struct Compiled;

  std::shared_ptr<Compiled> compiled_;
};

}  // namespace powderd::formats
