// Arithmetic on values, such as `{Count time} * i0[1:] / 1e6`. It is parsed, and never executed.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/frame_values.h"

namespace powderd::formats {

class Formula {
 public:
  // Errors do not quote the text.
  static absl::StatusOr<Formula> Parse(const std::string& text);

  // The names in it, with their slices but without their braces. All differ.
  const std::vector<std::string>& terms() const { return terms_; }
  // Whether it is one term and nothing else.
  bool is_plain() const { return expression_ == " v0 "; }
  // Its text, with these terms in place of its own. Each is a number, or in braces or brackets.
  std::string With(std::span<const std::string> terms) const;

  // `terms` are numbers, for `count` frames. Where one of them is NaN, so is the result. It is
  // constant if they all are.
  FrameValues Evaluate(std::span<const FrameValues> terms, uint64_t count) const;

 private:
  absl::Status Translate(const std::string& text);
  void AddTerm(const std::string& term);

  std::vector<std::string> terms_;
  std::string expression_;  // With v0, v1 and so on for the terms.
};

}  // namespace powderd::formats
