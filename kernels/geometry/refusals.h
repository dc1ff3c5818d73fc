// The wording that the errors of this folder share.
#pragma once

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace powderd {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// A client's text, made short and printable.
inline std::string Quoted(absl::string_view text) {
  constexpr size_t kLongest = 120;
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, kLongest)),
                      text.size() > kLongest ? "...\"" : "\"");
}

// For a file that a PONI names, whose `content` the client should have sent.
inline absl::Status NotSent(const char* what, absl::string_view file, const char* content) {
  return Invalid("the PONI names ", what, " ", Quoted(file),
                 ", but the daemon opens no files; send ", content,
                 " with it, as `powder` and the Python client do");
}

}  // namespace powderd
