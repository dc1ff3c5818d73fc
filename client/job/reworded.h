// Errors that are passed on in other words.
#pragma once

#include <optional>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/strings/string_view.h"

namespace powderd::job {

// With the payloads of `error`, and by default its code.
inline absl::Status Reworded(const absl::Status& error, absl::string_view message,
                             std::optional<absl::StatusCode> code = std::nullopt) {
  absl::Status status(code.value_or(error.code()), message);
  error.ForEachPayload([&status](absl::string_view name, const absl::Cord& value) {
    status.SetPayload(name, value);
  });
  return status;
}

}  // namespace powderd::job
