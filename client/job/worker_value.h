// One key of a worker JSON with its value, and the refusals that quote it.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "client/job/worker_json.h"
#include "kernels/base/status_macros.h"

namespace powderd::job::worker {

struct Setting {
  std::string key{};
  Json value{};  // Null if it is not set.

  explicit operator bool() const { return !IsUnset(value); }
  std::string text() const { return value.is_string() ? value.get<std::string>() : ""; }
  absl::Status Refuse(const std::string& why) const {
    constexpr size_t kLongest = 1000;
    std::string said = absl::StrCat(key, " is ", value.dump());
    if (said.size() > kLongest) said.replace(kLongest, std::string::npos, "...");
    return absl::InvalidArgumentError(absl::StrCat(said, ", ", why));
  }
};

inline absl::StatusOr<double> Number(const Setting& setting) {
  if (!setting.value.is_number()) return setting.Refuse("but must be a number");
  return setting.value.get<double>();
}

inline absl::StatusOr<uint32_t> Count(const Setting& setting) {
  POWDERD_ASSIGN_OR_RETURN(const double number, Number(setting));
  if (number < 1 || number > UINT32_MAX || number != std::floor(number)) {
    return setting.Refuse("but must be a whole number from 1");
  }
  return static_cast<uint32_t>(number);
}

}  // namespace powderd::job::worker
